from opsweep import records
from opsweep.campaign.job import job
from opsweep.report.summary import Summary, announce

with job(snakemake.log[0]):
    failures = records.load(Summary, snakemake.input[0]).failures
    announce(f"check failed: {failure}" for failure in failures)
    raise SystemExit(1 if failures else 0)
