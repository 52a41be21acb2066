"""Plan and read a series: runs that one job takes in rounds, each planned from those before it."""

import os
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from opsweep import records
from opsweep.config.study import Study
from opsweep.problems import Problem
from opsweep.runs.imported import Reads, run_key
from opsweep.runs.measured import Point, input_hashes, measured_key, stem_of, stored_run, tag_of
from opsweep.runs.model import FailedRound, Measurement, Run, Series, StudyPlan
from opsweep.runs.store import Stored, stored_runs


@dataclass(frozen=True)
class Journal:
    """How a series' last job left it: the stored `rounds`' tokens, and why it is `unfinished`, if it is."""

    token: str = ""
    goal: dict[str, Any] = field(default_factory=dict)
    rounds: dict[str, str] = field(default_factory=dict)
    failed: tuple[FailedRound, ...] = ()
    unfinished: Problem | None = None


def planned_series(
    study: Study, reads: Reads, goal: Mapping[str, Any], analysis: Any, identity: Mapping[str, Any]
) -> Series:
    """A series is named like a measured run. A new `goal` keeps its rounds, and has its job look for more."""
    settings, inputs = dict(identity), input_hashes(study)
    stem = stem_of(study, settings, inputs, Point())
    rounds = tuple(stored_run(run, reads, analysis) for run in _stored_rounds(stem))
    journal, tokens = _journal(stem), tokens_of(rounds)
    finished = bool(rounds) and not journal.unfinished and (journal.goal, list(journal.rounds)) == (goal, list(tokens))
    if finished:
        token = journal.token if journal.rounds == tokens else records.digest(tokens)
    else:
        token = secrets.token_hex(8)
    measurement = Measurement(token, run_key(stem, stem, token), settings, {}, inputs)
    return Series(stem, measurement, dict(goal), records.digest(analysis), tag_of(settings), finished, rounds)


def as_it_stands(series: Series) -> Series:
    """The series with all its stored and failed rounds. Removing every stored round starts it afresh."""
    journal, rounds = _journal(series.stem), (*series.rounds, *new_rounds(series))
    stored = {number_of(run.path) for run in rounds}  # a job may be killed between storing a round and noting it
    failed = tuple(one for one in journal.failed if one.point["round"] not in stored and (rounds or not journal.rounds))
    return replace(series, rounds=rounds, failed=failed, finished=not journal.unfinished)


def with_rounds(planned: StudyPlan) -> StudyPlan:
    """The plan as it stands after measuring: each series has all its rounds, and they are among the runs."""
    series = tuple(map(as_it_stands, planned.series))
    return replace(
        planned,
        runs=(*planned.runs, *(run for one in series for run in one.rounds)),
        series=series,
        problems=(*planned.problems, *filter(None, (_journal(one.stem).unfinished for one in series))),
    )


def new_rounds(series: Series) -> list[Run]:
    """The rounds that were stored after the series was planned."""
    planned = {run.path for run in series.rounds}
    return [
        round_of(series, run.folder, run.record.token, run.record.point)
        for run in _stored_rounds(series.stem)
        if run.folder not in planned
    ]


def round_of(series: Series, folder: str, token: str, point: dict[str, Any]) -> Run:
    measurement, key = (
        replace(series.measurement, token=token, point=point),
        measured_key(folder, token, series.analysis),
    )
    return Run(os.path.basename(folder), key, (folder,), measurement, series.tag)


def number_of(folder: str) -> int:
    return int(folder.rpartition("-round")[2])


def tokens_of(rounds: Sequence[Run]) -> dict[str, str]:
    return {run.name: run.measurement.token for run in rounds if run.measurement}


def journal_file(stem: str) -> str:
    store, name = os.path.split(stem)
    return os.path.join(store, ".series", f"{name}.json")


def _stored_rounds(stem: str) -> list[Stored]:
    store, name = os.path.split(stem)
    found = stored_runs(os.path.basename(store), f"{name}-round")
    numbered = (run for run in found if run.folder.rpartition("-round")[2].isdecimal())  # not someone's copy of one
    return sorted(numbered, key=lambda run: number_of(run.folder))


def _journal(stem: str) -> Journal:
    try:
        return records.load(Journal, journal_file(stem))
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return Journal()
