from opsweep import records
from opsweep.capture.summarise import summarise_capture
from opsweep.msprof.run_files import RunFiles
from opsweep.runs.analysis import analyse
from opsweep.workflow.job import job

with job(snakemake.log[0]):
    located = records.load(RunFiles, snakemake.input.located)
    analyse(snakemake.params.run, lambda: summarise_capture(located), snakemake.output[0])
