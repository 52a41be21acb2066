"""Read a table whose rows stand each for itself, so that one that can't be read costs only that row."""

import csv
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from opsweep.msprof.tables.cut import ends_inside_cell
from opsweep.problems import InputError, Problem, plural
from opsweep.tables.cells import MISSING
from opsweep.tables.read import Column, Header, read_columns, without_total
from opsweep.text import read_text

# What a cell has to look like, as patterns for Arrow. `opsweep.tables.cells` then tells the marks apart.
_GROUPED = "\\d{1,3}([\\s\\p{Zs}.,'\N{RIGHT SINGLE QUOTATION MARK}]\\d{3})+([.,]\\d+)?"
_SIGN, _EXPONENT = "'?[-+\N{MINUS SIGN}]?", r"([eE][-+]?\d{1,2})?"
NUMBER = rf"{_SIGN}(\d{{1,16}}([.,]\d*)?|[.,]\d+|{_GROUPED}){_EXPONENT}"
NOTHING = "|".join(map(re.escape, sorted(MISSING)))
STATED_NUMBER, ANY_NUMBER = f"{NUMBER}|n/a", f"{NUMBER}|{NOTHING}"
NAME, ANY_TEXT = "[^\N{REPLACEMENT CHARACTER}]+", "(?s:.*)"


def read_sound_rows(header: Header, forms: Mapping[str, str]) -> tuple[dict[str, Column], list[Problem]]:
    """These columns, less the rows in which a cell has not its column's form. Raises InputError if none is left."""
    faults: list[str] = []
    try:
        columns = read_columns(header, forms)
    except InputError:
        columns = _line_by_line(header, forms, faults)
    columns = without_total(columns)
    sound = np.ones(len(next(iter(columns.values())).cells), bool)
    for name, column in columns.items():
        fits = pc.match_substring_regex(column.cells, f"^({forms[name]})$", ignore_case=True).to_numpy()
        for row in np.flatnonzero(sound & ~fits):
            cell = column.cells[int(row)].as_py()
            faults.append(f'data row {row + 1} has {f"{cell[:40]!r} as its" if cell else "no"} "{name}"')
        sound &= fits
    if len(sound) and sound[-1] and header.names[-1] in forms and ends_inside_cell(header):
        faults.append("the last row is cut off")
        sound[-1] = False
    if not faults:
        return columns, []
    if not sound.any():
        raise InputError(f"no row can be read: {faults[0]}.", header.path)
    kept = {name: replace(column, cells=column.cells.filter(sound)) for name, column in columns.items()}
    return kept, [rows_left_out(len(faults), faults[0], header.path)]


def rows_left_out(count: int, cause: str, path: str) -> Problem:
    return Problem("warning", f"{plural(count, 'unreadable row')} left out, and the rest read: {cause}.", path)


def _line_by_line(header: Header, names: Iterable[str], faults: list[str]) -> dict[str, Column]:
    """Each line is parsed alone, so that a stray quote does not swallow those after it."""
    width, rows = len(header.names), []
    lines = re.split(r"\r\n|\r|\n", read_text(header.path))[header.line :]
    for number, line in enumerate(lines, start=header.line + 1):
        try:
            row = [cell.strip() for cell in next(csv.reader([line], delimiter=header.delimiter), [])]
        except csv.Error:
            row = [line]
        if len(row) >= width and not any(row[width:]):
            rows += [row] if any(row) else []
        elif any(row):
            faults.append(f"line {number} has {plural(len(row), 'cell')}, and the header {width}")
    places = {name: header.names.index(name) for name in names}
    return {
        name: Column(name, pa.chunked_array([[row[place] for row in rows]], pa.string()), header)
        for name, place in places.items()
    }
