"""A study's part of the report, as plain text. The report escapes all of it."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

# By a gate's outcome. `git bisect run` skips a commit on 125.
EXIT_STATUS = {"pass": 0, "fail": 1, "undecided": 125}
# A cell that reads as one amount, such as "412 ms", "+3.1%" or "2.28x".
AMOUNT = re.compile(r"[<>~]?[+-]?\d+(,\d{3})*(\.\d+)? ?([%x\N{MULTIPLICATION SIGN}]|[nm\N{MICRO SIGN}]?s|[KMG]i?B)?")


@dataclass(frozen=True)
class Picture:
    """A figure, by the path of its PNG."""

    path: str
    caption: str


@dataclass(frozen=True)
class Table:
    """The rows of a result table, or its first ones.

    `constants` are the columns that never vary, by heading. `time_column` is the place of the one to keep in view.
    A `whole` table is the last to lose rows when the page grows too large.
    """

    title: str
    file: str
    headings: tuple[str, ...]
    numeric: tuple[bool, ...]
    rows: tuple[tuple[str, ...], ...]
    total_rows: int
    constants: dict[str, str] = field(default_factory=dict)
    time_column: int | None = None
    whole: bool = False


@dataclass(frozen=True)
class Listing:
    """Code for the reader to copy, and the result file that holds it."""

    title: str
    file: str
    text: str


@dataclass(frozen=True)
class Section:
    """What a study has to say, in the terminal, on the page and under `--json`.

    `headline` is one line that gives the outcome, and `brief` the few rows behind it. The terminal shows only these.
    `answer` goes on in full sentences, and `notes` say how to read the rest. `facts` holds the headline's numbers by
    name, for programs. `gate` is `pass`, `fail` or `undecided` for a study that has a gate.
    """

    answer: str
    pictures: tuple[Picture, ...] = ()
    tables: tuple[Table, ...] = ()
    notes: tuple[str, ...] = ()
    headline: str = ""
    brief: Table | None = None
    listings: tuple[Listing, ...] = ()
    facts: dict[str, Any] = field(default_factory=dict)
    gate: str = ""


def text_table(title: str, headings: Sequence[str], rows: Iterable[Sequence[str]], whole: bool = False) -> Table:
    """A table of cells that are text already. Columns that are empty throughout are left out."""
    rows = list(rows)
    columns = {name: cells for name, cells in zip(headings, zip(*rows, strict=True), strict=False) if any(cells)}
    numeric = tuple(map(are_amounts, columns.values()))
    kept = tuple(zip(*columns.values(), strict=True))
    return Table(title, "", tuple(columns), numeric, kept, len(rows), whole=whole)


def are_amounts(cells: Iterable[str]) -> bool:
    """Whether a column of text is to be aligned on the right. A word such as "same" may stand among its amounts."""
    with_digits = [cell for cell in set(cells) if not cell.isalpha() and cell]
    return bool(with_digits) and all(map(AMOUNT.fullmatch, with_digits))


def number(value: float) -> str:
    """About four significant digits, without an exponent."""
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    exponent = int(f"{value:.3e}".partition("e")[2])
    return f"{value:,.{min(6, max(0, 3 - exponent))}f}"


def duration(time_us: float) -> str:
    """A time in the unit that suits it."""
    scale, unit = (1e6, "s") if time_us >= 1e6 else (1e3, "ms") if time_us >= 1e3 else (1, "\N{MICRO SIGN}s")
    return f"{number(time_us / scale)} {unit}"


def printable(line: str) -> str:
    """Names from users' files must not be able to steer the terminal."""
    return "".join(character if character.isprintable() else " " for character in line)


def shorten(name: str, width: int = 48) -> str:
    """Cut the middle out of a long name: mangled names and layer paths differ at either end."""
    name = " ".join(name.split())
    return name if len(name) <= width else f"{name[: width // 2]}\N{HORIZONTAL ELLIPSIS}{name[-((width - 1) // 2) :]}"


def named(text: object) -> str:
    """A name from the user's data, for an answer or a note. The page sets what is in backticks off as code."""
    return f"`{shorten(str(text), 90).replace('`', chr(39))}`"
