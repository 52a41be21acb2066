from opsweep import records
from opsweep.kernel.batch import Batch
from opsweep.kernel.rank import rank_batches
from opsweep.workflow.job import job

with job(snakemake.log[0]):
    planned, cache = snakemake.params.planned, snakemake.params.cache
    batches = [cache.load(Batch, run) for run in planned.runs]
    traces = [cache.file(run, "trace.json") for run in planned.runs]
    records.save(snakemake.output.ledger, rank_batches(planned, batches, traces, dict(snakemake.output.items())))
