"""Changes and names as text. A user's name stands in backticks, which keep it text on a page and in Markdown."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from opsweep.problems import plural
from opsweep.samples import BAR, MICROSECONDS, TIME
from opsweep.section import duration, number, printable, shorten

MAX_NAMED = 3
SETTING = re.compile(r"(?:^| )[^=|]{1,40}=\S*")  # as in a sweep's "M=256 Transpose A=0"
NO_UNIT = re.compile(r"[^\w/% ]")
STATES = {"added": "new", "removed": "gone"}


def code(name: str, width: int = 120) -> str:
    return f"`{one_line(name, width).replace('`', chr(39)) or ' '}`"


def some_of(names: Iterable[str]) -> str:
    every = list(names)
    more = f" and {len(every) - MAX_NAMED:,} more" if len(every) > MAX_NAMED else ""
    return ", ".join(map(code, every[:MAX_NAMED])) + more


def change_of(ratio: float) -> str:
    """A ratio as `+4.2%`."""
    return "" if math.isnan(ratio) else f"{ratio - 1:+z,.1%}"


def interval_of(low: float, high: float) -> str:
    return "" if math.isnan(low) else f"{change_of(low)} to {change_of(high)}"


def value_of(value: float, unit: str) -> str:
    if math.isnan(value):
        return ""
    return duration(value) if unit == MICROSECONDS else f"{number(value)} {NO_UNIT.sub('', unit)[:20]}".strip()


def added_of(added: float, unit: str) -> str:
    """What was lost or gained, as `+1.200 ms`."""
    return "" if math.isnan(added) else f"{'-' if added < 0 else '+'}{value_of(abs(added), unit)}"


def percent(share: float) -> str:
    return f"{round(100 * share, 1):,g}%"


def titled(table: pd.DataFrame) -> pd.DataFrame:
    """With each row's `name`: its item, and what else it takes to tell it from its namesakes."""
    names, other = table["item"].to_numpy(object, copy=True), (table["metric"] != TIME).to_numpy()
    names[other] = [own.item if own.metric in own.item else f"{own.item}, {own.metric}" for own in _rows(table[other])]
    twice = table.assign(name=names).duplicated(["name", "level"], keep=False).to_numpy()
    names[twice] += [f" ({measure_of(own)})" for own in _rows(table[twice])]
    return table.assign(name=pd.array(names, "str"))


def _rows(table: pd.DataFrame) -> Iterable[Any]:
    return table.itertuples() if len(table) else ()


def measure_of(row: Any) -> str:
    unit = "" if row.unit == MICROSECONDS else f"in {row.unit}"
    return " ".join(filter(None, [row.statistic, unit, "per", row.per]))


def finding(row: Any) -> str:
    """A total's verdict and its numbers, as a sentence."""
    name, since = code(row.name), f" since {code(row.since)}" if getattr(row, "since", "") else ""
    if row.verdict in STATES:
        return f"{name} is {STATES[row.verdict]}."
    state = f"may be {row.suspect}" if row.suspect else "is the same" if row.verdict == "same" else f"is {row.verdict}"
    unknown = ", noise unknown" if math.isnan(row.low) else f", 95% interval {interval_of(row.low, row.high)}"
    change = "" if math.isnan(row.ratio) else f" ({change_of(row.ratio)}{unknown})"
    now, before = value_of(row.candidate, row.unit), value_of(row.baseline, row.unit)
    if now == before:
        return f"{name} {state} at {now}."
    return f"{name} {state}{since}: {now}, {'up' if row.added > 0 else 'down'} from {before}{change}."


def passed(totals: pd.DataFrame, top: Any, missed: float | None, watched: bool) -> list[str]:
    """Why nothing fails, and what that is worth."""
    if not top:
        return ["No total has a ratio."]
    size = "unknown size" if missed is None else f"up to {percent(missed)}"
    worth = f"a slowdown of {size} could have been missed."
    is_gain = len(totals) == 1 and top.verdict in ("faster", "smaller")
    if is_gain or (not watched and (len(totals) == 1 or top.verdict not in ("same", "steady"))):
        return [finding(top), worth.capitalize()] if watched else [finding(top)]
    change = f" ({change_of(top.ratio)})" if abs(top.ratio - 1) > 1e-9 else ""
    state = tally(totals) if len(totals) > 1 else f"{code(top.name)} is {value_of(top.candidate, top.unit)}{change}"
    return [f"{state}; {worth}" if watched else f"{state}."]


def tally(totals: pd.DataFrame) -> str:
    counts = totals["verdict"].value_counts(sort=False)
    return f"Of {plural(len(totals), 'total')}, {', '.join(f'{count:,} {own}' for own, count in counts.items())}"


def one_line(name: str, width: int) -> str:
    return shorten(printable(name), width)


def telling(names: Sequence[str], width: int) -> list[str]:
    """Names that are too long lose settings that they all share, the longest first, as those tell none apart."""
    settings = [[found.strip() for found in SETTING.findall(name)] for name in names if name]
    shared = set.intersection(*map(set, settings)) if settings else set()
    kept = list(names)
    for setting in sorted(shared, key=lambda setting: (-len(setting), setting)):
        if max(map(len, kept)) > width:
            kept = [f" {name} ".replace(f" {setting} ", " ", 1).strip() or name for name in kept]
    return kept


def two_lines(items: Sequence[str], width: int) -> list[str]:
    """Names that fit a width. A long one breaks before the part's own name."""
    if max(map(len, items), default=0) <= width:
        return [one_line(item, width) for item in items]
    heads, parts = (telling([item.partition(BAR)[place] for item in items], width) for place in (0, 2))
    return ["\n".join(one_line(line, width) for line in lines if line) for lines in zip(heads, parts, strict=True)]
