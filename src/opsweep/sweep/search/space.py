"""The candidates of a search: every shape with every tiling that it may have."""

import csv
import io
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from opsweep.problems import InputError
from opsweep.sweep.table.spelling import named_like, numbered, places_among
from opsweep.text import column_key

Indices = NDArray[np.intp]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]


class Space:
    """`frame` has a row of text per candidate, each shape's together. A candidate is known by its row's number.

    `shape_of` and `tiling_of` number each candidate's shape and tiling. Shapes may share a tiling. `dropped` has
    the rows that are no candidates, each with its `reason`. A workload gives each shape's `calls`, and a kernel
    script's prediction each candidate's `prior_us`, which is NaN where it has none.
    """

    def __init__(self, frame: pd.DataFrame, shape: Sequence[str] = ()) -> None:
        keys = set(map(column_key, shape))
        self.shape = [name for name in frame.columns if column_key(name) in keys]
        self.parameters = [name for name in frame.columns if name not in self.shape]
        frame = frame.astype("str").drop_duplicates().astype("category")
        self.frame = frame.iloc[np.argsort(numbered(frame[self.shape]), kind="stable")].reset_index(drop=True)
        self.shape_of, self.tiling_of = numbered(self.frame[self.shape]), numbered(self.frame[self.parameters])
        self.sizes = np.bincount(self.shape_of)
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.dropped = self.frame.head(0).assign(reason="")
        self._texts = {name: self.frame[name].cat.categories for name in self.frame.columns}
        self.calls: Floats | None = None
        self.prior_us: Floats | None = None

    def __len__(self) -> int:
        return len(self.frame)

    def without(self, reasons: Sequence[str]) -> "Space":
        """The space less the candidates that have a reason."""
        out = np.array(reasons, object) != ""
        if out.all():
            raise InputError(f"none of the {len(self):,} candidates is left, as {reasons[0]}.")
        kept = Space(self.frame[~out], self.shape)
        dropped = self.frame.astype("str").assign(reason=reasons)[out]
        kept.dropped = pd.concat([self.dropped.astype("str"), dropped], ignore_index=True)
        return kept

    @cached_property
    def shapes(self) -> pd.DataFrame:
        return self.frame.iloc[self.starts][self.shape]

    def per_shape(self, candidates: Indices | Mask | list[int]) -> Indices:
        """How many of these candidates each shape has."""
        return np.bincount(self.shape_of[candidates], minlength=len(self.sizes))

    def has(self, candidates: Indices | Mask | list[int]) -> Mask:
        """Whether each shape has any of these candidates."""
        return self.per_shape(candidates) > 0

    def leading(self, ordered: Indices, counts: Indices) -> Indices:
        """Of these candidates, each shape's first `counts[shape]`."""
        return ordered[self.places(ordered) < counts[self.shape_of[ordered]]]

    def places(self, ordered: Indices) -> Indices:
        """For each of these candidates, how many of its shape come before it."""
        return places_in(self.shape_of[ordered])

    def find(self, rows: pd.DataFrame) -> Indices:
        """Each row's candidate, or -1. The rows may have further columns, and may spell 0.5 as 0.50."""
        rows = named_like(rows, self.frame.columns)
        if missing := [name for name in self.frame.columns if name not in rows]:
            raise InputError(f'lacks the column "{missing[0]}" of the search space, so its rows cannot be told apart.')
        codes = [places_among(texts, rows[name]) for name, texts in self._texts.items()]
        return self._index.get_indexer(_keys(codes))

    @cached_property
    def _index(self) -> pd.Index:
        return _keys([cells.cat.codes.to_numpy() for _, cells in self.frame.items()])


def places_in(groups: Indices) -> Indices:
    """For each member of these numbered groups, how many of its group come before it."""
    counts, places = np.bincount(groups), np.empty(len(groups), np.intp)
    places[np.argsort(groups, kind="stable")] = np.arange(len(groups)) - np.repeat(np.cumsum(counts) - counts, counts)
    return places


def to_lines(rows: pd.DataFrame) -> list[str]:
    """A plain CSV, for a harness to read and for run.json to keep."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([list(rows.columns), *rows.to_numpy().tolist()])
    return text.getvalue().split("\n")[:-1]


def from_lines(lines: Sequence[str]) -> pd.DataFrame:
    header, *rows = csv.reader(f"{line}\n" for line in lines)
    return pd.DataFrame(rows, columns=header, dtype="str")


def _keys(codes: Sequence[NDArray[np.integer]]) -> pd.Index:
    """Each row's codes as one value, its bytes. A MultiIndex takes many times as long to make for a round."""
    rows = np.column_stack(codes).astype(np.int32)
    return pd.Index(rows.view(f"V{rows.itemsize * len(codes)}").ravel().tolist(), dtype=object)
