from opsweep.capture.summarise import summarise_capture
from opsweep.msprof.run_files import RunFiles
from opsweep.runs.analysis import Analysis
from opsweep.workflow.job import job

with job(snakemake.log[0]):
    snakemake.params.shard.each_run(Analysis, lambda run, files: summarise_capture(files), RunFiles)
