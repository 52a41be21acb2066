"""A samples file as evidence: checked for impossible rows, and rid of runs that are copies or cut short."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from opsweep.problems import InputError
from opsweep.runs.copies import Evidence, dependent
from opsweep.samples import EARLIEST, FORMER, LEVELS, Samples

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

# Values are held against each other only if they agree in all of KEY.
MEASURE = ["metric", "unit", "better", "per", "statistic"]
KEY = ["item", "level", *MEASURE]
ITEMS = [*KEY, "parent", "note"]


@dataclass(frozen=True)
class Checked:
    """`values`, and each `former` measure, are `items` by `runs`, with NaN where a run lacks an item.

    `copies` and `cut` name the runs that were left out. A `fault` says why there are no runs at all.
    """

    items: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=ITEMS, dtype="str"))
    values: Floats = field(default_factory=lambda: np.empty((0, 0)))
    runs: tuple[str, ...] = ()
    source: Samples = field(default_factory=lambda: Samples(pa.table({})))
    former: dict[str, Floats] = field(default_factory=dict)
    copies: tuple[str, ...] = ()
    cut: tuple[str, ...] = ()
    fault: str = ""

    @property
    def totals(self) -> list[str]:
        return self.items.loc[self.items["level"] == "total", "item"].to_list()

    def holds_totals_of(self, other: "Checked") -> bool:
        own, theirs = (side.values[side.items["level"] == "total"] for side in (self, other))
        return np.array_equal(own, theirs, equal_nan=True)

    def only(self, rows: Any) -> "Checked":
        former = {name: values[rows] for name, values in self.former.items()}
        return replace(self, items=self.items[rows].reset_index(drop=True), values=self.values[rows], former=former)

    def as_before(self, plain: "Checked") -> "Checked":
        """As the release that wrote `plain` measured it. The first one named no kind."""
        if not self.former:
            return self
        values = self.former.get(FORMER if plain.source.kind else EARLIEST, self.former[FORMER])
        level = self.items["level"].mask(self.items["item"].isin(plain.totals), "total")
        items = self.items.assign(level=level, per="run", statistic="", parent="")
        return replace(self, items=items, values=values, former={}).only(np.isfinite(values).any(axis=1))

    def with_types(self) -> "Checked":
        """Files of the earlier form have no op types, so an op's name without its shapes stands for one."""
        stems = self.items["item"].str.extract(r"(.*) \[.*\]$")[0].where(self.items["level"] == "part")
        sums = pd.DataFrame(self.values).groupby(stems, sort=False).sum(min_count=1)
        types = self.items[stems.notna() & ~stems.duplicated()].assign(item=sums.index, level="type")
        items = pd.concat([self.items.assign(parent=stems.fillna("")), types], ignore_index=True)
        return replace(self, items=items, values=np.vstack([self.values, sums]))

    def like(self, study: "Checked") -> "Checked":
        """A user's own file takes from a study's items of the same names what it leaves unsaid."""
        if self.source.kind or not study.source.kind or (self.items["statistic"] != "").any():
            return self
        if self.source.plain and EARLIEST in study.former:  # it may be the first release's, which took another measure
            return self
        known = study.items.drop_duplicates(KEY[:3]).set_index(KEY[:3])
        unsaid = ["statistic", *(["per"] if self.source.plain else [])]
        theirs = self.items[KEY[:3]].join(known[unsaid], on=KEY[:3])[unsaid]
        return replace(self, items=self.items.assign(**theirs.fillna(self.items[unsaid])))


def check(samples: Samples) -> Checked:
    """Raises InputError for samples that cannot be used. A row without a value is skipped."""
    blank = np.isnan(samples.table["value"].to_numpy())
    _refuse_impossible(table := samples.table.filter(~blank) if blank.any() else samples.table)
    item, items = _items_of(table.select(ITEMS).combine_chunks().to_batches()[0].serialize().to_pybytes())
    run, names = _codes(table["run"].combine_chunks()), pc.unique(table["run"]).to_pylist()
    shape = (item.max() + 1, len(names))

    def by_item_and_run(column: str) -> Floats:
        """An item that a run lists twice is still one run's evidence."""
        cell, size = np.ravel_multi_index((item, run), shape), shape[0] * shape[1]
        with np.errstate(invalid="ignore"):
            return (np.bincount(cell, table[column].to_numpy(), size) / np.bincount(cell, None, size)).reshape(shape)

    values = by_item_and_run("value")
    copies = dependent({name: Evidence(own[~np.isnan(own)]) for name, own in zip(names, values.T, strict=True)})
    cut = pc.unique(table["run"].filter(pc.invert(table["whole"]))).to_pylist()
    kept = [place for place, name in enumerate(names) if name not in copies and name not in cut]
    # Files that other programs wrote have no notes, but may have these columns.
    tag, host = (", ".join(sorted(filter(None, pc.unique(table[name]).to_pylist()))) for name in ("tag", "host"))
    conditions = samples.conditions | ({"host": host} if host else {})
    checked = Checked(
        items,
        values[:, kept],
        tuple(names[place] for place in kept),
        replace(samples, table=table.schema.empty_table(), tag=samples.tag or tag, conditions=conditions),
        {name: by_item_and_run(name)[:, kept] for name in (FORMER, EARLIEST) if name in table.column_names},
        tuple(copies),
        tuple(cut),
        "" if kept else "has only runs that are cut short. Copy or take them again.",
    )
    return checked.only(np.isfinite(checked.values).any(axis=1)) if cut or copies else checked


def united(frames: Sequence[pd.DataFrame]) -> tuple[pd.DataFrame, list[NDArray[np.intp]]]:
    """The distinct items in order of appearance, as the last frame describes them, and each frame's places there."""
    every = pd.concat(frames, ignore_index=True)
    number = every.groupby(KEY, sort=False).ngroup().to_numpy()
    last = len(every) - 1 - np.unique(number[::-1], return_index=True)[1]
    return every.iloc[last].reset_index(drop=True), np.split(number, np.cumsum([len(own) for own in frames])[:-1])


def median_of(values: Floats) -> Floats:
    """Each row's median without its NaN, many times as fast as NumPy's."""
    ordered = np.sort(np.pad(values, ((0, 0), (0, 1)), constant_values=np.nan), axis=1)
    count, rows = (~np.isnan(values)).sum(axis=1), np.arange(len(values))
    return (ordered[rows, (count - 1) // 2] + ordered[rows, count // 2]) / 2


@np.errstate(divide="ignore", invalid="ignore")
def moments_of(values: Floats) -> tuple[NDArray[np.intp], Floats, Floats]:
    """Each row's count, mean and variance without its NaN."""
    count = np.isfinite(values).sum(axis=1)
    mean = np.nansum(values, axis=1) / count
    return count, mean, np.nansum((values - mean[:, None]) ** 2, axis=1) / np.where(count > 1, count - 1, np.nan)


@lru_cache(8)
def _items_of(names: bytes) -> tuple[NDArray[np.intp], pd.DataFrame]:
    """Each row's item, and the items. Most tags of a history have the same rows, and then share these."""
    rows = pa.ipc.read_record_batch(names, pa.schema(dict.fromkeys(ITEMS, pa.string())))
    item = _codes(pc.binary_join_element_wise(*rows.select(KEY).columns, "\0"))
    return item, rows.take(np.unique(item, return_index=True)[1]).to_pandas(use_threads=False)


def _codes(cells: pa.Array) -> NDArray[np.intp]:
    return cells.dictionary_encode().indices.to_numpy().astype(np.intp)


def _refuse_impossible(table: pa.Table) -> None:
    if not len(table):
        raise InputError("has no usable runs.")
    for name, allowed in (("level", LEVELS), ("better", ("lower", "higher"))):
        if unknown := sorted(set(pc.unique(table[name]).to_pylist()) - set(allowed)):
            raise InputError(f'has "{unknown[0][:40]}" under "{name}", which should be one of {", ".join(allowed)}.')
    value = table["value"].to_numpy()
    if (impossible := (value < 0) | np.isinf(value)).any():
        (row,) = table.slice(impossible.argmax(), 1).to_pylist()
        item, run = row["item"][:80], row["run"][:80]
        raise InputError(f'has an impossible {row["metric"][:40]}, {row["value"]:g}, for "{item}" in run "{run}".')
