from opsweep.evidence.sources import awaited


rule compare:
    input:
        samples=lambda wildcards: awaited(plan.study_plan(wildcards)),
        plan=cached("plan.key"),
        code=plan.code("compare"),
    output:
        **tables("compare"),
        answer=cached("answer.json"),
        ledger=cached("ledger.json"),
    log:
        cached("compare.log"),
    wildcard_constraints:
        study=plan.of_kind("compare"),
    localrule: IN_SUBMISSION
    conda:
        "../workflow/envs/compare.yaml"
    resources:
        mem_mb=4000,
        runtime=10,
    params:
        planned=plan.study_plan,
        tag_files=lambda wildcards: {
            name: plan.tag_samples(name, aside=True) for name in plan.study_plan(wildcards).follows
        },
    script:
        "../scripts/compare.py"


rule plot_compare:
    input:
        comparison=rules.compare.output.comparison,
        answer=rules.compare.output.answer,
        ledger=rules.compare.output.ledger,
        code=plan.code("plot_compare"),
    output:
        **figures(*kind_of("compare").figures),
        section=cached("section.json"),
    log:
        cached("plot_compare.log"),
    wildcard_constraints:
        study=plan.of_kind("compare"),
    localrule: IN_SUBMISSION
    conda:
        "../workflow/envs/plot_compare.yaml"
    resources:
        mem_mb=2000,
        runtime=10,
    params:
        study=plan.study,
    script:
        "../scripts/plot_compare.py"
