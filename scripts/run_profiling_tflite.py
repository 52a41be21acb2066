from opsweep import records
from opsweep.campaign.job import job
from opsweep.tflite.measure import take_repeat

with job(snakemake.log[0]):
    records.save(snakemake.output[0], take_repeat(snakemake.params.study, snakemake.params.runs))
