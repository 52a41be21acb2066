from opsweep import records
from opsweep.campaign.job import job
from opsweep.tflite.analyse import match_run
from opsweep.tflite.parse import Parsed

with job(snakemake.log[0]):
    parsed = records.load(Parsed, snakemake.input.profiles)
    records.save(snakemake.output[0], match_run(snakemake.params.study, snakemake.params.run, parsed))
