"""Read the pipe counters of every chip generation, and of `msprof op`, under one set of names."""

import os
from dataclasses import replace

import numpy as np
import pandas as pd

from opsweep.msprof.locate import Capture, Source
from opsweep.msprof.ops import SPELLINGS, Launches, op_header, read_launches
from opsweep.problems import InputError, Problem
from opsweep.tables.cells import numbers
from opsweep.tables.read import Header, read_columns, read_header

# Cores go by the prefix of their pipes: cube, vector, and none on chips that have one kind of core.
CORE_TIMES = {"aic_": ("aicore_time(us)", "aic_time(us)"), "aiv_": ("aiv_time(us)",), "": ("aicore_time(us)",)}
UNITS = {
    "mac": ("mac", "mac_exe", "cube"),
    **{unit: (unit, f"{unit}_exe") for unit in ("vec", "scalar", "mte1", "mte2", "mte3", "fixpipe")},
}
PIPES = {core + unit: core for core in CORE_TIMES for unit in UNITS}
TEXT = ("op_name", "op_type", "engine", "input_shapes")


def read_counted(capture: Capture) -> tuple[Launches, list[Problem]]:
    """Launches with all text columns, and `busy:<pipe>` (microseconds), `ratio:<pipe>` and `time:<core>` if counted.

    Counters that cannot be read cost a warning, not the durations.
    """
    op_header(capture.ops[0].files[0]).require(*SPELLINGS["op_name"])
    try:
        return _with_counters(capture), []
    except InputError as error:
        launches = read_launches(capture, TEXT)  # raises again unless the fault was in the counters
        return launches, [Problem("warning", f"pipe counters left out: {error.message}", error.file)]


def _with_counters(capture: Capture) -> Launches:
    if is_one_by_one(capture):
        frames = [_with_blocks(capture, source) for source in capture.ops]
        return Launches(pd.concat(frames).sort_values("device", kind="stable", ignore_index=True), "absent")
    columns = _counter_columns(op_header(capture.ops[0].files[0]))
    launches = read_launches(capture, TEXT, list(dict.fromkeys(columns.values())))
    counters = {name: launches.frame[own] for name, own in columns.items()}
    return replace(launches, frame=launches.frame.drop(columns=list(columns.values())).assign(**counters))


def is_one_by_one(capture: Capture) -> bool:
    """`msprof op` replays each kernel on its own, and records no start times."""
    return capture.ops[0].table == "OpBasicInfo"


def _counter_columns(header: Header) -> dict[str, str]:
    """Our name and the file's for each counter. Other --aic-metrics groups have none of them."""
    found: dict[str, str | None] = {}
    for pipe, core in PIPES.items():
        stems = [core + stem for stem in UNITS[pipe.removeprefix(core)]]
        if ratio := header.find(*(f"{stem}_ratio" for stem in stems)):
            found[f"ratio:{pipe}"] = ratio
            found[f"busy:{pipe}"] = header.find(*(f"{stem}_time(us)" for stem in stems))
            found[f"time:{core}"] = header.find(*CORE_TIMES[core])
    return {name: own for name, own in found.items() if own}


def _with_blocks(capture: Capture, source: Source) -> pd.DataFrame:
    """One kernel, with the counters in the PipeUtilization table beside it."""
    frame = read_launches(replace(capture, ops=(source,)), TEXT).frame
    folder = os.path.dirname(source.files[0])
    beside = [
        s.files[0] for s in capture.others if s.table == "PipeUtilization" and os.path.dirname(s.files[0]) == folder
    ]
    return frame.assign(**_over_cores(beside[0])) if len(beside) == len(frame) == 1 else frame


def _over_cores(path: str) -> dict[str, float]:
    """The table has a row per core. Each counts by how long it ran, as idle cores would dilute a plain mean."""
    header = read_header(path, ("block_id", "sub_block_id"))
    columns = _counter_columns(header)
    if not columns:
        return {}
    read = read_columns(header, columns.values())
    cores = pd.DataFrame({name: numbers(read[own]) for name, own in columns.items()})
    counters = {}
    for name in columns:
        kind, _, own = name.partition(":")
        weights = cores.get(name if kind == "time" else f"time:{PIPES[own]}", pd.Series(1.0, cores.index))
        ran = (weights > 0) & cores[name].notna()
        counters[name] = float(np.average(cores[name][ran], weights=weights[ran])) if ran.any() else np.nan
    return counters
