"""Choose the items that the trend figure shows."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from opsweep.history import wording
from opsweep.history.blame import blamed, winners
from opsweep.history.follow import History
from opsweep.history.overview import Mark, Overview, Trend
from opsweep.history.tables import Tables, totals
from opsweep.section import named

MAX_TRENDS, MAX_BLAMED = 6, 2


def overview(history: History, tables: Tables) -> Overview:
    numbers = list(dict.fromkeys(_by_interest(history, tables)))[:MAX_TRENDS]
    return Overview(
        wording.answer(history, tables, named),
        history.label,
        wording.legend(history.settings.threshold),
        history.series.tags,
        tuple(_trend(history, int(number)) for number in numbers),
    )


def _by_interest(history: History, tables: Tables) -> Iterator[int]:
    """The answer's total and its parts, the other totals that changed, the parts that did, and the longest totals."""
    changes: list[Any] = [*wording.leading_changes(tables), *totals(tables.unconfirmed).itertuples()]
    for change in changes[:1]:
        yield change.number
        yield from (part.number for part in ([] if winners(history, change) else blamed(history, change))[:MAX_BLAMED])
    yield from (change.number for change in changes)
    steady = totals(tables.levels).sort_values("now_us", ascending=False, kind="stable")["number"]
    yield from steady[:1]
    for rows in (tables.steps, tables.creep):
        yield from rows["number"]
    yield from steady


def _trend(history: History, number: int) -> Trend:
    series, course = history.series, history.detected.courses.get(number)
    (places,) = np.nonzero(series.runs[number])
    times = (tuple(own[number, places].tolist()) for own in (series.time_us, series.low_us, series.high_us))
    time_us, low_us, high_us = times
    lines = [
        (p.first, p.last, math.exp(p.at(p.first)), math.exp(p.at(p.last))) for p in (course.pieces if course else ())
    ]
    changes = history.detected.of_kind("step", "creep", "unconfirmed")
    marks = [
        Mark(row["kind"], row["before"], row["until" if row["kind"] == "creep" else "since"], row["ratio"])
        for row in changes[changes["number"] == number].to_dict("records")
    ]
    item, level = series.items.iloc[number]
    return Trend(item, level, tuple(places.tolist()), time_us, low_us, high_us, tuple(lines), tuple(marks))
