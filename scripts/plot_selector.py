from opsweep import records
from opsweep.sweep.selector.section import selector_section
from opsweep.workflow.job import job

with job(snakemake.log[0]):
    section = selector_section(dict(snakemake.input.items()), dict(snakemake.output.items()))
    records.save(snakemake.output.section, section)
