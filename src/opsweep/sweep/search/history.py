"""A search's stored and failed rounds, as `Round`s over the space as it is now."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from opsweep.config.shapes import DEFAULT_SHAPE
from opsweep.config.study import Study
from opsweep.problems import Problem
from opsweep.runs.analysis import Analysis
from opsweep.runs.model import FailedRound, Run, StudyPlan
from opsweep.runs.outcome import RunOutcome, attempt
from opsweep.runs.store import read_record
from opsweep.sweep.analyse import analyse_sweep
from opsweep.sweep.config import SweepProfile, SweepSettings
from opsweep.sweep.locate import Locator
from opsweep.sweep.protocol import protocol_of
from opsweep.sweep.search.candidates import stored_space
from opsweep.sweep.search.progress import Progress, Round
from opsweep.sweep.search.space import Space, from_lines, to_lines

# A failed round is known only by its message, in which these say that it cost nothing.
NOTHING_LAUNCHED = "the harness launched none of the candidates that it was asked for"
NOTHING_RAN = "every candidate of the round failed"
NOTHING_TIMED = "before it had timed a candidate"
# Where a stored round's record says why the harness did not finish it.
CRASH = "crash"


def point_of(space: Space, asked: Round) -> dict[str, Any]:
    """Candidates are kept by their values, so that the space can grow or shrink between invocations."""
    return {"stage": asked.stage, "tilings": to_lines(space.frame.iloc[asked.asked])}


def is_round(run: Run) -> bool:
    return bool(run.measurement and "stage" in run.measurement.point)


def analysis_of(study: Study, run: Run, folder: str) -> Analysis:
    found = attempt(lambda: analyse_sweep(Locator().locate(folder), protocol_of(study, run)), folder)
    return Analysis(RunOutcome((found,))) if isinstance(found, Problem) else found


def answered_rows(analysis: Analysis) -> pd.DataFrame:
    """The candidates that a run timed or rejected."""
    if analysis.outcome.excluded:
        return pd.DataFrame()
    names = [name for name in ("tilings", "rejected") if name in analysis.tables]
    return pd.concat([analysis.frame(name).astype("str") for name in names], join="inner")


def stored_round(space: Space, run: Run, analysis: Analysis) -> Round:
    """One whose launches do not line up counts as a crash."""
    assert run.measurement is not None
    asked = replace(_asked(space, run.measurement.point), run=run.name)
    if causes := [problem for problem in analysis.outcome.problems if problem.severity == "excluded"]:
        return replace(asked, outcome="crashed", cause=causes[0])
    if (record := read_record(run.path)) and CRASH in record.details:
        asked = replace(
            asked, outcome="crashed", blind=False, cause=Problem("warning", record.details[CRASH], run.path)
        )
    if "rejected" in analysis.tables:
        out = analysis.frame("rejected")
        rows = zip(space.find(out).tolist(), out["status"], out["reason"], strict=True)
        asked = replace(asked, rejected={own: (status, reason) for own, status, reason in rows if own >= 0})
    listed, times = space.find(analysis.frame("tilings")), analysis.tables["times"]
    kept = np.flatnonzero(listed >= 0)
    time_us, fastest_us = (times[name].to_numpy()[kept] for name in ("time_us", "fastest_us"))
    checked = bool(times["checked"].to_numpy().all())
    return replace(asked, measured=listed[kept], time_us=time_us, fastest_us=fastest_us, checked=checked)


def failed_round(space: Space, failed: FailedRound, profile: SweepProfile | None) -> Round:
    """A round without a launch is no run, but it did answer: all its candidates are invalid.

    A script's round fails for no candidate's fault, and is taken again at no cost.
    """
    asked, message = replace(_asked(space, failed.point), cause=failed.problem), failed.problem.message
    if NOTHING_LAUNCHED in message or NOTHING_RAN in message:
        return asked
    if profile and profile.script:
        return replace(asked, outcome="stopped", blind=False)
    return replace(asked, outcome="stopped" if failed.stopped else "crashed", blind=NOTHING_TIMED not in message)


def cause_of(problem: Problem | None) -> str:
    """A failure without the words that it has as that of an ordinary run."""
    message = problem.message if problem else "the budget is spent"
    message = message.removeprefix("the measurement failed: ").removeprefix(f"{NOTHING_TIMED}, ")
    return message.removesuffix(" The next invocation tries again.").rstrip(".")


def replay(planned: StudyPlan, analyses: Sequence[Analysis]) -> Progress | None:
    """What a study's search found, if it has one. An older tag's space is what its rounds asked for."""
    rounds = [(run, analysis) for run, analysis in zip(planned.runs, analyses, strict=False) if is_round(run)]
    if not rounds:
        return None
    settings = planned.study.typed(SweepSettings)
    space = stored_space(planned.study, planned.series[0].stem) if planned.series else None
    if space is None:
        asked = pd.concat([asked_rows(run.measurement.point) for run, _ in rounds if run.measurement])
        space = Space(asked, settings.shape or DEFAULT_SHAPE)
    history = [stored_round(space, run, analysis) for run, analysis in rounds]
    history += [failed_round(space, failed, settings.profile) for series in planned.series for failed in series.failed]
    progress = Progress(space)
    for one in sorted(history, key=lambda one: one.number):
        progress.record(one)
    return progress


def asked_rows(point: Mapping[str, Any]) -> pd.DataFrame:
    return from_lines(point["tilings"])


def _asked(space: Space, point: Mapping[str, Any]) -> Round:
    asked = space.find(asked_rows(point))
    return Round(point["stage"], asked[asked >= 0], number=point["round"])
