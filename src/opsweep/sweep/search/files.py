"""What can be known of a search space without pandas, which planning must not load."""

import csv
import re

from opsweep.problems import InputError
from opsweep.sweep.config import Grid
from opsweep.text import read_text

MAX_CANDIDATES = 1_000_000
HEAD_LINES = 50


def column_names(path: str) -> list[str]:
    """A space's columns may have any names, so its header is the first line near the top with the most words."""
    lines = read_text(path).splitlines()[:HEAD_LINES]
    rows = [next(csv.reader([line], delimiter=mark, skipinitialspace=True), []) for line in lines for mark in ",;\t"]
    words = ([cell.strip() for cell in row if re.match(r"\s*[^\W\d]", cell)] for row in rows)
    if not (names := max(words, key=len, default=[])):
        raise InputError("should start with a header that names its columns.", path)
    if sum(bool(line.strip()) for line in lines) == 1:
        raise InputError("has no rows below its header.", path)
    return names


def grid_rows(grid: Grid) -> list[tuple[list[str], list[list[str]]]]:
    """For each entry of `params`, its columns and their values as text. `a,b` names two that vary together."""
    return [
        (
            [name.strip() for name in names.split(",")],
            [[_text(cell) for cell in (value if isinstance(value, list) else [value])] for value in values],
        )
        for names, values in grid.params.items()
    ]


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value).strip()
