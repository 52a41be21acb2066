from opsweep.tflite.analyse import match_run
from opsweep.tflite.columns import Matched
from opsweep.tflite.logs.parse import Parsed
from opsweep.workflow.job import job

with job(snakemake.log[0]):
    shard = snakemake.params.shard
    shard.each_run(Matched, lambda run, parsed: match_run(shard.study, run, parsed), Parsed)
