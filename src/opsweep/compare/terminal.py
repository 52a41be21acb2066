"""A comparison as `opsweep compare` prints it."""

import textwrap
import unicodedata
from collections.abc import Iterator
from itertools import islice

import pandas as pd

from opsweep.changes.parts import BAR
from opsweep.changes.words import printable, quoted, telling, two_lines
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
        gap = name_width - len(name) - sum(unicodedata.east_asian_width(character) in "WF" for character in name)
        return "  ".join([name + " " * gap, *map(str.rjust, row, widths)]).rstrip()

    body = zip(_names(list(shown["item"]), name_width), zip(*columns.values(), strict=True), strict=True)
    for title, top in tops.items():
        count, above = len(groups[title]), ""
        yield ""
        yield line(f"{len(top)} of {count:,} {title}" if len(top) < count else title, tuple(columns))
        for (head, name), row in islice(body, len(top)):
            yield from [head] if head and head != above else []
            yield line(name, row)
            above = head


def _names(items: list[str], width: int) -> list[tuple[str, str]]:
    """Each row's name, after the line that goes above it where a part's name has no room for its total's."""
    short = telling(items, width)
    if all(len(name) <= width or BAR not in name for name in short):
        return [("", printable(name, width)) for name in short]
    lines = (name.rpartition("\n") for name in two_lines(items, width - 2))
    return [(head, f"  {name}" if head else name) for head, _, name in lines]
