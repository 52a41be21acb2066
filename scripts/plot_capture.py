from opsweep import records
from opsweep.capture.section import plot_capture
from opsweep.workflow.job import job

with job(snakemake.log[0]):
    section = plot_capture(snakemake.params.study, dict(snakemake.input.items()), dict(snakemake.output.items()))
    records.save(snakemake.output.section, section)
