"""The one reader of op tables. A CSV of any generation and a database look alike from here on."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from opsweep.msprof.database.connect import is_database
from opsweep.msprof.database.tasks import column_names, read_tasks
from opsweep.msprof.tables import mindspore
from opsweep.msprof.tables.columns import NOT_STATED, SPELLINGS, UNITLESS_START, UNKNOWN_DEVICE, spellings_of
from opsweep.msprof.tables.cut import ends_inside_cell, require_last_row
from opsweep.problems import InputError
from opsweep.tables.cells import EPOCH_NS, numbers, stamps
from opsweep.tables.read import Column, Header, column_key, map_text, read_columns, read_header, without_total

KNOWN = [
    spelling
    for name in ("duration_us", "start_ns", "input_shapes", "engine", "op_type", "op_name", "device")
    for spelling in SPELLINGS[name]
]
SAMPLED_STAMPS, FEW_WORDS, LARGE_ROWS = 100, 200, 100_000
# What is tidied in a text column: msprof quotes shapes twice, and pandas saves whole numbers beside N/A as floats.
TIDIED = {"inputshapes": '^"+|"+$', "outputshapes": '^"+|"+$', "stepid": r"\.0$", "streamid": r"\.0$"}

Clock = Literal["exact", "rounded", "unitless", "absent"]


@dataclass(frozen=True)
class Table:
    """The columns of one file, in its order, as `Launches` has them. `cut` says that it ends inside its last cell."""

    columns: dict[str, Any]
    clock: Clock = "absent"
    blurred: bool = False
    cut: bool = False


def op_header(path: str, known: Collection[str] = ()) -> Header:
    """`known` are further names by which to tell a CSV's header. Other forms have the header of an op_summary."""
    if is_database(path):
        names = column_names(path)
        return Header(path, names, 0, len(names), ",", "utf-8")
    header = read_header(path, [*KNOWN, mindspore.NAME, *known])
    return replace(header, names=mindspore.COLUMNS) if header.find(mindspore.NAME) else header


def read_table(header: Header, names: Sequence[str], text: Collection[str], device: int = UNKNOWN_DEVICE) -> Table:
    """`names` are those in `columns` or msprof's own, and `text` are some of them. `device` is for rows without one."""
    own = {name: found for name in names if (found := header.find(*spellings_of(name)))}
    if is_database(header.path):
        table = Table(read_tasks(header.path, own, device), "exact")
    elif header.names is mindspore.COLUMNS:
        table = Table(mindspore.read_means(header.path, own))
    else:
        table = _from_csv(header, own, text, device)
    cells, lacking = table.columns, {"device": np.int32(device), "start_ns": 0}
    rows = len(next(iter(cells.values())))
    for name in dict.fromkeys(names):
        if name in text and name in own:
            cells[name] = _categories(cells[name], TIDIED.get(column_key(own[name])))
        elif name in text:
            cells[name] = pd.Categorical.from_codes(np.zeros(rows, np.int8), dtype=_kind_of(NOT_STATED))
        elif name not in own:
            cells[name] = np.full(rows, lacking.get(name, np.nan))
    return replace(table, columns={name: cells[name] for name in names})


def read_rows(path: str, text: Collection[str], numeric: Collection[str]) -> pd.DataFrame:
    """Only those of these columns that the file has."""
    header = op_header(path, [spelling for name in numeric for spelling in spellings_of(name)])
    names = [name for name in (*text, *numeric) if header.find(*spellings_of(name))]
    return pd.DataFrame(read_table(header, names, text).columns if names else {})


def release_freed(rows: int) -> None:
    """Arrow would keep the pages of a large column that was let go, which NumPy can't use."""
    if rows > LARGE_ROWS:
        pa.default_memory_pool().release_unused()


def device_numbers(column: Column, default: int) -> np.ndarray:
    devices = numbers(column)
    unstated = np.isnan(devices)
    if unstated.any():
        stated = np.unique(devices[~unstated])
        if len(stated) > 1:
            raise InputError(f'data row {unstated.argmax() + 1} has no "{column.name}".', column.header.path)
        return np.full(len(devices), stated[0] if len(stated) else default, np.int32)
    return devices.astype(np.int32)


def _from_csv(header: Header, own: Mapping[str, str], text: Collection[str], device: int) -> Table:
    require_last_row(header)
    start, number = header.find(*SPELLINGS["start_ns"]), header.find(*SPELLINGS["device"])
    words, numeric = [own[name] for name in own if name in text], [own[name] for name in own if name not in text]
    categories, floats = {*words} - {*numeric}, {*numeric} - {*words, start}
    read = without_total(read_columns(header, [*numeric, *words], categories=categories, floats=floats))
    if (cut := ends_inside_cell(header)) and header.names[-1] in read:
        read = {name: replace(column, cells=column.cells[:-1]) for name, column in read.items()}
    cells = {name: read[own[name]].cells for name in own if name in text}
    clock: Clock = "absent"
    blurred = False
    for found in dict.fromkeys(numeric):
        column = read.pop(found)  # so that each column is freed as its numbers are made
        release_freed(len(column.cells))
        if found == start:
            values, clock = _starts(column)
            blurred = clock == "exact" and _is_blurred(column, values)
        else:
            values = device_numbers(column, device) if found == number else numbers(column)
        cells |= {name: np.require(values, requirements="W") for name in own if own[name] == found and name not in text}
    return Table(cells, clock, blurred, cut)


def _categories(cells: np.ndarray | pa.ChunkedArray, untidy: str | None) -> pd.Categorical:
    if isinstance(cells, np.ndarray):  # a database's numbers
        coded = pc.dictionary_encode(pa.array(cells, from_pandas=True), null_encoding="encode")
        words = coded.dictionary.cast(pa.string()).fill_null(NOT_STATED)
        cells = pa.chunked_array([pa.DictionaryArray.from_arrays(coded.indices, words)])
    if untidy:
        cells = map_text(cells, partial(pc.replace_substring_regex, pattern=untidy, replacement=""))
    whole = pc.dictionary_encode(cells).combine_chunks()
    words = whole.dictionary
    kind = _kind_of(*words.to_pylist()) if len(words) <= FEW_WORDS else pd.CategoricalDtype(words.to_pandas())
    return pd.Categorical.from_codes(whole.indices.to_numpy(), dtype=kind, validate=False)


@lru_cache(maxsize=256)
def _kind_of(*words: str) -> pd.CategoricalDtype:
    """Making one takes as long as reading a small table, and a study's runs have the same few names."""
    return pd.CategoricalDtype(pd.Index(words, dtype="str"))


def _starts(column: Column) -> tuple[np.ndarray, Clock]:
    unitless = column.name == column.header.find(UNITLESS_START)
    # Whole numbers may already be nanoseconds since 1970, which would overflow if scaled.
    if unitless and pc.all(pc.ascii_is_decimal(column.cells)).as_py():
        return pc.cast(column.cells, pa.int64()).to_numpy(), "unitless"
    read = stamps(column)
    return read.ns, "rounded" if read.rounded else "unitless" if unitless else "exact"


def _is_blurred(column: Column, start: np.ndarray) -> bool:
    """A float holds microseconds since 1970 to a quarter, so it prints them with at most two decimals."""
    if not len(start) or start[0] < EPOCH_NS:
        return False
    return not any(cell[-4:-3] in (".", ",") for cell in column.cells[:SAMPLED_STAMPS].to_pylist())
