from opsweep import records
from opsweep.capture.measure import measure_capture
from opsweep.workflow.job import job

with job(snakemake.log[0]):
    params = snakemake.params
    records.save(snakemake.output[0], measure_capture(params.study, params.runs, params.python))
