"""The summarise_capture step: one run's totals by op type, op and device. Sums are taken in integer nanoseconds."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from opsweep.capture.intervals import TIMES, mark_laggard, split_time
from opsweep.capture.pipes import pipe_columns, pipe_terms, pipe_warnings
from opsweep.memory.summarise import add_memory
from opsweep.msprof.counters import read_counted
from opsweep.msprof.locate import Capture
from opsweep.msprof.ops import NOT_STATED, OP
from opsweep.msprof.run_files import RunFiles
from opsweep.msprof.timelines import Devices, Timeline, split_launches
from opsweep.problems import Problem, plural
from opsweep.runs.analysis import Analysis
from opsweep.runs.files import natural

KIND = ["op_type", "engine"]
CHUNK_ROWS = 50_000  # a launch has some thirty terms, too many to hold for a whole table
COMMUNICATION_ENGINES = ("HCCL", "COMMUNICATION")
# A collective's name ends in its group and a serial number, which would make every launch an op of its own.
SERIAL = r"^(hcom_[A-Za-z]\w*?)_(?:_\d+)+$"
WITHHELD = "so compute, communication, overlap, idle and busy time are withheld. Op times stand."
CLOCK_WARNINGS = {
    "rounded": f"a spreadsheet has rounded the start times, {WITHHELD} Use the file as the profiler wrote it.",
    "unitless": f"the start times have no unit, {WITHHELD} Export the capture with a newer msprof.",
    "absent": f"the table has no start times, {WITHHELD}",
}
BLURRED = (
    "the start times have lost their nanoseconds, as when another program saves the file, so overlap and idle time "
    "may be off by up to a microsecond per launch. Op times stand."
)
NO_KERNELS = "holds no kernel launches. Check that the program ran on the NPU while it was profiled."
NO_EXPORT = "this capture has no op table, so its ops are missing. Run `msprof --export=on --output=DIR`."


@dataclass(frozen=True)
class _Tally:
    """What is kept of a timeline: sums by OP and KIND, and its row of devices.csv."""

    sums: pd.DataFrame
    times: dict[str, int]
    problems: list[Problem]


def summarise_capture(located: RunFiles) -> Analysis:
    """The tables `op_types`, `ops` and `devices` if any kernel ran, and the memory tables."""
    if located.outcome.excluded:
        return Analysis(located.outcome)
    tallies: dict[Timeline, _Tally] = {}
    problems = list(located.outcome.problems)
    any_ops = any(capture.ops for capture in located.captures)
    for capture in located.captures:
        if capture.ops:
            tallies |= _tally_capture(capture, problems)
        elif not capture.others or (any_ops and capture.started):
            problems.append(Problem("warning", NO_EXPORT, capture.folder))
    devices = Devices.of(list(tallies))
    problems += [problem for timeline in devices.names for problem in tallies[timeline].problems]
    outcome = replace(located.outcome, problems=tuple(dict.fromkeys([*problems, *_layout_warnings(devices)])))
    named = sorted(((name, tallies[timeline]) for timeline, name in devices.names.items()), key=lambda n: natural(n[0]))
    return add_memory(Analysis.of(outcome, **(_tables(named) if named else {})), located.captures, devices)


def _tally_capture(capture: Capture, problems: list[Problem]) -> dict[Timeline, _Tally]:
    launches, unreadable = read_counted(capture)
    timelines, found = split_launches(capture, launches)
    problems += unreadable + found if timelines else [Problem("warning", NO_KERNELS, capture.ops[0].files[0])]
    return {timeline.bare(): _tally(timeline, launches.blurred) for timeline in timelines}


def _tally(timeline: Timeline, blurred: bool) -> _Tally:
    frame = timeline.frame
    collective = frame["engine"].isin(COMMUNICATION_ENGINES) | frame["op_name"].str.startswith("hcom_")
    frame = frame.assign(collectives=collective)
    sums = pd.concat([_sums(frame.iloc[row : row + CHUNK_ROWS]) for row in range(0, len(frame), CHUNK_ROWS)])
    times = split_time(timeline, collective.to_numpy())
    messages = list(pipe_warnings(sums))
    if not times or (blurred and len(frame) > 1):
        messages.append(BLURRED if times else CLOCK_WARNINGS[timeline.clock])
    counts = {"launches": len(frame), "collectives": int(collective.sum())}
    return _Tally(sums, times | counts, [Problem("warning", message, timeline.file) for message in messages])


def _sums(launches: pd.DataFrame) -> pd.DataFrame:
    length = launches["duration_ns"]
    terms = {
        "calls": 1,
        "total_ns": length,
        "squares": length.astype(float) ** 2,
        "collectives": launches["collectives"],
    }
    groups = pd.DataFrame(terms | pipe_terms(launches)).groupby([launches[key] for key in (*OP, *KIND)], observed=True)
    sums = groups.sum(min_count=1).assign(min_ns=groups["total_ns"].min(), max_ns=groups["total_ns"].max())
    return sums.reset_index().astype(dict.fromkeys((*OP, *KIND), "str"))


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


def _tables(tallies: Sequence[tuple[str, _Tally]]) -> Mapping[str, pd.DataFrame]:
    sums = pd.concat([tally.sums.assign(device=name) for name, tally in tallies], ignore_index=True)
    sums[["op_name", *KIND]] = sums[["op_name", *KIND]].replace("", NOT_STATED)
    sums["op_name"] = sums["op_name"].str.replace(SERIAL, r"\1", regex=True)
    sums["input_shapes"] = sums["input_shapes"].replace(NOT_STATED, "")
    return {"op_types": _op_types(sums), "ops": _ops(sums), "devices": _devices(tallies)}


def _op_types(sums: pd.DataFrame) -> pd.DataFrame:
    types = sums.groupby(["device", *KIND], sort=False).agg(
        count=("calls", "sum"), total=("total_ns", "sum"), least=("min_ns", "min"), most=("max_ns", "max")
    )
    types = types.reset_index().assign(place=lambda rows: pd.factorize(rows["device"])[0])
    types = types.sort_values(["place", "total", *KIND], ascending=[True, False, True, True])
    return types[["device", *KIND, "count"]].assign(
        total_us=types["total"] / 1000,
        min_us=types["least"] / 1000,
        mean_us=(types["total"] / types["count"] / 1000).round(6),
        max_us=types["most"] / 1000,
    )


def _ops(sums: pd.DataFrame) -> pd.DataFrame:
    """`spread` is the standard deviation of an op's launches over their mean. Collectives wait, so they have none."""
    groups = sums.drop(columns="device").sort_values("total_ns", ascending=False, kind="stable").groupby(OP)
    total = groups.sum(numeric_only=True, min_count=1)
    spread = np.sqrt((total["squares"] * total["calls"] / total["total_ns"].astype(float) ** 2 - 1).clip(lower=0))
    columns = {"calls": total["calls"], "time_us": total["total_ns"] / 1000, **pipe_columns(total)}
    ops = pd.DataFrame(columns | {"spread": np.where(total["collectives"] == 0, spread, np.nan)})
    return pd.concat([groups[KIND].first(), ops], axis=1).reset_index()


def _devices(tallies: Sequence[tuple[str, _Tally]]) -> pd.DataFrame:
    """The pause between two captures of one device is not idle time, so their rows are simply added."""
    rows = pd.DataFrame([tally.times for _, tally in tallies], dtype="Int64")
    rows = rows.reindex(columns=[*TIMES, "launches", "collectives"]).astype("Int64")
    total = rows.groupby(pd.Series([name for name, _ in tallies], name="device"), sort=False).sum(skipna=False)
    times = total[TIMES].astype(float).div(1000).add_suffix("_us")
    return mark_laggard(times.join(total.drop(columns=TIMES).astype(int)).reset_index()).drop(columns="collectives")
