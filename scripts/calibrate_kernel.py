from opsweep import records
from opsweep.kernel.calibration.calibrate import calibrate
from opsweep.workflow.job import job

with job(snakemake.log[0]):
    params, output = snakemake.params, dict(snakemake.output.items())
    records.save(snakemake.output.record, calibrate(params.planned, params.python, output, snakemake.log[0]))
