from opsweep import records
from opsweep.campaign.analysis import analyse
from opsweep.campaign.job import job
from opsweep.msprof.located import Located
from opsweep.sweep.analyse import analyse_sweep
from opsweep.sweep.protocol import Protocol

with job(snakemake.log[0]):
    located = records.load(Located, snakemake.input.located)
    protocol = Protocol.of(snakemake.params.study.settings)
    analyse(snakemake.params.run, lambda: analyse_sweep(located, protocol, snakemake.threads), snakemake.output[0])
