from opsweep.evidence.sources import awaited
from opsweep.history.planning import tag_files


rule history:
    input:
        samples=lambda wildcards: awaited(plan.study_plan(wildcards)),
        plan=cached("plan.key"),
        code=plan.code("history"),
    output:
        **tables("history"),
        overview=cached("overview.json"),
        ledger=cached("ledger.json"),
    log:
        cached("history.log"),
    wildcard_constraints:
        study=plan.of_kind("history"),
    localrule: IN_SUBMISSION
    conda:
        "../workflow/envs/history.yaml"
    resources:
        mem_mb=4000,
        runtime=10,
    params:
        planned=plan.study_plan,
        files=lambda wildcards: tag_files(plan.study_plan(wildcards), plan.tag_samples),
    script:
        "../scripts/history.py"


rule plot_history:
    input:
        overview=rules.history.output.overview,
        code=plan.code("plot_history"),
    output:
        **figures(*kind_of("history").figures),
        section=cached("section.json"),
    log:
        cached("plot_history.log"),
    wildcard_constraints:
        study=plan.of_kind("history"),
    localrule: IN_SUBMISSION
    conda:
        "../workflow/envs/plot_history.yaml"
    resources:
        mem_mb=2000,
        runtime=10,
    params:
        study=plan.study,
    script:
        "../scripts/plot_history.py"
