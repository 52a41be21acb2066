"""Which of the profiler's times belongs beside which predicted pipe."""

import csv
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from opsweep.predict.errors import KernelError
from opsweep.predict.prediction import Prediction

TOTAL = "Total"
PIPE_OF_COUNTER = {
    "mac": "PIPE-M",
    "cube": "PIPE-M",
    "vec": "PIPE-V",
    "mte1": "PIPE-MTE1",
    "mte2": "PIPE-MTE2",
    "mte3": "PIPE-MTE3",
    "fixpipe": "PIPE-FIX",
}
ENGINE_OF_PREFIX = {"aic": "cube", "aiv": "vector", None: ""}
TOTAL_HEADER = re.compile(r"(aicore|aic|aiv)_time\(us\)")
PIPE_HEADER = re.compile(rf"(?:(aic|aiv)_)?({'|'.join(PIPE_OF_COUNTER)})(?:_exe)?_time\(us\)")

# Microseconds by (engine, pipe kind). The engine is empty for TOTAL, and on chips with one kind of core.
Measurement = Mapping[tuple[str, str], float]


def read_measurements(path: Path) -> list[Measurement]:
    """One for each row of a profiler CSV. It is empty where the row has no usable time."""
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            return [measurement_of(row) for row in csv.DictReader(file)]
    except (OSError, UnicodeDecodeError, csv.Error) as error:
        raise KernelError(f"{path}: cannot be read as a profiler CSV: {error}") from None


def counter_of(header: str) -> tuple[str, str] | None:
    """What a profiler's column times, as a key of a Measurement."""
    name = re.sub(r"\s", "", header).lower()
    if match := PIPE_HEADER.fullmatch(name):
        return ENGINE_OF_PREFIX[match[1]], PIPE_OF_COUNTER[match[2]]
    return ("", TOTAL) if TOTAL_HEADER.fullmatch(name) else None


def measurement_of(row: Mapping[Any, Any]) -> Measurement:
    times: dict[tuple[str, str], float] = {}
    for header, cell in row.items():
        if not (key := counter_of(header or "")):
            continue
        try:
            time_us = float(cell)
        except (TypeError, ValueError):
            continue
        if 0 < time_us < math.inf:
            # Cube and vector cores run side by side, so the slower one is the total.
            times[key] = max(time_us, times.get(key, 0))
    return times


def measured_us(prediction: Prediction, measurement: Measurement) -> dict[str, float]:
    """The measured time of TOTAL and of each predicted pipe that has one, by name. Engines' times are never added."""
    in_use = {engine for pipe in prediction.pipes for engine in pipe.engines}
    matched = {TOTAL: measurement["", TOTAL]} if ("", TOTAL) in measurement else {}
    for pipe in prediction.pipes:
        times = {engine: time_us for (engine, kind), time_us in measurement.items() if kind == pipe.kind}
        own = [time_us for engine, time_us in times.items() if engine in pipe.engines]
        unclaimed = [time_us for engine, time_us in times.items() if engine not in in_use]
        if own or unclaimed:
            matched[pipe.name] = max(own or unclaimed)
    return matched
