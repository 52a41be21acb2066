"""A sweep's results as a grid of shapes by tilings."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from opsweep.config.shapes import shape_among
from opsweep.problems import InputError
from opsweep.sweep.selector.rule import FLAGS, Seen, Type, Value
from opsweep.sweep.table.roles import TOO_FAST, WRONG
from opsweep.sweep.table.spelling import distinct, lined_up
from opsweep.sweep.table.tilings import described_columns

WHOLE = re.compile(r"0|-?[1-9][0-9]{0,14}")
DECIMAL = re.compile(r"-?((0|[1-9][0-9]*)(\.(0*|[0-9]*[1-9]))?|\.[0-9]+|[0-9]+(\.[0-9]*)?[eE][-+]?[0-9]{1,2})")
NOT_TRIED = "not tried"
MAX_CELLS = 20_000_000
MAX_TEXTS = 32
WORKLOAD_WEIGHT, WORST = 200, 4.0

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Places = NDArray[np.intp]
Feature = tuple[str, str | None]
"""A column of numbers, or a column of text and one of its values."""


@dataclass(frozen=True)
class Grid:
    """`shapes` and `tilings` are text. `time_us` is NaN where a tiling is `invalid` for a shape or was not tried.

    A tiling that is `wrong` for a shape is invalid in the worst way: it ran, and did not do the work.
    """

    shapes: pd.DataFrame
    tilings: pd.DataFrame
    time_us: Floats
    invalid: Mask
    wrong: Mask
    best_us: Floats
    median_us: Floats
    calls: Floats | None = None

    @cached_property
    def seen(self) -> dict[str, Seen]:
        return {name: _seen_in(self.shapes[name]) for name in self.shapes.columns}

    @cached_property
    def measured(self) -> list[dict[str, Value]]:
        """The shapes, with each value in its column's type."""
        columns = {name: _values_of(self.shapes[name]) for name in self.shapes.columns}
        return [{name: values[row] for name, values in columns.items()} for row in range(len(self.shapes))]

    @cached_property
    def parameters(self) -> dict[str, list[Value]]:
        return {name: _parameters_of(self.tilings[name]) for name in self.tilings.columns}

    def tiling(self, place: int) -> dict[str, Value]:
        return {name: values[place] for name, values in self.parameters.items()}

    @cached_property
    def weights(self) -> Floats:
        """How much each shape counts: by its share of a workload's time, and a little for the sake of new shapes."""
        if self.calls is None:
            return np.ones(len(self.best_us))
        time_us = self.calls * self.best_us
        return 1 + WORKLOAD_WEIGHT * time_us / time_us.mean()

    def cost(self, log_regret: Floats) -> Floats:
        """A workload's times add up, so there a regret counts in full. Otherwise its logarithm does."""
        return log_regret if self.calls is None else np.expm1(np.minimum(log_regret, WORST))

    @cached_property
    def log_regret(self) -> Floats:
        return np.maximum(np.log(self.time_us / self.best_us[:, None]), 0)

    @cached_property
    def untried(self) -> Mask:
        return np.isnan(self.time_us) & ~self.invalid


def grid_of(
    timings: pd.DataFrame,
    shape: Sequence[str] = (),
    best: pd.DataFrame | None = None,
    unmeasured: pd.DataFrame | None = None,
    rejected: pd.DataFrame | None = None,
) -> Grid:
    """From tables like the result files. A tiling that a shape lacks is invalid, unless `unmeasured` says not tried."""
    described = described_columns(timings)
    shape = shape_among(described, shape)
    text = timings[described].astype(str)
    (row, shapes), (column, tilings) = distinct(text[shape]), distinct(text.drop(columns=shape))
    if len(shapes) * len(tilings) > MAX_CELLS:
        raise InputError(
            f"{len(shapes):,} shapes x {len(tilings):,} different tilings is above the limit of {MAX_CELLS:,}. "
            'Does "shape" list every column that describes a shape?'
        )
    time_us = np.full((len(shapes), len(tilings)), np.nan)
    time_us[row, column] = timings["time_us"]
    invalid, wrong = np.isnan(time_us), np.zeros(time_us.shape, bool)
    best_us, median_us = np.nanmin(time_us, axis=1), np.nanmedian(time_us, axis=1)
    if best is not None:  # a search's winner and median are not those of its plain times
        row = lined_up(shapes, best)[1]
        best_us[row], median_us[row] = best["time_us"], best["time_us"] * best["speedup"]
    if rejected is not None:
        wrong = invalid & _listed(rejected[rejected["status"].isin((WRONG, TOO_FAST))], shapes, tilings)
    if unmeasured is not None:
        invalid &= ~_listed(unmeasured[unmeasured["status"] == NOT_TRIED], shapes, tilings)
    return Grid(shapes, tilings, time_us, invalid | wrong, wrong, best_us, median_us)


def _listed(candidates: pd.DataFrame, shapes: pd.DataFrame, tilings: pd.DataFrame) -> Mask:
    """The cells of these candidates. A search's are spelled as in its space, which may have fewer columns."""
    (row, their_row), (column, their_column) = lined_up(shapes, candidates), lined_up(tilings, candidates)
    listed = np.zeros((len(shapes) + 1, len(tilings) + 1), bool)  # the last row and column take what the grid lacks
    listed[their_row, their_column] = True
    return listed[np.ix_(row, column)]


def _type_of(cells: "pd.Series[str]") -> Type:
    """A number with zeros that mean nothing is a name: `007` and the version `1.10` are text."""
    texts = [text for text in cells.unique() if not WHOLE.fullmatch(text)]
    if not texts:
        return "int"
    if all(text.lower() in FLAGS for text in cells.unique()):
        return "bool"
    return "float" if all(map(DECIMAL.fullmatch, texts)) else "text"


def _values_of(cells: "pd.Series[str]") -> list[Value]:
    converters: dict[str, Callable[[str], Value]] = {"int": int, "float": float, "bool": lambda t: FLAGS[t.lower()]}
    return list(map(converters.get(_type_of(cells), str), cells))


def _parameters_of(cells: "pd.Series[str]") -> list[Value]:
    """As `_values_of`, but a whole number stays one beside words, such as in `auto` and `4`."""
    if all(WHOLE.fullmatch(text) or text.isidentifier() for text in cells.unique()) and _type_of(cells) == "text":
        return [int(text) if WHOLE.fullmatch(text) else text for text in cells]
    return _values_of(cells)


def _seen_in(cells: "pd.Series[str]") -> Seen:
    if _type_of(cells) == "text":
        return Seen("text", values=tuple(cells.unique()))
    numbers = [value + 0 for value in _values_of(cells) if not isinstance(value, str)]  # a truth value as 0 or 1
    return Seen(_type_of(cells), min(numbers), max(numbers))


def features_of(frame: pd.DataFrame) -> tuple[list[Feature], Floats]:
    """What varies, as numbers. Each of a text column's commonest values is a feature: 0 where it is there, else 1."""
    features: dict[Feature, Floats] = {}
    for name in frame.columns[frame.nunique() > 1]:
        if _type_of(frame[name]) != "text":
            features[name, None] = np.array(_values_of(frame[name]), float)
            continue
        for text in frame[name].value_counts().index[:MAX_TEXTS]:
            features[name, text] = (frame[name] != text).to_numpy(float)
    return list(features), np.array(list(features.values())).reshape(len(features), len(frame)).T
