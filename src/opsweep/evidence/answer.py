"""A gate's answer as a reader gets it: a Section for the terminal and the report, and Markdown for a pull request."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from opsweep.evidence.blame import own_name
from opsweep.evidence.gate import CHANGED, Judgement
from opsweep.evidence.words import STATES, added_of, change_of, code, finding, interval_of, value_of
from opsweep.samples import MICROSECONDS
from opsweep.section import Section, Table, shorten, text_table
from opsweep.tables.tabulate import MAX_CELL, MAX_ROWS

BRIEF_ROWS = 5
MARKDOWN_ROWS, MARKDOWN_BYTES = 24, 65_000  # a pull request takes 65,536 characters
TAGS = ("before", "since", "until")
NAMES = ("item", "where", *TAGS)
TITLES = {"total": "Totals", "type": "Op types", "module": "Modules", "part": "Parts"}


def section_of(found: Judgement, sentences: Iterable[str], legend: str = "", **facts: Any) -> Section:
    gate, top = found.gate, found.top
    said = list(gate.reasons)
    if top and (top.verdict in CHANGED or top.suspect) and finding(top) not in said:
        said.append(finding(top))
    return Section(
        " ".join([*said, *sentences]),
        notes=(legend,) if legend and top else (),
        headline=gate.reasons[0],
        brief=_brief(found),
        facts={name: value for name, value in vars(gate).items() if name != "outcome" or gate.fail_on} | facts,
        gate=gate.outcome if gate.fail_on else "",
    )


def table_of(title: str, rows: pd.DataFrame, file: str = "", count: int = MAX_ROWS) -> Table:
    """The leading rows of a table of changes, as text."""
    columns = _cells(leading(rows, count))
    table = text_table(title, list(columns), zip(*columns.values(), strict=True))
    return replace(table, file=file, total_rows=len(rows))


def leading(rows: pd.DataFrame, count: int) -> pd.DataFrame:
    """The first `count` rows, in order, with room kept for each verdict that is worth a look."""
    if len(rows) <= count:
        return rows
    place = rows.groupby("verdict", sort=False).cumcount().to_numpy()
    kept = (place < count // 6) & rows["verdict"].isin([*CHANGED, *STATES]).to_numpy()
    return rows.iloc[np.sort(np.argsort(~kept, kind="stable")[:count])]


def by_level(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    return {title: rows for level, title in TITLES.items() if len(rows := table[table["level"] == level])}


def in_microseconds(table: pd.DataFrame, **columns: str) -> pd.DataFrame:
    """With these new columns, which repeat others for the rows that are times."""
    return table.assign(**{new: table[old].where(table["unit"] == MICROSECONDS) for new, old in columns.items()})


def markdown(
    title: str, label: str, section: Section, tables: Mapping[str, pd.DataFrame], warnings: Iterable[str] = ()
) -> str:
    """The outcome first. Blocks that would not fit are left out whole, which takes very long names."""
    blocks = [f"### {section.gate.upper()}: {title}" if section.gate else f"### {title}", section.answer]
    if label:
        blocks.append(f"Label: {code(label)}")
    blocks += [f"> **Warning:** {warning}" for warning in warnings]
    for place, (heading, rows) in enumerate(tables.items()):
        table = _markdown_table(table_of(heading, rows, count=MARKDOWN_ROWS))
        blocks.append(f"<details{'' if place else ' open'}><summary>{heading}</summary>\n\n{table}\n\n</details>")
    text = ""
    for block in [*blocks, *(f"<sub>{note}</sub>" for note in section.notes)]:
        if len((text + block).encode(errors="replace")) < MARKDOWN_BYTES:
            text += f"{block}\n\n"
    return text.removesuffix("\n")


def _brief(found: Judgement) -> Table | None:
    """The leading total, what is to blame for it, and then the other totals."""
    first = found.totals.loc[[found.top.Index] if found.top else []]
    rows = pd.concat([first, found.blame.rows, found.totals.head(BRIEF_ROWS).drop(first.index, errors="ignore")])
    again = rows.duplicated(["baseline", "candidate"]) & rows["parent"].isin(rows["item"])  # a type's only op
    rows = rows[~again].head(BRIEF_ROWS)
    names = [shorten(own_name(name, found.gate.total), 60) for name in rows["name"]]
    rows = rows.assign(name=names, since="", low=np.nan, added=np.nan)  # the sentences have these
    return table_of("", rows) if len(rows) > 1 else None


def _cells(rows: pd.DataFrame) -> dict[str, Iterable[str]]:
    changes = zip(rows["verdict"], rows["ratio"], strict=True)
    return {
        "item": (name[:MAX_CELL] for name in rows["name"]),
        **{name: rows[name] for name in TAGS if name in rows},
        **{name: map(value_of, rows[name], rows["unit"]) for name in ("baseline", "candidate")},
        "change": (STATES.get(verdict) or change_of(ratio) for verdict, ratio in changes),
        "95% interval": map(interval_of, rows["low"], rows["high"]),
        "added": map(added_of, rows["added"], rows["unit"]),
        "verdict": rows["verdict"],
        "where": rows["note"],
    }


def _markdown_table(table: Table) -> str:
    def cell(heading: str, text: str) -> str:
        # A table is split at pipes before code spans are read, and some readers pair up the backslashes first.
        return re.sub(r"(\\*)\|", r"\1\1\\|", code(text, 200) if text and heading in NAMES else text)

    rule = "|".join("---" if heading in (*NAMES, "verdict") else "--:" for heading in table.headings)
    lines = [f"| {' | '.join(table.headings)} |", f"|{rule}|"]
    lines += [f"| {' | '.join(map(cell, table.headings, row))} |" for row in table.rows]
    if more := table.total_rows - len(table.rows):
        lines.append(f"\n{more:,} more in the CSV file.")
    return "\n".join(lines)
