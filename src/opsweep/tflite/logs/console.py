"""Undoes what terminals, loggers and chat tools do to benchmark_model's output."""

import re
from itertools import groupby, pairwise

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_TIME = r"\d\d:\d\d:\d\d(?:[.,]\d+)?"
_PREFIXES = (
    r"(?:> ?)+",  # a quoted message
    rf"\[?(?:(?:\d{{4}}-)?\d\d-\d\d[ T])?{_TIME}(?:Z|[+-]\d\d:?\d\d)?\]?:? ?",  # a time stamp
    r"\[ *\d+\.\d+\] ",  # a serial console's uptime
    r" *(?:\d+ +\d+ )?[VDIWEF] +(?:tflite|litert) *: ?",  # logcat's threadtime format
    r" *(?:\d+-\d+/\S+ )?[VDIWEF]/(?:tflite|litert) *(?:\( *\d+\))?: ?",  # logcat's brief, time and tag formats
    r" *\d+-\d+ +(?:tflite|litert) +\S+ +[VDIWEF] {1,2}",  # Android Studio
    r"\S+\.exe : ",  # PowerShell, for a program's first line on stderr
    r"INFO: |\[INFO\] ",
    r"\[[^\s\]]+\.(?:cc|h):\d+\] ?",  # LiteRT's place in its source
)
_PREFIX = re.compile("".join(f"(?:{prefix})?" for prefix in _PREFIXES))
_ROW_END = re.compile(r"\d%.*(\](:\d+)?|Delegate/.*:\d+)$")
_SHARES = re.compile(r"\d ?%.*\d ?%")
_NARROWEST_CONSOLE = 70
_SHORTEST_PREFIX = len("INFO: ")


def clean_lines(text: str) -> list[str]:
    """The lines that say something, without colours, prefixes, code marks or a spreadsheet's empty cells.

    A line that comes twice in a row counts once: some ports write to two streams that end in one console.
    """
    lines = _unwrapped(re.split(r"[\r\n]+", _COLOUR.sub("", text).replace("\xa0", " ")))
    cleaned = (_PREFIX.sub("", line.lstrip("\ufeff"), count=1).strip(" \t`,;") for line in lines)
    return [line for line, _ in groupby(filter(None, cleaned))]


def _unwrapped(lines: list[str]) -> list[str]:
    """Join what a console broke at its edge. That shows as many lines of the greatest length, cut at any point."""
    width = max(map(len, lines))
    full = {line for line in lines if len(line) == width}
    cut = {
        line
        for line, following in pairwise([*lines, ""])
        if len(line) == width and not _ROW_END.search(line.rstrip(" ,;")) and not _begins_anew(following, line)
    }
    if width < _NARROWEST_CONSOLE or len(cut) < 3 or 2 * len(cut) < len(full):
        return lines
    joined = lines[:1]
    for previous, line in pairwise(lines):
        # A row that just fits is whole, unless the next line has the rest of its index.
        is_whole = _ROW_END.search(joined[-1]) and not re.fullmatch(r":?\d+", line)
        if len(previous) == width and not is_whole and not _begins_anew(line, joined[-1]):
            joined[-1] += line
        else:
            joined.append(line)
    return joined


def _begins_anew(line: str, previous: str) -> bool:
    """A line with a logger's prefix, or a row after a row, is not the rest of the line before it."""
    prefix = _PREFIX.match(line)
    return bool((prefix and prefix.end() >= _SHORTEST_PREFIX) or (_SHARES.search(previous) and _SHARES.search(line)))
