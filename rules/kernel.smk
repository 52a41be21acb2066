from opsweep.kernel.planning import sweep_timings


rule predict_kernels:
    input:
        code=plan.code("predict_kernels"),
    output:
        batch=per_run("batch.json"),
        trace=per_run("trace.json"),
    log:
        per_run("predict_kernels.log"),
    wildcard_constraints:
        study=plan.of_kind("kernel"),
    localrule: IN_SUBMISSION
    conda:
        "../workflow/envs/predict_kernels.yaml"
    resources:
        mem_mb=2000,
        runtime=120,
    params:
        planned=plan.study_plan,
        run=plan.run,
        python=plan.python,
    script:
        "../scripts/predict_kernels.py"


rule rank_kernels:
    input:
        batches=plan.each_run(rules.predict_kernels.output.batch),
        traces=plan.each_run(rules.predict_kernels.output.trace),
        timings=lambda wildcards: sweep_timings(plan.study_plan(wildcards)),
        plan=cached("plan.key"),
        code=plan.code("rank_kernels"),
    output:
        ranking=shown("ranking.csv"),
        pipes=result("pipes.csv"),
        critical_path=result("critical_path.csv"),
        timeline=result("timeline.csv"),
        agreement=result("agreement.csv"),
        pipe_statistic=result("Pipe_statistic.csv"),
        instruction_statistic=result("Instruction_statistic.csv"),
        trace=result("trace.json"),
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
    script:
        "../scripts/rank_kernels.py"


rule plot_kernel:
    input:
        ranking=rules.rank_kernels.output.ranking,
        pipes=rules.rank_kernels.output.pipes,
        critical_path=rules.rank_kernels.output.critical_path,
        timeline=rules.rank_kernels.output.timeline,
        agreement=rules.rank_kernels.output.agreement,
        plan=cached("plan.key"),
        code=plan.code("plot_kernel"),
    output:
        **figures("ranking", "timeline", "utilisation", "measured"),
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
