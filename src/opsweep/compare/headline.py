"""How a comparison is put to a reader, in comparison.md and in the report alike."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Headline:
    """What the plotting step needs besides comparison.csv."""

    answer: str
    label: str
    threshold: float


def change_of(ratio: float) -> str:
    """A ratio as `+4.2%`."""
    return "" if math.isnan(ratio) else f"{ratio - 1:+z,.1%}"


def leading(rows: pd.DataFrame, count: int) -> pd.DataFrame:
    """The first `count` rows of one level, in order, with room kept for each verdict that is worth a look."""
    place = rows.groupby("verdict", sort=False).cumcount().to_numpy()
    kept = (place < count // 6) & (rows["verdict"] != "same").to_numpy()
    return rows.iloc[np.sort(np.argsort(~kept, kind="stable")[:count])]


def legend(threshold: float) -> tuple[str, ...]:
    limit = f"{100 * threshold:g}%"
    return (
        f"Slower and faster mean a change of more than {limit} that is also significant over runs, after correcting "
        f"for the number of items. Same means that the whole 95% interval lies within {limit}.",
        "Inconclusive means that the runs show neither; more runs will help. An interval is for its item alone, so "
        "among many items a few miss zero by chance.",
    )
