from opsweep import records
from opsweep.kernel.rank import rank_kernels
from opsweep.workflow.job import job

with job(snakemake.log[0]):
    batches, traces = snakemake.input.batches, snakemake.input.traces
    ledger = rank_kernels(snakemake.params.planned, batches, traces, dict(snakemake.output.items()))
    records.save(snakemake.output.ledger, ledger)
