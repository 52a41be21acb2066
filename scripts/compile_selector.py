from opsweep import records
from opsweep.sweep.selector.model import Selector
from opsweep.sweep.selector.program import build_program
from opsweep.workflow.job import job

with job(snakemake.log[0]):
    selector = records.load(Selector, snakemake.input.selector)
    finding = build_program(selector, snakemake.input.header, snakemake.output.program, snakemake.params.compiler)
    records.write_text(snakemake.output.finding, finding)
