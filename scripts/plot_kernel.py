from opsweep import records
from opsweep.kernel.section import plot_kernel
from opsweep.workflow.job import job

with job(snakemake.log[0]):
    png = {name: path for name, path in snakemake.output.items() if path.endswith(".png")}
    records.save(snakemake.output.section, plot_kernel(snakemake.params.study, dict(snakemake.input.items()), png))
