"""The shapes that a real program runs, and how often."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from opsweep.config.shapes import DEFAULT_SHAPE
from opsweep.problems import InputError
from opsweep.sweep.table.spelling import lined_up, named_like
from opsweep.sweep.table.tilings import as_plain
from opsweep.tables.cells import numbers
from opsweep.tables.read import Header, read_columns, read_header, without_total
from opsweep.tables.write import read_result

Floats = NDArray[np.float64]
SIZES = ["M", "K", "N"]
CALLS, CAPTURED = "calls", "captured_us"


@dataclass(frozen=True)
class Workload:
    """For each of a sweep's shapes: its `calls`, and the time of one in the capture, if the workload is a capture.

    `missed` is the share of the workload's calls whose shapes the sweep lacks.
    """

    calls: Floats
    captured_us: Floats
    missed: float

    def saving(self, time_us: Floats, median_us: Floats, against: tuple[str, Floats] | None = None) -> "Saving":
        """What these times save: against another study, or else against the capture, or else the median tilings."""
        captured = ("the capture", self.captured_us) if np.isfinite(self.captured_us).any() else None
        name, before_us = against or captured or ("median tilings", median_us)
        saved_us = self.calls * (before_us - time_us) + 0.0  # a slower shape without calls would save -0
        whole_us = (self.calls * before_us)[~np.isnan(saved_us)].sum()
        return Saving(name, saved_us, float(np.nansum(saved_us) / whole_us) if whole_us else None)


@dataclass(frozen=True)
class Saving:
    """`saved_us` is by shape. `share` is of the time that the workload takes otherwise, where both are known."""

    against: str
    saved_us: Floats
    share: float | None


def read_workload(path: str) -> pd.DataFrame:
    """A row a shape: its columns as text, and `calls`. The file has those, or is a capture study's ops.csv."""
    return _read(path).drop(columns=CAPTURED)


def workload_on(shapes: pd.DataFrame, path: str) -> Workload:
    """Shapes that the workload does not tell apart, such as by a transpose, share their calls equally."""
    rows = _read(path)
    theirs = named_like(rows.drop(columns=[CALLS, CAPTURED]), shapes.columns)
    if shapes.columns.intersection(theirs.columns).empty:
        raise InputError(f"has none of the shape's columns ({', '.join(shapes.columns) or 'it has none'}).", path)
    own, place = lined_up(shapes, theirs)
    sums = rows[[CALLS, CAPTURED]].groupby(place).sum(min_count=1).reindex(own)
    calls = sums[CALLS].fillna(0).to_numpy() / np.bincount(own)[own]
    missed = rows[CALLS][place < 0].sum() / rows[CALLS].sum()
    return Workload(calls, (sums[CAPTURED] / sums[CALLS]).to_numpy(), float(missed))


def _read(path: str) -> pd.DataFrame:
    header = read_header(path, (CALLS, *SIZES))
    rows = _matmuls(path) if {"op_name", "per_call_us"} <= set(header.names) else _counted(header)
    shape = [name for name in rows.columns if name not in (CALLS, CAPTURED)]
    rows = rows[rows[CALLS] > 0].groupby(shape, sort=False, as_index=False).sum(min_count=1)
    if rows.empty:
        raise InputError("has no shape with calls. Of a capture, only matmuls whose M, K and N are known count.", path)
    return rows


def _matmuls(path: str) -> pd.DataFrame:
    """A batched matmul counts as that many plain ones."""
    ops = read_result(path).reindex(columns=[*SIZES, CALLS, "batch", "time_us"]).dropna(subset=SIZES)
    calls = ops[CALLS] * ops["batch"].fillna(1)
    return ops[SIZES].astype(int).astype(str).assign(calls=calls.astype(float), captured_us=ops["time_us"])


def _counted(header: Header) -> pd.DataFrame:
    counts = header.require(CALLS)
    shape = [name for name in header.names if name and name != counts and not name.startswith("Unnamed: ")]
    if not shape:
        raise InputError(f'should have the columns of a shape beside "{counts}".', header.path)
    columns = without_total(read_columns(header, [*shape, counts]))
    calls = numbers(replace(columns[counts], cells=pa.chunked_array([as_plain(columns[counts]).dictionary_decode()])))
    if (bad := ~(np.isfinite(calls) & (calls >= 0))).any():
        raise InputError(f'data row {bad.argmax() + 1}: "{counts}" should be a number, 0 or more.', header.path)
    rows = pd.DataFrame({name: as_plain(columns[name]).to_pylist() for name in shape}, dtype="str")
    return named_like(rows, DEFAULT_SHAPE).assign(calls=calls, captured_us=np.nan)


def saves(share: float, against: str) -> str:
    """Such as `12% of the workload's time against the capture`, after "saves", or after "adds" if it is negative."""
    return f"{abs(share):.1%} {'of' if share >= 0 else 'to'} the workload's time against {against}"
