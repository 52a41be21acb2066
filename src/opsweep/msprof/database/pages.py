"""Read a table's numbers straight from its pages, laid out as https://sqlite.org/fileformat2.html says.

A launch has 28 rows of counters, and any SQL engine steps through those one by one, at two to four times this cost.
"""

import os
import re
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from opsweep.msprof.database.connect import Database

Integers = NDArray[np.int64]
NULL = -1
INNER, LEAF, BATCH_PAGES = 5, 13, 96
UNFIT = (ValueError, LookupError, FloatingPointError, OSError)
# By a value's serial type: its bytes. The types from 12 on hold text.
SIZES = np.array([0, 1, 2, 3, 4, 6, 8, 8, 0, 0, 0, 0, *((kind - 12) // 2 for kind in range(12, 256))])
ABSENT, FLOAT, ONE = 0, 7, 9
ONE_BYTE = 127  # a longer number is stored in sevens of bits
MULTIPLE = re.compile(r"(\w+)(?: \* (\d+))?")


def paged(database: Database, table: str, cells: Mapping[str, str]) -> Iterator[dict[str, Integers]]:
    """By rowid. Raises one of UNFIT unless each cell is NULL, a column or its multiple, in short and sound rows."""
    about = database.rows("SELECT name, pk AND type LIKE 'integer', pk FROM pragma_table_info(?)", table)
    names = [name for name, *_ in about]
    rowid = [name for name, is_rowid, _ in about if is_rowid and max(key for *_, key in about) == 1]
    asked = {name: MULTIPLE.fullmatch(cell) for name, cell in cells.items() if cell != "NULL"}
    stored = {name: cell for name, cell in asked.items() if cell and cell[1] in names}
    if not stored or len(stored) < len(asked):
        raise ValueError("an expression")
    factors = {cell[1]: int(cell[2] or 1) for cell in stored.values()}
    for block in _leaves(database, table):
        found = _columns(block, names, rowid, factors)
        rows = len(next(iter(found.values())))
        yield {name: found[stored[name][1]] if name in stored else np.full(rows, NULL) for name in cells}


def _leaves(database: Database, table: str) -> Iterator[np.ndarray]:
    """The pages that hold the table's rows, in order and a batch at a time."""
    [(count, size)] = database.rows("SELECT page_count, page_size FROM pragma_page_count, pragma_page_size")
    pages = np.array(database.rows("SELECT rootpage FROM sqlite_master WHERE name = ? COLLATE NOCASE", table)[0])
    with open(database.path, "rb") as file:

        def read(numbers: Integers) -> np.ndarray:
            data = b"".join(os.pread(file.fileno(), size, (number - 1) * size) for number in numbers.tolist())
            return np.frombuffer(data, np.uint8).reshape(len(numbers), size)

        while read(pages[:1])[0, 0] == INNER:
            # Each cell begins with the number of a page below it, and the page's header has that of the last.
            block, above = read(pages), len(pages)
            links = np.append(_cells(block, INNER), np.arange(above) * size + 8)
            links = links[np.argsort(links // size, kind="stable")]
            pages = block.ravel()[links[:, None] + np.arange(4)].view(">u4").ravel().astype(np.int64)
            if not above < len(pages) < count or pages.min() < 2:
                raise ValueError("no tree")
        for first in range(0, len(pages), BATCH_PAGES):
            yield read(pages[first : first + BATCH_PAGES])


def _cells(block: np.ndarray, kind: int) -> Integers:
    """Where each cell of these pages begins."""
    if (block[:, 0] != kind).any():
        raise ValueError("another kind of page")
    counts, header = block[:, 3].astype(np.int64) << 8 | block[:, 4], 8 if kind == LEAF else 12
    places = block[:, header : header + 2 * counts.max()].view(">u2") + np.arange(len(block))[:, None] * block.shape[1]
    return np.asarray(places[np.arange(counts.max()) < counts[:, None]])


def _columns(block: np.ndarray, names: list[str], rowid: list[str], factors: Mapping[str, int]) -> dict[str, Integers]:
    """A cell has its length, its rowid in sevens of bits, its header's length, each value's type, and the values."""
    data, starts = np.append(block, np.zeros(8, np.uint8)), _cells(block, LEAF)
    words = np.ndarray(len(data) - 7, "V8", data, strides=(1,))  # the eight bytes from each place on
    length, at, keys = data.take(starts), starts + 1, np.zeros_like(starts)
    while (more := (byte := data.take(at)) > ONE_BYTE).any():
        keys = np.where(more, (keys | byte & ONE_BYTE) << 7, keys) if rowid else keys
        at += more
    found, body = {}, at + (2 + len(names))
    for place, name in enumerate(names):
        kind = data[place + 2 :].take(at)
        if (most := kind.max()) > (ONE if name in factors else ONE_BYTE):
            raise ValueError("text")
        kind = kind[:1] if kind.min() == most else kind  # most columns are of one type for long stretches
        if name in factors:
            found[name] = keys | byte if name in rowid else _values(words[body].view(">i8"), kind, factors[name])
        body += SIZES.take(kind)
    other_layout = (data[1:].take(at) != len(names) + 1) | (body - at != length + 1)
    if ((length > ONE_BYTE) | (at - starts > 8) | other_layout).any():
        raise ValueError("a long row, or one of another layout")
    return found


def _values(words: np.ndarray, kind: np.ndarray, factor: int) -> Integers:
    """Each word begins with a value of that serial type. Multiplying by flags is far quicker than `np.where`."""
    words, size = words.astype(np.int64), SIZES.take(kind)
    values = (words >> (64 - 8 * size)) * ((size > 0) * factor) + ((kind == ONE) * factor + (kind == ABSENT) * NULL)
    if (is_float := kind == FLOAT).any():
        with np.errstate(all="ignore", invalid="raise"):
            values = values * ~is_float + ((words * is_float).view(float) * factor).astype(np.int64)
    return np.asarray(values)
