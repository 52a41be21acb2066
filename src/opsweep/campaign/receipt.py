"""What a measuring job leaves for the analysis."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from opsweep import records
from opsweep.campaign.model import Run
from opsweep.problems import InputError, Problem


@dataclass(frozen=True)
class Receipt:
    """Why attempts failed, by the path that the run would have had. Empty when every run is stored."""

    failures: dict[str, Problem] = field(default_factory=dict)


def check_receipt(run: Run, receipts: Sequence[str]) -> None:
    """Raise the failure of the run's measurement, if it had one. Imported runs have no receipt."""
    for path in receipts:
        failure = records.load(Receipt, path).failures.get(run.path)
        if failure:
            raise InputError(failure.message, failure.file)
