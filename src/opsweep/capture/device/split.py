"""Split each device's time into compute, communication and idle time, and find the device that lags."""

import numpy as np
import pandas as pd

from opsweep.capture.device.idle import Gaps, Steps
from opsweep.capture.device.tasks import Tasks
from opsweep.capture.device.waiting import skew_us
from opsweep.msprof.database.scan import NULL
from opsweep.msprof.intervals import added_ns, covered_ns
from opsweep.msprof.tables.counters import is_one_by_one

NOTABLE_LAG = 0.02


def split_time(tasks: Tasks, gaps: Gaps) -> dict[str, float]:
    """NaN stands for a time that the timeline's stamps don't support.

    `together_us` is the time in tasks that take other ranks, less start-up skew, and `alone_us` that in the others.
    """
    start, duration = tasks.start, tasks.duration
    if one_by_one := is_one_by_one(tasks.timeline.seen.capture):
        start = duration.cumsum() - duration
    known = tasks.placed or one_by_one or len(start) == 1
    collective, meets = tasks.collective, tasks.meets
    parts = {"compute": ~collective, "communication": collective, "alone": ~meets, "together": meets}
    ns = {name: covered_ns(start[rows], duration[rows]) if known else np.nan for name, rows in parts.items()}
    ns["busy"] = covered_ns(start, duration) if known else np.nan
    ns["overlap"] = ns["compute"] + ns["communication"] - ns["busy"]
    ns["idle"] = gaps.length.sum() if known and not one_by_one else np.nan
    ns["span"] = ns["busy"] + ns["idle"]
    times = {f"{name}_us": time_ns / 1000 for name, time_ns in ns.items()} | {"skew_us": skew_us(tasks)}
    times["together_us"] -= times["skew_us"]
    return times


def step_times(tasks: Tasks, gaps: Gaps, bounds: Steps) -> pd.DataFrame:
    """`span_us` runs from a step's first launch to the end of its last. `step_us` has the idle time around that too.

    The gap between two steps is divided where the host began the second, or else all counts for the second.
    """
    before, after = np.zeros((2, len(tasks.rows)), np.int64)
    for lengths, own in ((before, gaps.task != NULL), (after, gaps.task == NULL)):
        lengths[gaps.beside[own]] = gaps.length[own]
    stamps = tasks.column("start_ns")
    for first in np.flatnonzero(np.diff(tasks.step) > 0) + 1 if bounds else ():
        earlier = np.clip(bounds.get(tasks.step[first], (0, 0))[0] - stamps[first] + before[first], 0, before[first])
        before[first], after[first - 1] = before[first] - earlier, after[first - 1] + earlier

    order = np.argsort(tasks.step, kind="stable")[: np.isfinite(tasks.step).sum()]  # NaN is sorted last
    steps, firsts, launches = np.unique(tasks.step[order], return_index=True, return_counts=True)
    busy, compute, communication = (
        np.add.reduceat(added_ns(tasks.start, tasks.duration * rows)[order], firsts)
        for rows in (True, ~tasks.collective, tasks.collective)
    )
    span = np.maximum.reduceat((tasks.start + tasks.duration)[order], firsts) - tasks.start[order[firsts]]
    times = {
        "compute_us": compute,
        "communication_us": communication,
        "overlap_us": (compute + communication - busy).clip(min=0),
        "idle_us": span - busy,
        "span_us": span,
        "preparing_us": before[order[firsts]],
        "step_us": busy + np.add.reduceat((before + after)[order], firsts),
    }
    return pd.DataFrame({"step": steps, "launches": launches} | {name: ns / 1000 for name, ns in times.items()})


def mark_laggard(devices: pd.DataFrame) -> pd.DataFrame:
    """Add `lags`, `lag_us` and `lag_reason` to a run's rows, which have the times of `split_time` and `collectives`.

    Busy time cannot tell: a collective ends on all devices at once, so those that arrive early spend longer in it.
    Fused ops wait in the same way.
    """
    marked = devices.assign(lags=False, lag_us=np.nan, lag_reason="")
    if len(devices) < 2 or devices["span_us"].isna().any():
        return marked
    collectives = set(devices["collectives"])
    clues = (
        ("computes longest", devices["alone_us"], True),
        ("is waited for in collectives", -devices["together_us"], len(collectives) == 1),
        ("idles longest", devices["idle_us"], collectives == {0}),
    )
    for reason, values, applies in clues:
        last = int(values.argmax())
        lag_us = round(values.iloc[last] - np.median(np.delete(values, last)), 3)
        if applies and lag_us > NOTABLE_LAG * devices["span_us"].max():
            marked.loc[last, ["lags", "lag_us", "lag_reason"]] = True, lag_us, reason
            break
    return marked
