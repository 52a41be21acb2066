"""The average_tilings step: one run's averages in the form that the merge reads."""

from dataclasses import replace

import pandas as pd

from opsweep.memory.summarise import add_memory
from opsweep.msprof.run_files import RunFiles
from opsweep.runs.analysis import Analysis
from opsweep.sweep.average import average_run
from opsweep.sweep.locate import timing
from opsweep.sweep.protocol import Protocol


def analyse_sweep(located: RunFiles, protocol: Protocol, threads: int = 1) -> Analysis:
    if located.outcome.excluded:
        return Analysis(located.outcome)
    averaged = average_run(located, protocol, threads)
    analysis = Analysis.of(
        replace(located.outcome, problems=located.outcome.problems + averaged.problems),
        tilings=averaged.tilings.frame,
        times=averaged.times,
        devices=pd.DataFrame({"device": averaged.devices}),
        pairing=pd.DataFrame(
            {"tiling": located.tiling, "timing": [timing(c, located.tiling) for c in located.captures]}
        ),
    )
    return add_memory(analysis, located.captures)
