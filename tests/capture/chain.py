"""The capture chain without Snakemake."""

import pandas as pd

from opsweep.capture.advice.rank import pool_advice
from opsweep.capture.kind import KIND
from opsweep.capture.merge import merge_captures
from opsweep.capture.summarise import summarise_run
from opsweep.config.study import Study
from opsweep.msprof.find.run_files import locate_run
from opsweep.runs.model import Run, StudyPlan, Task
from opsweep.runs.results import named

STUDY = Study("study", "capture", {"label": "Synthetic"})


def summarise(path, times_only=False, **settings):
    task = Task(STUDY.but(**settings), Run(path.name, "key", (str(path),)), samples_only=times_only)
    return named(summarise_run(task, locate_run(task)), task.run)


def merge(*paths, **settings):
    return merge_captures(StudyPlan(STUDY), [summarise(path, **settings) for path in paths])


class Alone:
    """One run's tables under the merge's names. Merging would take as long again, and `times_only` halves the rest."""

    def __init__(self, path, times_only=False, **settings):
        self._analysis = summarise(path, times_only, **settings)
        self.ledger = self._analysis.outcome

    def merged(self):
        return merge_captures(StudyPlan(STUDY), [self._analysis])

    def __getattr__(self, name):
        if name in self._analysis.tables and len(frame := self._analysis.frame(name)):
            return pool_advice(frame, 1) if name == "advice" else frame
        columns = KIND.columns(f"{name}.csv")
        assert columns, name
        return pd.DataFrame(columns=columns)


def timed(path, **settings):
    """Has only `devices`, and `ops` with their `time_us`."""
    return Alone(path, times_only=True, **settings)


def sampled(*paths):
    """Has only the `samples` and the `ledger` of `merge`, as `opsweep compare` gets them."""
    return merge_captures(StudyPlan(STUDY, samples_only=True), [summarise(path, times_only=True) for path in paths])


def messages(merged):
    return [problem.message for problem in merged.ledger.problems]


def rows(frame, *columns):
    return list(frame[list(columns)].itertuples(index=False, name=None))
