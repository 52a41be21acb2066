"""The points of a `params` grid, and how they are dealt out to jobs."""

import math
from collections.abc import Iterable
from itertools import product
from typing import Any

MAX_POINTS = 100_000
MAX_BATCHES = 8
POINTS_WORTH_A_JOB = 32

Grid = dict[str, list[Any]]


def size(grid: Grid) -> int:
    """A grid without parameters has one point."""
    return math.prod(map(len, grid.values()))


def points(grid: Grid) -> list[dict[str, Any]]:
    """They are numbered from 0, with the last parameter changing fastest."""
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def batches(grid: Grid) -> list[range]:
    """Neighbouring points take about as long, so they go to different jobs."""
    count = min(MAX_BATCHES, math.ceil(size(grid) / POINTS_WORTH_A_JOB))
    return [range(first, size(grid), count) for first in range(count)]


def name_point(values: Any, params: Iterable[str]) -> str:
    """Such as `tile_m=64, tile_n=128`, from a point or a row of the ranking."""
    return ", ".join(f"{name}={values[name]}" for name in params)
