# No code input and only a receipt as output: neither an edit nor --forceall may cost a measurement.
rule run_profiling:
    output:
        per_run("receipt.json"),
    log:
        per_run("run_profiling.log"),
    wildcard_constraints:
        study=plan.of_kind("sweep"),
    conda:
        "../workflow/envs/run_profiling.yaml"
    threads: measuring_threads(plan, workflow)
    resources:
        **measuring_resources(plan),
    params:
        study=plan.study,
        runs=plan.runs_of_job,
        python=plan.python,
    script:
        "../scripts/run_profiling.py"


rule average_tilings:
    input:
        located=rules.locate_op_summary.output[0],
        code=plan.code("average_tilings"),
    output:
        per_run("tilings.zip"),
    log:
        per_run("average_tilings.log"),
    wildcard_constraints:
        study=plan.of_kind("sweep"),
    localrule: IN_SUBMISSION
    conda:
        "../workflow/envs/average_tilings.yaml"
    threads: 2
    resources:
        mem_mb=2000,
        runtime=2,
    params:
        study=plan.study,
        run=plan.run,
    script:
        "../scripts/average_tilings.py"


rule merge_runs:
    input:
        runs=plan.each_run(rules.average_tilings.output[0]),
        plan=cached("plan.key"),
        code=plan.code("merge_runs"),
    output:
        result=result("result.csv"),
        timings=result("timings.csv"),
        best=shown("best.csv"),
        samples=result("samples.parquet"),
        memory=result("memory.csv"),
        npu_mem=directory(result("npu_mem")),
        memory_curves=cached("memory_curves.parquet"),
        ledger=cached("ledger.json"),
    log:
        cached("merge_runs.log"),
    wildcard_constraints:
        study=plan.of_kind("sweep"),
    localrule: IN_SUBMISSION
    conda:
        "../workflow/envs/merge_runs.yaml"
    resources:
        mem_mb=4000,
        runtime=15,
    params:
        planned=plan.study_plan,
    script:
        "../scripts/merge_runs.py"


rule plot_sweep:
    input:
        timings=rules.merge_runs.output.timings,
        best=rules.merge_runs.output.best,
        memory=rules.merge_runs.output.memory,
        memory_curves=rules.merge_runs.output.memory_curves,
        plan=cached("plan.key"),
        code=plan.code("plot_sweep"),
    output:
        **figures("best_times", "parameter_effects", "top_tilings", "memory_use"),
        section=cached("section.json"),
    log:
        cached("plot_sweep.log"),
    wildcard_constraints:
        study=plan.of_kind("sweep"),
    localrule: IN_SUBMISSION
    conda:
        "../workflow/envs/plot_sweep.yaml"
    resources:
        mem_mb=2000,
        runtime=10,
    params:
        study=plan.study,
    script:
        "../scripts/plot_sweep.py"
