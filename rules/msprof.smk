rule locate_op_summary:
    input:
        plan.measured,
    output:
        touch(per_shard("locate_op_summary.done")),
    log:
        per_shard("locate_op_summary.log"),
    wildcard_constraints:
        study=plan.of_kind("sweep", "capture"),
    localrule: IN_SUBMISSION
    conda:
        "../workflow/envs/locate_op_summary.yaml"
    resources:
        mem_mb=500,
        runtime=20,
    params:
        shard=plan.shard("locate_op_summary"),
        locator=plan.locator,
    script:
        "../scripts/locate_op_summary.py"
