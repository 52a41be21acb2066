from opsweep.tflite.logs.parse import Parsed, parse_run
from opsweep.workflow.job import job

with job(snakemake.log[0]):
    shard = snakemake.params.shard
    shard.each_run(Parsed, lambda run: parse_run(run, list(shard.attempts)))
