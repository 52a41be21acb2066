"""Pass, fail or undecided, from a table of changes.

That table has a row per item: the columns of checked.ITEMS; `total`, the label of the row that it lies below;
`baseline`, `candidate`, their `ratio` with its interval `low` to `high`, and their difference `added`; the `verdict`;
and `suspect`, the verdict that an unproven total may deserve. A history's also has the tag `since` which it holds,
and `bound`, the worst ratio that its newest tags allow.
"""

from collections.abc import Sequence
from dataclasses import dataclass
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


def directions(items: pd.DataFrame, rising: Mask) -> np.ndarray:
    """What each item is called if it rose, or else fell. Times and rates get slower or faster, and sizes don't."""
    higher, unit = (items["better"] == "higher").to_numpy(), items["unit"]
    is_size = unit.str.fullmatch(BYTES) | (~higher & ~unit.str.fullmatch(DURATION))
    is_size |= (unit == "") & items["metric"].str.contains("(?i)memory|size|bytes")
    return np.where(is_size, np.where(rising, "larger", "smaller"), np.where(rising != higher, "slower", "faster"))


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
    failing, gone = totals[totals["verdict"].isin(fail_on)], totals[totals["verdict"] == "removed"]
    suspects = totals[totals["suspect"].isin(fail_on)]
    lower = (totals["better"] == "lower").to_numpy()
    worse = directions(totals, lower)
    lacks = list(gaps)
    if len(gone) and not gaps and "removed" not in fail_on:
        lacks.append(f"{words.some_of(gone['name'])} {'is' if len(gone) == 1 else 'are'} no longer measured.")
    possible = {*worse, *directions(totals, ~lower)}
    if fail_on and not gaps and set(fail_on) <= set(CHANGED) - possible:
        lacks.append(f"No total can be {' or '.join(fail_on)}. They can be {' or '.join(sorted(possible))}.")
    measured = totals[totals["ratio"].notna() | totals["verdict"].isin(CHANGED)]
    top: Any = next(pd.concat([failing, suspects, measured]).itertuples(), None)
    missed = None
    if len(failing):
        outcome, reasons = "fail", [*_findings(failing), *lacks]
    elif lacks or len(suspects):
        outcome, reasons = "undecided", [*lacks, *_findings(suspects)]
    else:
        watched = totals[np.isin(worse, fail_on) & totals["ratio"].notna()]
        bounds = watched.get("bound", watched["high"].where(watched["better"] == "lower", 1 / watched["low"]))
        missed = max(float(bounds.max()) - 1, threshold) if len(bounds) and bounds.notna().all() else None
        outcome, reasons = "pass", words.passed(totals, top, missed, bool(len(watched)))
    about = {"total": top.item, "ratio": None if pd.isna(top.ratio) else float(top.ratio)} if top else {}
    needs_runs = outcome == "undecided" and not lacks
    return Gate(outcome, tuple(reasons), tuple(fail_on), needs_runs, missed=missed, **about), top


def _findings(rows: pd.DataFrame) -> list[str]:
    said = [words.finding(next(rows.itertuples()))] if len(rows) else []
    if len(rows) > 1:
        said.append(f"The same goes for {plural(len(rows) - 1, 'more total')}: {words.some_of(rows['name'][1:])}.")
    return said
