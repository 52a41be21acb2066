"""The summarise_capture step: one run's tables by op type, op and device, and what it could do better."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from opsweep.capture.advice.rank import advise
from opsweep.capture.advice.run import RunTables
from opsweep.capture.config import CaptureSettings, Peaks
from opsweep.capture.device.clock import WARM_UP, clock_text, slow_clocks
from opsweep.capture.device.idle import MAX_GAPS
from opsweep.capture.device.split import mark_laggard
from opsweep.capture.device.tasks import OP
from opsweep.capture.device.waiting import communication_table
from opsweep.capture.host.tables import idle_causes, with_places
from opsweep.capture.ops.flop import settled_flop
from opsweep.capture.ops.sums import op_table, type_table
from opsweep.capture.samples import run_samples
from opsweep.capture.tally import Tallies, Tally
from opsweep.capture.timeline import aligned
from opsweep.memory.summarise import memory_tables
from opsweep.msprof.find.run_files import RunFiles
from opsweep.msprof.find.timelines import Devices, Timeline
from opsweep.msprof.tables.columns import UNKNOWN_DEVICE
from opsweep.problems import InputError, Problem, plural
from opsweep.runs.analysis import Analysis
from opsweep.runs.files import natural
from opsweep.runs.model import Task
from opsweep.runs.quality import CLOCK

NO_EXPORT = "this capture has no op table, so its ops are missing. Run `msprof --export=on --output=DIR`."
# In these tables, the calls and times of captures of one device are added up.
ADDED = ("idle_lines", "modules", "kernel_lines", "framework_ops")
# The column by which a table is sorted, the largest first, and how many rows each device keeps.
RANKED = {
    "gaps": ("idle_us", MAX_GAPS),
    "idle_lines": ("idle_us", 200),
    "kernel_lines": ("time_us", None),
    "framework_ops": ("device_us", None),
}

Tables = dict[str, pd.DataFrame]


def summarise_run(task: Task, located: RunFiles) -> Analysis:
    """The tables that `merge_captures` pools. Under `samples_only` there are only those that a comparison needs."""
    settings = task.study.typed(CaptureSettings)
    read = Tallies(settings.step_ranges, task.samples_only, list(located.outcome.problems))
    any_ops = any(capture.ops for capture in located.captures)
    for capture in located.captures:
        if capture.ops:
            read.read(capture)
        elif not capture.others or (any_ops and capture.is_process):
            read.problems.append(Problem("warning", NO_EXPORT, capture.folder))
            read.whole = False
    if read.unchosen and not read.found:
        raise InputError(read.unchosen[0].message, read.unchosen[0].file)

    devices = Devices.of(list(read.found))
    problems = read.problems + read.unchosen
    problems += [Problem("warning", text, own.file) for own in devices.names for text in read.found[own].warnings]
    problems += _layout_warnings(devices)
    tables, origin = {}, located.outcome.origin
    if devices.names:
        named = [(name, read.found[timeline]) for timeline, name in devices.names.items()]
        tables = _run_tables(sorted(named, key=lambda pair: natural(pair[0])), settings.peaks, task.samples_only)
        tables["devices"]["whole"] = read.whole and not read.unchosen
        tables["places"] = _places(list(devices.names))
        if clock := clock_text(tables["devices"]):
            origin = replace(origin, tools=origin.tools | {CLOCK: clock})
        if slow := list(slow_clocks(tables["devices"])):
            message = f"device {slow[0]} ran at {clock}, so its times are longer than at full speed. {WARM_UP}"
            problems.append(Problem("warning", message))
    memory, unread = memory_tables(located.captures, devices, peaks_only=task.samples_only)
    tables |= memory
    outcome = replace(located.outcome, problems=(*dict.fromkeys(problems), *unread), origin=origin)
    return Analysis.of(outcome, **tables, samples=run_samples(tables))


def _run_tables(named: Sequence[tuple[str, Tally]], peaks: Peaks, times_only: bool) -> Tables:
    tables = _stacked(named)
    sums, devices = tables.pop("sums"), _device_table(named)
    tables["devices"] = devices
    if "idle_lines" in tables:
        tables["idle_causes"] = idle_causes(tables["idle_lines"])
    if times_only:
        ops = sums.groupby(OP, as_index=False).agg({"op_type": "first", "total_ns": "sum"})
        return tables | {"ops": ops.assign(time_us=ops["total_ns"] / 1000)}

    if "communication" in tables:
        tables["communication"] = communication_table(tables["communication"])
    if "timeline" in tables:
        tables["timeline"] = aligned(tables["timeline"])
    if peaks.tflops:
        devices["peak_tflops"] = peaks.tflops
    sums = settled_flop(sums, dict(zip(devices["device"], devices["peak_tflops"], strict=True)))
    ops = with_places(op_table(sums, ["device"]), tables.get("kernel_lines"), ["device"])
    tables["ops"] = with_places(op_table(sums, []), tables.get("kernel_lines"), []) if len(devices) > 1 else ops
    run = RunTables(tables | {"device_ops": ops}, peaks.gb_per_s)
    tables |= {"op_types": type_table(sums), "advice": advise(run)}
    devices["memory_gb_per_s"] = run.seen_gb_per_s(run.computing["bytes"].max()) or np.nan
    for name, (column, most) in RANKED.items():
        if name in tables:
            ranked = tables[name].sort_values(column, ascending=False, kind="stable")
            tables[name] = ranked.groupby("device").head(most) if most else ranked
    return tables


def _stacked(named: Sequence[tuple[str, Tally]]) -> Tables:
    """Each of the tallies' tables that has rows, for all devices together."""
    parts = defaultdict(list)
    for device, tally in named:
        for name, rows in tally.tables.items():
            if len(rows):
                parts[name].append(rows.assign(device=device))
    tables = {name: pd.concat(frames, ignore_index=True) for name, frames in parts.items()}
    for name in tables.keys() & ADDED:
        if len(dict(named)) < len(named):
            keys = [key for key in tables[name].columns if key != "calls" and not key.endswith("_us")]
            tables[name] = tables[name].groupby(keys, sort=False, as_index=False).sum()
        tables[name] = tables[name].round(3)
    return tables


def _device_table(named: Sequence[tuple[str, Tally]]) -> pd.DataFrame:
    """The pause between two captures of one device is not idle time, so their counts are simply added."""
    rows = []
    for device in dict(named):
        tallies = [tally for name, tally in named if name == device]
        counts = {key: round(sum(tally.counts[key] for tally in tallies), 3) for key in tallies[0].counts}
        slowest = {key: np.fmin.reduce([tally.speeds[key] for tally in tallies]) for key in tallies[0].speeds}
        rows.append({"device": device, **counts, **slowest})
    return mark_laggard(pd.DataFrame(rows))


def _layout_warnings(devices: Devices) -> Iterator[Problem]:
    for copy, original in devices.copies.items():
        other = os.path.relpath(original.file, os.path.dirname(copy.file) or ".")
        yield Problem("warning", f"holds the same tasks as {other}, so they are counted once.", copy.file)
    for name, count in Counter(devices.names.values()).most_common(1):
        if count > 1:
            yield Problem(
                "warning",
                f"{plural(count, 'capture')} of device {name}, taken one after another, are added up as one run. "
                'If they are repeats, let "runs" match each of them; if from different hosts, give each host a folder.',
            )


def _places(timelines: Sequence[Timeline]) -> pd.DataFrame:
    """Who ran when, by which the merge tells repeats from copies and from the ranks of one job. 0 is no time."""
    rows = []
    for timeline in timelines:
        seen = timeline.seen
        device = "" if seen.device == UNKNOWN_DEVICE else f"device {seen.device}"
        span = seen.span_ns if seen.span_ns and timeline.clock == "exact" else (0, 0)
        rows.append((device if seen.capture.rank is None else f"rank {seen.capture.rank}", *span))
    return pd.DataFrame(rows, columns=["who", "first_ns", "last_ns"])
