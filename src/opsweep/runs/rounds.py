"""Measure a series: one job takes round after round, and stores each as an ordinary run."""

import os
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from opsweep import records
from opsweep.config.study import Study
from opsweep.problems import InputError, Problem
from opsweep.runs.attempts import FailedAttempts
from opsweep.runs.imported import Reads, run_key
from opsweep.runs.measured import Point, identity_of, input_hashes, measured_key, stem_of, stored_run, tag_of
from opsweep.runs.model import FailedRound, Measurement, Run, Series, StudyPlan
from opsweep.runs.store import Stored, stored_runs
from opsweep.runs.take import Measure, take_runs

NextRound = Callable[[Sequence[Run], Sequence[FailedRound]], Mapping[str, Any] | None]
"""Given the stored and the failed rounds, the next one's point, or None at the end. InputError gives up for now."""


@dataclass(frozen=True)
class _Ending:
    """How a series' last job ended. The rounds alone are the measurement: without this, the job only runs again."""

    token: str = ""
    goal: dict[str, Any] = field(default_factory=dict)
    rounds: dict[str, str] = field(default_factory=dict)
    failed: tuple[FailedRound, ...] = ()
    gave_up: Problem | None = None


def planned_series(
    study: Study,
    reads: Reads,
    goal: Mapping[str, Any],
    analysis: Any = None,
    identity: Mapping[str, Any] | None = None,
    point: Point = Point(),  # noqa: B008 - frozen
) -> Series:
    """A series is named like a measured run. A new `goal` keeps its rounds, and has its job look for more."""
    profile = study.settings["profile"]
    settings, inputs = dict(identity_of(profile) if identity is None else identity), input_hashes(study)
    stem = stem_of(study, settings, inputs, point)
    rounds = tuple(stored_run(run, reads, analysis) for run in _stored_rounds(stem))
    ending, tokens = _ending(stem), _tokens(rounds)
    finished = not ending.gave_up and (ending.goal, list(ending.rounds)) == (goal, list(tokens)) and bool(rounds)
    token = (
        secrets.token_hex(8) if not finished else ending.token if ending.rounds == tokens else records.digest(tokens)
    )
    measurement = Measurement(token, run_key(stem, stem, token), settings, point.values, inputs)
    return Series(stem, measurement, dict(goal), records.digest(analysis), tag_of(settings), finished, rounds)


def take_rounds(
    study: Study, series: Series, next_round: NextRound, measure: Measure, reads: Reads, patience: int = 2
) -> FailedAttempts:
    """Measure until `next_round` has no more, or until `patience` rounds in a row have failed.

    Failed rounds are remembered once a later one has succeeded or the series is finished. Until then the machine
    may be at fault, and the next invocation starts without them.
    """
    rounds = list(_all_rounds(series))
    known = list(_ending(series.stem).failed if rounds else ())
    recent: list[FailedRound] = []

    def note(gave_up: Problem | None) -> None:
        ending = _Ending(series.measurement.token, series.goal, _tokens(rounds), tuple(known), gave_up)
        records.save(_ending_file(series.stem), ending)

    try:
        while (point := next_round(rounds, [*known, *recent])) is not None:
            run = _new_round(series, 1 + max((_number(run.path) for run in rounds), default=0), point)
            if problem := take_runs(study, [run], measure, reads).failures.get(run.path):
                recent.append(FailedRound(dict(point), problem))
                if len(recent) >= patience:
                    raise InputError(problem.message, problem.file)
            else:
                rounds.append(run)
                known, recent = known + recent, []
                note(Problem("warning", "its measuring job was stopped. The next invocation goes on.", series.stem))
        if recent and not rounds:
            raise InputError(recent[-1].problem.message, recent[-1].problem.file)
    except InputError as error:
        note(problem := Problem("excluded", error.message, error.file))
        return FailedAttempts({series.stem: problem})
    known += recent
    note(None)
    return FailedAttempts()


def with_rounds(planned: StudyPlan) -> StudyPlan:
    """The plan as it stands after measuring: each series has all its rounds, and they are among the runs."""
    endings = [_ending(series.stem) for series in planned.series]
    done = [
        replace(series, rounds=_all_rounds(series), failed=ending.failed, finished=not ending.gave_up)
        for series, ending in zip(planned.series, endings, strict=True)
    ]
    return replace(
        planned,
        runs=(*planned.runs, *(run for series in done for run in series.rounds)),
        series=tuple(done),
        problems=(*planned.problems, *(ending.gave_up for ending in endings if ending.gave_up)),
    )


def new_rounds(series: Series) -> list[Run]:
    """The rounds that were stored after the series was planned."""
    planned = {run.path for run in series.rounds}
    return [
        _round(series, run.folder, run.record.token, run.record.point)
        for run in _stored_rounds(series.stem)
        if run.folder not in planned
    ]


def _all_rounds(series: Series) -> tuple[Run, ...]:
    return (*series.rounds, *new_rounds(series))


def _new_round(series: Series, number: int, point: Mapping[str, Any]) -> Run:
    while os.path.lexists(folder := f"{series.stem}-round{number}"):  # one that has lost its run.json
        number += 1
    return _round(series, folder, secrets.token_hex(8), {**series.measurement.point, **point, "round": number})


def _round(series: Series, folder: str, token: str, point: dict[str, Any]) -> Run:
    measurement = replace(series.measurement, token=token, point=point)
    return Run(
        os.path.basename(folder), measured_key(folder, token, series.analysis), (folder,), measurement, series.tag
    )


def _stored_rounds(stem: str) -> list[Stored]:
    store, name = os.path.split(stem)
    return sorted(stored_runs(os.path.basename(store), f"{name}-round"), key=lambda run: _number(run.folder))


def _number(folder: str) -> int:
    return int(folder.rpartition("-round")[2])


def _tokens(rounds: Sequence[Run]) -> dict[str, str]:
    return {run.name: run.measurement.token for run in rounds if run.measurement}


def _ending_file(stem: str) -> str:
    store, name = os.path.split(stem)
    return os.path.join(store, ".series", f"{name}.json")


def _ending(stem: str) -> _Ending:
    try:
        return records.load(_Ending, _ending_file(stem))
    except (FileNotFoundError, ValueError):
        return _Ending()
