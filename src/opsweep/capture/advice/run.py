"""What a check sees of a run, and what it gives back."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property, partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from opsweep.msprof.find.devices import UNKNOWN
from opsweep.msprof.find.names import function_of
from opsweep.section import named, shorten

NOTABLE_OP = 0.02  # of the device's compute time
MAX_JUDGED = 300  # ops of one device
PAST_CACHE_BYTES = 400e6  # twice the 910B's L2 cache
CACHE_SPEEDUP = 4
NO_ROWS = pd.DataFrame()


@dataclass(frozen=True, kw_only=True)
class Advice:
    """One thing to try on one device. `saving_us` is an upper bound on the time that it saves in one run.

    `summary` is a clause for the study's answer. A check of an op leaves the rest to be filled in from that op.
    """

    evidence: str
    saving_us: float
    action: str
    summary: str
    subject: str = ""
    module: str = ""
    source: str = ""
    scope: str = "device"


class RunTables:
    """`tables` has those with rows. Its `device_ops` has a row for each op of each device."""

    def __init__(self, tables: Mapping[str, pd.DataFrame], peak_gb_per_s: float | None) -> None:
        self.tables, self.peak_gb_per_s = tables, peak_gb_per_s or 0
        ops = tables["device_ops"]
        self.computing = ops[~ops["waits"] & (ops["time_us"] > 0)]
        self.devices = [Device(self, **vars(row)) for row in each_row(tables["devices"])]
        sizes, call_us = (self.computing[name].to_numpy() for name in ("bytes", "per_call_us"))
        self._seen = cache(partial(_memory_gb_per_s, sizes, sizes / call_us / 1e3))

    @cached_property
    def widest(self) -> dict[Any, float]:
        """By engine, the most blocks that an op uses."""
        return self.computing.groupby("engine")["blocks"].max().to_dict()

    def matmul_tflops(self, bits: float) -> np.ndarray:
        """The rate of each matmul of so many bits, as ops.csv has it."""
        flop, call_us, own, rows = (self.tables["ops"][n].to_numpy() for n in ("flop", "per_call_us", "bits", "M"))
        rated = (own == bits) & (rows > 0) & (flop > 0) & (call_us > 0)
        return flop[rated] / call_us[rated] / 1e6

    def seen_gb_per_s(self, size: float) -> float:
        """For an op of so many bytes. To one digit, so that hundreds of shapes take only a few passes over all ops."""
        return self._seen(float(f"{size:.0e}")) if size > 0 else 0.0


def _memory_gb_per_s(sizes: np.ndarray, rates: np.ndarray, size: float) -> float:
    """From ops that move `sizes` bytes at `rates`: the bandwidth that an op of `size` could have without the cache.

    That is the upper quartile of the ops that are too large for the cache, as even these may find some data there.
    Without any, it is the median of the ops that are at least half its size.
    """
    large = sizes >= PAST_CACHE_BYTES
    peers, share = (large, 0.75) if large.any() else (sizes >= size / 2, 0.5)
    return float(max(np.quantile(rates[peers], share, method="higher"), np.nanmax(rates) / CACHE_SPEEDUP))


class Device(SimpleNamespace):
    """A row of the table of devices. `ops` are those that don't wait for other ranks, and take `compute_us`.

    Without start times, `span_us` is the sum of all ops.
    """

    def __init__(self, run: RunTables, **row: Any) -> None:
        super().__init__(**row)
        self.run, self.ops = run, run.computing[run.computing["device"] == self.device]
        self.compute_us = self.ops["time_us"].sum()
        if np.isnan(row["span_us"]):
            self.span_us = self.rows("device_ops")["time_us"].sum()

    def __str__(self) -> str:
        return device_name(self.device)

    def rows(self, table: str) -> pd.DataFrame:
        """The device's part of one of the run's tables."""
        frame = self.run.tables.get(table)
        return NO_ROWS if frame is None else frame[frame["device"] == self.device]

    @cached_property
    def causes(self) -> list[Any]:
        """Of its idle time, the largest first."""
        return each_row(self.rows("idle_causes"))

    @cached_property
    def habits(self) -> list[Any]:
        return each_row(self.rows("habits"))

    @cached_property
    def explained(self) -> bool:
        """Whether most idle time, less the gaps that any device has, has a known cause."""
        unknown_us = sum(own.idle_us for own in self.causes if own.cause == "unknown")
        return unknown_us < (self.short_gaps_us + self.pauses_us) / 2

    @cached_property
    def costly(self) -> list[Any]:
        """The `ops` that take long enough to matter, with `scalar_us` and `work_us`.

        These are the longest that a scalar unit, and that any other pipe, is busy in a call. An op matters by the time
        of all its shapes, since a server may never see the same one twice.
        """
        ops = self.ops[self.ops.groupby("op_name")["time_us"].transform("sum") > NOTABLE_OP * self.compute_us]
        rows = each_row(ops.nlargest(MAX_JUDGED, "time_us") if len(ops) > MAX_JUDGED else ops)
        busy = [name for name in ops.columns if name.startswith("busy:")]
        for op in rows:
            op.scalar_us = np.fmax.reduce([getattr(op, name) for name in busy if "scalar" in name], initial=np.nan)
            op.work_us = np.fmax.reduce([getattr(op, name) for name in busy if "scalar" not in name], initial=np.nan)
        return rows


def place_of(ops: pd.DataFrame, weight: str) -> dict[str, Any]:
    """The module and the line of the op that weighs most, among those that have either."""
    placed = ops[(ops["module"] != "") | (ops["source"] != "")]
    return {name: placed[name].iloc[placed[weight].argmax()] for name in ("module", "source") if len(placed)}


def at_place(module: str, source: str) -> str:
    """For the end of a clause."""
    return (f" in {named(module)}" if module else "") + (f" at {named(source)}" if source else "")


def each_row(frame: pd.DataFrame) -> list[Any]:
    """With the cells as attributes. On a wide frame, `itertuples` takes longer than any check."""
    names = frame.columns.tolist()
    return [SimpleNamespace(**dict(zip(names, row, strict=True))) for row in frame.to_numpy(object).tolist()]


def device_name(device: object) -> str:
    return "the device" if device == UNKNOWN else f"device {device}"


def title(op: Any) -> str:
    """An op's name in full, as in samples.parquet."""
    return f"{op.op_name} [{op.input_shapes}]" if op.input_shapes else str(op.op_name)


def short_name(op: Any, name_width: int = 40, shapes_width: int = 40) -> str:
    """Name and shapes are shortened apart, so that neither pushes the other out.

    A name such as aclnnMatmul_MatMulV3Common_MatMulV3 says no more than the type at its end.
    """
    generated = op.op_name.startswith("aclnn") and op.op_name.endswith(f"_{op.op_type}")
    name, shapes = op.op_type if generated else op.op_name, op.input_shapes.rstrip(";")
    if not shapes:
        return shorten(name, name_width + shapes_width // 2)
    return f"{shorten(name, name_width)} [{shorten(shapes, shapes_width)}]"


def short_title(op: Any) -> str:
    """For a sentence, where a C++ kernel needs no template arguments to set it apart."""
    name = function_of(op.op_name)
    return named(short_name(SimpleNamespace(op_name=name, op_type=op.op_type, input_shapes=op.input_shapes)))


def leaders(names: "pd.Series[str]", weights: "pd.Series[float]", most: int = 3) -> str:
    """The names that weigh most, as a list in words."""
    totals = weights.groupby(names).sum().sort_values(ascending=False, kind="stable")
    listed = ", ".join(shorten(str(name)) for name in totals.index[:most])
    return listed + (f" and {len(totals) - most:,} more" if len(totals) > most else "")


def kind_names(ops: pd.DataFrame) -> "pd.Series[str]":
    """Each op's type, or its name in a capture that has no types."""
    return ops["op_type"].where(ops["op_type"] != "N/A", ops["op_name"])
