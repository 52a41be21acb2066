"""A comparison in words: its answer, its problems and what fails the exit check.

Every name from a user's file passes through a `Quote`, so that the same sentences serve plain text and Markdown.
"""

from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd

from opsweep.compare.comparison import Comparison
from opsweep.compare.headline import Headline, change_of
from opsweep.compare.verdicts import VERDICTS
from opsweep.problems import Problem, plural
from opsweep.runs.outcome import Origin, RunOutcome, StudyOutcome
from opsweep.section import duration, shorten

Quote = Callable[[str], str]
MAX_NAMED = 3


def quoted(name: str) -> str:
    return f'"{shorten(name, 120)}"'


def answer(comparison: Comparison, quote: Quote = quoted) -> str:
    """A sentence or two, on the totals first."""
    baseline, candidate = (quote(side.source.name) for side in comparison.sides)
    if unusable := [f"the {side.source.role}, {quote(side.source.name)}," for side in comparison.sides if side.fault]:
        return f"Nothing was compared: {' and '.join(unusable)} cannot be used."
    totals, parts = comparison.rows("total"), comparison.rows("part")
    if comparison.matched("total").empty:
        opening = f"{candidate} has no total in common with {baseline}."
    elif len(totals) == 1:
        opening = f"{candidate} against {baseline}: {_finding(next(totals.itertuples()), comparison)}."
    else:
        opening = f"{candidate} against {baseline}: {_tally(totals, 'total')}."
        for top in comparison.rows("total", "slower", "faster").head(1).itertuples():
            superlative = "largest slowdown" if top.verdict == "slower" else "largest gain"
            opening += f" The {superlative} is {quote(str(top.item))}, {_movement(top)}."
    return opening if parts.empty else f"{opening} {_tally(parts, 'part', 'Of')}."


def warnings(comparison: Comparison, quote: Quote = quoted) -> Iterator[str]:
    if any(side.fault for side in comparison.sides):
        return
    totals = comparison.matched("total")
    if totals.empty:
        examples = [
            f"The {side.source.role} has {_named(side.samples[side.samples['level'] == 'total'], quote) or 'none'}."
            for side in comparison.sides
        ]
        yield f"the two sides have no total in common. {' '.join(examples)}"
    elif untested := int(totals["p_adjusted"].isna().sum()):
        yield (
            f"with only one run on a side, {plural(untested, 'total')} cannot be called slower, faster or same. "
            "Take at least 3 runs a side."
        )
    if comparison.baseline.samples.equals(comparison.candidate.samples):
        yield (
            "the two sides hold the very same measurements, so no change can show. To measure the candidate afresh, "
            "give it a new tag."
        )


def failures(comparison: Comparison, quote: Quote = quoted) -> Iterator[str]:
    """A check that compared nothing has not passed, whichever verdicts it looks for."""
    fail_on = comparison.study.settings["fail_on"]
    if fail_on and comparison.matched("total").empty:
        causes = [f"the {side.source.role} cannot be used" for side in comparison.sides if side.fault]
        yield f'"fail_on" is set, but no total was compared: {" and ".join(causes) or "the sides have none in common"}.'
        return
    for verdict in fail_on:
        if len(found := comparison.rows("total", verdict)):
            verb = "is" if len(found) == 1 else "are"
            yield f"{plural(len(found), 'total')} {verb} {verdict}: {_named(found, quote)}."


def headline(comparison: Comparison) -> Headline:
    return Headline(answer(comparison), comparison.label, comparison.study.settings["threshold"])


def ledger(comparison: Comparison) -> StudyOutcome:
    """The sides' runs stand in for runs of its own, which brings their labels into the report."""
    outcomes = [
        RunOutcome(origin=Origin(label=side.label), run=f"{side.source.role}: {run}", path=side.source.path)
        for side in comparison.sides
        for run in side.runs
    ]
    problems = [
        Problem("excluded", side.fault, side.source.path, side.source.role) for side in comparison.sides if side.fault
    ]
    problems += [Problem("warning", message) for message in warnings(comparison)]
    return StudyOutcome(tuple(outcomes), tuple(problems), tuple(failures(comparison)))


def _finding(row: Any, comparison: Comparison) -> str:
    if row.verdict == "same":
        return f"the same within {100 * comparison.study.settings['threshold']:g}%, {_movement(row)}"
    return f"{row.verdict}{' with only one run on a side' if pd.isna(row.p_adjusted) else ''}, {_movement(row)}"


def _movement(row: Any) -> str:
    interval = "" if pd.isna(row.low) else f", 95% interval {change_of(row.low)} to {change_of(row.high)}"
    change = "" if pd.isna(row.ratio) else f" ({change_of(row.ratio)}{interval})"
    return f"from {duration(row.baseline_us)} to {duration(row.candidate_us)}{change}"


def _tally(rows: pd.DataFrame, level: str, opening: str = "of") -> str:
    counts = rows["verdict"].value_counts()
    found = [f"{counts[verdict]:,} {verdict}" for verdict in VERDICTS if verdict in counts]
    return f"{opening} {plural(len(rows), level)}, {', '.join(found)}"


def _named(rows: pd.DataFrame, quote: Quote) -> str:
    """The first few items, each with its change if it has one."""
    items = rows.drop_duplicates("item").reindex(columns=["item", "ratio"])
    names = [
        quote(item) + ("" if pd.isna(ratio) else f" ({change_of(ratio)})")
        for item, ratio in items.head(MAX_NAMED).itertuples(index=False)
    ]
    return ", ".join(names) + (f" and {len(items) - MAX_NAMED:,} more" if len(items) > MAX_NAMED else "")
