rule report:
    input:
        results=[file for files in plan.outputs().values() for file in files],
        sections=plan.each_study(cached("section.json")),
        ledgers=plan.each_study(cached("ledger.json")),
        plans=plan.each_study(cached("plan.key")),
        campaign=paths.CAMPAIGN_KEY,
        code=plan.code("report"),
    output:
        page=report(paths.REPORT, category="Campaign", labels={"file": "report.html"}),
        problems=report(paths.PROBLEMS, category="Campaign", labels={"file": "problems.csv"}),
        summary=paths.SUMMARY,
    log:
        paths.campaign_log("report"),
    localrule: True
    conda:
        "../workflow/envs/report.yaml"
    resources:
        mem_mb=1000,
        runtime=5,
    params:
        studies=lambda wildcards: [planned.study for planned in plan.studies.values()],
        outputs=lambda wildcards: plan.outputs(),
        strict=plan.strict,
    script:
        "../scripts/report.py"


# Behind the report, so that failing keeps it; and without an output until it passes, so that it fails again next time.
rule check:
    input:
        rules.report.output.summary,
    output:
        touch(paths.CHECKED),
    log:
        paths.campaign_log("check"),
    localrule: True
    conda:
        "../workflow/envs/check.yaml"
    resources:
        mem_mb=200,
        runtime=1,
    script:
        "../scripts/check.py"
