from opsweep.tflite.planning import later_problems


# One job takes one repeat of every setting, so that repeats are interleaved whatever order the jobs run in.
rule run_profiling_tflite:
    output:
        per_run(paths.ATTEMPTS),
    log:
        per_run("run_profiling_tflite.log"),
    wildcard_constraints:
        study=plan.of_kind("tflite"),
    conda:
        "../workflow/envs/run_profiling_tflite.yaml"
    threads: measuring_threads(workflow)
    resources:
        **measuring_resources(plan),
    params:
        job=plan.measuring,
    script:
        "../scripts/run_profiling_tflite.py"


rule parse_tflite:
    input:
        plan.measured,
    output:
        touch(per_shard("parse_tflite.done")),
    log:
        per_shard("parse_tflite.log"),
    wildcard_constraints:
        study=plan.of_kind("tflite"),
    localrule: IN_SUBMISSION
    conda:
        "../workflow/envs/parse_tflite.yaml"
    resources:
        mem_mb=2000,
        runtime=20,
    params:
        shard=plan.shard("parse_tflite"),
    script:
        "../scripts/parse_tflite.py"


rule match_layers:
    input:
        rules.parse_tflite.output,
    output:
        touch(per_shard("match_layers.done")),
    log:
        per_shard("match_layers.log"),
    wildcard_constraints:
        study=plan.of_kind("tflite"),
    localrule: IN_SUBMISSION
    conda:
        "../workflow/envs/match_layers.yaml"
    resources:
        mem_mb=2000,
        runtime=20,
    params:
        shard=plan.shard("match_layers"),
    script:
        "../scripts/match_layers.py"


rule merge_tflite:
    input:
        plan.each_shard(rules.match_layers.output[0]),
        plan=cached("plan.key"),
        code=plan.code("merge_tflite"),
    output:
        **tables("tflite"),
        ledger=cached("merged.json"),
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
        cache=plan.cache,
        all_tags=plan.all_tags,
    script:
        "../scripts/merge_tflite.py"


rule compare_tensors:
    input:
        plan=cached("plan.key"),
        code=plan.code("compare_tensors"),
    output:
        errors=shown("errors.csv"),
        problems=cached("errors.json"),
    log:
        cached("compare_tensors.log"),
    wildcard_constraints:
        study=plan.of_kind("tflite"),
    localrule: IN_SUBMISSION
    conda:
        "../workflow/envs/compare_tensors.yaml"
    resources:
        mem_mb=8000,
        runtime=60,
    params:
        study=plan.study,
    script:
        "../scripts/compare_tensors.py"


rule estimate_models:
    input:
        settings=result("settings.csv"),
        operators=result("operators.csv"),
        plan=cached("plan.key"),
        code=plan.code("estimate_models"),
    output:
        estimates=shown("estimates.csv"),
        problems=cached("estimates.json"),
    log:
        cached("estimate_models.log"),
    wildcard_constraints:
        study=plan.of_kind("tflite"),
    localrule: IN_SUBMISSION
    conda:
        "../workflow/envs/estimate_models.yaml"
    resources:
        mem_mb=8000,
        runtime=15,
    params:
        study=plan.study,
    script:
        "../scripts/estimate_models.py"


rule plot_tflite:
    input:
        unpack(plan.optional_results),
        **table_paths("tflite"),
        ledger=rules.merge_tflite.output.ledger,
        problems=plan.of_study(later_problems),
        plan=cached("plan.key"),
        code=plan.code("plot_tflite"),
    output:
        **figures(*kind_of("tflite").figures),
        section=cached("section.json"),
        ledger=cached("ledger.json"),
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
