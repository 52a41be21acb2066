from opsweep import records
from opsweep.campaign.job import job
from opsweep.report.summary import Summary

with job(snakemake.log[0]):
    failures = records.load(Summary, snakemake.input[0]).failures
    if failures:
        raise SystemExit("\n".join(f"opsweep: check failed: {failure}" for failure in failures))
