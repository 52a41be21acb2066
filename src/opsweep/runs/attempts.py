"""A measuring job's only output: which of its attempts failed, and why."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from opsweep import records
from opsweep.problems import InputError, Problem
from opsweep.runs.model import Run


@dataclass(frozen=True)
class FailedAttempts:
    """Why attempts failed, by the path that the run would have had. Empty when every run is stored."""

    failures: dict[str, Problem] = field(default_factory=dict)


def raise_if_failed(run: Run, receipts: Sequence[str]) -> None:
    """Raise the failure of the run's measurement, if it had one. `receipts` are files of FailedAttempts."""
    for path in receipts:
        failure = records.load(FailedAttempts, path).failures.get(run.path)
        if failure:
            raise InputError(failure.message, failure.file)
