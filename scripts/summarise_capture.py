from opsweep import records
from opsweep.campaign.analysis import analyse
from opsweep.campaign.job import job
from opsweep.capture.summarise import summarise_capture
from opsweep.msprof.located import Located

with job(snakemake.log[0]):
    located = records.load(Located, snakemake.input.located)
    analyse(snakemake.params.run, lambda: summarise_capture(located), snakemake.output[0])
