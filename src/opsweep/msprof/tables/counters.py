"""Read the pipe counters of every chip generation, and of `msprof op`, under one set of names."""

import os
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from opsweep.msprof.find.exports import Source
from opsweep.msprof.locate import Capture
from opsweep.msprof.ops import Launches, read_launches
from opsweep.msprof.tables.columns import COUNTERS, PIPES, SPELLINGS
from opsweep.msprof.tables.op_table import op_header, read_table
from opsweep.msprof.tables.totals import check_totals
from opsweep.problems import InputError, Problem
from opsweep.tables.read import Header

TEXT = ("op_name", "op_type", "engine", "input_shapes")
BLOCK, CORE = "block_id", "sub_block_id"
CORES = ["launch", "op_name", "device", "block", "core", "engine", "time_us"]


def read_counted(
    capture: Capture, text: Sequence[str] = TEXT, numeric: Sequence[str] = ()
) -> tuple[Launches, list[Problem]]:
    """Launches with these columns, and `busy:<pipe>` (microseconds), `ratio:<pipe>` and `time:<core>` if counted.

    Counters that cannot be read cost a warning, not the durations. So do totals beside the table that differ from it.
    """
    header = _header(capture)
    header.require(*SPELLINGS["op_name"])
    problems = []
    try:
        if is_one_by_one(capture):
            launches = _one_by_one(capture, text, numeric)
        else:
            launches = read_launches(capture, text, [*numeric, *_counters_in(header)])
    except InputError as error:
        launches = read_launches(capture, text)  # raises again unless the fault was in the counters
        launches = replace(launches, frame=launches.frame.assign(**dict.fromkeys(numeric, np.nan)))
        problems.append(Problem("warning", f"pipe counters left out: {error.message}", error.file))
    return launches, problems + check_totals(capture, launches)


def is_one_by_one(capture: Capture) -> bool:
    """`msprof op` replays each kernel on its own, and records no start times."""
    return capture.ops[0].table == "OpBasicInfo"


def read_cores(capture: Capture) -> pd.DataFrame:
    """A row of CORES for each core of each kernel that `msprof op` ran. `launch` numbers the kernels.

    A kernel whose counters can't be read has no rows; `read_counted` warns of that.
    """
    frames = []
    for launch, source in enumerate(capture.ops if capture.ops and is_one_by_one(capture) else ()):
        kernel = read_launches(replace(capture, ops=(source,))).frame
        try:
            cores = _cores(capture, source) if len(kernel) == 1 else pd.DataFrame()
        except InputError:
            continue
        if len(cores) and len(times := cores.filter(like="time:").columns):
            about = {"launch": launch, "op_name": kernel["op_name"].iloc[0], "device": kernel["device"].iloc[0]}
            engine = cores["core"].str.rstrip("0123456789")
            frames.append(cores.assign(**about, engine=engine, time_us=cores[times].max(axis=1))[CORES])
    return pd.concat(frames, ignore_index=True).dropna(subset="time_us") if frames else pd.DataFrame(columns=CORES)


def _header(capture: Capture) -> Header:
    try:
        return op_header(capture.ops[0].files[0])
    except InputError:
        if not capture.database:
            raise
        return op_header(capture.database)


def _counters_in(header: Header) -> list[str]:
    """By our names. Other --aic-metrics groups have none of them."""
    pipes = [pipe for pipe in PIPES if header.find(*COUNTERS[f"ratio:{pipe}"])]
    names = (name for pipe in pipes for name in (f"ratio:{pipe}", f"busy:{pipe}", f"time:{PIPES[pipe]}"))
    return [name for name in dict.fromkeys(names) if header.find(*COUNTERS[name])]


def _one_by_one(capture: Capture, text: Sequence[str], numeric: Sequence[str]) -> Launches:
    frames = []
    for source in capture.ops:
        frame = read_launches(replace(capture, ops=(source,)), text, numeric).frame
        frames.append(frame.assign(**_over_cores(_cores(capture, source))) if len(frame) == 1 else frame)
    return Launches(pd.concat(frames).sort_values("device", kind="stable", ignore_index=True), "absent")


def _cores(capture: Capture, source: Source) -> pd.DataFrame:
    """The PipeUtilization table beside a kernel's OpBasicInfo: `block`, `core` and the counters."""
    folder = os.path.dirname(source.files[0])
    tables = [other.files[0] for other in capture.others if other.table == "PipeUtilization"]
    beside = [path for path in tables if os.path.dirname(path) == folder]
    if len(beside) != 1 or not (counters := _counters_in(header := op_header(beside[0], (BLOCK, CORE)))):
        return pd.DataFrame()
    cores = pd.DataFrame(read_table(header, [*counters, BLOCK, CORE], [CORE]).columns)
    block = pd.Series(cores[BLOCK] if header.find(BLOCK) else cores.index, dtype="Int64")
    return cores[counters].assign(block=block, core=cores[CORE].astype("str") if header.find(CORE) else "")


def _over_cores(cores: pd.DataFrame) -> dict[str, float]:
    """Each core counts by how long it ran, as idle cores would dilute a plain mean."""
    counters = {}
    for name in (name for name in cores.columns if name in COUNTERS):
        kind, _, own = name.partition(":")
        weights = cores.get(name if kind == "time" else f"time:{PIPES[own]}", pd.Series(1.0, cores.index))
        ran = (weights > 0) & cores[name].notna()
        counters[name] = float(np.average(cores[name][ran], weights=weights[ran])) if ran.any() else np.nan
    return counters
