"""Takes one measurement through LiteRT and writes it as JSON. Runs as a program, so a crash costs only this one.

Arguments: MODEL THREADS xnnpack|builtin latency|interpreter|ops SECONDS OUTPUT [ENTRY as JSON]
"""

import gc
import importlib
import json
import math
import os
import sys
import time
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

from opsweep.tflite.measure.interpreter import InterpreterSession
from opsweep.tflite.measure.litert import XNNPACK_EVENT, Event, LiteRtError, Session, SettingError
from opsweep.tflite.profile import DROPPED_EVENTS, mode_mismatch

MIN_INFERENCES = 10
WARMUP_SHARE = 0.25
STRETCHES, SHORTEST_STRETCH = 200, 4
REFUSED, NOT_AS_ASKED = 3, 4  # exit statuses

Result = TypeVar("Result")


@dataclass(frozen=True)
class Entry:
    """Where to enter the model. `inputs` has each input's tensor index and shape, and `resized` those to change."""

    subgraph: int = 0
    signature: str = ""
    inputs: list[tuple[int, Sequence[int]]] = field(default_factory=list)
    resized: list[tuple[int, Sequence[int]]] = field(default_factory=list)


def measure_latency(
    model: Path, threads: int, xnnpack: bool, seconds: float, entry: Entry | None = None, classic: bool = False
) -> dict[str, Any]:
    if classic:
        importlib.import_module("numpy.random")  # which makes the inputs, and is no part of the model's memory
    entry, before_mb = entry or Entry(), _memory_mb("VmRSS")
    session = (
        InterpreterSession(model, threads=threads, xnnpack=xnnpack, subgraph=entry.subgraph, inputs=dict(entry.inputs))
        if classic
        else _session(model, threads, xnnpack, entry, profiling=False)
    )

    def timed() -> int:
        start = time.perf_counter_ns()
        session.run()
        return time.perf_counter_ns() - start

    first_ns = _warm_up(timed, seconds)
    memory_mb = _memory_mb("VmHWM") - before_mb  # before the times themselves take any
    cpu_ns = time.process_time_ns()
    times_ns = array("q", _repeat(timed, seconds))
    cpu_ns = time.process_time_ns() - cpu_ns
    # XNNPACK starts its pool at once. The builtin kernels start theirs only for an operator that is large enough.
    threads_started = len(os.listdir("/proc/self/task"))
    if xnnpack and threads_started < threads:
        raise SettingError(f"{threads} threads were asked for, but {threads_started} ran")
    return {
        "init_us": session.init_us,
        "first_us": first_ns / 1000,
        **summary_of(times_ns),
        "cpu_us": cpu_ns / len(times_ns) / 1000,
        "memory_footprint_mb": memory_mb,
        "threads_started": threads_started,
    }


def summary_of(times_ns: Sequence[int]) -> dict[str, Any]:
    """The statistics of times in the order taken. The latency is that of the undisturbed ones; the rest are of all."""
    count, middle = len(times_ns), undisturbed(times_ns, int)
    times_ns = sorted(times_ns)
    return {
        "inferences": count,
        "inference_time_us": sum(middle) / len(middle) / 1000,
        "mean_us": sum(times_ns) / count / 1000,
        "median_us": (times_ns[(count - 1) // 2] + times_ns[count // 2]) / 2000,
        "p95_us": times_ns[math.ceil(count * 95 / 100) - 1] / 1000,
    }


def undisturbed(inferences: Sequence[Result], time_of: Callable[[Result], int]) -> Sequence[Result]:
    """The middle half of the fastest stretch of consecutive inferences.

    Other work, even another virtual machine's, slows a core for tenths of a second on end, and never speeds it up.
    """
    count = max(1, min(STRETCHES, len(inferences) // SHORTEST_STRETCH))
    ends = [len(inferences) * number // count for number in range(count + 1)]
    stretches = (middle_half(sorted(inferences[start:end], key=time_of)) for start, end in pairwise(ends))
    return min(stretches, key=lambda stretch: sum(map(time_of, stretch)) / len(stretch))


def middle_half(ranked: Sequence[Result]) -> Sequence[Result]:
    quarter = len(ranked) // 4
    return ranked[quarter : len(ranked) - quarter]


def measure_ops(model: Path, threads: int, xnnpack: bool, seconds: float, entry: Entry | None = None) -> dict[str, Any]:
    """Each operator's mean over the undisturbed inferences, so that the times add up to one of those."""
    session = _session(model, threads, xnnpack, entry or Entry(), profiling=True)
    events = _warm_up(session.run_profiled, seconds)
    on_xnnpack = any(event.type == XNNPACK_EVENT for event in events)
    if on_xnnpack != xnnpack and (on_xnnpack or not session.dropped_events):
        raise SettingError(mode_mismatch(xnnpack))
    ops: list[tuple[bool, str, int]] = []
    inferences = []
    for outermost in map(_outermost, _repeat(session.run_profiled, seconds)):
        seen = [(event.type == XNNPACK_EVENT, event.tag, event.position) for event in outermost]
        if seen != (ops := ops or seen):
            raise LiteRtError("the profiler recorded different operators from one inference to the next")
        inferences.append(array("q", [event.elapsed_us for event in outermost]))
    typical = undisturbed(inferences, sum)
    return {
        "subgraph": events[0].subgraph,
        "inferences": len(inferences),
        "missing": DROPPED_EVENTS if session.dropped_events else "",
        "ops": [
            {"node_type": tag, "kernel" if is_kernel else "node": position, "time_us": sum(times_us) / len(typical)}
            for (is_kernel, tag, position), times_us in zip(ops, zip(*typical, strict=True), strict=True)
        ],
    }


def _session(model: Path, threads: int, xnnpack: bool, entry: Entry, profiling: bool) -> Session:
    resized = dict(entry.resized)
    return Session(
        model, threads=threads, xnnpack=xnnpack, profiling=profiling, signature=entry.signature, resized=resized
    )


def _outermost(events: list[Event]) -> list[Event]:
    """The events of the subgraph that was called. The others ran inside one of its operators, such as a WHILE."""
    if not events:
        raise LiteRtError("the profiler recorded no operator")
    return [event for event in events if event.subgraph == events[0].subgraph]


def _warm_up(step: Callable[[], Result], seconds: float) -> Result:
    """Return the first step's result. It may pack weights, so the time to settle starts after it."""
    first = step()
    deadline = time.monotonic() + seconds * WARMUP_SHARE
    while time.monotonic() < deadline:
        step()
    return first


def _repeat(step: Callable[[], Result], seconds: float) -> Iterator[Result]:
    deadline, count = time.monotonic() + seconds, 0
    while count < MIN_INFERENCES or time.monotonic() < deadline:
        yield step()
        count += 1


def _memory_mb(name: str) -> float:
    """Read from /proc, because getrusage carries the parent's peak over into a child."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status[name].split()[0]) / 1024


def main(model: str, threads: str, mode: str, what: str, seconds: str, output: str, entry: str = "{}") -> int:
    setting = (Path(model), int(threads), mode == "xnnpack", float(seconds), Entry(**json.loads(entry)))
    try:
        result = measure_ops(*setting) if what == "ops" else measure_latency(*setting, classic=what == "interpreter")
    except LiteRtError as error:
        print(error, file=sys.stderr)
        return NOT_AS_ASKED if isinstance(error, SettingError) else REFUSED
    Path(output).write_text(json.dumps(result, indent=1))
    return 0


if __name__ == "__main__":
    gc.disable()  # a collection would fall into an inference, and the measurement makes no cycles
    sys.exit(main(*sys.argv[1:]))
