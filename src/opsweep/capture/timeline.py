"""One step of each device, lane by lane, and the same as a trace for Perfetto."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from opsweep.capture.device.idle import QUEUED_NS, Gaps
from opsweep.capture.device.tasks import Tasks
from opsweep.capture.host.calls import Host
from opsweep.capture.host.causes import NAMES, SYNCHRONISES, SYNCHRONISING, UNKNOWN
from opsweep.capture.host.tables import PLACE, Traced
from opsweep.msprof.database.scan import Integers
from opsweep.records import write_text

HOST, COMPUTE, COMMUNICATION, IDLE = LANES = ("host", "compute", "communication", "idle")
MAX_DEVICES = 8
# A lane with more events has those that are shorter than one of so many slots summed up, slot by slot.
MAX_EVENTS, SLOTS = 5000, 1000
SUMMED = "several short ones"

Columns = dict[str, np.ndarray]


def typical_step(steps: pd.DataFrame) -> float:
    """The step of middle length. NaN stands for the whole capture."""
    return float(steps.sort_values("step_us")["step"].iloc[(len(steps) - 1) // 2]) if len(steps) else np.nan


def lanes(tasks: Tasks, step: float, gaps: Gaps, traced: Traced | None) -> pd.DataFrame:
    """One step's events, with `start_ns` since 1970 and `duration_ns`. An idle event's name is its cause."""
    own = np.ones(len(tasks.rows), bool) if np.isnan(step) else tasks.step == step
    shown, stamps = own[gaps.beside] & (gaps.length > QUEUED_NS), tasks.column("start_ns")
    if traced:
        _, begin, end, cause, *words = (values[shown[traced.pieces.gap]] for values in traced.pieces)
        parts = {IDLE: _lane(begin, end - begin, NAMES, cause, _place(traced.host, words), keep_names=True)}
    else:
        begin, cause = gaps.begin[shown], np.full(shown.sum(), UNKNOWN)
        parts = {IDLE: _lane(begin, gaps.length[shown], NAMES, cause, {}, keep_names=True)}
    for lane, rows in ((COMPUTE, own & ~tasks.collective), (COMMUNICATION, own & tasks.collective)):
        place = _place(traced.host, traced.host.place(traced.origins.op[rows])) if traced else {}
        parts[lane] = _lane(stamps[rows], tasks.duration[rows], tasks.variants["op_name"], tasks.variant[rows], place)
    if traced and own.any():
        last = max((stamps + tasks.duration)[own].max(), gaps.end[shown].max(initial=0))
        parts[HOST] = _host_lane(traced.host, begin.min(initial=stamps[own][0]), last)
    columns = {name: np.concatenate([part[name] for part in parts.values()]) for name in parts[IDLE]}
    sizes = [len(part["name"]) for part in parts.values()]
    return pd.DataFrame(dict.fromkeys(PLACE, "") | columns | {"step": step, "lane": np.repeat(list(parts), sizes)})


def _host_lane(host: Host, first: int, last: int) -> Columns:
    """The ops that the program called between two times, and where one waits for the device, that wait as well."""
    ops, runtime, calls = host.ops, host.runtime, np.flatnonzero(host.is_call)
    waits = np.flatnonzero(host.named(runtime, SYNCHRONISES) & (runtime.end - runtime.start > (last - first) // SLOTS))
    rows = np.append(calls, ops.at(runtime.thread[waits], runtime.start[waits]))
    begin = np.append(ops.start[calls], runtime.start[waits]).clip(first, last)
    end = np.append(ops.end[calls], runtime.end[waits]).clip(first, last)
    names, name = [*host.texts, NAMES[SYNCHRONISING]], np.append(ops.name[calls], np.full(len(waits), -1))
    shown = np.flatnonzero(end > begin)
    shown = shown[np.argsort(begin[shown], kind="stable")]
    return _lane(begin[shown], (end - begin)[shown], names, name[shown], _place(host, host.place(rows[shown])))


def _place(host: Host, words: list[Integers]) -> Columns:
    return {name: host.texts[own] for name, own in zip(PLACE, words, strict=True)}


def _lane(
    start: Integers, length: Integers, names: ArrayLike, name: Integers, place: Columns, keep_names: bool = False
) -> Columns:
    """`name` points into `names`. With `keep_names`, short events are summed by name, and otherwise all together."""
    texts = np.asarray(names, object)
    if len(start) <= MAX_EVENTS:
        return {"start_ns": start, "duration_ns": length, "name": texts[name], **place}
    slot_ns = int((start + length).max() - start[0]) // SLOTS + 1
    long = length >= slot_ns
    summed_names, kind = (texts, name) if keep_names else (np.array([SUMMED], object), 0)
    key = (start - start[0]) // slot_ns * len(summed_names) + kind
    totals = np.bincount(key, np.where(long, 0.0, length)).astype(np.int64)
    slots, kinds = np.divmod(np.flatnonzero(totals), len(summed_names))
    totals = totals[totals > 0]
    before = pd.Series(totals).groupby(slots).cumsum().to_numpy() - totals
    return {
        "start_ns": np.append(start[long], start[0] + slots * slot_ns + before),
        "duration_ns": np.append(length[long], totals),
        "name": np.append(texts[name[long]], summed_names[kinds]),
        **{column: np.append(cells[long], np.full(len(totals), "")) for column, cells in place.items()},
    }


def aligned(rows: pd.DataFrame) -> pd.DataFrame:
    """A run's `lanes` in microseconds. Devices share one clock, unless that would put one's step beyond another's."""
    rows = rows[rows["device"].isin(rows["device"].unique()[:MAX_DEVICES])]
    start, device = rows["start_ns"], rows["device"]
    firsts, lasts = start.groupby(device).transform("min"), (start + rows["duration_ns"]).groupby(device).max()
    zero = firsts.min() if firsts.max() < lasts.min() else firsts
    return rows.assign(offset_us=(start - zero) / 1000, duration_us=rows["duration_ns"] / 1000)


def write_trace(timeline: pd.DataFrame, path: str, label: str) -> None:
    """Chrome's trace format, with a process for each device and a thread for each lane."""
    events: list[dict[str, Any]] = []
    for pid, (device, own) in enumerate(timeline.groupby("device", sort=False), 1):
        events += _events(pid, f"device {device} [{label}]" if label else f"device {device}", own)
    write_text(path, json.dumps({"traceEvents": events, "displayTimeUnit": "ms"}, separators=(",", ":")) + "\n")


def _events(pid: int, device: str, rows: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Perfetto drops an event that overlaps another of its thread, so a lane gets as many threads as that needs."""
    yield {"ph": "M", "name": "process_name", "pid": pid, "tid": 0, "args": {"name": device}}
    ends: list[tuple[str, int]] = []  # each thread's lane, and when its last event ends
    for lane in LANES:
        for row in rows[rows["lane"] == lane].sort_values("offset_us", kind="stable").to_dict("records"):
            start_ns, length_ns = round(row["offset_us"] * 1000), round(row["duration_us"] * 1000)
            thread = next((n for n, (own, end) in enumerate(ends) if own == lane and end <= start_ns), len(ends))
            place = {"pid": pid, "tid": 100_000 * pid + thread}
            if thread == len(ends):
                yield {"ph": "M", "name": "thread_name", **place, "args": {"name": lane}}
            ends[thread : thread + 1] = [(lane, start_ns + length_ns)]
            times = {"ts": start_ns / 1000, "dur": length_ns / 1000}
            args = {name: row[name] for name in PLACE if row[name]}
            yield {"ph": "X", "name": row["name"], "cat": lane, **place, **times, "args": args}
