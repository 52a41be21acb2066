from opsweep.kernel.launch import predict_calibrated
from opsweep.workflow.job import job

with job(snakemake.log[0]):
    params, output, batch = snakemake.params, snakemake.output, int(snakemake.wildcards.batch)
    predict_calibrated(params.planned, batch, params.python, output.batch, output.trace, snakemake.log[0])
