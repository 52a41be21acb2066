"""A device's tasks that count: those of the chosen steps, with each collective once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from opsweep.capture.device.collectives import SERIAL, Rows, classify
from opsweep.msprof.find.timelines import Timeline
from opsweep.msprof.intervals import Times, gaps_ns
from opsweep.msprof.tables.columns import NOT_STATED

OP = ["op_name", "input_shapes", "input_types"]  # launches that agree in these are one op
KIND = ["op_type", "engine"]
# The same inputs may be transposed, or cast to different types, so the work of a launch depends on these as well.
TENSORS = ["input_formats", "output_shapes", "output_types", "output_formats"]
VARIANT = [*OP, *KIND, *TENSORS, "hf32"]
# Some kernels, such as Triton's, report whatever was in memory as a tensor's type, and msprof writes that number.
NO_TYPE = r"(^|;)-?\d+\b"


@dataclass(frozen=True)
class Tasks:
    """An entry per task in each array, in order of start. Nothing wide is copied: `rows` points into `timeline.frame`.

    `start` leaves out the time of steps that were not chosen. `variant` points into `variants`, which has the distinct
    values of VARIANT and the number of their `op`. `step` is NaN if unknown. `repeats` counts the rows that were left
    out because they repeat a collective. `resumes` are the tasks that follow steps that were left out.
    """

    timeline: Timeline
    rows: NDArray[np.intp]
    start: Times
    duration: Times
    collective: Rows
    fused: Rows
    step: NDArray[np.float64]
    variant: NDArray[np.intp]
    variants: pd.DataFrame
    repeats: int
    resumes: NDArray[np.intp]

    @property
    def placed(self) -> bool:
        """Whether start times say which tasks ran at once, and when none did."""
        return self.timeline.clock == "exact"

    @property
    def meets(self) -> Rows:
        """Which tasks take other ranks."""
        return self.collective | self.fused

    @property
    def from_start(self) -> bool:
        return 0 not in self.resumes[:1]

    def column(self, name: str) -> np.ndarray:
        """A numeric column of the op table."""
        return _some(self.timeline.frame[name].to_numpy(), self.rows)

    def names(self, tasks: np.ndarray) -> np.ndarray:
        """What some tasks are called."""
        return self.variants["op_name"].to_numpy(object)[self.variant[tasks]]

    def on(self, *engines: str) -> Rows:
        """Which tasks ran on one of these engines."""
        return np.isin(self.variants["engine"].to_numpy(object), engines)[self.variant]


def steps_of(timeline: Timeline) -> NDArray[np.float64]:
    column = pd.Categorical(timeline.frame["step"])
    return np.asarray(pd.to_numeric(column.categories.to_numpy(), errors="coerce"), np.float64)[column.codes]


def choose_tasks(timeline: Timeline, ranges: Sequence[tuple[int, int]]) -> Tasks | None:
    """The tasks of the steps in `ranges`, or of all steps if that is empty. None if there are no such tasks."""
    frame, step = timeline.frame, steps_of(timeline)
    collective, fused, repeated = classify(timeline)
    chosen = np.full(len(frame), not ranges)
    for first, last in ranges:
        chosen |= (step >= first) & (step <= last)
    rows = np.flatnonzero(chosen & ~repeated)
    if not len(rows):
        return None
    start, duration = (_some(frame[name].to_numpy(), rows) for name in ("start_ns", "duration_ns"))
    resumes = np.diff(np.cumsum(~chosen)[rows], prepend=0) > 0
    if resumes.any():
        start = start - np.cumsum(gaps_ns(start, duration) * resumes)
    collective, fused, step = (_some(values, rows) for values in (collective, fused, step))
    variant, variants = _variants(frame, rows, collective)
    repeats = int((chosen & repeated).sum())
    return Tasks(
        timeline, rows, start, duration, collective, fused, step, variant, variants, repeats, np.flatnonzero(resumes)
    )


def _some(values: np.ndarray, rows: NDArray[np.intp]) -> np.ndarray:
    """Usually all rows count, and then nothing is copied."""
    return values if len(rows) == len(values) else values[rows]


def _variants(frame: pd.DataFrame, rows: NDArray[np.intp], collective: Rows) -> tuple[NDArray[np.intp], pd.DataFrame]:
    variant = op = np.zeros(len(rows), np.intp)
    columns = {}
    for name in VARIANT:
        column = pd.Categorical(frame[name])
        texts, codes = column.categories.astype("str"), _some(column.codes, rows)
        if name == "op_name":  # serial numbers would make every launch of a collective an op of its own
            numbered = np.bincount(codes[collective], minlength=len(texts)) > 0
            texts = texts.where(~numbered, texts.str.replace(SERIAL, "", regex=True))
        elif name in ("input_types", "output_types"):
            texts = texts.str.replace(NO_TYPE, r"\1?", regex=True)
        cells, unknown = texts.to_numpy(object), NOT_STATED if name in ("op_name", *KIND) else ""
        cells = np.where((cells == "") | (cells == NOT_STATED), unknown, cells)
        places, distinct = pd.factorize(cells)
        variant, _ = pd.factorize(variant * len(distinct) + places[codes], size_hint=len(distinct))
        op = variant if name in OP else op
        columns[name] = cells, codes
    # Numbers are given in order of appearance, so a variant first appears where the highest number so far rises.
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(variant), prepend=-1))
    variants = {name: cells[codes[firsts]] for name, (cells, codes) in columns.items()}
    return variant, pd.DataFrame({"op": op[firsts], **variants})
