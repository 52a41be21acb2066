"""A sweep study's settings. config/schemas/sweep.schema.yaml checks them, and the manual explains them."""

from dataclasses import dataclass, field
from typing import Any

from opsweep.config.study import ProfileSettings, RunSettings

Word = str | int | float
GUIDED_ROUNDS = 16


@dataclass(frozen=True, kw_only=True)
class Batches:
    file: str
    rows: int


@dataclass(frozen=True, kw_only=True)
class Grid:
    """Every combination of `params`, for each line of the file `shapes`."""

    params: dict[str, list[Any]]
    shapes: str | None = None


@dataclass(frozen=True, kw_only=True)
class SearchSettings:
    space: str | Grid
    budget: float = 0.1
    seed: int = 0
    guided_rounds: int = GUIDED_ROUNDS


@dataclass(frozen=True, kw_only=True)
class SweepProfile(ProfileSettings):
    command: tuple[Word, ...]
    setup: tuple[Word, ...] = ()
    batches: Batches | None = None
    search: SearchSettings | None = None
    profiler: str = "msprof"
    msprof_args: tuple[Word, ...] = ()
    env: dict[str, Word] = field(default_factory=dict)
    devices: tuple[int, ...] = (0,)


@dataclass(frozen=True, kw_only=True)
class SelectSettings:
    max_tilings: int | None = None
    against: str | None = None
    compile: bool = False


@dataclass(frozen=True, kw_only=True)
class SweepSettings(RunSettings):
    """`warmup` and `cycles` are None until the plan has filled them in. `Protocol` has those that lay launches out."""

    tiling: str | list[str] | None = None
    warmup: int | None = None
    cycles: int | None = None
    kernel: str = ""
    call: tuple[str, ...] = ()
    shape: tuple[str, ...] = ()
    ranks: int | None = None
    rank_by: str = "slowest"
    select: SelectSettings | None = None
    profile: SweepProfile | None = None
