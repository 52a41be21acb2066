"""Measure a series: one job takes round after round, and stores each as an ordinary run."""

import os
import secrets
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from opsweep import records
from opsweep.config.study import Study
from opsweep.problems import InputError, Problem
from opsweep.runs.attempts import FailedAttempts
from opsweep.runs.imported import Reads
from opsweep.runs.model import FailedRound, Run, Series
from opsweep.runs.series import Journal, as_it_stands, journal_file, number_of, round_of, tokens_of
from opsweep.runs.take import Measure, take_runs

NextRound = Callable[[Sequence[Run], Sequence[FailedRound]], Mapping[str, Any] | None]
"""Given the stored and the failed rounds, the next one's point, or None at the end. InputError gives up for now."""


def take_rounds(study: Study, series: Series, next_round: NextRound, measure: Measure, reads: Reads) -> FailedAttempts:
    """Measure until `next_round` has no more, or gives up. Each point gets the number of its `round`.

    Failed rounds are remembered, and so is one during which the job is killed. Only a series that gives up without a
    stored round forgets them, as the next invocation may well meet a mended machine.
    """
    standing = as_it_stands(series)
    rounds, failed = list(standing.rounds), list(standing.failed)
    stopped = Problem("warning", "the job that measured it was stopped. The next invocation goes on.", series.stem)

    def note(failures: Sequence[FailedRound], unfinished: Problem | None) -> None:
        journal = Journal(series.measurement.token, series.goal, tokens_of(rounds), tuple(failures), unfinished)
        records.save(journal_file(series.stem), journal)

    try:
        while (planned := next_round(rounds, failed)) is not None:
            number = 1 + max([0, *(number_of(run.path) for run in rounds), *(one.point["round"] for one in failed)])
            while os.path.lexists(folder := f"{series.stem}-round{number}"):  # one that has lost its run.json
                number += 1
            run = round_of(series, folder, secrets.token_hex(8), point := {**planned, "round": number})
            note([*failed, FailedRound(point, stopped, stopped=True)], stopped)
            if problem := take_runs(study, [run], measure, reads).failures.get(run.path):
                failed.append(FailedRound(point, problem))
            else:
                rounds.append(run)
            note(failed, stopped)
    except InputError as error:
        note(failed if rounds else (), problem := Problem("excluded", error.message, error.file))
        return FailedAttempts({series.stem: problem})
    note(failed, None)
    return FailedAttempts()
