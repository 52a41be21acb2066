rule locate_op_summary:
    input:
        receipt=plan.receipt,
        code=plan.code("locate_op_summary"),
    output:
        per_run("located.json"),
    log:
        per_run("locate_op_summary.log"),
    wildcard_constraints:
        study=plan.of_kind("sweep", "capture"),
    localrule: IN_SUBMISSION
    conda:
        "../workflow/envs/locate_op_summary.yaml"
    resources:
        mem_mb=500,
        runtime=1,
    params:
        study=plan.study,
        run=plan.run,
    script:
        "../scripts/locate_op_summary.py"
