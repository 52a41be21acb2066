from opsweep.capture.section import plot_study
from opsweep.workflow.job import plotting_job

plotting_job(snakemake, plot_study)
