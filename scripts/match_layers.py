from opsweep import records
from opsweep.tflite.analyse import match_run
from opsweep.tflite.logs.parse import Parsed
from opsweep.workflow.job import job

with job(snakemake.log[0]):
    parsed = records.load(Parsed, snakemake.input.profiles)
    records.save(snakemake.output[0], match_run(snakemake.params.study, snakemake.params.run, parsed))
