from opsweep import records
from opsweep.tflite.logs.parse import parse_run
from opsweep.workflow.job import job

with job(snakemake.log[0]):
    records.save(snakemake.output[0], parse_run(snakemake.params.run, snakemake.input.receipt))
