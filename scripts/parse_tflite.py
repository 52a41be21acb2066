from opsweep import records
from opsweep.campaign.job import job
from opsweep.tflite.parse import parse_run

with job(snakemake.log[0]):
    records.save(snakemake.output[0], parse_run(snakemake.params.run, snakemake.input.receipt))
