"""Takes one measurement through LiteRT and writes it as JSON. Runs as a program, so a crash costs only this one.

Arguments: MODEL THREADS xnnpack|builtin latency|ops SECONDS OUTPUT
"""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from opsweep.tflite.measure.litert import XNNPACK_EVENT, Event, LiteRtError, Session
from opsweep.tflite.profile import mode_mismatch

MIN_INFERENCES = 10
WARMUP_SHARE = 0.25

Result = TypeVar("Result")


def measure_latency(model: Path, threads: int, xnnpack: bool, seconds: float) -> dict[str, Any]:
    before_mb = _memory_mb("VmRSS")
    session = Session(model, threads=threads, xnnpack=xnnpack, profiling=False)

    def timed() -> int:
        start = time.perf_counter_ns()
        session.run()
        return time.perf_counter_ns() - start

    times_ns = list(_repeat(timed, seconds))
    # XNNPACK starts its pool at once. The builtin kernels start theirs only for an operator that is large enough.
    threads_started = len(os.listdir("/proc/self/task"))
    if xnnpack and threads_started < threads:
        raise LiteRtError(f"{threads} threads were asked for, but {threads_started} ran")
    return {
        "inferences": len(times_ns),
        "inference_time_us": sum(times_ns) / len(times_ns) / 1000,
        "memory_footprint_mb": _memory_mb("VmHWM") - before_mb,
        "threads_started": threads_started,
    }


def measure_ops(model: Path, threads: int, xnnpack: bool, seconds: float) -> dict[str, Any]:
    session = Session(model, threads=threads, xnnpack=xnnpack, profiling=True)
    ops: list[tuple[bool, str, int]] = []
    totals_us: list[int] = []
    inferences = subgraph = 0
    for events in _repeat(session.run_profiled, seconds):
        if any(event.type == XNNPACK_EVENT for event in events) != xnnpack:
            raise LiteRtError(mode_mismatch(xnnpack))
        outermost = _outermost(events)
        seen = [(event.type == XNNPACK_EVENT, event.tag, event.position) for event in outermost]
        if not inferences:
            ops, totals_us, subgraph = seen, [0] * len(seen), outermost[0].subgraph
        if seen != ops:
            raise LiteRtError("the profiler recorded different operators from one inference to the next")
        totals_us = [total + event.elapsed_us for total, event in zip(totals_us, outermost, strict=True)]
        inferences += 1
    return {
        "subgraph": subgraph,
        "inferences": inferences,
        "ops": [
            {"node_type": tag, "kernel" if is_kernel else "node": position, "time_us": total / inferences}
            for (is_kernel, tag, position), total in zip(ops, totals_us, strict=True)
        ],
    }


def _outermost(events: list[Event]) -> list[Event]:
    """The events of the subgraph that was called. The others ran inside one of its operators, such as a WHILE."""
    if not events:
        raise LiteRtError("the profiler recorded no operator")
    return [event for event in events if event.subgraph == events[0].subgraph]


def _repeat(step: Callable[[], Result], seconds: float) -> Iterator[Result]:
    """Warm up, then yield the results of as many steps as fit into the time."""
    deadline = time.monotonic() + seconds * WARMUP_SHARE
    step()
    while time.monotonic() < deadline:
        step()
    deadline, count = time.monotonic() + seconds, 0
    while count < MIN_INFERENCES or time.monotonic() < deadline:
        yield step()
        count += 1


def _memory_mb(field: str) -> float:
    """Read from /proc, because getrusage carries the parent's peak over into a child."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status[field].split()[0]) / 1024


def main(model: str, threads: str, mode: str, what: str, seconds: str, output: str) -> int:
    measure = {"latency": measure_latency, "ops": measure_ops}[what]
    try:
        result = measure(Path(model), int(threads), mode == "xnnpack", float(seconds))
    except LiteRtError as error:
        print(error, file=sys.stderr)
        return 1
    Path(output).write_text(json.dumps(result, indent=1))
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
