"""steps.md, to paste into a pull request."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from opsweep.changes.words import added_of, change_of, code, interval_of, markdown_table
from opsweep.history import wording
from opsweep.history.follow import History
from opsweep.history.tables import Tables, totals

MAX_ROWS, MAX_EXPLAINED = 15, 5
MAX_BYTES = 65_000  # a pull request takes 65,536 characters
TITLES = {"steps": "Steps", "creep": "Creep", "unconfirmed": "Not yet confirmed"}


def render(history: History, tables: Tables) -> str:
    """Blocks that would not fit are left out whole, which takes names of several hundred characters."""
    text = ""
    for block in _blocks(history, tables):
        text += f"{block}\n\n" if len((text + block).encode(errors="replace")) < MAX_BYTES else ""
    return text.removesuffix("\n")


def _blocks(history: History, tables: Tables) -> Iterator[str]:
    yield f"### History {code(history.study.name)}"
    if history.label:
        yield f"Label: {code(history.label)}"
    yield (answer := wording.answer(history, tables, code))
    yield from (f"> **Check failed:** {failure}" for failure in wording.failures(history, tables, code))
    shown = [name for name in TITLES if len(getattr(tables, name))]
    for name in shown:
        rows = getattr(tables, name)
        yield f"#### {TITLES[name]}"
        if len(own := totals(rows)):
            yield _table(own, name, "total")
            yield from filter(None, ["\n".join(_explained(history, own, answer))])
        if len(parts := rows[rows["level"] == "part"]):
            yield f"<details><summary>Parts</summary>\n\n{_table(parts, name, 'part')}\n\n</details>"
    if shown:
        yield f"<sub>{' '.join(wording.legend(history.settings.threshold))}</sub>"


def _explained(history: History, rows: pd.DataFrame, answer: str) -> Iterator[str]:
    """What went with each change, unless there is only one and the answer has told it."""
    row: Any
    for row in rows.head(MAX_EXPLAINED).itertuples():
        if (causes := wording.causes(history, row, code)) and (len(rows) > 1 or causes not in answer):
            yield f"- {code(row.item)}, after {code(row.before)}. {causes}"


def _table(rows: pd.DataFrame, name: str, level: str) -> str:
    shown, end = rows.head(MAX_ROWS), "until" if name == "creep" else "since"
    columns = {
        level: map(code, shown["item"]),
        "before": map(code, shown["before"]),
        end: map(code, shown[end]),
        "change": map(change_of, shown["ratio"]),
        "95% interval": map(interval_of, shown["low"], shown["high"]),
        "added": map(added_of, shown["added_us"]),
    }
    more = f"\n\n{len(rows) - len(shown):,} more in `{name}.csv`." if len(shown) < len(rows) else ""
    return markdown_table(list(columns), zip(*columns.values(), strict=True), left=(0, 1, 2)) + more
