from opsweep.kernel.launch import predict_kernels
from opsweep.workflow.job import job

with job(snakemake.log[0]):
    params, output = snakemake.params, snakemake.output
    predict_kernels(params.planned, params.run, params.python, output.batch, output.trace, snakemake.log[0])
