"""Read op_summary, kernel_details and OpBasicInfo tables under one set of column names."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from opsweep.msprof.locate import Capture, Source
from opsweep.problems import InputError
from opsweep.tables.cells import EPOCH_NS, numbers, stamps
from opsweep.tables.read import Column, Header, map_text, read_columns, read_header

UNITLESS_START = "Task Start Time"
SPELLINGS = {
    "device": ("Device_id",),
    "op_name": ("Op Name", "Name"),
    "op_type": ("OP Type", "Type"),
    "engine": ("Task Type", "Accelerator Core"),
    "input_shapes": ("Input Shapes",),
    "start_ns": ("Task Start Time(us)", "Start Time(us)", UNITLESS_START),
    "duration_us": ("Task Duration(us)", "Duration(us)"),
}
KNOWN = [spelling for spellings in reversed(SPELLINGS.values()) for spelling in spellings]
OP = ["op_name", "input_shapes"]  # launches that agree in these are one op
NOT_STATED = "N/A"
UNKNOWN_DEVICE = -1
SAMPLED_STAMPS = 100

Clock = Literal["exact", "rounded", "unitless", "absent"]
CLOCKS: tuple[Clock, ...] = ("exact", "rounded", "unitless", "absent")


@dataclass(frozen=True)
class Launches:
    """A capture's launches, by device and then by start.

    `frame` has `device` (UNKNOWN_DEVICE if nothing says), `start_ns`, `duration_us` (NaN for N/A), the text columns
    that were asked for (categories; NOT_STATED where the table lacks one) and any counters, under the names asked for.

    `clock` is what `start_ns` is worth: "rounded" by a spreadsheet, "unitless" (good for ordering only) or "absent".
    `blurred` says that the stamps, though usable, have passed through a float and lost their nanoseconds.
    """

    frame: pd.DataFrame
    clock: Clock
    blurred: bool = False


def op_header(path: str) -> Header:
    return read_header(path, KNOWN)


def read_launches(capture: Capture, text: Sequence[str] = ("op_name",), counters: Sequence[str] = ()) -> Launches:
    """`text` picks from SPELLINGS; `counters` are numeric columns by msprof's names, NaN where a file lacks them."""
    parts = [_read_file(path, capture, source, text, counters) for source in capture.ops for path in source.files]
    table = pa.concat_tables([table for table, _, _ in parts])
    device, start = table["device"].to_numpy(), table["start_ns"].to_numpy()
    step = np.diff(device)
    if np.any((step < 0) | ((step == 0) & (np.diff(start) < 0))):
        table = table.take(np.lexsort((start, device)))
    clock = max((clock for _, clock, _ in parts), key=CLOCKS.index)
    return Launches(table.to_pandas(), clock, clock == "exact" and any(blurred for _, _, blurred in parts))


def implied_device(capture: Capture, source: Source) -> int:
    """The device of a table that has no column for it."""
    return next(n for n in (source.device, capture.device, capture.rank, UNKNOWN_DEVICE) if n is not None)


def device_numbers(column: Column, default: int) -> np.ndarray:
    devices = numbers(column)
    unstated = np.isnan(devices)
    if unstated.any():
        stated = np.unique(devices[~unstated])
        if len(stated) > 1:
            raise InputError(f'data row {unstated.argmax() + 1} has no "{column.name}".', column.header.path)
        return np.full(len(devices), stated[0] if len(stated) else default, np.int32)
    return devices.astype(np.int32)


def _read_file(
    path: str, capture: Capture, source: Source, text: Sequence[str], counters: Sequence[str]
) -> tuple[pa.Table, Clock, bool]:
    header = op_header(path)
    header.require(*SPELLINGS["duration_us"])
    wanted = {name: header.find(*SPELLINGS[name]) for name in ("duration_us", "device", "start_ns", *text)}
    wanted |= {name: header.find(name) for name in counters}
    read = read_columns(header, filter(None, wanted.values()), categories=[wanted[name] or "" for name in text])
    columns = {name: read[own] for name, own in wanted.items() if own}
    rows = len(columns["duration_us"].cells)

    device = implied_device(capture, source)
    start, clock = _starts(columns.get("start_ns"), rows)
    table = {
        "device": device_numbers(columns["device"], device) if "device" in columns else np.full(rows, device, np.int32),
        "start_ns": start,
        **{name: _text(columns.get(name), rows) for name in text},
        "duration_us": numbers(columns["duration_us"]),
        **{name: numbers(columns[name]) if name in columns else np.full(rows, np.nan) for name in counters},
    }
    return pa.table(table), clock, _is_blurred(columns.get("start_ns"), start)


def _is_blurred(column: Column | None, start: np.ndarray) -> bool:
    """A float holds microseconds since 1970 to a quarter, so it prints them with at most two decimals."""
    if column is None or not len(start) or start[0] < EPOCH_NS:
        return False
    return not any(cell[-4:-3] in (".", ",") for cell in column.cells[:SAMPLED_STAMPS].to_pylist())


def _starts(column: Column | None, rows: int) -> tuple[np.ndarray, Clock]:
    if column is None:
        return np.zeros(rows, np.int64), "absent"
    unitless = column.name == column.header.find(UNITLESS_START)
    # Whole numbers may already be nanoseconds since 1970, which would overflow if scaled.
    if unitless and pc.all(pc.ascii_is_decimal(column.cells)).as_py():
        return pc.cast(column.cells, pa.int64()).to_numpy(), "unitless"
    read = stamps(column)
    return read.ns, "rounded" if read.rounded else "unitless" if unitless else "exact"


def _text(column: Column | None, rows: int) -> pa.ChunkedArray:
    if column is None:
        return pa.chunked_array([pc.dictionary_encode(pa.repeat(NOT_STATED, rows))])
    if column.name == column.header.find(*SPELLINGS["input_shapes"]):
        return map_text(column.cells, lambda cells: pc.utf8_trim(cells, '"'))  # msprof quotes shapes twice
    return column.cells
