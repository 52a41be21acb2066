"""One run's memory: peaks, the ops that ran then, growth, allocations, and the samples as msprof writes them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from opsweep.memory.samples import left_out, memory_sources, read_memory
from opsweep.msprof.find.names import NPU_MEM
from opsweep.msprof.find.timelines import Devices, split_launches
from opsweep.msprof.intervals import stamp_text
from opsweep.msprof.locate import Capture
from opsweep.msprof.ops import read_launches
from opsweep.msprof.tables.columns import NOT_STATED
from opsweep.problems import Problem
from opsweep.runs.analysis import Analysis
from opsweep.runs.outcome import attempt
from opsweep.tables.cells import EPOCH_NS
from opsweep.tables.write import csv_parts

SERIES = ["device", "source", "event"]
CURVE_POINTS = 500
NAMED_OPS, LARGEST = 5, 20
LEAST_SAMPLES, WINDOWS, SLOWEST_STEP = 10, 6, 0.25
NOTABLE_SHARE, NOTABLE_KB = 0.01, 32 * 1024

Tables = tuple[dict[str, pd.DataFrame], list[Problem]]


def add_memory(analysis: Analysis, captures: Sequence[Capture]) -> Analysis:
    """Add the `memory_tables` and their warnings."""
    tables, problems = memory_tables(captures)
    outcome = replace(analysis.outcome, problems=(*analysis.outcome.problems, *problems))
    return Analysis(outcome, analysis.tables | Analysis.of(outcome, **tables).tables)


def memory_tables(captures: Sequence[Capture], devices: Devices | None = None, peaks_only: bool = False) -> Tables:
    """The tables that `write_memory` reads, and `allocations`. Bad data costs only warnings.

    Pass `devices` if the launches have been read already.
    """
    if not (sources := [source for capture in captures for source in memory_sources(capture)]):
        return {}, []
    found = attempt(lambda: _tables(captures, devices or _read_devices(captures), peaks_only), sources[0].files[0])
    return ({}, [left_out(found)]) if isinstance(found, Problem) else found


def _read_devices(captures: Sequence[Capture]) -> Devices:
    found = (split_launches(c, read_launches(c, ("op_name", "engine")))[0] for c in captures if c.ops)
    return Devices.of([timeline.bare() for timelines in found for timeline in timelines])


def _tables(captures: Sequence[Capture], devices: Devices, peaks_only: bool) -> Tables:
    samples, allocations, problems = read_memory(captures, devices)
    timed, tables = [rows["time_ns"].dropna() for rows in (samples, allocations) if len(rows)], {}
    if len(samples):
        samples["after_us"] = _since_first(samples["time_ns"], timed)
        in_order = samples.sort_values("time_ns", kind="stable")
        tables["memory"] = _peaks(in_order, devices)
        problems += _growth_warning(tables["memory"])
        if not peaks_only:
            tables |= {"memory_curves": _curves(in_order), "npu_mem": _as_file(samples)}
    if len(allocations) and not peaks_only:
        tables["allocations"] = _largest(allocations.assign(after_us=_since_first(allocations["time_ns"], timed)))
    return tables, problems


def _since_first(times: "pd.Series[int]", others: Sequence["pd.Series[int]"]) -> "pd.Series[float]":
    """Microseconds since the first of the `others` by the same clock. An old npu_mem.db does not count from 1970."""
    every = pd.concat(others)
    firsts = (every[(every >= EPOCH_NS) == dated].min() for dated in (False, True))
    undated, dated = (times - first for first in firsts)
    return (dated.where((times >= EPOCH_NS).fillna(True), undated) / 1000).astype(float)


def _peaks(samples: pd.DataFrame, devices: Devices) -> pd.DataFrame:
    sizes_kb, after_us, times = samples["size_kb"].to_numpy(), samples["after_us"].to_numpy(), samples["time_ns"].array
    running, peaks = cache(partial(_running, devices)), []
    series: dict[Any, Any] = samples.groupby(SERIES).indices
    for (device, source, event), rows in sorted(series.items()):
        top, timed = rows[sizes_kb[rows].argmax()], rows[~np.isnan(after_us[rows])]
        peak = {
            "peak_kb": sizes_kb[top],
            "mean_kb": sizes_kb[rows].mean(),
            "peak_at_us": _stamp(times[top]),
            "peak_after_us": after_us[top],
            "growth_kb": steady_growth_kb(sizes_kb[timed]) if len(timed) else np.nan,
            "ops_at_peak": "" if pd.isna(times[top]) else running(device, times[top]),
        }
        peaks.append({"device": device, "source": source, "event": event, **peak})
    return pd.DataFrame(peaks)


def _running(devices: Devices, device: str, time_ns: int) -> str:
    names: list[str] = []
    for timeline, name in devices.names.items():
        if name == device and timeline.clock == "exact":
            since = time_ns - timeline.frame["start_ns"].to_numpy()
            names += list(timeline.frame["op_name"][(since >= 0) & (since < timeline.frame["duration_ns"].to_numpy())])
    names = list(dict.fromkeys(names))
    return "; ".join(names[:NAMED_OPS]) + (f"; and {len(names) - NAMED_OPS} more" if len(names) > NAMED_OPS else "")


def steady_growth_kb(sizes_kb: np.ndarray) -> float:
    """How far usage rose, if it rose throughout; otherwise 0. The samples are in order of time.

    A leak lifts the floor under whatever else is allocated and freed, so each window counts by its lowest sample.
    The first window is left out, since programs load their data then.
    """
    if len(sizes_kb) < LEAST_SAMPLES:
        return 0.0
    floors = np.array([window.min() for window in np.array_split(sizes_kb, WINDOWS)[1:]])
    steps, growth = np.diff(floors), float(floors[-1] - floors[0])
    notable = growth > min(NOTABLE_SHARE * floors[0], NOTABLE_KB)
    return growth if notable and steps.min() >= SLOWEST_STEP * steps.mean() else 0.0


def _growth_warning(peaks: pd.DataFrame) -> Iterator[Problem]:
    growing = peaks[peaks["growth_kb"] > 0].sort_values("growth_kb", ascending=False, kind="stable")
    if len(growing):
        most = growing.iloc[0]
        others = f", and so did {len(growing) - 1} more of the rows in memory.csv" if len(growing) > 1 else ""
        yield Problem(
            "warning",
            f"memory grew steadily: {most['event']} on device {most['device']} rose by {most['growth_kb'] / 1024:,.1f} "
            f"MB without levelling off{others}. Unless the program was still loading, look for a leak.",
        )


def _largest(allocations: pd.DataFrame) -> pd.DataFrame:
    """Each device's LARGEST, and whether they were held when most was allocated."""
    tops = []
    for _, own in allocations.groupby("device", sort=False):
        top = own.sort_values(["size_kb", "after_us"], ascending=[False, True], kind="stable").head(LARGEST)
        timed = own.dropna(subset=["total_kb", "after_us"])
        peak_us = timed["after_us"].iloc[timed["total_kb"].argmax()] if len(timed) else float("nan")
        since_us = peak_us - top["after_us"]
        held = (since_us >= 0) & ~(since_us >= top["held_us"])
        tops.append(top.assign(at_peak=held.astype("boolean").mask(since_us.isna())))
    return pd.concat(tops)


def _curves(samples: pd.DataFrame) -> pd.DataFrame:
    """For the plot: each series that is ever above 0, thinned to the highest sample of each stretch."""
    used = samples[samples["time_ns"].notna() & (samples.groupby(SERIES)["size_kb"].transform("max") > 0)]
    series = used.groupby(SERIES)["size_kb"]
    stretches = used.assign(stretch=series.cumcount() * CURVE_POINTS // series.transform("size"))
    return used.loc[stretches.groupby([*SERIES, "stretch"])["size_kb"].idxmax(), [*SERIES, "after_us", "size_kb"]]


def _as_file(samples: pd.DataFrame) -> pd.DataFrame:
    """The `text` of npu_mem/<run>.csv, made once here rather than at every merge. No row if there is to be no file."""
    rows = samples[samples["source"] == NPU_MEM]
    if rows.empty:
        return pd.DataFrame()
    sizes = {"ddr(KB)": "ddr_kb", "hbm(KB)": "hbm_kb", "memory(KB)": "size_kb"}
    columns = {
        "Device_id": rows["device"],
        "event": rows["event"],
        **{name: [NOT_STATED if np.isnan(kb) else str(kb) for kb in rows[own]] for name, own in sizes.items()},
        # The tab is msprof's. It keeps a spreadsheet from rounding the stamp.
        "timestamp(us)": [f"{stamp}\t" if stamp else NOT_STATED for stamp in map(_stamp, rows["time_ns"])],
    }
    return pd.DataFrame({"text": ["".join(csv_parts(pd.DataFrame(columns)))]})


def _stamp(time_ns: int) -> str:
    return "" if pd.isna(time_ns) else stamp_text(time_ns)
