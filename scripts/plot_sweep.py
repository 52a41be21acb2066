from opsweep import records
from opsweep.memory.plots import show_memory
from opsweep.sweep.plots import plot_sweep
from opsweep.workflow.job import job

with job(snakemake.log[0]):
    study, tables, output = snakemake.params.study, snakemake.input, snakemake.output
    section = plot_sweep(study, tables.timings, tables.best, dict(output.items()))
    section = show_memory(section, study.label, tables.memory, tables.memory_curves, output.memory_use)
    records.save(output.section, section)
