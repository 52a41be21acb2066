from opsweep.kernel.planning import sweep_timings


rule predict_kernels:
    output:
        touch(per_shard("predict_kernels.done")),
    log:
        per_shard("predict_kernels.log"),
    wildcard_constraints:
        study=plan.of_kind("kernel"),
    localrule: IN_SUBMISSION
    conda:
        "../workflow/envs/predict_kernels.yaml"
    resources:
        mem_mb=2000,
        runtime=120,
    params:
        shard=plan.shard("predict_kernels"),
        planned=plan.study_plan,
        python=plan.python,
    script:
        "../scripts/predict_kernels.py"


rule rank_kernels:
    input:
        plan.each_shard(rules.predict_kernels.output[0]),
        timings=lambda wildcards: sweep_timings(plan.study_plan(wildcards)),
        plan=cached("plan.key"),
        code=plan.code("rank_kernels"),
    output:
        **tables("kernel"),
        ledger=cached("ledger.json"),
    log:
        cached("rank_kernels.log"),
    wildcard_constraints:
        study=plan.of_kind("kernel"),
    localrule: IN_SUBMISSION
    conda:
        "../workflow/envs/rank_kernels.yaml"
    resources:
        mem_mb=2000,
        runtime=10,
    params:
        planned=plan.study_plan,
        cache=plan.cache,
    script:
        "../scripts/rank_kernels.py"


rule plot_kernel:
    input:
        **table_paths("kernel"),
        plan=cached("plan.key"),
        code=plan.code("plot_kernel"),
    output:
        **figures(*kind_of("kernel").figures),
        section=cached("section.json"),
    log:
        cached("plot_kernel.log"),
    wildcard_constraints:
        study=plan.of_kind("kernel"),
    localrule: IN_SUBMISSION
    conda:
        "../workflow/envs/plot_kernel.yaml"
    resources:
        mem_mb=2000,
        runtime=10,
    params:
        study=plan.study,
    script:
        "../scripts/plot_kernel.py"
