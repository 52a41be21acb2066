"""A history in words: its answer, and what fails the exit check."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from opsweep.changes.conditions import listed
from opsweep.changes.words import Quote, added_of, change_of, interval_of, percent, quoted, some_of, tiling_words
from opsweep.history.blame import EXPLAINED, blamed, winners
from opsweep.history.course import LASTING_TAGS
from opsweep.history.follow import History
from opsweep.history.tables import Tables, totals
from opsweep.problems import plural
from opsweep.runs.outcome import Origin, RunOutcome, StudyOutcome
from opsweep.section import duration


def leading_changes(tables: Tables) -> list[Any]:
    """The totals' steps and creep. First come those that explain why a total is slower now, and then faster now."""
    rows = [*totals(tables.steps).itertuples(), *totals(tables.creep).itertuples()]
    verdicts = dict(zip(tables.levels["number"], tables.levels["verdict"], strict=True))

    def rank(row: Any) -> tuple[bool, bool, bool, float]:
        stands = verdicts[row.number] == ("slower" if row.ratio > 1 else "faster")
        return not stands, row.ratio < 1, row.kind == "creep", -max(row.ratio, 1 / row.ratio)

    return sorted(rows, key=rank)


def answer(history: History, tables: Tables, quote: Quote = quoted) -> str:
    usable = [tag for tag in history.tags if not tag.fault]
    if not usable:
        return f"Nothing was followed: {history.fault or 'no tag has usable samples.'}"
    changes, newest = leading_changes(tables), list(totals(tables.unconfirmed).itertuples())
    if changes:
        top = changes[0]
        sentences = [
            _lasting(history, top, tables, quote),
            causes(history, top, quote),
            *_besides(history, changes, tables, quote),
        ]
    elif not history.series.is_total.any():
        sentences = ["No tag has a total, so only parts were followed."]
    elif len(usable) <= LASTING_TAGS:
        count = plural(len(usable), "tag")
        sentences = [f"With {count}, it is too early to tell: a step needs {LASTING_TAGS} tags at its new level."]
    else:
        sentences = [
            f"No total has a lasting change of more than {percent(history.settings.threshold)} in the "
            f"{plural(len(usable), 'tag')} from {quote(usable[0].name)} to {quote(usable[-1].name)}."
        ]
        if stepped := tables.steps["number"].nunique():
            part: Any = next(tables.steps.itertuples())
            sentences.append(
                f"{plural(stepped, 'part')} stepped, most of all {quote(part.item)}: {added_of(part.added_us)} "
                f"since {quote(part.since)}."
            )
    if newest:
        row: Any = newest[0]
        others = f", and {plural(len(newest) - 1, 'more total')} moved" if len(newest) > 1 else ""
        sentences.append(
            f"Not yet confirmed: {quote(row.item)} is {change_of(row.ratio)} since {quote(row.since)}{others}."
        )
        sentences += [] if changes else [causes(history, row, quote)]
    sentences.append(_missing(history, tables, quote))
    if history.tags[-1].fault:
        sentences.append(f"The newest tag, {quote(history.tags[-1].name)}, cannot be used.")
    return " ".join(filter(None, sentences))


def causes(history: History, change: Any, quote: Quote) -> str:
    """The parts that went with a total's change, and what else was different."""
    sentences = []
    if best := winners(history, change):
        sentences.append(tiling_words(*best, quote))
    elif parts := blamed(history, change):
        names = [f"{quote(p.name)} ({', '.join(filter(None, [p.state, added_of(p.added_us)]))})" for p in parts]
        verb = {"step": "stepped", "creep": "crept"}.get(change.kind, "moved")
        share = sum(part.added_us for part in parts) / change.added_us
        rest = f", which explains only {share:.0%} of the change" if share < EXPLAINED else ""
        sentences.append(f"With it {verb} {some_of(names)}{rest}.")
    elif (history.owners == change.number).any():
        sentences.append("No one part stands out.")
    if change.kind != "creep" and (changed := history.changed_between(change.before_at, change.since_at)):
        sentences.append(f"Also changed at that tag: {listed(changed, quote)}.")
    return " ".join(sentences)


def failures(history: History, tables: Tables, quote: Quote = quoted) -> Iterator[str]:
    """A check that did not see the newest tag has not passed, whatever it looks for."""
    fail_on, levels = history.settings.fail_on, totals(tables.levels)
    if fail_on and not (history.tags and history.series.runs[history.series.is_total, -1].any()):
        cause = f"the newest tag, {quote(history.tags[-1].name)}, has no total" if history.tags else "there is no tag"
        yield f'"fail_on" is set, but {cause}.'
        return
    for verdict in fail_on:
        if verdict == "unconfirmed":
            rows = totals(tables.unconfirmed).query("ratio > 1")
            state, changes = "slower in the newest tags, which is not yet confirmed", list(rows.itertuples())
        else:
            rows, changes = levels[levels["verdict"] == verdict], leading_changes(tables)
            state = "missing from the newest tag" if verdict == "removed" else f"{verdict} than at first"
        if len(rows):
            names = _since(rows, changes, quote) if verdict != "removed" else list(map(quote, rows["item"]))
            yield f"{plural(len(rows), 'total')} {'is' if len(rows) == 1 else 'are'} {state}: {some_of(names)}."


def ledger(history: History, tables: Tables) -> StudyOutcome:
    """The tags stand in for runs of its own, which brings their labels into the report."""
    usable = [tag for tag in history.tags if not tag.fault]
    outcomes = tuple(RunOutcome(origin=Origin(label=tag.label), run=tag.name, path=tag.path) for tag in usable)
    newest = history.tags[-1].name if history.tags else ""
    return StudyOutcome(outcomes, history.problems, tuple(failures(history, tables)), newest)


def legend(threshold: float) -> tuple[str, ...]:
    return (
        f"A step is a change of more than {percent(threshold)} that stands out of the item's noise and lasts for at "
        f"least {LASTING_TAGS} tags. It came after the tag `before`, and `since` is the first that shows it.",
        "Creep is a change of that size that built up gradually. A change in the newest one or two tags is not yet "
        "confirmed, as it may be a bad night.",
    )


def _lasting(history: History, change: Any, tables: Tables, quote: Quote) -> str:
    direction = "slower" if change.ratio > 1 else "faster"
    size = (
        f"from {duration(change.before_us)} to {duration(change.since_us)} "
        f"({change_of(change.ratio)}, 95% interval {interval_of(change.low, change.high)})"
    )
    if change.kind == "creep":
        return (
            f"{quote(change.item)} shows creep: it gradually got {direction} between {quote(change.before)} and "
            f"{quote(change.until)}, {size}."
        )
    item, before, since = map(quote, (change.item, change.before, change.since))
    if _level_of(change, tables).verdict == direction:
        parts = [] if winners(history, change) else blamed(history, change)
        where = f", mostly in {quote(parts[0].name)}" if parts and parts[0].added_us / change.added_us > 0.5 else ""
        return f"{item} is {direction} since {since}{where}: after {before} it stepped {size}."
    return f"{item} stepped {direction} between {before} and {since}, {size}."


def _besides(history: History, changes: list[Any], tables: Tables, quote: Quote) -> Iterator[str]:
    """Where the leading total stands now, if its change does not say that, and how much else there is."""
    top, level = changes[0], _level_of(changes[0], tables)
    if level.verdict == "removed":
        yield f"It was last measured at {quote(level.last)}."
    elif abs(level.ratio - top.ratio) > 0.005:
        shifts = history.detected.of_kind("shift")
        shifts = shifts[(shifts["number"] == top.number) & (top.kind == "step")]
        smaller = [
            f"{change_of(ratio)} at {quote(history.series.tags[since])}"
            for ratio, since in zip(shifts["ratio"], shifts["since"], strict=True)
        ]
        counting = f", counting {some_of(smaller)} within the threshold" if smaller else ""
        yield f"In all, it is now {change_of(level.ratio)} against {quote(level.first)}{counting}."
    steps = sum(change.kind == "step" for change in changes[1:])
    creeping = len({change.number for change in changes[1:] if change.kind == "creep"})
    found = {f"{plural(steps, 'more step')} among the totals": steps, f"creep in {plural(creeping, 'total')}": creeping}
    if more := [words for words, count in found.items() if count]:
        yield f"Also found: {' and '.join(more)}."


def _missing(history: History, tables: Tables, quote: Quote) -> str:
    """A setting that lost its delegate goes on under another name, and the old one would pass for steady."""
    levels = totals(tables.levels)
    recent = history.series.tags[-1 - LASTING_TAGS :]
    names = levels.loc[(levels["verdict"] == "removed") & levels["last"].isin(recent), "item"]
    return f"No longer measured: {some_of(list(map(quote, names)))}." if len(names) else ""


def _level_of(change: Any, tables: Tables) -> Any:
    return next(tables.levels[tables.levels["number"] == change.number].itertuples())


def _since(rows: pd.DataFrame, changes: list[Any], quote: Quote) -> list[str]:
    """Each total with its change, and when the first of `changes` that went its way came."""
    when = {
        (change.number, change.ratio > 1): ", by creep" if change.kind == "creep" else f", since {quote(change.since)}"
        for change in reversed(changes)
    }
    return [
        f"{quote(item)} ({change_of(ratio)}{when.get((number, ratio > 1), '')})"
        for item, number, ratio in zip(rows["item"], rows["number"], rows["ratio"], strict=True)
    ]
