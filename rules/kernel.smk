from opsweep.kernel import planning as kernel_planning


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


rule calibrate_kernel:
    input:
        measured=plan.of_study(kernel_planning.measured_results),
        plan=cached("plan.key"),
        code=plan.code("calibrate_kernel"),
    output:
        **{output_name(file.name): shown(file.name) for file in kind_of("kernel").files if file.when},
        record=cached("calibration.json"),
    log:
        cached("calibrate_kernel.log"),
    wildcard_constraints:
        study=plan.of_kind("kernel"),
    localrule: IN_SUBMISSION
    conda:
        "../workflow/envs/calibrate_kernel.yaml"
    resources:
        mem_mb=4000,
        runtime=120,
    params:
        planned=plan.study_plan,
        python=plan.python,
    script:
        "../scripts/calibrate_kernel.py"


# The cache of predict_kernels is keyed before any job runs, so it cannot know of a chips file that a job writes.
rule predict_calibrated:
    input:
        chips=plan.of_study(kernel_planning.fitted_chips),
        plan=cached("plan.key"),
        code=plan.code("predict_calibrated"),
    output:
        batch=cached("calibrated/{batch}.json"),
        trace=cached("calibrated/{batch}.trace"),
    log:
        cached("calibrated/{batch}.log"),
    wildcard_constraints:
        study=plan.of_kind("kernel"),
        batch=r"\d+",
    localrule: IN_SUBMISSION
    conda:
        "../workflow/envs/predict_calibrated.yaml"
    resources:
        mem_mb=2000,
        runtime=120,
    params:
        planned=plan.study_plan,
        python=plan.python,
    script:
        "../scripts/predict_calibrated.py"


rule rank_kernels:
    input:
        plan.each_shard(rules.predict_kernels.output[0]),
        batches=plan.of_study(kernel_planning.calibrated_batches, "json"),
        traces=plan.of_study(kernel_planning.calibrated_batches, "trace"),
        calibration=plan.of_study(kernel_planning.fit_record),
        measured=plan.of_study(kernel_planning.measured_results),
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
        unpack(plan.optional_results),
        **table_paths("kernel"),
        calibration_record=plan.of_study(kernel_planning.calibration_record),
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
