from opsweep import records
from opsweep.campaign.job import job
from opsweep.sweep.measure import measure_sweep

with job(snakemake.log[0]):
    params = snakemake.params
    records.save(snakemake.output[0], measure_sweep(params.study, params.runs, params.python))
