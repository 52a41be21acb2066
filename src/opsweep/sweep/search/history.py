"""A search's stored and failed rounds, as `Round`s over the space as it is now."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from opsweep.problems import InputError, Problem
from opsweep.runs.analysis import Analysis
from opsweep.runs.model import FailedRound, Run, StudyPlan
from opsweep.sweep.config import SweepSettings
from opsweep.sweep.protocol import DEFAULT_SHAPE
from opsweep.sweep.search.progress import Progress, Round
from opsweep.sweep.search.space import Space, from_lines, read_space, to_lines

NOTHING_LAUNCHED = "the harness launched none of the candidates that it was asked for"


def point_of(space: Space, asked: Round) -> dict[str, Any]:
    """Candidates are kept by their values, so that the space can grow or shrink between invocations."""
    return {"stage": asked.stage, "tilings": to_lines(space.frame.iloc[asked.asked])}


def is_round(run: Run) -> bool:
    return bool(run.measurement and "stage" in run.measurement.point)


def stored_round(space: Space, run: Run, analysis: Analysis) -> Round:
    """One whose launches do not line up counts as a crash."""
    assert run.measurement is not None
    asked = replace(_asked(space, run.measurement.point), run=run.name)
    if causes := [problem for problem in analysis.outcome.problems if problem.severity == "excluded"]:
        return replace(asked, outcome="crashed", cause=causes[0])
    listed, times = space.find(analysis.frame("tilings")), analysis.frame("times")
    rows = np.flatnonzero(listed >= 0)
    time_us, fastest_us = (times[name].to_numpy()[rows] for name in ("time_us", "fastest_us"))
    return replace(asked, measured=listed[rows], time_us=time_us, fastest_us=fastest_us)


def failed_round(space: Space, failed: FailedRound) -> Round:
    """A round without a launch is no run, but it did answer: all its candidates are invalid."""
    asked = replace(_asked(space, failed.point), cause=failed.problem)
    if NOTHING_LAUNCHED in failed.problem.message:
        return asked
    return replace(asked, outcome="stopped" if failed.stopped else "crashed")


def cause_of(problem: Problem | None) -> str:
    """A failure without the words that it has as that of an ordinary run."""
    message = problem.message if problem else "the budget is spent"
    return (
        message.removeprefix("the measurement failed: ").removesuffix(" The next invocation tries again.").rstrip(".")
    )


def replay(planned: StudyPlan, analyses: Sequence[Analysis]) -> Progress | None:
    """What a study's search found, if it has one. An older tag's space is what its rounds asked for."""
    rounds = [(run, analysis) for run, analysis in zip(planned.runs, analyses, strict=False) if is_round(run)]
    if not rounds:
        return None
    space, settings = None, planned.study.typed(SweepSettings)
    if planned.series:
        with suppress(InputError):  # the measuring job has named the fault
            space = read_space(settings)
    if space is None:
        asked = pd.concat([asked_rows(run.measurement.point) for run, _ in rounds if run.measurement])
        space = Space(asked, settings.shape or DEFAULT_SHAPE)
    history = [stored_round(space, run, analysis) for run, analysis in rounds]
    history += [failed_round(space, failed) for series in planned.series for failed in series.failed]
    progress = Progress(space)
    for one in sorted(history, key=lambda one: one.number):
        progress.record(one)
    return progress


def asked_rows(point: Mapping[str, Any]) -> pd.DataFrame:
    return from_lines(point["tilings"])


def _asked(space: Space, point: Mapping[str, Any]) -> Round:
    asked = space.find(asked_rows(point))
    return Round(point["stage"], asked[asked >= 0], number=point["round"])
