# One job takes one repeat of every setting, so that repeats are interleaved whatever order the jobs run in.
rule run_profiling_tflite:
    output:
        per_run("receipt.json"),
    log:
        per_run("run_profiling_tflite.log"),
    wildcard_constraints:
        study=plan.of_kind("tflite"),
    conda:
        "../workflow/envs/run_profiling_tflite.yaml"
    threads: measuring_threads(plan, workflow)
    resources:
        **measuring_resources(plan),
    params:
        study=plan.study,
        runs=plan.runs_of_job,
    script:
        "../scripts/run_profiling_tflite.py"


rule parse_tflite:
    input:
        receipt=plan.receipt,
        code=plan.code("parse_tflite"),
    output:
        per_run("profiles.json"),
    log:
        per_run("parse_tflite.log"),
    wildcard_constraints:
        study=plan.of_kind("tflite"),
    localrule: IN_SUBMISSION
    conda:
        "../workflow/envs/parse_tflite.yaml"
    resources:
        mem_mb=2000,
        runtime=2,
    params:
        run=plan.run,
    script:
        "../scripts/parse_tflite.py"


rule match_layers:
    input:
        profiles=rules.parse_tflite.output[0],
        code=plan.code("match_layers"),
    output:
        per_run("layers.json"),
    log:
        per_run("match_layers.log"),
    wildcard_constraints:
        study=plan.of_kind("tflite"),
    localrule: IN_SUBMISSION
    conda:
        "../workflow/envs/match_layers.yaml"
    resources:
        mem_mb=2000,
        runtime=2,
    params:
        study=plan.study,
        run=plan.run,
    script:
        "../scripts/match_layers.py"


rule merge_tflite:
    input:
        runs=plan.each_run(rules.match_layers.output[0]),
        plan=cached("plan.key"),
        code=plan.code("merge_tflite"),
    output:
        runs=result("runs.csv"),
        settings=shown("settings.csv"),
        ops=result("ops.csv"),
        layers=shown("layers.csv"),
        blocks=result("blocks.csv"),
        op_types=result("op_types.csv"),
        absent_layers=result("absent_layers.csv"),
        samples=result("samples.parquet"),
        overlays=directory(result("overlays")),
        ledger=cached("ledger.json"),
    log:
        cached("merge_tflite.log"),
    wildcard_constraints:
        study=plan.of_kind("tflite"),
    localrule: IN_SUBMISSION
    conda:
        "../workflow/envs/merge_tflite.yaml"
    resources:
        mem_mb=4000,
        runtime=15,
    params:
        planned=plan.study_plan,
    script:
        "../scripts/merge_tflite.py"


rule plot_tflite:
    input:
        settings=rules.merge_tflite.output.settings,
        layers=rules.merge_tflite.output.layers,
        blocks=rules.merge_tflite.output.blocks,
        op_types=rules.merge_tflite.output.op_types,
        absent_layers=rules.merge_tflite.output.absent_layers,
        plan=cached("plan.key"),
        code=plan.code("plot_tflite"),
    output:
        **figures("top_layers", "latency", "blocks", "op_types"),
        section=cached("section.json"),
    log:
        cached("plot_tflite.log"),
    wildcard_constraints:
        study=plan.of_kind("tflite"),
    localrule: IN_SUBMISSION
    conda:
        "../workflow/envs/plot_tflite.yaml"
    resources:
        mem_mb=2000,
        runtime=10,
    params:
        study=plan.study,
    script:
        "../scripts/plot_tflite.py"
