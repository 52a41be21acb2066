"""A history's result tables. docs/history.md lists their columns."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from opsweep.changes.conditions import listed
from opsweep.changes.words import quoted
from opsweep.history.follow import History

SIZE = ["ratio", "low", "high", "before_us", "since_us", "added_us"]
STEPS = ["item", "level", "before", "since", *SIZE, "also_changed"]
CREEP = ["item", "level", "before", "until", "ratio", "low", "high", "before_us", "until_us", "added_us"]
LEVELS = ["item", "level", "verdict", "first", "last", "first_us", "now_us", "ratio", "low", "high", "added_us", "tags"]
VERDICTS = ("slower", "faster", "removed", "steady", "unknown")


@dataclass(frozen=True)
class Tables:
    """Named like their files. Besides those columns, each has the item's `number`, and the first three have
    `before_at`, `since_at` and `until_at`, which are the places of the tags."""

    steps: pd.DataFrame
    creep: pd.DataFrame
    unconfirmed: pd.DataFrame
    levels: pd.DataFrame

    def files(self) -> dict[str, pd.DataFrame]:
        columns = {"steps": STEPS, "creep": CREEP, "unconfirmed": STEPS, "levels": LEVELS}
        return {name: getattr(self, name)[own] for name, own in columns.items()}


def tables_of(history: History) -> Tables:
    steps, creep, unconfirmed = (_changes(history, kind) for kind in ("step", "creep", "unconfirmed"))
    return Tables(steps, creep.assign(until_us=creep["since_us"]), unconfirmed, _levels(history))


def totals(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["level"] == "total"]


def _changes(history: History, kind: str) -> pd.DataFrame:
    rows = history.detected.of_kind(kind).join(history.series.items, on="number")
    tags = pd.Index(history.series.tags, dtype="str")
    spans = list(zip(rows["before"], rows["since"], strict=True))
    changed = {span: listed(history.changed_between(*span), quoted) for span in set(spans)}
    rows["also_changed"] = pd.Series([changed[span] for span in spans], rows.index, "str")
    for name in ("before", "since", "until"):
        rows[f"{name}_at"], rows[name] = rows[name], tags.take(rows[name].to_numpy())
    return _ordered(rows, (rows["ratio"] < 1).to_numpy())


def _levels(history: History) -> pd.DataFrame:
    """Each item's present level against its first."""
    series = history.series
    net = history.detected.of_kind("net").set_index("number").reindex(series.items.index)
    present = series.runs > 0
    places = np.arange(present.shape[1])
    first = np.where(present, places, len(places)).min(axis=1, initial=len(places))
    last = np.where(present, places, 0).max(axis=1, initial=0)
    changed = net["certain"].eq(True) & (np.log(net["ratio"]).abs() > math.log1p(history.settings.threshold) + 1e-9)
    holds = {
        "removed": last < last.max(initial=0),
        "slower": changed & (net["ratio"] > 1),
        "faster": changed,
        "steady": net["ratio"].notna(),
    }
    codes = np.select(list(holds.values()), [VERDICTS.index(name) for name in holds], VERDICTS.index("unknown"))
    tags = pd.Index(series.tags, dtype="str")
    rows = series.items.assign(
        number=series.items.index,
        verdict=pd.Index(VERDICTS).take(codes),
        first=tags.take(first),
        last=tags.take(last),
        first_us=net["before_us"],
        now_us=net["since_us"],
        tags=present.sum(axis=1),
    )
    return _ordered(rows.join(net[["ratio", "low", "high", "added_us"]]), codes)


def _ordered(rows: pd.DataFrame, groups: np.ndarray) -> pd.DataFrame:
    """Totals by group and ratio, and then parts by the time that they lost or gained."""
    total = (rows["level"] == "total").to_numpy()
    size = np.abs(np.where(total, np.log(rows["ratio"]), rows["added_us"]))
    return rows.iloc[np.lexsort((-size, np.where(total, groups, 0), ~total))].reset_index(drop=True)
