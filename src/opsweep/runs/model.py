"""What the plan hands to rules and scripts. Paths are relative to the campaign folder unless the user's were not."""

from dataclasses import dataclass, field
from typing import Any

from opsweep.config.study import Study
from opsweep.problems import Problem


@dataclass(frozen=True)
class Measurement:
    """How a run that opsweep takes itself is to be taken.

    `token` stands for the run's data before there is any. Runs with the same `job` are measured by one job.
    `point` is what sets this run apart from the study's others, and `inputs` maps file names to their SHA-256.
    """

    token: str
    job: str
    settings: dict[str, Any]
    point: dict[str, Any]
    inputs: dict[str, str]


@dataclass(frozen=True)
class Run:
    """One unit of evidence. `key` names its cached analysis, and changes with its files and with how they are read."""

    name: str
    key: str
    paths: tuple[str, ...]
    measurement: Measurement | None = None

    @property
    def path(self) -> str:
        return self.paths[0]


@dataclass(frozen=True)
class StudyPlan:
    """What a kind's `planning.plan` returns. The study is merged again whenever any of it changes.

    `reads` is the fingerprint of files that are read besides the runs. `extra` is for the kind's own rules.
    """

    study: Study
    runs: tuple[Run, ...] = ()
    problems: tuple[Problem, ...] = ()
    reads: str = ""
    extra: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Campaign:
    strict: bool
    studies: dict[str, StudyPlan]
