"""How a comparison is put to a reader, in the terminal, comparison.md and the report alike."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from opsweep.changes.words import added_of, change_of, interval_of, percent, time_of

STATES = {"added": "new", "removed": "gone"}


@dataclass(frozen=True)
class Headline:
    """What the plotting step needs besides comparison.csv."""

    answer: str
    label: str
    threshold: float


def states_of(rows: pd.DataFrame) -> list[str]:
    """What stands in place of the ratio of an item that only one side has."""
    return [STATES.get(verdict, "") for verdict in rows["verdict"]]


def verdicts_of(rows: pd.DataFrame) -> "pd.Series[str]":
    """With one run on a side an item has no verdict. The answer says so once, in place of every row."""
    return rows["verdict"].mask((rows["verdict"] == "inconclusive") & rows["p_adjusted"].isna(), "")


def cells(rows: pd.DataFrame) -> dict[str, list[str]]:
    """The columns after an item's name, as text, by heading. Those that would be empty are left out."""
    columns: dict[str, Iterable[str]] = {
        "baseline": map(time_of, rows["baseline_us"]),
        "candidate": map(time_of, rows["candidate_us"]),
        "change": (state or change_of(ratio) for state, ratio in zip(states_of(rows), rows["ratio"], strict=True)),
        "95% interval": map(interval_of, rows["low"], rows["high"]),
        "added": map(added_of, rows["added_us"]),
        "verdict": verdicts_of(rows) if rows["p_adjusted"].notna().any() else (),
    }
    return {heading: texts for heading, column in columns.items() if any(texts := list(column))}


def leading(rows: pd.DataFrame, count: int) -> pd.DataFrame:
    """The first `count` rows of one level, in order, with room kept for each verdict that is worth a look."""
    place = rows.groupby("verdict", sort=False).cumcount().to_numpy()
    kept = (place < count // 6) & ~rows["verdict"].isin(["same", "inconclusive"]).to_numpy()
    return rows.iloc[np.sort(np.argsort(~kept, kind="stable")[:count])]


def legend(threshold: float) -> tuple[str, ...]:
    limit = percent(threshold)
    return (
        f"Slower and faster mean a change of more than {limit} that is also significant over runs, after correcting "
        f"for the number of items. Same means that the whole 95% interval lies within {limit}.",
        "Inconclusive means that the runs show neither; more runs will help. An interval is for its item alone, so "
        "among many items a few miss zero by chance.",
    )
