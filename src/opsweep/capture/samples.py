"""What a run gives a gate: the time of a step and what it is made of, and the peak of memory."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from opsweep.runs.analysis import Analysis, stack
from opsweep.samples import FORMER

BUSY, IDLE, PEAK = "busy time", "idle time", "peak memory"
# MindSpore numbers its ops anew in each compilation.
SERIAL = re.compile(r"-op\d+\b")
# What stands for a program's memory, the best first. In the table of modules, `APP` is only one part of it.
MEMORY = ("APP", "PTA+GE", "PTA", "GE", "Device")

Sample = dict[str, Any]


def run_samples(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Times are of the mean device, and per step where the capture has steps."""
    samples = _times(tables) if "devices" in tables else []
    if "memory" in tables:
        samples += _peak(tables["memory"])
    whole = "devices" not in tables or all(tables["devices"]["whole"])
    return pd.DataFrame(samples).round({"time_us": 3, FORMER: 3}).assign(whole=whole)


def pool_samples(analyses: Sequence[Analysis]) -> pd.DataFrame:
    """Idle time has parts only if some run knows a cause."""
    samples = stack(analyses, "samples", ("item", "level", "time_us"))
    if "parent" in samples and (samples["item"][causes := samples["parent"] == IDLE] == "unknown").all():
        return samples[~causes]
    return samples


def _times(tables: Mapping[str, pd.DataFrame]) -> list[Sample]:
    """An item is an op with any input types, so that one that went from 32 to 16 bits is compared with itself."""
    devices, ops = tables["devices"], tables["ops"]
    per, count, time_us = _pace(devices, tables.get("step_times"))
    busy_us = devices["busy_us"].sum() / count
    if np.isnan(time_us):
        samples = [{"item": "sum of ops", "level": "total", "time_us": ops["time_us"].sum() / count}]
    else:
        samples = [
            {"item": "step time" if per == "step" else "span", "level": "total", "time_us": time_us},
            {"item": BUSY, "level": "part", "time_us": busy_us, FORMER: devices["busy_us"].max()},
            {"item": IDLE, "level": "part", "time_us": max(time_us - busy_us, 0)},
        ]
    types, parts, modules, causes = [], [], [], []
    for name, shapes, kind, op_us in _cells(ops, "op_name", "input_shapes", "op_type", "time_us"):
        item = SERIAL.sub("", name) + (f" [{shapes}]" if shapes else "")
        types.append({"item": kind, "level": "type", "time_us": op_us, "parent": BUSY})
        parts.append({"item": item, "level": "part", "time_us": op_us, "parent": kind})
    columns = ("module", "parent", "source", "device_us", "backward_us")
    for item, parent, line, *passes_us in _cells(tables.get("modules"), *columns):
        modules.append({"item": item, "level": "module", "time_us": sum(passes_us), "parent": parent, "note": line})
    for item, idle_us, line in _cells(tables.get("idle_causes"), "cause", "idle_us", "source"):
        causes.append({"item": item, "level": "part", "time_us": idle_us, "parent": IDLE, "note": line})
    parts = [part | {FORMER: part["time_us"]} for part in _by_item(parts)]
    for total in (*_by_item(types), *parts, *_by_item(modules), *_by_item(causes)):
        samples.append(total | {"time_us": total["time_us"] / count})
    return [sample | {"per": per, "statistic": "mean"} for sample in samples]


def _cells(table: pd.DataFrame | None, *columns: str) -> Iterable[tuple[Any, ...]]:
    return [] if table is None else zip(*(table[name].tolist() for name in columns), strict=True)


def _by_item(rows: Iterable[Sample]) -> list[Sample]:
    """The first row of each item, with the times of all its rows."""
    items = defaultdict(list)
    for row in rows:
        items[row["item"]].append(row)
    return [own[0] | {"time_us": math.fsum(row["time_us"] for row in own)} for _, own in sorted(items.items())]


def _pace(devices: pd.DataFrame, steps: pd.DataFrame | None) -> tuple[str, int, float]:
    """What times are `per`, how many of these all devices have together, and how long one takes on the slowest.

    A step takes its own span and the usual gap before one. The first shows its gap only if the host was profiled too,
    so dividing the capture's span by its steps would make a short capture look faster than a long one.
    """
    per_run = "run", len(devices), devices["span_us"].max(skipna=False)
    if steps is None:
        return per_run
    times_us = []
    for device, launches, span_us in _cells(devices, "device", "launches", "span_us"):
        own = steps[steps["device"] == device]
        if 2 * own["launches"].sum() <= launches:
            return per_run
        gaps, within_us = ((own["step"].diff() == 1) | (own["preparing_us"] > 0)).sum(), own["span_us"].sum()
        times_us.append(within_us / len(own) + ((span_us - within_us) / gaps if gaps else 0))
    return "step", len(steps), np.max(times_us)


def _peak(memory: pd.DataFrame) -> Iterator[Sample]:
    """Of the fullest device."""
    series = list(_cells(memory, "source", "event", "peak_kb"))
    for best in MEMORY:
        if peaks := [kb for source, event, kb in series if event == best and "module" not in source and kb > 0]:
            about = {"item": PEAK, "level": "total", "metric": PEAK, "unit": "MB", "per": "run"}
            yield about | {"value": max(peaks) / 1024, "statistic": f"most of {best}"}
            return
