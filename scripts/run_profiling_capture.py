from opsweep import records
from opsweep.campaign.job import job
from opsweep.capture.measure import measure_capture

with job(snakemake.log[0]):
    params = snakemake.params
    records.save(snakemake.output[0], measure_capture(params.study, params.runs, params.python))
