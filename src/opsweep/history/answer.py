"""The history step's results: its tables, steps.md, the section and what the figure shows."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from opsweep import records
from opsweep.evidence.answer import in_microseconds, markdown, section_of, table_of
from opsweep.evidence.conditions import differences, listed
from opsweep.evidence.gate import CHANGED, ordered
from opsweep.evidence.words import change_of, code, percent, some_of
from opsweep.history.config import HistorySettings
from opsweep.history.course import LASTING_TAGS
from opsweep.history.follow import History
from opsweep.history.kind import KIND
from opsweep.history.trends import Overview, Trend
from opsweep.problems import Problem, plural
from opsweep.runs.copies import Evidence, copies
from opsweep.runs.outcome import Origin, RunOutcome, StudyOutcome
from opsweep.section import Section
from opsweep.tables.write import write_csv

TITLES = {"steps": "Steps", "creep": "Creep", "unconfirmed": "Not yet confirmed", "levels": "Levels"}
MAX_TRENDS = 6
MARK = ["kind", "before", "reached", "ratio", "worse"]


def write(history: History, output: Mapping[str, str]) -> None:
    outcome, told, files = ledger(history), section(history), _tables(history)
    for name, rows in {**files, "history": history.series.table()}.items():
        write_csv(rows[KIND.columns(f"{name}.csv")], output[name])
    label, shown = outcome.label(history.study), {name: rows for name, rows in files.items() if len(rows)}
    text = markdown(f"History {code(history.study.name)}", label, told, {TITLES[name]: shown[name] for name in shown})
    told = replace(told, tables=tuple(table_of(TITLES[name], rows, output[name]) for name, rows in shown.items()))
    records.write_text(output["steps_md"], text)
    records.write_text(output["gate"], records.to_json(history.gate, indent=2))
    records.save(output["overview"], Overview(told, label, list(history.series.tags), list(_trends(history))))
    records.save(output["ledger"], outcome)


def section(history: History) -> Section:
    legend = (
        f"A step is a change of more than {percent(history.study.typed(HistorySettings).threshold)} that stands out of "
        f"the item's noise and lasts for {LASTING_TAGS} tags. Creep builds up gradually. A change in the newest one or "
        "two tags is not yet confirmed. An item that is worse than its best lasting level is held against that one."
    )
    return section_of(history, _sentences(history), legend, since=getattr(history.top, "since", "") or None)


def ledger(history: History) -> StudyOutcome:
    """The tags stand in for runs of its own, which brings their labels into the report."""
    usable = [tag for tag in history.tags if not tag.first.fault]
    outcomes = tuple(RunOutcome(origin=Origin(label=t.first.source.label), run=t.name, path=t.path) for t in usable)
    newest = history.tags[-1].name if history.tags else ""
    return StudyOutcome(outcomes, tuple(_problems(history)), history.gate.failures, newest, history.gate.needs_runs)


def _tables(history: History) -> dict[str, pd.DataFrame]:
    """By file, with tags by name: the totals, the worse first, and then the rest by what they lost or gained."""
    rows = ordered(history.detected.of_kind("step", "creep", "unconfirmed"))
    spans = list(zip(rows["before"], rows["since"], strict=True))
    changed = {span: _also_changed(history, *span) for span in set(spans)}
    tags = {name: history.series.tags.take(rows[name].to_numpy()) for name in ("before", "since", "until")}
    rows = rows.assign(also_changed=[changed[span] for span in spans], **tags)
    rows = in_microseconds(rows, before_us="baseline", since_us="candidate", until_us="candidate", added_us="added")
    levels = history.table.assign(old=history.detected.of_kind("net").set_index("number")["baseline"])
    return {
        "steps": rows[rows["kind"] == "step"].drop(columns="until"),
        "creep": rows[rows["kind"] == "creep"].drop(columns="since"),
        "unconfirmed": rows[rows["kind"] == "unconfirmed"].drop(columns="until"),
        "levels": in_microseconds(levels, first_us="old", now_us="candidate", added_us="added"),
    }


def _trends(history: History) -> Iterator[Trend]:
    """The leading total and what is to blame for it, then what else changed, and then the other totals."""
    changes = history.detected.of_kind("step", "creep", "unconfirmed")
    first = [history.top.Index, *history.blame.leaders] if history.top else []
    moved = ordered(changes[changes["kind"] != "unconfirmed"])["number"]
    for number in list(dict.fromkeys([*first, *moved, *history.totals.index]))[:MAX_TRENDS]:
        item = history.series.items.loc[number].to_dict()
        sign, course = -1 if item["better"] == "higher" else 1, history.detected.courses.get(number)
        pieces = course.pieces if course else ()
        lines = [(p.first, p.last, math.exp(sign * p.at(p.first)), math.exp(sign * p.at(p.last))) for p in pieces]
        marks = changes.loc[changes["number"] == number, MARK].to_numpy().tolist()
        yield Trend(item["name"], item["level"], item["unit"], history.series.value[number].tolist(), lines, marks)


def _sentences(history: History) -> Iterator[str]:
    cause, names = history.cause, list(map(code, history.series.tags))
    others = lasting = ordered(history.detected.of_kind("step", "creep"))
    if cause:
        if cause.kind == "step":
            yield f"It stepped by {change_of(cause.ratio)} after {names[cause.before]}."
        elif cause.kind == "creep":
            yield f"It crept by {change_of(cause.ratio)} between {names[cause.before]} and {names[cause.until]}."
        elif cause.kind == "latest":
            yield f"That is not yet confirmed, as a step must last for {LASTING_TAGS} tags."
        if cause.host:
            yield f"Only the host {code(cause.host)} shows it."
        yield from history.blame.sentences
        if cause.kind != "creep" and (changed := _also_changed(history, cause.before, cause.since)):
            yield f"Also changed at that tag: {changed}."
        is_own = lasting["number"] == cause.number
        if history.gate.status and history.top.verdict in CHANGED:
            yield f"To live with this level, set accept to {names[max([cause.since, *lasting['reached'][is_own]])]}."
        others = lasting[~is_own & ~((lasting["total"] == cause.number) & (lasting["kind"] == cause.kind))]
    if (history.table["verdict"] == "removed").any() and "no longer measured" in " ".join(history.gate.reasons):
        yield f"To do without what is no longer measured, set accept to {names[-1]}."
    if len(others):
        count = plural(len(others), "other lasting change" if cause else "lasting change")
        yield f"The tables have {count}, in {some_of(others['name'].unique())}."
    if names:
        hosts = f", each host by itself, at the level of {code(history.series.host)}" if history.series.host else ""
        yield f"This follows {plural(len(names), 'tag')} from {names[0]} to {names[-1]}{hosts}."


def _also_changed(history: History, before: int, since: int) -> str:
    found = differences(*(history.tags[tag].first.source.conditions for tag in (before, since)))
    return listed([text for name, text in found.items() if not (history.series.host and name == "host")])


def _problems(history: History) -> Iterator[Problem]:
    """A tag gets only warnings: an old night that failed must not fail a strict campaign for good."""
    yield from history.problems
    for tag in history.tags:
        for own in tag.hosts.values():
            if own.fault or own.copies or own.cut:
                why = f"is left out, as it {own.fault}" if own.fault else "has copied or cut runs, left out here."
                yield Problem("warning", why, tag.path, tag.name)
    # Copied tags stay in, as computed times do repeat exactly.
    for copy, original in copies({tag.name: Evidence(np.ravel(tag.first.values)) for tag in history.tags}):
        advice = "A copied night can make a bad one look like a step: measure each under a tag of its own."
        yield Problem("warning", f"{code(copy)} has exactly the times of {code(original)}. {advice}")
        break
