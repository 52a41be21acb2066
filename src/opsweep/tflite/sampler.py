"""A tflite study's samples in one call, without the cache."""

import pandas as pd

from opsweep.runs.model import StudyPlan
from opsweep.runs.outcome import StudyOutcome
from opsweep.runs.uncached import analysed
from opsweep.tflite.analyse import match_run
from opsweep.tflite.columns import Matched
from opsweep.tflite.logs.parse import parse_run
from opsweep.tflite.merge import merge_runs


def sample(planned: StudyPlan) -> tuple[pd.DataFrame, StudyOutcome]:
    matched = analysed(planned.runs, Matched, lambda run: match_run(planned.study, run, parse_run(run, [])))
    merged = merge_runs(planned, matched)
    return merged.samples, merged.ledger
