from opsweep import records
from opsweep.campaign.job import job
from opsweep.capture.section import plot_capture

with job(snakemake.log[0]):
    section = plot_capture(snakemake.params.study, dict(snakemake.input.items()), dict(snakemake.output.items()))
    records.save(snakemake.output.section, section)
