from opsweep.sweep.selector.build import write_selector
from opsweep.workflow.job import job

with job(snakemake.log[0]):
    write_selector(snakemake.params.study, dict(snakemake.input.items()), dict(snakemake.output.items()))
