"""Read the tables of memory in use and of allocations, as CSV or from a database."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from opsweep.msprof.database.connect import is_database
from opsweep.msprof.database.memory import read_stored_memory
from opsweep.msprof.find.exports import Source
from opsweep.msprof.find.names import MEMORY_DB, MODULE_MEM, NPU_MEM, OPERATOR_MEM, RECORD_MEM
from opsweep.msprof.locate import Capture
from opsweep.msprof.ops import implied_device
from opsweep.msprof.tables import lenient
from opsweep.msprof.tables.columns import NOT_STATED
from opsweep.msprof.tables.op_table import device_numbers
from opsweep.problems import Problem
from opsweep.tables.cells import EPOCH_NS, numbers, stamps
from opsweep.tables.header import read_header
from opsweep.tables.read import Column

# For each table: the column that says whose memory a row is, and the sizes by their names less the unit.
LAYOUTS = {
    NPU_MEM: ("event", {"size_kb": "memory", "ddr_kb": "ddr", "hbm_kb": "hbm"}),
    MODULE_MEM: ("Component", {"size_kb": "Total Reserved"}),
    RECORD_MEM: ("Component", {"size_kb": "Total Reserved", "allocated_kb": "Total Allocated"}),
    OPERATOR_MEM: ("Name", {"size_kb": "Size", "total_kb": "Allocation Total Allocated"}),
}
STAMP, START, HELD = "timestamp(us)", "Allocation Time(us)", "Duration(us)"
KB_PER_UNIT = {"KB": 1, "MB": 1024}
DEVICE = ("Device_id", "Device", "Device Type")  # the last two hold such as NPU:0
PROCESS, CARD = "APP", "Device"
ROUNDED = (
    "a spreadsheet has rounded the time stamps, so the time of each peak, the ops that ran then, growth and the plot "
    "are withheld. Peaks and means stand. Use the file as msprof wrote it."
)

Read = tuple[pd.DataFrame, list[Problem]]


def read_memory_table(capture: Capture, source: Source) -> Read:
    """The rows that have a size, each with `source` (the table), `device`, `size_kb` and, if known, `time_ns`.

    A sample has its `event` or component, and in npu_mem `ddr_kb` and `hbm_kb`. A component of memory_record counts
    what it reserves, and has a second series, such as `PTA allocated`. An allocation has its `op_name`, `held_us`
    unless it outlasted the capture, and `total_kb`, all that was allocated just after it.
    """
    read = _from_database if is_database(source.files[0]) else _from_csv
    parts = [read(path, source.table, implied_device(capture, source)) for path in source.files]
    frame = pd.concat([frame for frame, _ in parts], ignore_index=True).astype({"time_ns": "Int64"})
    if "allocated_kb" in frame:
        allocated = frame.assign(event=frame["event"] + " allocated", size_kb=frame["allocated_kb"])
        frame = pd.concat([frame, allocated], ignore_index=True).drop(columns="allocated_kb")
    if source.table == OPERATOR_MEM:
        frame = frame.assign(op_name=frame["op_name"].astype("str").replace("", NOT_STATED))[frame["size_kb"] != 0]
    frame = frame[frame["size_kb"].between(0, np.inf, "left")]  # msprof writes -1 where it has no size
    table = NPU_MEM if source.table == MEMORY_DB else source.table
    return frame.assign(source=table), [problem for _, problems in parts for problem in problems]


def _from_database(path: str, table: str, device: int) -> Read:
    frame, skipped = read_stored_memory(path, table)
    problems = [lenient.rows_left_out(skipped, "a time or a size is no number", path)] if skipped else []
    return frame.assign(device=frame["device"].where(frame["device"] >= 0, device)), problems


def _from_csv(path: str, table: str, device: int) -> Read:
    whose, sizes = LAYOUTS[table]
    if table == OPERATOR_MEM:
        forms = {whose: lenient.ANY_TEXT, START: lenient.ANY_NUMBER, HELD: lenient.ANY_NUMBER}
        frame, (name, start, held), problems = _read(path, forms, sizes, device)
        stated = pc.match_substring_regex(start.cells, r"\d").to_numpy()
        times, ns = stamps(replace(start, cells=start.cells.filter(stated))), np.zeros(len(stated), np.int64)
        ns[stated] = times.ns
        time_ns = pd.arrays.IntegerArray(ns, ~stated | times.rounded)
        return frame.assign(op_name=name.cells.to_pandas(), time_ns=time_ns, held_us=numbers(held)), problems
    frame, (event, stamp), problems = _read(path, {whose: lenient.NAME, STAMP: lenient.NUMBER}, sizes, device)
    times = stamps(stamp)
    frame = frame.assign(
        event=event.cells.to_pandas(), time_ns=pd.arrays.IntegerArray(times.ns, np.full(len(frame), times.rounded))
    )
    if (short := times.ns < EPOCH_NS).any() and short.mean() < 0.5:
        problems.append(lenient.rows_left_out(int(short.sum()), f'"{stamp.name}" has lost digits', path))
        frame = frame[~short]
    if times.rounded and len(frame):
        problems.append(Problem("warning", ROUNDED, path))
    return frame, problems


def _read(
    path: str, forms: Mapping[str, str], sizes: Mapping[str, str], device: int
) -> tuple[pd.DataFrame, list[Column], list[Problem]]:
    """A frame of `device` and the `sizes` in KB, and the columns of `forms` as text, less any unreadable rows."""
    header = read_header(path, (*forms, DEVICE[0]))
    asked = {header.require(name): form for name, form in forms.items()}
    main, card = header.require(*(f"{sizes['size_kb']}({unit})" for unit in KB_PER_UNIT)), header.find(*DEVICE)
    units = {
        name: (own, kb)
        for name, stem in sizes.items()
        for unit, kb in KB_PER_UNIT.items()
        if (own := header.find(f"{stem}({unit})"))
    }
    wanted = asked | {own: lenient.STATED_NUMBER if own == main else lenient.ANY_NUMBER for own, _ in units.values()}
    wanted |= {card: r"([a-z]*:?\s*\d{1,6}(\.0)?|n/a|npu|)"} if card else {}
    read, problems = lenient.read_sound_rows(header, wanted)
    frame = pd.DataFrame(
        {name: numbers(read[own]) * kb for name, (own, kb) in units.items()}, columns=list(sizes), dtype=float
    )
    frame["device"] = device
    if card:
        digits = pc.replace_substring_regex(read[card].cells, r"^\D*(\d*).*$", r"\1")
        frame["device"] = device_numbers(replace(read[card], cells=digits), device)
    return frame, [read[own] for own in asked], problems
