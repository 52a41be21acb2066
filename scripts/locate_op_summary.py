from opsweep import records
from opsweep.config.study import as_list
from opsweep.msprof.run_files import locate_any, locate_run
from opsweep.sweep.locate import Locator
from opsweep.workflow.job import job

with job(snakemake.log[0]):
    study = snakemake.params.study
    locate = Locator(as_list(study.settings.get("tiling"))).locate if study.kind == "sweep" else locate_any
    records.save(snakemake.output[0], locate_run(snakemake.params.run, snakemake.input.receipt, locate))
