"""A profiler's times for the kernel, to set beside the predicted pipes."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from opsweep.kernel.selection import matching
from opsweep.msprof.locate import locate_captures
from opsweep.msprof.tables.columns import COUNTERS, NOT_STATED, spellings_of
from opsweep.msprof.tables.op_table import op_header, read_rows
from opsweep.predict.model.measured import TIMES, TOTAL, Measurement, measured_us, measurement_of
from opsweep.predict.prediction import Prediction
from opsweep.problems import InputError, Problem, plural

INPUTS, OUTPUTS = ([f"{side}_{trait}" for trait in ("shapes", "types", "formats")] for side in ("input", "output"))
TEXT = ("op_name", "op_type", *INPUTS, *OUTPUTS)
NUMBERS = ("duration_us", "blocks", "clock_mhz", "aic_cycles", "aiv_cycles")


def picked_launches(path: str, where: Mapping[str, Any]) -> pd.DataFrame:
    """The launches that `where` picks from a CSV, a database or a folder of captures, of which there is at least one.

    The columns are TEXT (NOT_STATED if absent), NUMBERS (NaN if absent), and those of COUNTERS that the files have.
    """
    captures = locate_captures(path) if os.path.isdir(path) else []
    files = [file for capture in captures for source in capture.ops for file in source.files]
    if os.path.isdir(path) and not files:
        raise InputError("holds no op_summary, kernel_details or exported database.", path)
    parts = []
    for file in files or [path]:
        header = op_header(file, [spelling for name in TIMES for spelling in COUNTERS[name]])
        chosen = {key: header.require(*spellings_of(key)) for key in where}
        rows = read_rows(file, [*TEXT, *chosen.values()], [*NUMBERS, *COUNTERS])
        # Under the first spelling, so that files of several generations line up.
        parts.append(rows.rename(columns={own: spellings_of(key)[0] for key, own in chosen.items()}))
    rows = pd.concat(parts, ignore_index=True)
    picked = rows[matching(rows, {spellings_of(key)[0]: value for key, value in where.items()}, path)]
    text = {name: picked[name].astype("str").fillna(NOT_STATED) if name in picked else NOT_STATED for name in TEXT}
    picked = picked.assign(**text, **{name: np.nan for name in NUMBERS if name not in picked})
    return picked[[*TEXT, *NUMBERS, *(name for name in COUNTERS if name in picked)]].reset_index(drop=True)


def read_measurement(path: str, where: Mapping[str, Any]) -> tuple[Measurement, list[Problem]]:
    """The median over the launches that `where` picks. Raises InputError unless they are all of one op."""
    launches = picked_launches(path, where)
    if len(names := launches["op_name"].unique()) > 1:
        raise InputError(
            f"holds {len(names):,} ops, such as {names[0]} and {names[1]}. "
            f'Pick the kernel with "where", as in {{op_name: {names[0]}}}.',
            path,
        )
    times = launches.filter(["duration_us", *TIMES])
    medians = times.where(times > 0).median().to_dict()
    measurement, warnings = dict(measurement_of(medians)), []
    if ("", TOTAL) not in measurement and medians["duration_us"] > 0:
        measurement["", TOTAL] = float(medians["duration_us"])
        warnings.append("has no AI core time, so the measured total is the task's duration, which includes its launch.")
    if not measurement:
        raise InputError("has no times for the kernel. Profile it with --aic-metrics=PipeUtilization.", path)
    if (count := launches["input_shapes"].nunique()) > 1:
        warnings.append(f'the median is over {plural(count, "input shape")}. Pick one with input_shapes in "where".')
    return measurement, [Problem("warning", message, path) for message in warnings]


def pipe_rows(prediction: Prediction, measurement: Measurement) -> list[tuple[str, float, float, float, float]]:
    """The rows of pipes.csv: the total, and each pipe's busy time."""
    measured, rows = measured_us(prediction, measurement), []
    busy = {pipe.name: pipe.cycles for pipe in prediction.pipes}
    for name, cycles in {TOTAL: prediction.total_cycles, **busy}.items():
        predicted_us, time_us = prediction.us(cycles), measured.get(name, np.nan)
        utilisation = np.nan if name == TOTAL else cycles / prediction.total_cycles
        rows.append((name, predicted_us, round(utilisation, 4), time_us, round(time_us / predicted_us, 4)))
    return rows
