"""Gather a run's memory samples, under the same device names as its launches."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

from opsweep.msprof.devices import Sighting, name_devices
from opsweep.msprof.locate import Capture, Source, rank_in
from opsweep.msprof.memory import MEMORY_TABLES, NPU_MEM, Usage, read_usage
from opsweep.msprof.names import MEMORY_DB
from opsweep.msprof.ops import UNKNOWN_DEVICE
from opsweep.msprof.timelines import Devices
from opsweep.problems import Problem
from opsweep.runs.outcome import attempt

ROUNDED = (
    "a spreadsheet has rounded the time stamps, so the time of each peak, the ops that ran then, growth and the plot "
    "are withheld. Peaks and means stand. Use the file as msprof wrote it."
)


def read_samples(captures: Sequence[Capture], devices: Devices) -> tuple[pd.DataFrame, list[Problem]]:
    """The columns of `Usage`, with `source` (the table) and `device` as a name. Rounded stamps are missing."""
    problems: list[Problem] = []
    parts: dict[tuple[Capture, int], list[pd.DataFrame]] = {}
    for capture in captures:
        for owner, usage in _usages(capture, problems):
            frame = usage.frame.astype({"time_ns": "Int64"}).assign(source=usage.table)
            frame["time_ns"] = frame["time_ns"].mask(np.full(len(frame), usage.rounded))
            for _, rows in frame.groupby("device"):
                parts.setdefault((owner, int(rows["device"].iloc[0])), []).append(rows)
    if not parts:
        return pd.DataFrame(), problems
    frames = {key: pd.concat(found) for key, found in parts.items()}
    counts = Counter(capture for capture, _ in frames)
    names = {key: name for key in frames if (name := _name_from_launches(*key, devices, counts[key[0]] == 1))}
    rest = [key for key in frames if key not in names]
    names |= zip(rest, name_devices([Sighting.of(*key, _span(frames[key])) for key in rest]), strict=True)
    samples = pd.concat([frame.assign(device=names[key]) for key, frame in frames.items()], ignore_index=True)
    repeated = samples.duplicated(["device", "source", "event", "time_ns", "size_kb"]) & samples["time_ns"].notna()
    return samples[~repeated], problems


def _usages(capture: Capture, problems: list[Problem]) -> Iterator[tuple[Capture, Usage]]:
    """The capture's readable tables. A database counts only for a device whose npu_mem was not exported."""
    exported: set[int] = set()
    for source in (source for table in MEMORY_TABLES for source in capture.others if source.table == table):
        if source.table == MEMORY_DB and any(source.device in (n, None) or n == UNKNOWN_DEVICE for n in exported):
            continue
        owner = _owner(capture, source)
        usage = attempt(partial(read_usage, owner, source), source.files[0])
        if isinstance(usage, Problem):
            problems.append(Problem("warning", f"memory data left out: {usage.message}", usage.file))
            continue
        if usage.rounded and len(usage.frame):
            problems.append(Problem("warning", ROUNDED, source.files[0]))
        if source.table == NPU_MEM:
            exported.update(usage.frame["device"].unique())
        yield owner, usage


def _owner(capture: Capture, source: Source) -> Capture:
    """Renamed tables side by side, such as npu_mem_rank0.csv and npu_mem_rank1.csv, are a capture each."""
    alone = source.device is not None or sum(other.table == source.table for other in capture.others) == 1
    return capture if alone else Capture(source.files[0], rank=rank_in(source.files[0]))


def _name_from_launches(capture: Capture, device: int, devices: Devices, is_only: bool) -> str | None:
    names = {
        timeline.seen.device: devices.names[devices.copies.get(timeline, timeline)]
        for timeline in (*devices.names, *devices.copies)
        if timeline.seen.capture == capture
    }
    # A table without a device column goes by its rank, or by nothing, where the other table has the real number.
    implied = (UNKNOWN_DEVICE, capture.rank)
    if is_only and len(names) == 1 and (device in implied or next(iter(names)) in implied):
        return next(iter(names.values()))
    return names.get(device)


def _span(frame: pd.DataFrame) -> tuple[int, int] | None:
    times = frame["time_ns"].dropna()
    return (int(times.min()), int(times.max())) if len(times) else None
