from opsweep.compare.answer import write
from opsweep.compare.comparison import compare
from opsweep.workflow.job import job

with job(snakemake.log[0]):
    write(compare(snakemake.params.planned, snakemake.params.tag_files), dict(snakemake.output.items()))
