from opsweep import records
from opsweep.report.summary import Summary, announce
from opsweep.workflow.job import job

with job(snakemake.log[0]):
    failures = records.load(Summary, snakemake.input[0]).failures
    announce(f"check failed: {failure}" for failure in failures)
    raise SystemExit(1 if failures else 0)
