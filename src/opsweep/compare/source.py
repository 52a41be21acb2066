"""A comparison's sides, as its plan hands them to its job."""

from dataclasses import dataclass

from opsweep import records
from opsweep.runs.model import StudyPlan

ROLES = ("baseline", "candidate")


@dataclass(frozen=True)
class Source:
    """One side. `name` is what the config calls it, and `kind` is empty for a saved file.

    `setting` holds the words that choose among its items, and `tag` is None unless one was asked for.
    """

    role: str
    name: str
    path: str
    kind: str = ""
    label: str = ""
    setting: tuple[str, ...] = ()
    tag: str | None = None


def sources_of(planned: StudyPlan) -> list[Source]:
    """The baseline and the candidate."""
    return [records.convert(planned.extra[role], Source) for role in ROLES]
