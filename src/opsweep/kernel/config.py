"""A kernel study's settings. config/schemas/kernel.schema.yaml checks them, and the manual explains them."""

from dataclasses import dataclass, field
from typing import Any

from opsweep.kernel.grid import Grid, grid_of


@dataclass(frozen=True, kw_only=True)
class KernelSettings:
    """`chip`, `chips` and `cache_hit_ratio` are None unless the user set them."""

    script: str
    params: dict[str, Any] = field(default_factory=dict)
    chip: str | None = None
    chips: str | None = None
    cache_hit_ratio: float | None = None
    timeout: float = 60
    inputs: str | list[str] | None = None
    measured: str | None = None
    where: dict[str, Any] = field(default_factory=dict)
    calibrate: bool = False

    @property
    def grid(self) -> Grid:
        return grid_of(vars(self))


@dataclass(frozen=True, kw_only=True)
class Sources:
    """What the plan made of the settings, which it keeps as its `extra`.

    `chip` and `chips` can be read now. `fitted_by` is the study, maybe this one, whose calibration is to replace them.
    At most one of `profiler_csv`, `sweep` and `capture` is set, and `shape` is that sweep's.
    """

    chip: str
    chips: str
    fitted_by: str = ""
    profiler_csv: str = ""
    sweep: str = ""
    capture: str = ""
    shape: tuple[str, ...] = ()
