from opsweep import records
from opsweep.campaign.job import job
from opsweep.tflite.section import plot_study

with job(snakemake.log[0]):
    section = plot_study(snakemake.params.study, dict(snakemake.input.items()), dict(snakemake.output.items()))
    records.save(snakemake.output.section, section)
