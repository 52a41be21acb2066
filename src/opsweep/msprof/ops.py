"""A capture's launches, from all the files of its op table, under one set of column names."""

import os
from collections.abc import Sequence
from dataclasses import replace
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
from opsweep.msprof.tables.op_table import CUT, Clock, Launches, op_header, read_table, release_freed
from opsweep.problems import InputError, Problem, plural

__all__ = ["CLOCKS", "CUT", "Launches", "implied_device", "read_launches"]

CLOCKS: tuple[Clock, ...] = ("exact", "rounded", "unitless", "absent")


def read_launches(capture: Capture, text: Sequence[str] = ("op_name",), counters: Sequence[str] = ()) -> Launches:
    """By device and then by start, with `device`, `start_ns`, `duration_us`, the `text` and the `counters` (numbers).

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
    parts, names = [], ["device", "start_ns", *text, "duration_us", *counters]
    for source in capture.ops:
        for header in map(op_header, source.files):
            header.require(*SPELLINGS["duration_us"])
            parts.append(read_table(header, names, text, implied_device(capture, source)))
    frames = [part.frame for part in parts]
    device, start = (np.concatenate([frame[name].to_numpy() for frame in frames]) for name in names[:2])
    step = np.diff(device)
    in_order = not np.any((step < 0) | ((step == 0) & (np.diff(start) < 0)))
    frame = frames[0]
    if len(frames) > 1 or not in_order:
        order = slice(None) if in_order else np.lexsort((start, device))
        frame = pd.DataFrame({name: _moved(frames, name)[order] for name in dict.fromkeys(names)}, copy=False)
    clock = max((part.clock for part in parts), key=CLOCKS.index)
    blurred = clock == "exact" and any(part.blurred for part in parts)
    return Launches(frame, clock, blurred, tuple(problem for part in parts for problem in part.problems))


def _moved(frames: Sequence[pd.DataFrame], name: str) -> Any:
    """One column of all frames. It is taken out of them, so that the table is never in memory twice."""
    release_freed(len(frames[0]))
    parts = [frame.pop(name) for frame in frames]
    return union_categoricals(parts) if parts[0].dtype == "category" else np.concatenate(parts)
