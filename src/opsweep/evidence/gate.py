"""Pass, fail or undecided, from a table of changes.

That table has a row per item: the columns of checked.ITEMS; `total`, the label of the row that it lies below;
`baseline`, `candidate`, their `ratio` with its interval `low` to `high`, and their difference `added`; the `verdict`;
`suspect`, the verdict that an unproven total may deserve; and `bound`, the worst ratio that the newest runs allow,
inverted where higher is better. A history's also has the tag `since` which it holds.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from opsweep.evidence import words
from opsweep.evidence.blame import Blame
from opsweep.evidence.checked import Floats, Mask, median_of
from opsweep.evidence.noise import MIN_PEERS
from opsweep.problems import plural
from opsweep.section import EXIT_STATUS
from opsweep.stats import t_tail

CHANGED = ("slower", "larger", "faster", "smaller")
ORDER = (*CHANGED, "unconfirmed", "inconclusive", "removed", "added", "new", "same", "steady", "unknown")
# How often noise alone may keep a gate from passing, over all its totals.
FALSE_DOUBTS = 0.025
# A change this large needs only this little evidence to be in doubt, unless all totals are about that noisy.
LARGE, LARGE_CHANCE, LARGE_ERRORS = np.log(1.5), 0.1, 4.5
NAME_WIDTH = 44
BYTES = r"(?i)[kmgt]?i?b(ytes?)?"
DURATION = r"(?i)|([nuµμm]?s(ec(ond)?s?)?|(nano|micro|milli)seconds?|min(utes?)?|h(ours?)?|cycles)(\s*(/|per ).*)?"


@dataclass(frozen=True)
class Gate:
    """gate.json. `needs_runs` says that more runs are wanted. `missed` is the share that a pass could have missed.

    `total` is the one that leads the answer, `ratio` its change, and `blame` what caused that, the op type first.
    """

    outcome: str
    reasons: tuple[str, ...]
    fail_on: tuple[str, ...] = ()
    needs_runs: bool = False
    total: str = ""
    ratio: float | None = None
    blame: tuple[str, ...] = ()
    missed: float | None = None

    @property
    def status(self) -> int:
        return EXIT_STATUS[self.outcome] if self.fail_on else 0

    @property
    def failures(self) -> tuple[str, ...]:
        return self.reasons if self.status else ()


@dataclass(frozen=True)
class Judgement:
    """A `table` of changes and its `totals`. `top` is the row that leads the answer, if any, and has the `blame`."""

    table: pd.DataFrame
    totals: pd.DataFrame
    gate: Gate
    top: Any
    blame: Blame


def totals_of(table: pd.DataFrame) -> pd.DataFrame:
    """The totals, under names that are short enough for a sentence."""
    totals = table[table["level"] == "total"]
    return totals.assign(name=words.telling(totals["name"].to_list(), NAME_WIDTH)) if len(totals) > 1 else totals


@cache
def direction(metric: str, unit: str, better: str, rising: bool) -> str:
    """What an item is called if it rose, or else fell. Times and rates get slower or faster, and sizes don't."""
    is_size = re.fullmatch(BYTES, unit) or (better == "lower" and not re.fullmatch(DURATION, unit))
    if is_size or (not unit and re.search("(?i)memory|size|bytes", metric)):
        return "larger" if rising else "smaller"
    return "slower" if rising == (better == "lower") else "faster"


def directions(items: pd.DataFrame, rising: Mask) -> np.ndarray:
    columns = (items[name].tolist() for name in ("metric", "unit", "better"))
    return np.array(list(map(direction, *columns, rising.tolist())), str)


@np.errstate(divide="ignore", invalid="ignore")
def suspicious(change: Floats, error: Floats, freedom: Floats, is_total: Mask, share: float = 1) -> Mask:
    """The totals whose noise is unknown, or explains their change badly. They use up `share` of the false doubts."""
    chance = np.full(len(change), np.nan)
    if (known := is_total & (error >= 0)).any():
        chance[known] = t_tail(np.abs(change / error)[known], freedom[known])
    usual = median_of(error[None, known])[0] if known.sum() >= MIN_PEERS else 0
    large = (np.abs(change) > max(LARGE, LARGE_ERRORS * usual)) & (chance <= LARGE_CHANCE)
    return is_total & (np.isnan(chance) | (chance * known.sum() <= share * FALSE_DOUBTS) | large)


@np.errstate(divide="ignore")
def ordered(table: pd.DataFrame) -> pd.DataFrame:
    """Totals by verdict and ratio, and then the rest by what they gained or lost, with their labels kept.

    Their ratios would not do: the largest belong to the smallest items, and the one to blame may well be new.
    """
    is_total = (table["level"] == "total").to_numpy()
    rank = pd.Index(ORDER).get_indexer(pd.Index(table["verdict"])) - 0.5 * (table["suspect"] != "")
    size = np.abs(np.where(is_total, np.log(table["ratio"]), table["added"]))
    return table.iloc[np.lexsort((-size, np.where(is_total, rank, 0), ~is_total))]


def gate_of(totals: pd.DataFrame, fail_on: Sequence[str], threshold: float, gaps: Sequence[str]) -> tuple[Gate, Any]:
    """The gate less its blame, and the row of the leading total, if any. `gaps` say what the evidence lacks."""
    rows: list[Any] = list(totals.itertuples())
    failing, suspects = [row for row in rows if row.verdict in fail_on], [row for row in rows if row.suspect in fail_on]
    measured = [row for row in rows if row.verdict in CHANGED or not math.isnan(row.ratio)]
    top: Any = next(iter([*failing, *suspects, *measured]), None)
    lacks, missed = list(gaps or _lacks(rows, fail_on)), None
    if failing:
        outcome, reasons = "fail", [*_findings(failing), *lacks]
    elif lacks or suspects:
        outcome, reasons = "undecided", [*lacks, *_findings(suspects)]
    else:
        watched = [row for row in rows if direction(row.metric, row.unit, row.better, row.better == "lower") in fail_on]
        bounds = [row.bound for row in watched if not math.isnan(row.ratio)]
        missed = max(max(bounds) - 1, threshold) if bounds and not np.isnan(bounds).any() else None
        outcome, reasons = "pass", words.passed(totals, top, missed, bool(bounds))
    about = {"total": top.item, "ratio": None if math.isnan(top.ratio) else top.ratio} if top else {}
    needs_runs = outcome == "undecided" and not lacks
    return Gate(outcome, tuple(reasons), tuple(fail_on), needs_runs, missed=missed, **about), top


def _lacks(totals: Sequence[Any], fail_on: Sequence[str]) -> Iterator[str]:
    gone = [row.name for row in totals if row.verdict == "removed"]
    if gone and "removed" not in fail_on:
        yield f"{words.some_of(gone)} {'is' if len(gone) == 1 else 'are'} no longer measured."
    possible = {direction(row.metric, row.unit, row.better, rising) for row in totals for rising in (True, False)}
    if fail_on and set(fail_on) <= set(CHANGED) - possible:
        yield f"No total can be {' or '.join(fail_on)}. They can be {' or '.join(sorted(possible))}."


def _findings(totals: Sequence[Any]) -> Iterator[str]:
    if totals:
        yield words.finding(totals[0])
    if others := [row.name for row in totals[1:]]:
        yield f"The same goes for {plural(len(others), 'more total')}: {words.some_of(others)}."
