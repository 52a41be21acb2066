from opsweep import records
from opsweep.compare.headline import Headline
from opsweep.compare.plots import plot_compare
from opsweep.workflow.job import job

with job(snakemake.log[0]):
    png = {name: path for name, path in snakemake.output.items() if path.endswith(".png")}
    section = plot_compare(records.load(Headline, snakemake.input.headline), snakemake.input.table, png)
    records.save(snakemake.output.section, section)
