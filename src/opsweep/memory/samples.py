"""Gather a run's memory samples and allocations, under the same device names as its launches."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

import pandas as pd

from opsweep.msprof.database.memory import stored_tables
from opsweep.msprof.find.devices import Sighting, name_devices
from opsweep.msprof.find.exports import Source
from opsweep.msprof.find.names import MEMORY_DB, MODULE_MEM, NPU_MEM, OPERATOR_MEM, RECORD_MEM, rank_in
from opsweep.msprof.find.timelines import Devices
from opsweep.msprof.locate import Capture
from opsweep.msprof.tables.columns import UNKNOWN_DEVICE
from opsweep.msprof.tables.memory import PROCESS, read_memory_table
from opsweep.problems import InputError, Problem
from opsweep.runs.outcome import attempt

TABLES = (NPU_MEM, MEMORY_DB, MODULE_MEM, RECORD_MEM, OPERATOR_MEM)


def memory_sources(capture: Capture) -> list[Source]:
    """In the order of reading. Each table's CSV files come before the database, which stands in for them."""
    sources = [source for source in capture.others if source.table in TABLES]
    if capture.database:
        with suppress(InputError):  # reading the launches reports the damage
            sources += [Source(table, (capture.database,)) for table in stored_tables(capture.database)]
    return sorted(sources, key=lambda source: TABLES.index(source.table))


def read_memory(captures: Sequence[Capture], devices: Devices) -> tuple[pd.DataFrame, pd.DataFrame, list[Problem]]:
    """The samples and the allocations of `read_memory_table`, with a name for `device`."""
    problems: list[Problem] = []
    parts: dict[tuple[Capture, int], list[pd.DataFrame]] = {}
    for capture in captures:
        for owner, frame in _tables(capture, problems):
            for _, rows in frame.groupby("device"):
                parts.setdefault((owner, int(rows["device"].iloc[0])), []).append(rows)
    counts = Counter(capture for capture, _ in parts)
    names = {key: name for key in parts if (name := _name_from_launches(*key, devices, counts[key[0]] == 1))}
    rest = [key for key in parts if key not in names]
    names |= zip(rest, name_devices([Sighting.of(*key, _span(parts[key])) for key in rest]), strict=True)
    named = [frame.assign(device=names[key]) for key, frames in parts.items() for frame in frames]
    samples = _joined([frame for frame in named if "event" in frame], "event")
    return samples, _joined([frame for frame in named if "op_name" in frame], "op_name"), problems


def left_out(fault: Problem) -> Problem:
    return Problem("warning", f"memory data left out: {fault.message}", fault.file)


def _joined(frames: Sequence[pd.DataFrame], whose: str) -> pd.DataFrame:
    """A capture that was saved twice counts once."""
    if not frames:
        return pd.DataFrame()
    rows = pd.concat(frames, ignore_index=True)
    return rows[~(rows.duplicated(["device", "source", whose, "time_ns", "size_kb"]) & rows["time_ns"].notna())]


def _tables(capture: Capture, problems: list[Problem]) -> Iterator[tuple[Capture, pd.DataFrame]]:
    """The capture's readable tables, each once. npu_mem.db counts only for a device whose npu_mem was not exported."""
    done: set[str] = set()
    exported: set[int] = set()
    has_process = False
    for source in memory_sources(capture):
        if source.table == MEMORY_DB and any(source.device in (n, None) or n == UNKNOWN_DEVICE for n in exported):
            continue
        if source.files[0] == capture.database and source.table in done:
            continue
        owner = _owner(capture, source)
        read = attempt(partial(read_memory_table, owner, source), source.files[0])
        if isinstance(read, Problem):
            problems.append(left_out(read))
            continue
        frame = read[0]
        problems += read[1]
        done.add(source.table)
        if source.table == NPU_MEM:
            exported.update(frame["device"].unique())
        if source.table in (NPU_MEM, MEMORY_DB):
            has_process |= bool((frame["event"] == PROCESS).any())
        if source.table == RECORD_MEM and has_process:  # torch_npu copies these rows from npu_mem
            frame = frame[frame["event"] != PROCESS]
        yield owner, frame


def _owner(capture: Capture, source: Source) -> Capture:
    """Renamed tables side by side, such as npu_mem_rank0.csv and npu_mem_rank1.csv, are a capture each."""
    alike = sum(other.table == source.table for other in capture.others)
    alone = source.device is not None or alike == 1 or source not in capture.others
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


def _span(frames: Sequence[pd.DataFrame]) -> tuple[int, int] | None:
    times = pd.concat([frame["time_ns"] for frame in frames]).dropna()
    return (int(times.min()), int(times.max())) if len(times) else None
