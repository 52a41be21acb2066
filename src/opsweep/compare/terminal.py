"""A comparison as `opsweep compare` prints it."""

import textwrap
import unicodedata
from collections.abc import Iterator

import pandas as pd

from opsweep.changes.words import printable, quoted
from opsweep.compare import wording
from opsweep.compare.comparison import Comparison
from opsweep.compare.headline import cells, leading
from opsweep.problems import plural

LEAST_NAME = 40


def lines(comparison: Comparison, rows: int, width: int) -> Iterator[str]:
    """The answer, then up to `rows` each of the totals, the parts that lost most time and those that gained most."""
    yield from textwrap.wrap(wording.answer(comparison), width, break_long_words=False, break_on_hyphens=False)
    yield ""
    for side in comparison.sides:
        facts = [side.kind, plural(len(side.runs), "run"), side.label and f"labelled {quoted(side.label)}"]
        yield f"{side.source.role + ':':<11}{wording.side_name(side, quoted)}: {', '.join(filter(None, facts))}"
    parts = comparison.rows("part")
    groups = {
        "totals": comparison.rows("total"),
        "parts that lost time": parts[parts["added_us"] > 0],
        "parts that gained time": parts[parts["added_us"] < 0],
    }
    tops = {title: leading(group, rows) for title, group in groups.items() if len(group)}
    if not tops:
        return
    shown = pd.concat(tops.values())
    columns = cells(shown)
    widths = [max(map(len, [name, *column])) for name, column in columns.items()]
    name_width = min(max(width - sum(widths) - 2 * len(widths), LEAST_NAME), max(LEAST_NAME, *map(len, shown["item"])))

    def line(name: str, row: tuple[str, ...]) -> str:
        name = printable(name, name_width)
        gap = name_width - len(name) - sum(unicodedata.east_asian_width(character) in "WF" for character in name)
        return "  ".join([name + " " * gap, *map(str.rjust, row, widths)]).rstrip()

    body = zip(*columns.values(), strict=True)
    for title, top in tops.items():
        count = len(groups[title])
        yield ""
        yield line(f"{len(top)} of {count:,} {title}" if len(top) < count else title, tuple(columns))
        yield from (line(item, next(body)) for item in top["item"])
