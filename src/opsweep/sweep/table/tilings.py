"""Read a tiling file: one row per tiling, in launch order, shape after shape."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from opsweep.config.shapes import DEFAULT_SHAPE, shape_among
from opsweep.problems import InputError
from opsweep.sweep.protocol import Protocol
from opsweep.sweep.table.cut import CUT, may_be_cut
from opsweep.sweep.table.roles import INVALID, failure_in
from opsweep.sweep.table.timed import time_column, time_header
from opsweep.tables.cells import numbers, plain_numbers
from opsweep.tables.read import Column, Header, column_key, read_columns, read_header, without_total
from opsweep.tables.write import read_result

TIME = "Time(us)"
USUAL = (TIME, *DEFAULT_SHAPE, "M0", "commInterval", "commTileM", "commBlockM", "commNpuSplit", "commDataSplit")
RESERVED = ("time_us", "low_us", "high_us", "runs", "contender", "contenders", "speedup")
# What else a table with times may hold that is no parameter: a search's counts, and the index that pandas writes.
DERIVED = ("measured", "candidates", "Unnamed: 0")
GROUPED_DIGITS = re.compile(r"[0-9][.,' \xa0\u202f][0-9]")


@dataclass(frozen=True)
class Tilings:
    """`table` has the file's columns as text categories, with TIME left empty. `block` numbers each row's shape.

    `failed` has the status and the reason of each row whose time cell rules it out.
    """

    path: str
    table: pa.Table
    block: NDArray[np.int64]
    failed: Mapping[int, tuple[str, str]] = field(default_factory=dict)

    @cached_property
    def frame(self) -> pd.DataFrame:
        return self.table.to_pandas()

    @property
    def shapes(self) -> int:
        return int(self.block[-1]) + 1

    def launches(self, protocol: Protocol) -> int:
        return self.shapes * protocol.warmup + len(self.block) * protocol.cycles


def read_tilings(path: str, shape: Sequence[str] = ()) -> Tilings:
    header = read_header(path, (*USUAL, *shape))
    names = _names(header, shape)
    described = [own for own, name in names.items() if name != TIME]
    columns = read_columns(header, described, may_lack=int(names[header.names[-1]] == TIME))
    return _tilings(path, columns, names, shape)


def read_timed(path: str, shape: Sequence[str] = (), time: str = "") -> tuple[Tilings, NDArray[np.float64]]:
    """A table that has times: its tilings, and their times in microseconds, with NaN where a row has none."""
    header = time_header(path, (*USUAL, *shape, time or TIME))
    time, unit = time_column(header, time)
    names = _names(header, shape, time)
    columns = read_columns(header, names, may_lack=int(header.names[-1] == time))
    last, columns = columns.get(header.names[-1]), without_total(columns)
    times, failed = _without_failures(columns.pop(time))
    time_us = numbers(times) * (unit or 1)
    if last and len(last.cells) == len(time_us) > 0 and may_be_cut(last, is_time=last.name == time):
        failed[len(time_us) - 1] = INVALID, f'the file ends inside its "{last.name}", "{last.cells[-1]}", {CUT}'
        time_us = np.append(time_us[:-1], np.nan)
    return replace(_tilings(path, columns, names, shape), failed=failed), time_us


def _without_failures(times: Column) -> tuple[Column, dict[int, tuple[str, str]]]:
    """Some tuners write what went wrong in place of the time."""
    worded = pc.match_substring_regex(times.cells, r"^[^0-9.+-]")
    texts = pc.unique(times.cells.filter(worded)).to_pylist()
    said = {text: (status, f'its time is "{text}"') for text in texts if (status := failure_in(text))}
    if not said:
        return times, {}
    failed = {row: said[text] for row, text in enumerate(times.cells.to_pylist()) if text in said}
    return replace(times, cells=pc.if_else(pc.is_in(times.cells, pa.array(list(said))), "", times.cells)), failed


def describe(frame: pd.DataFrame) -> "pd.Series[str]":
    """Each row as `M=256 K=512`."""
    if frame.columns.empty:
        return pd.Series("all", index=frame.index)
    pieces: list[str | pa.Array] = []
    for name, cells in frame.items():
        pieces += [f"{' ' if pieces else ''}{name}=", pa.array(cells).cast(pa.string())]
    return pc.binary_join_element_wise(*pieces, "").to_pandas().set_axis(frame.index)


def described_columns(table: pd.DataFrame) -> list[str]:
    """In a result table, the columns before `time_us` describe shapes and tilings."""
    return list(takewhile(lambda name: name != "time_us", table.columns))


def read_ranked(path: str) -> pd.DataFrame:
    """A result table, with its `described_columns` as text."""
    return read_result(path, described_columns(read_result(path, rows=0)))


def _names(header: Header, shape: Sequence[str], time: str = "") -> dict[str, str]:
    """The file's name for each column, and ours. A table that has a `time` may have further results, which we drop."""
    for name in shape:
        header.require(name)
    spelling = {column_key(name): name for name in (*USUAL, *shape)}
    names = {own: TIME if own == time else spelling.get(column_key(own), own) for own in header.names if own}
    if time:
        names = {own: name for own, name in names.items() if own == time or name not in (TIME, *RESERVED, *DERIVED)}
    if clash := [name for name in names.values() if name in RESERVED]:
        raise InputError(f'the column "{clash[0]}" has the name of a result column. Rename it.', header.path)
    if set(names.values()) == {TIME}:
        raise InputError(f"there is no column besides {TIME}.", header.path)
    return names


def _tilings(path: str, columns: Mapping[str, Column], names: Mapping[str, str], shape: Sequence[str]) -> Tilings:
    cells = {names[own]: as_plain(column) for own, column in columns.items()}
    rows = len(next(iter(cells.values())))
    if not rows:
        raise InputError("lists no tilings. The harness may have stopped before its first shape ended.", path)
    codes = {name: encoded.indices.to_numpy() for name, encoded in cells.items()}
    own_shape = shape_among(list(cells), shape)
    for name in own_shape:
        texts = cells[name].dictionary.to_pylist()
        if "" in texts and len(texts) > 1 and name in (shape or DEFAULT_SHAPE):
            row = (codes[name] == texts.index("")).argmax() + 1
            raise InputError(f'data row {row} has no "{name}". Is it a total or a note? Remove it.', path)
    # A `shape` that leaves the transposes out groups the results so; the harness still warmed up for each.
    listed = shape_among(list(cells)) if {"M", "K", "N"} <= set(shape) else []
    order = dict.fromkeys([*names.values(), TIME])
    table = pa.table({name: pa.nulls(rows, pa.float64()) if name == TIME else cells[name] for name in order})
    return Tilings(path, table, _blocks(codes, [*own_shape, *listed]))


def as_plain(column: Column) -> pa.DictionaryArray:
    encoded = pc.dictionary_encode(column.cells.combine_chunks())
    if GROUPED_DIGITS.search("\n".join(encoded.dictionary.to_pylist())):
        return pc.dictionary_encode(_plain(column, encoded.dictionary).combine_chunks())
    return encoded


def _plain(column: Column, distinct: pa.Array) -> pa.ChunkedArray:
    """A column of numbers in one spelling, so that runs join: 1,024 and 1024.0 are 1024. Other text as it is."""
    cells = column.cells
    # Whole thousands are likelier than three decimals in a tiling, and 16,16 in a comma-separated file is a pair.
    group = "." if column.header.delimiter == ";" else ","
    if pc.all(pc.match_substring_regex(distinct, rf"^(\d+|[1-9]\d{{0,2}}([{group}]\d{{3}})+)$")).as_py():
        return pc.replace_substring(cells, group, "")
    if column.header.delimiter == "," and pc.any(pc.match_substring(distinct, ",")).as_py():
        return cells
    try:
        plain = pc.coalesce(pc.replace_substring_regex(plain_numbers(column), r"\.0+$|(\.\d*?[1-9])0+$", r"\1"), cells)
    except InputError:
        return cells
    return plain if len(pc.unique(plain)) == len(distinct) else cells  # versions 1.1 and 1.10 are not one number


def _blocks(codes: Mapping[str, NDArray[np.int32]], shape: Sequence[str]) -> NDArray[np.int64]:
    """A harness warms up for each line of its shape list. A shape listed twice shows by its first tiling recurring."""
    changed = np.arange(len(next(iter(codes.values())))) == 0
    for name in shape:
        changed[1:] |= codes[name][1:] != codes[name][:-1]
    first = np.flatnonzero(changed)[np.cumsum(changed) - 1]
    return np.cumsum(np.all([column == column[first] for column in codes.values()], axis=0)) - 1
