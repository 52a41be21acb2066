"""Read a CSV file as a tool wrote it, or as a person saved it from a spreadsheet."""

import os
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from opsweep.problems import InputError, plural
from opsweep.tables.header import Header as Header
from opsweep.tables.header import read_header as read_header
from opsweep.text import column_key as column_key
from opsweep.text import read_text

JOINED_BLOCKS = 64
CATEGORY = pa.dictionary(pa.int32(), pa.string())
# Sum is missing, as an op may be called so.
TOTAL_LABELS = frozenset({"total", "totals", "grand total", "合计", "总计", "汇总"})


@dataclass(frozen=True)
class Column:
    """A column's cells as stripped text, or as floats if they were read so. `opsweep.tables.cells` gives values."""

    name: str
    cells: pa.ChunkedArray
    header: Header


def read_columns(
    header: Header,
    names: Iterable[str],
    may_lack: int = 0,
    categories: Collection[str] = (),
    floats: Collection[str] = (),
) -> dict[str, Column]:
    """Read these columns, without the rows in which all of them are blank.

    Rows may stop `may_lack` cells early, unless one before was whole: a cut-off number is still a number.
    To save time and memory, `categories` come dictionary-encoded, and `floats` parsed if all are plain numbers or N/A.
    """
    types = {name: CATEGORY if name in categories else pa.string() for name in names}
    keys = [column_key(name) for name in header.names]
    if twice := [name for name in types if keys.count(column_key(name)) > 1]:
        raise InputError(f'the header has the column "{twice[0]}" twice. Remove one.', header.path)
    table = None
    if floats and header.delimiter != ";":  # there, a point may mark thousands
        table = _read_regular(header, types | dict.fromkeys(floats, pa.float64()))
    if table is None:
        table = _read_regular(header, types)
    if table is None:
        table = _read_ragged(header, types, may_lack).cast(pa.schema(types))
    for place, name in enumerate(types):  # one at a time, so that the table is never in memory twice
        if table.column(place).type != pa.float64():
            table = table.set_column(place, name, map_text(table.column(place), pc.utf8_trim_whitespace))
    if pa.float64() not in table.schema.types and pc.any(pc.equal(table.column(0), "")).as_py():
        joined = pc.binary_join_element_wise(*(cells.cast(pa.string()) for cells in table.columns), "")
        table = table.filter(pc.not_equal(joined, ""))
    return {name: Column(name, cells, header) for name, cells in zip(types, table.columns, strict=True)}


def without_total(columns: dict[str, Column]) -> dict[str, Column]:
    """Drop the row of sums that a spreadsheet's user has put below a table. It would pass for the costliest op."""
    last = (column.cells[-1].as_py() for column in columns.values() if len(column.cells) > 1)
    if not any(isinstance(cell, str) and cell.casefold().rstrip(":") in TOTAL_LABELS for cell in last):
        return columns
    return {name: replace(column, cells=column.cells[:-1]) for name, column in columns.items()}


def map_text(cells: pa.ChunkedArray, change: Callable[[Any], Any]) -> pa.ChunkedArray:
    """Apply an Arrow function on text; to a category, once for each distinct text."""
    if cells.type != CATEGORY:
        return change(cells)
    whole = cells.combine_chunks()
    return pa.chunked_array([pc.dictionary_encode(change(whole.dictionary)).take(whole.indices)])


def _read_regular(header: Header, types: dict[str, pa.DataType]) -> pa.Table | None:
    """Stream the file, so that memory holds the wanted columns only. None unless all rows are equally wide."""
    places = {str(header.names.index(name)): kind for name, kind in types.items()}
    native = header.encoding == "utf-8"  # Arrow's own
    file = pa.OSFile(os.fsencode(header.path)) if native else pa.BufferReader(read_text(header.path).encode())
    with file, suppress(pa.ArrowInvalid):
        reader = arrow_csv.open_csv(
            file,
            arrow_csv.ReadOptions(
                skip_rows=header.line, column_names=list(map(str, range(header.width))), use_threads=False
            ),
            arrow_csv.ParseOptions(delimiter=header.delimiter),
            arrow_csv.ConvertOptions(include_columns=list(places), column_types=places, null_values=["N/A"]),
        )
        # A block's columns share pages of memory. Only a longer stretch of one column can be freed by itself.
        stretches = iter(lambda: list(islice(reader, JOINED_BLOCKS)), [])
        tables = [pa.Table.from_batches(blocks).combine_chunks() for blocks in stretches]
        return pa.concat_tables(tables) if tables else reader.schema.empty_table()
    return None


def _read_ragged(header: Header, names: Collection[str], may_lack: int) -> pa.Table:
    """Read row by row: slower, but it takes stray delimiters and can name the line that is wrong."""
    width, places = len(header.names), list(map(header.names.index, names))
    columns: list[list[str]] = [[] for _ in places]
    for line, row in header.rows():
        if len(row) < width - may_lack or "".join(row[width:]).strip():
            cause = "The file was cut off or is still being copied" if len(row) < width else "Check its quoting"
            message = f"line {line} has {plural(len(row), 'cell')}, the header has {width}. {cause}."
            raise InputError(message, header.path)
        may_lack = min(may_lack, max(0, width - len(row)))
        cells = [row[place] if place < len(row) else "" for place in places]
        if "\N{REPLACEMENT CHARACTER}" in "".join(cells):
            raise InputError(f"line {line} is not UTF-8 text. Save the file as CSV (UTF-8).", header.path)
        for column, cell in zip(columns, cells, strict=True):
            column.append(cell)
    return pa.table([pa.array(column, pa.string()) for column in columns], names=list(names))
