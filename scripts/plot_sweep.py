from opsweep import records
from opsweep.campaign.job import job
from opsweep.sweep.plots import plot_sweep

with job(snakemake.log[0]):
    png = {name: path for name, path in snakemake.output.items() if path.endswith(".png")}
    section = plot_sweep(snakemake.params.study, snakemake.input.timings, snakemake.input.best, png)
    records.save(snakemake.output.section, section)
