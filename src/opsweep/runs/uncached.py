"""Analyse runs in this process, for commands that keep no cache."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from opsweep.runs.model import Run
from opsweep.runs.results import R, result_of


def analysed(runs: Sequence[Run], form: Callable[..., R], work: Callable[[Run], R]) -> list[R]:
    """Each run's result, as a merge would get it from the cache."""
    results: list[Any] = [result_of(run, form, partial(work, run)) for run in runs]
    return [
        replace(result, outcome=replace(result.outcome, run=run.name, path=run.path))
        for run, result in zip(runs, results, strict=True)
    ]
