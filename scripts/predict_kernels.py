from opsweep.kernel.launch import predict_run
from opsweep.workflow.job import job

with job(snakemake.log[0]):
    params, shard = snakemake.params, snakemake.params.shard
    for run in shard.runs:
        batch = predict_run(params.planned, run, params.python, shard.cache.file(run, "trace.json"), snakemake.log[0])
        shard.cache.save(run, shard.step, batch, reads=batch.imports)
