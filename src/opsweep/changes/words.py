"""Changes and names as text. A user's name passes through a `Quote`, so that one sentence serves text and Markdown."""

import math
import re
from collections.abc import Callable, Iterable, Sequence

from opsweep.changes.parts import BAR
from opsweep.section import duration, shorten

Quote = Callable[[str], str]
MAX_NAME = 200
MAX_NAMED = 3
SETTING = re.compile(r"(?:^| )[^=|]{1,40}=\S*")  # as in a sweep's "M=256 Transpose A=0"


def change_of(ratio: float) -> str:
    """A ratio as `+4.2%`."""
    return "" if math.isnan(ratio) else f"{ratio - 1:+z,.1%}"


def interval_of(low: float, high: float) -> str:
    return "" if math.isnan(low) else f"{change_of(low)} to {change_of(high)}"


def time_of(time_us: float) -> str:
    return "" if math.isnan(time_us) else duration(time_us)


def added_of(added_us: float) -> str:
    """A time that was lost or gained, as `+1.200 ms`."""
    return "" if math.isnan(added_us) else f"{'-' if added_us < 0 else '+'}{duration(abs(added_us))}"


def percent(share: float) -> str:
    return f"{100 * share:g}%"


def some_of(names: Sequence[str]) -> str:
    more = f" and {len(names) - MAX_NAMED:,} more" if len(names) > MAX_NAMED else ""
    return ", ".join(names[:MAX_NAMED]) + more


def tiling_words(old: str, new: str, quote: Quote) -> str:
    return (
        f"Its best tiling is still {quote(old)}."
        if old == new
        else f"Its best tiling was {quote(old)}, now {quote(new)}."
    )


def printable(name: str, width: int) -> str:
    return shorten("".join(character if character.isprintable() else " " for character in name), width)


def telling(names: Sequence[str], width: int) -> list[str]:
    """Names that are too long lose settings that they all share, the longest first, as those tell none apart."""
    settings = [[found.strip() for found in SETTING.findall(name)] for name in names if name]
    shared = set.intersection(*map(set, settings)) if settings else set()
    kept = list(names)
    for setting in sorted(shared, key=lambda setting: (-len(setting), setting)):
        if max(map(len, kept)) > width:
            kept = [f" {name} ".replace(f" {setting} ", " ", 1).strip() or name for name in kept]
    return kept


def two_lines(items: Sequence[str], width: int) -> list[str]:
    """Names that fit a width. A long one breaks before the part's own name."""
    if max(map(len, items), default=0) <= width:
        return [printable(item, width) for item in items]
    heads, parts = (telling([item.partition(BAR)[place] for item in items], width) for place in (0, 2))
    return ["\n".join(printable(line, width) for line in lines if line) for lines in zip(heads, parts, strict=True)]


def quoted(name: str) -> str:
    return f'"{printable(name, 120)}"'


def code(name: str) -> str:
    """A Markdown code span: the one place where a name cannot become markup, a link, an emoji or a mention."""
    text = printable(name, MAX_NAME) or " "
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def markdown_table(headings: Sequence[str], rows: Iterable[Sequence[str]], left: Sequence[int] = (0,)) -> str:
    """The columns in `left` are text, and the others numbers."""
    rule = "|".join("---" if place in left else "--:" for place in range(len(headings)))
    # A table is split at pipes before code spans are read, and some readers pair up the backslashes first.
    lines = [" | ".join(re.sub(r"(\\*)\|", r"\1\1\\|", cell) for cell in row) for row in rows]
    return "\n".join([f"| {' | '.join(headings)} |", f"|{rule}|", *(f"| {line} |" for line in lines)])
