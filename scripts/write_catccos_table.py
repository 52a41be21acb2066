from opsweep import records
from opsweep.sweep.selector.catccos import as_table
from opsweep.sweep.selector.model import Selector
from opsweep.workflow.job import job

with job(snakemake.log[0]):
    records.write_text(snakemake.output[0], as_table(records.load(Selector, snakemake.input.selector)))
