"""Read a tiling file: one row per tiling, in launch order, shape after shape."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from opsweep.problems import InputError
from opsweep.sweep.protocol import DEFAULT_SHAPE, Protocol
from opsweep.tables.cells import plain_numbers
from opsweep.tables.read import Column, column_key, read_columns, read_header

TIME = "Time(us)"
USUAL = (TIME, *DEFAULT_SHAPE, "M0", "commInterval", "commTileM", "commBlockM", "commNpuSplit", "commDataSplit")
RESERVED = ("time_us", "low_us", "high_us", "runs", "contender", "contenders", "speedup")


@dataclass(frozen=True)
class Tilings:
    """`frame` has the file's columns as text categories, with TIME left empty. `block` numbers each row's shape."""

    path: str
    frame: pd.DataFrame
    block: NDArray[np.int64]

    @property
    def shapes(self) -> int:
        return int(self.block[-1]) + 1

    def launches(self, protocol: Protocol) -> int:
        return self.shapes * protocol.warmup + len(self.frame) * protocol.cycles


def read_tilings(path: str, shape: Sequence[str] = ()) -> Tilings:
    header = read_header(path, (*USUAL, *shape))
    for name in shape:
        header.require(name)
    spelling = {column_key(name): name for name in (*USUAL, *shape)}
    names = {own: spelling.get(column_key(own), own) for own in header.names if own}
    if clash := [name for name in names.values() if name in RESERVED]:
        raise InputError(f'the column "{clash[0]}" has the name of a result column. Rename it.', path)
    described = [own for own, name in names.items() if name != TIME]
    if not described:
        raise InputError(f"there is no column besides {TIME}.", path)
    columns = read_columns(header, described, may_lack=int(names[header.names[-1]] == TIME))
    frame = pa.table({names[own]: pc.dictionary_encode(_plain(column)) for own, column in columns.items()}).to_pandas()
    if frame.empty:
        raise InputError("lists no tilings. The harness may have stopped before its first shape ended.", path)
    blanks = frame[shape_columns(list(frame.columns), shape)] == ""
    if (partly := blanks.any() & ~blanks.all()).any():
        name = partly.idxmax()
        raise InputError(
            f'data row {blanks[name].argmax() + 1} has no "{name}". Is it a total or a note? Remove it.', path
        )
    # A `shape` that leaves the transposes out groups the results so; the harness still warmed up for each.
    listed = shape_columns(list(frame.columns)) if {"M", "K", "N"} <= set(shape) else []
    block = _blocks(frame, [*shape_columns(list(frame.columns), shape), *listed])
    order = list(names.values())
    frame.insert(order.index(TIME) if TIME in order else len(order), TIME, np.nan)
    return Tilings(path, frame, block)


def shape_columns(columns: Sequence[str], shape: Sequence[str] = ()) -> list[str]:
    return list(shape) or [name for name in DEFAULT_SHAPE if name in columns]


def describe(frame: pd.DataFrame) -> "pd.Series[str]":
    """Each row as `M=256 K=512`."""
    if frame.columns.empty:
        return pd.Series("all", index=frame.index)
    pieces: list[str | pa.Array] = []
    for name, cells in frame.items():
        pieces += [f"{' ' if pieces else ''}{name}=", pa.array(cells).cast(pa.string())]
    return pc.binary_join_element_wise(*pieces, "").to_pandas().set_axis(frame.index)


def _plain(column: Column) -> pa.ChunkedArray:
    """A column of numbers in one spelling, so that runs join: 1,024 and 1024.0 are 1024. Other text as it is."""
    cells = column.cells
    distinct = pc.unique(cells)
    if not pc.any(pc.match_substring_regex(distinct, r"\d[.,' \x{a0}\x{202f}]\d")).as_py():
        return cells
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


def _blocks(frame: pd.DataFrame, shape: Sequence[str]) -> NDArray[np.int64]:
    """A harness warms up for each line of its shape list. A shape listed twice shows by its first tiling recurring."""
    codes = {name: cells.cat.codes.to_numpy() for name, cells in frame.items()}
    changed = np.arange(len(frame)) == 0
    for name in shape:
        changed[1:] |= codes[name][1:] != codes[name][:-1]
    first = np.flatnonzero(changed)[np.cumsum(changed) - 1]
    return np.cumsum(np.all([column == column[first] for column in codes.values()], axis=0)) - 1
