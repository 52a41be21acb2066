"""The average_tilings step: one run's averages in the form that the merge reads."""

from dataclasses import replace

import pyarrow as pa

from opsweep.memory.summarise import add_memory
from opsweep.msprof.find.run_files import RunFiles
from opsweep.problems import readable
from opsweep.runs.analysis import Analysis
from opsweep.runs.model import Task
from opsweep.sweep.locate import timing
from opsweep.sweep.protocol import Protocol, protocol_of
from opsweep.sweep.run.average import average_run
from opsweep.sweep.run.sift import sift


def average_tilings(task: Task, located: RunFiles) -> Analysis:
    return analyse_sweep(located, protocol_of(task.study, task.run), task.threads)


def analyse_sweep(located: RunFiles, protocol: Protocol, threads: int = 1) -> Analysis:
    if located.outcome.excluded:
        return Analysis(located.outcome)
    averaged = average_run(located, protocol, threads)
    timings = [timing(capture, located.tiling) for capture in located.captures] or ["unknown"]
    tables, problems = sift(averaged, protocol, located.captures)
    tables |= {
        "devices": pa.table({"device": pa.array(averaged.devices, pa.string())}),
        "pairing": pa.table({"tiling": [readable(located.tiling)] * len(timings), "timing": timings}),
    }
    outcome = replace(located.outcome, problems=(*located.outcome.problems, *averaged.problems, *problems))
    return add_memory(Analysis(outcome, tables), located.captures)
