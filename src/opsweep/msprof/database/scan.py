"""Read whole columns of a database as arrays."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from opsweep.msprof.database.connect import STRINGS, Columns, Database
from opsweep.msprof.database.pages import NULL, UNFIT, Integers, paged
from opsweep.msprof.tables.columns import NOT_STATED
from opsweep.problems import InputError

__all__ = ["NULL", "Integers"]

NO_TEXT = 4294967295  # the key of a text that there is not, such as the op of some allocations
CHUNK_ROWS = 100_000
LAST_ROWID = 2**63 - 1

Rows = dict[str, Integers]


def chunks(database: Database, table: str, columns: Columns, where: str = "1") -> Iterator[Rows]:
    """Each column's values as integers or NULL, for one stretch of rows after another. An absent table has no rows.

    What `paged` leaves, SQLite joins into one text, which NumPy parses far quicker than Python makes an object a cell.
    """
    if not database.has(table):
        return
    cells, done = database.spelt(table, columns), 0
    if where == "1" and not database.logged:
        with suppress(*UNFIT):
            for rows in paged(database, table, cells):
                done += len(next(iter(rows.values())))
                yield rows
            return
    joined = ", ".join(f"group_concat(ifnull(CAST({cell} AS INTEGER), {NULL}))" for cell in cells.values())
    query = f"SELECT {joined} FROM {table} NOT INDEXED WHERE rowid BETWEEN ? AND ? AND {where}"
    [(first,)] = database.rows(f"SELECT (SELECT rowid FROM {table} ORDER BY rowid LIMIT 1 OFFSET {done})")
    while first is not None:
        [texts] = database.rows(query, first, last := min(first + CHUNK_ROWS - 1, LAST_ROWID))
        yield {name: np.fromstring(text or "", np.int64, sep=",") for name, text in zip(cells, texts, strict=True)}
        first = database.first(table, "min(rowid)", f"rowid > {last}")


def scan(database: Database, table: str, columns: Columns, where: str = "1") -> Rows:
    """All of `chunks`, joined."""
    return stacked([dict.fromkeys(columns, np.zeros(0, np.int64)), *chunks(database, table, columns, where)])


def stacked(parts: Sequence[Rows]) -> Rows:
    """The columns of the first part, moved out of all parts so that no table is in memory twice."""
    return {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}


def picked(rows: Rows, chosen: np.ndarray) -> Rows:
    return {name: values[chosen] for name, values in rows.items()}


def texts(database: Database, keys: Integers, more: Mapping[int, str] | None = None) -> pa.ChunkedArray:
    """What these keys stand for in STRING_IDS, or in `more`, as categories."""
    coded = pc.dictionary_encode(pa.array(keys))
    distinct = coded.dictionary.to_pylist()
    query = f"SELECT id, CAST(value AS TEXT) FROM {STRINGS} WHERE id IN (SELECT value FROM json_each(?))"
    known = {NO_TEXT: NOT_STATED, **dict(database.rows(query, json.dumps(distinct))), NULL: NOT_STATED, **(more or {})}
    if lost := [key for key in distinct if key not in known]:
        raise InputError(
            f"is damaged: text number {lost[0]} is missing from {STRINGS}. Export it again.", database.path
        )
    words = pa.array([(known[key] or "").strip() for key in distinct], pa.string())
    return pa.chunked_array([pc.dictionary_encode(words).take(coded.indices)])


def rows_of(wanted: Integers, keys: Integers) -> Integers:
    """The first row of `keys` that has each wanted key, or NULL."""
    if not len(keys):
        return np.full(len(wanted), NULL)
    distinct, rows = np.unique(keys, return_index=True)
    places = np.searchsorted(distinct, wanted).clip(max=len(distinct) - 1)
    return np.where(distinct[places] == wanted, rows[places], NULL)


def looked_up(wanted: Integers, keys: Integers, values: Integers) -> Integers:
    """The value beside each wanted key, or NULL."""
    return np.append(values, NULL)[rows_of(wanted, keys)]
