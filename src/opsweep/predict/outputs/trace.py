"""trace.json, in mskpp's dialect of the Trace Event format, which Perfetto and chrome://tracing open."""

import json
from collections.abc import Iterator
from functools import cache
from math import floor
from pathlib import Path
from typing import Any

import msgspec

from opsweep.predict.model.schedule import Schedule
from opsweep.predict.recording.operations import Flag, Operation, Pipe

THREADS = (
    *("PIPE-MTE1", "PIPE-MTE2", "PIPE-MTE3", "PIPE-FIX", "PIPE-M", "PIPE-V", "PIPE-S", "PIPE-VEC"),
    *("RVECLD", "RVECEX", "RVECLD0", "RVECLD1", "RVECEX0", "RVECEX1", "RVECLNQ", "RVECST"),
)
LONE_PROCESS = "kernel perf prediction"
FLAG_DRAWN_CYCLES = 2
BUFFER_BYTES = 2**18
OPENING, CLOSING = b'{"displayTimeUnit": "ns", "traceEvents": [', b"]}"
EMPTY_TRACE = OPENING + CLOSING


def write_trace(path: Path, schedule: Schedule) -> None:
    """Streams the events, so that the text is never in memory."""
    cores = dict.fromkeys(pipe.cores[0] for pipe in sorted(schedule.program.pipes(), key=lambda pipe: pipe.queue[0]))
    pids = {core: pid for pid, core in enumerate(cores or [""])}
    with path.open("wb", BUFFER_BYTES) as file:
        file.write(OPENING + ", ".join(map(json.dumps, _metadata(pids))).encode())
        file.writelines(_instruction_events(schedule, pids))
        file.writelines(f", {json.dumps(event)}".encode() for event in _scope_events(schedule, pids))
        file.write(CLOSING)


def _instruction_events(schedule: Schedule, pids: dict[str, int]) -> Iterator[bytes]:
    """Perfetto drops an event that straddles the end of another. In mskpp's traces some do, because flags are drawn too
    long and because Perfetto rounds starts and durations to nanoseconds separately. Such events are shortened to fit.
    """
    operations, ends, taken = schedule.program.operations, schedule.ends, schedule.cycles
    clock_mhz, digits = float(schedule.hardware.clock_mhz), msgspec.json.encode  # those of repr, in a fifth of the time

    @cache  # all of an event's text but its times is the same for many instructions
    def template(operation: Operation, cycles: int) -> tuple[bytes, bytes, int, bytes]:
        return _template(operation, cycles, pids[operation.pipe.cores[0]], clock_mhz)

    pipe_ends: dict[Pipe, int] = {}
    for index in sorted(range(len(ends)), key=ends.__getitem__):
        operation, cycles, end = operations[index], taken[index], ends[index]
        head, duration, length_ns, tail = template(operation, cycles)
        pipe, start = operation.pipe, end - cycles
        if operation.flag and operation.name == "WAIT_FLAG":
            start = pipe_ends.get(pipe, 0)
            length_us = max(end - start, FLAG_DRAWN_CYCLES) / clock_mhz
            duration, length_ns = digits(length_us), _nanoseconds(length_us)
        pipe_ends[pipe], start_us = end, start / clock_mhz
        # `_nanoseconds` is spelt out for speed. Whatever follows on the pipe starts no sooner than `end`.
        room_ns = floor(end / clock_mhz * 1000.0 + 0.5) - floor(start_us * 1000.0 + 0.5)
        if room_ns < length_ns and index != pipe.queue[-1]:
            duration = digits(room_ns / 1000)
        yield b"".join((head, digits(start_us), b', "dur": ', duration, tail))


def _nanoseconds(time_us: float) -> int:
    return floor(time_us * 1000 + 0.5)


def _metadata(pids: dict[str, int]) -> Iterator[dict[str, Any]]:
    for core, pid in pids.items():
        name = core if core and len(pids) > 1 else LONE_PROCESS
        yield {"args": {"name": name}, "name": "process_name", "ph": "M", "pid": pid}
        for tid, thread in enumerate(THREADS):
            yield {"args": {"name": thread}, "name": "thread_name", "ph": "M", "pid": pid, "tid": tid}


def _template(operation: Operation, taken: int, pid: int, clock_mhz: float) -> tuple[bytes, bytes, int, bytes]:
    cycles, flag = taken - operation.unreported_cycles, operation.flag
    args: dict[str, Any] = {"Cycle": cycles}
    if flag:
        args |= {"Task Type": operation.name, "Detail": _detail(flag)}
    elif operation.size_bytes is not None:
        gib_per_s = operation.size_bytes / (cycles / clock_mhz) * 1e6 / 2**30
        args |= {"Size(B)": operation.size_bytes, "Bandwidth(GB/s)": round(gib_per_s, 2)}
    else:
        args |= {"Task Type": "AI_CORE", "Ops": operation.ops, "Ops/Cycle": (operation.ops or 0) / cycles}
    tid, event_id = THREADS.index(operation.pipe.kind), flag.event_id if flag else -1
    tail = json.dumps({"tid": tid, "id": event_id, "name": operation.name, "args": args})
    duration = (FLAG_DRAWN_CYCLES if flag else taken) / clock_mhz
    head = f', {{"pid": {pid}, "ph": "X", "ts": '
    return head.encode(), repr(duration).encode(), _nanoseconds(duration), f", {tail.removeprefix('{')}".encode()


def _detail(flag: Flag) -> str:
    source, destination = flag.source.replace("PIPE-", ""), flag.destination.replace("PIPE-", "")
    return f"{flag.core}{':' if flag.core else ''}PIPE:{source},TRIGGERPIPE:{destination},FLAGID:{flag.event_id}"


def _scope_events(schedule: Schedule, pids: dict[str, int]) -> Iterator[Any]:
    """A begin and an end for each VecScope. They share a thread, so one begins no sooner than the last has ended."""
    program, ends, clock_mhz = schedule.program, schedule.ends, schedule.hardware.clock_mhz
    thread = {"tid": THREADS.index("PIPE-VEC"), "name": "PIPE-VEC"}
    previous_end: dict[int, int] = {}
    for scope in program.scopes:
        spanned = range(scope.start, len(ends) if scope.stop is None else scope.stop)
        members = [index for index in spanned if program.operations[index].pipe.kind.startswith("RVEC")]
        pid = pids.get(scope.core, 0)
        start = min((ends[index] - schedule.cycles[index] for index in members), default=0)
        start = max(start, previous_end.get(pid, 0))
        previous_end[pid] = end = max([start, *(ends[index] for index in members)])
        for phase, cycle in (("B", start), ("E", end)):
            yield {"pid": pid, "ph": phase, "ts": cycle / clock_mhz} | thread
