import pandas as pd

from opsweep.runs.analysis import Analysis
from opsweep.runs.series import with_rounds
from opsweep.sweep.search.account import ROUNDS, rounds_table, unmeasured_table
from opsweep.sweep.search.history import replay
from opsweep.sweep.search.section import plot_search
from opsweep.tables.write import write_csv
from opsweep.workflow.job import job

with job(snakemake.log[0]):
    planned, output = with_rounds(snakemake.params.planned), snakemake.output
    progress = replay(planned, [snakemake.params.cache.load(Analysis, run) for run in planned.runs])
    rounds = rounds_table(progress, planned.study) if progress else pd.DataFrame(columns=ROUNDS)
    write_csv(rounds, output.rounds)
    write_csv(unmeasured_table(progress) if progress else pd.DataFrame(columns=["status"]), output.unmeasured)
    plot_search(planned.study, rounds, output.search)
