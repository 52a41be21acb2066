"""A capture's launches, from all the files of its op table, under one set of column names."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from opsweep.msprof.database.connect import opened
from opsweep.msprof.database.context import clocks_of
from opsweep.msprof.database.tasks import may_hold_more
from opsweep.msprof.find.exports import Source
from opsweep.msprof.find.names import DATABASE
from opsweep.msprof.locate import Capture
from opsweep.msprof.tables.columns import SPELLINGS, UNKNOWN_DEVICE
from opsweep.msprof.tables.op_table import Clock, Table, op_header, read_table, release_freed
from opsweep.problems import InputError, Problem, plural

CLOCKS: tuple[Clock, ...] = ("exact", "rounded", "unitless", "absent")
CUT = "ends inside its last cell, so it was cut off or is still being copied, and its last launches are missing."


@dataclass(frozen=True)
class Launches:
    """A capture's launches, by device and then by start.

    `frame` has `device` (UNKNOWN_DEVICE if nothing says), `start_ns`, `duration_us` (NaN for N/A), the text columns
    that were asked for (categories; NOT_STATED where the table lacks one) and any numbers, under the names asked for.

    `clock` is what `start_ns` is worth: "rounded" by a spreadsheet, "unitless" (good for ordering only) or "absent".
    `blurred` says that the stamps, though usable, have passed through a float and lost their nanoseconds.
    `problems` are warnings on the files themselves.
    """

    frame: pd.DataFrame
    clock: Clock
    blurred: bool = False
    problems: tuple[Problem, ...] = ()


def read_launches(capture: Capture, text: Sequence[str] = ("op_name",), counters: Sequence[str] = ()) -> Launches:
    """`text` and `counters` (numbers; NaN where a file lacks them) go by the names in `columns`, or by msprof's own.

    A CSV is read if there is one. The database beside it is read instead if the CSV is damaged or has lost launches.
    """
    if not capture.database or capture.ops[0].table == DATABASE:
        return _read(capture, text, counters)
    stored = replace(capture, ops=(Source(DATABASE, (capture.database,)),))
    instead = f"{os.path.basename(capture.database)} was read instead."
    try:
        launches = _read(capture, text, counters)
    except InputError as error:
        try:
            return _warned(_read(stored, text, counters), f"{error.message} {instead}", error.file)
        except InputError:
            raise error from None
    try:
        rows = len(launches.frame)
        last_start_ns = int(launches.frame["start_ns"].iloc[-1]) if rows else 0
        in_doubt = launches.problems or may_hold_more(capture.database, rows, last_start_ns)
        if in_doubt and (whole := len(_read(stored, (), ()).frame)) > rows:
            message = f"has only {rows:,} of the {plural(whole, 'launch')} in the database beside it. {instead}"
            return _warned(_read(stored, text, counters), message, capture.ops[0].files[0])
        return _with_clocks(launches, capture.database)
    except InputError as error:
        return _warned(launches, f"{error.message} The CSV beside it was read.", error.file)


def implied_device(capture: Capture, source: Source) -> int:
    """The device of a table that has no column for it."""
    return next(n for n in (source.device, capture.device, capture.rank, UNKNOWN_DEVICE) if n is not None)


def _with_clocks(launches: Launches, path: str) -> Launches:
    """Only the database says at what clock each launch ran."""
    frame = launches.frame
    if "clock_mhz" not in frame or launches.clock != "exact" or frame["clock_mhz"].notna().any():
        return launches
    with opened(path) as database:
        clocks = clocks_of(database, frame["device"].to_numpy(), frame["start_ns"].to_numpy())
    return replace(launches, frame=frame.assign(clock_mhz=clocks))


def _warned(launches: Launches, message: str, file: str) -> Launches:
    return replace(launches, problems=(*launches.problems, Problem("warning", message, file)))


def _read(capture: Capture, text: Sequence[str], counters: Sequence[str]) -> Launches:
    parts, problems, names = [], [], ["device", "start_ns", *text, "duration_us", *counters]
    for source in capture.ops:
        for header in map(op_header, source.files):
            header.require(*SPELLINGS["duration_us"])
            parts.append(read_table(header, names, text, implied_device(capture, source)))
            if parts[-1].cut:
                problems.append(Problem("warning", CUT, header.path))
    # One column at a time, so that the table is never in memory twice.
    columns = {name: _taken(parts, name) for name in dict.fromkeys(names)}
    step = np.diff(columns["device"])
    if np.any((step < 0) | ((step == 0) & (np.diff(columns["start_ns"]) < 0))):
        order = np.lexsort((columns["start_ns"], columns["device"]))
        columns = {name: columns.pop(name)[order] for name in list(columns)}
    clock = max((part.clock for part in parts), key=CLOCKS.index)
    blurred = clock == "exact" and any(part.blurred for part in parts)
    return Launches(pd.DataFrame(columns, copy=False), clock, blurred, tuple(problems))


def _taken(parts: Sequence[Table], name: str) -> Any:
    """One column, moved out of all parts."""
    cells = [part.columns.pop(name) for part in parts]
    if len(cells) == 1:
        return cells[0]
    release_freed(len(cells[0]))
    return union_categoricals(cells) if isinstance(cells[0], pd.Categorical) else np.concatenate(cells)
