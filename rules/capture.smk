# No code input and only a receipt as output: neither an edit nor --forceall may cost a measurement.
rule run_profiling_capture:
    output:
        per_run("receipt.json"),
    log:
        per_run("run_profiling_capture.log"),
    wildcard_constraints:
        study=plan.of_kind("capture"),
    conda:
        "../workflow/envs/run_profiling_capture.yaml"
    threads: measuring_threads(plan, workflow)
    resources:
        **measuring_resources(plan),
    params:
        study=plan.study,
        runs=plan.runs_of_job,
        python=plan.python,
    script:
        "../scripts/run_profiling_capture.py"


rule summarise_capture:
    input:
        located=rules.locate_op_summary.output[0],
        code=plan.code("summarise_capture"),
    output:
        per_run("summary.zip"),
    log:
        per_run("summarise_capture.log"),
    wildcard_constraints:
        study=plan.of_kind("capture"),
    localrule: IN_SUBMISSION
    conda:
        "../workflow/envs/summarise_capture.yaml"
    resources:
        mem_mb=4000,
        runtime=3,
    params:
        run=plan.run,
    script:
        "../scripts/summarise_capture.py"


rule merge_captures:
    input:
        runs=plan.each_run(rules.summarise_capture.output[0]),
        plan=cached("plan.key"),
        code=plan.code("merge_captures"),
    output:
        op_types=result("op_types.csv"),
        ops=shown("ops.csv"),
        pipes=result("pipes.csv"),
        devices=shown("devices.csv"),
        samples=result("samples.parquet"),
        memory=result("memory.csv"),
        npu_mem=directory(result("npu_mem")),
        memory_curves=cached("memory_curves.parquet"),
        ledger=cached("ledger.json"),
    log:
        cached("merge_captures.log"),
    wildcard_constraints:
        study=plan.of_kind("capture"),
    localrule: IN_SUBMISSION
    conda:
        "../workflow/envs/merge_captures.yaml"
    resources:
        mem_mb=4000,
        runtime=15,
    params:
        planned=plan.study_plan,
    script:
        "../scripts/merge_captures.py"


rule plot_capture:
    input:
        op_types=rules.merge_captures.output.op_types,
        ops=rules.merge_captures.output.ops,
        pipes=rules.merge_captures.output.pipes,
        devices=rules.merge_captures.output.devices,
        memory=rules.merge_captures.output.memory,
        memory_curves=rules.merge_captures.output.memory_curves,
        plan=cached("plan.key"),
        code=plan.code("plot_capture"),
    output:
        **figures("top_ops", "type_shares", "pipe_use", "device_time", "memory_use"),
        section=cached("section.json"),
    log:
        cached("plot_capture.log"),
    wildcard_constraints:
        study=plan.of_kind("capture"),
    localrule: IN_SUBMISSION
    conda:
        "../workflow/envs/plot_capture.yaml"
    resources:
        mem_mb=2000,
        runtime=10,
    params:
        study=plan.study,
    script:
        "../scripts/plot_capture.py"
