from opsweep import records
from opsweep.msprof.run_files import RunFiles
from opsweep.runs.analysis import analyse
from opsweep.sweep.analyse import analyse_sweep
from opsweep.sweep.protocol import Protocol
from opsweep.workflow.job import job

with job(snakemake.log[0]):
    located = records.load(RunFiles, snakemake.input.located)
    protocol = Protocol.of(snakemake.params.study.settings)
    analyse(snakemake.params.run, lambda: analyse_sweep(located, protocol, snakemake.threads), snakemake.output[0])
