"""What a predicting job hands to the ranking."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from opsweep.predict.model.hardware import Hardware
from opsweep.predict.prediction import Prediction
from opsweep.problems import Problem
from opsweep.runs.outcome import RunOutcome

OK, DOES_NOT_FIT, ERROR, TIMEOUT = "ok", "does not fit", "error", "timeout"


@dataclass(frozen=True)
class Row:
    """The prediction of one Chip block, counted from 1, at one point. It has no total if the script failed."""

    point: int
    chip_block: int
    status: str
    message: str = ""
    chip: str = ""
    total_us: float | None = None
    bound: str = ""
    instruction_count: int | None = None
    peak_bytes: dict[str, int] = field(default_factory=dict)
    l2_hit_ratio: float | None = None
    bus_utilisation: float | None = None
    warm_us: float | None = None
    assumed: str = ""
    calibrated: str = ""

    @property
    def merit(self) -> tuple[bool, bool, float, int, int]:
        """Lowest for the fastest that fits, or else the fastest."""
        return self.total_us is None, self.status != OK, self.total_us or 0, self.point, self.chip_block


class Span(NamedTuple):
    """A stretch of a pipe's time: one instruction, or a slot of which several take the share `busy`."""

    pipe: str
    start_us: float
    end_us: float
    busy: float
    instruction: str


@dataclass(frozen=True)
class Detail:
    row: Row
    prediction: Prediction
    timeline: tuple[Span, ...]


@dataclass(frozen=True)
class Batch:
    """`best` belongs to the row with the lowest `merit`, as does the trace that lies beside the batch.

    `imports` are the files where Python looked for the script's modules, whether or not they were there.
    """

    rows: tuple[Row, ...] = ()
    best: Detail | None = None
    imports: tuple[str, ...] = ()
    outcome: RunOutcome = field(default_factory=RunOutcome)


@dataclass(frozen=True)
class Calibration:
    """What came of a study's calibration, beside its tables. `refusal` says why there is none.

    `fitted` names the quantities. The points fall into `groups`, each a shape or a point as `left_out` says, and were
    left out in `folds`. `nominal_mhz` is the chip's clock before the measured one took its place.
    If the points are those of the study `sweep`, `held_out` has each one's arguments with its held-out time over its
    fitted one, the fastest measured first.
    """

    refusal: str = ""
    hardware: Hardware | None = None
    fitted: tuple[str, ...] = ()
    left_out: str = ""
    groups: int = 0
    folds: int = 0
    nominal_mhz: float = 0
    sweep: str = ""
    held_out: tuple[tuple[dict[str, Any], float], ...] = ()
    problems: tuple[Problem, ...] = ()
    imports: tuple[str, ...] = ()
