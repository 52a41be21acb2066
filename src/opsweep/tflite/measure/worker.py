"""Takes one measurement through LiteRT and writes it as JSON. Runs as a program, so a crash costs only this one.

Arguments: latency|interpreter|ops TASK OUTPUT, where TASK is JSON.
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
from itertools import cycle, pairwise
from pathlib import Path
from typing import Any, TypeVar

from opsweep.tflite.measure.interpreter import InterpreterSession
from opsweep.tflite.measure.litert import XNNPACK_EVENT, Event, LiteRtError, Session, SettingError, Task
from opsweep.tflite.model.opcodes import CALLERS
from opsweep.tflite.profile import DROPPED_EVENTS, mode_mismatch

MIN_INFERENCES = 10
WARMUP_SHARE = 0.25
STRETCHES, SHORTEST_STRETCH = 200, 4
REFUSED, NOT_AS_ASKED = 3, 4  # exit statuses
_CALLERS = {name.encode() for name in CALLERS}

Result = TypeVar("Result")


def measure_latency(task: Task, classic: bool = False) -> dict[str, Any]:
    if classic:
        importlib.import_module("numpy.random")  # which makes the inputs, and is no part of the model's memory
    samples, before_mb = _samples(task), _memory_mb("VmRSS")
    session = InterpreterSession(task) if classic else Session(task)

    def timed() -> int:
        _feed(session, next(samples))
        start = time.perf_counter_ns()
        session.run()
        return time.perf_counter_ns() - start

    first_ns = _warm_up(timed, task.seconds)
    memory_mb = _memory_mb("VmHWM") - before_mb  # before the times themselves take any
    cpu_ns = time.process_time_ns()
    times_ns = array("q", _repeat(timed, task.seconds))
    cpu_ns = time.process_time_ns() - cpu_ns
    # XNNPACK starts its pool at once. The builtin kernels start theirs only for an operator that is large enough.
    threads_started = len(os.listdir("/proc/self/task"))
    if task.xnnpack and threads_started < task.threads:
        raise SettingError(f"{task.threads} threads were asked for, but {threads_started} ran")
    return {
        "init_us": session.init_us,
        "first_us": first_ns / 1000,
        **summary_of(times_ns),
        "cpu_us": cpu_ns / len(times_ns) / 1000,
        "memory_footprint_mb": memory_mb,
        "threads_started": threads_started,
    }


def summary_of(times_ns: Sequence[int]) -> dict[str, Any]:
    """The statistics of times in the order taken. `best_us` is of the undisturbed ones, and the rest are of all."""
    count, middle = len(times_ns), undisturbed(times_ns, int)
    times_ns = sorted(times_ns)
    return {
        "inferences": count,
        "inference_time_us": sum(times_ns) / count / 1000,
        "best_us": sum(middle) / len(middle) / 1000,
        "median_us": (times_ns[(count - 1) // 2] + times_ns[count // 2]) / 2000,
        "p95_us": times_ns[math.ceil(count * 95 / 100) - 1] / 1000,
    }


def undisturbed(inferences: Sequence[Result], time_of: Callable[[Result], int]) -> Sequence[Result]:
    """The middle half of the fastest stretch of consecutive inferences.

    Other work, even another virtual machine's, slows a core for tenths of a second on end, and never speeds it up.
    """
    count = max(1, min(STRETCHES, len(inferences) // SHORTEST_STRETCH))
    ends = [len(inferences) * number // count for number in range(count + 1)]
    stretches = (sorted(inferences[start:end], key=time_of) for start, end in pairwise(ends))
    middles = (ranked[len(ranked) // 4 : len(ranked) - len(ranked) // 4] for ranked in stretches)
    return min(middles, key=lambda middle: sum(map(time_of, middle)) / len(middle))


def measure_ops(task: Task) -> dict[str, Any]:
    """Each operator's mean over all inferences, and over the undisturbed ones."""
    session, samples = Session(task, profiling=True), _samples(task)

    def profiled() -> list[Event]:
        _feed(session, next(samples))
        return session.run_profiled()

    events = _warm_up(profiled, task.seconds)
    on_xnnpack = any(event.type == XNNPACK_EVENT for event in events)
    if on_xnnpack != task.xnnpack and (on_xnnpack or not session.dropped_events):
        raise SettingError(mode_mismatch(task.xnnpack))
    ops: list[tuple[bool, bytes, int]] = []
    inferences = []
    for seen, times_us in map(_outermost, _repeat(profiled, task.seconds)):
        if seen != (ops := ops or seen):
            raise LiteRtError("the profiler recorded different operators from one inference to the next")
        inferences.append(times_us)
    rows, best = [], undisturbed(inferences, sum)
    for place, (is_kernel, tag, position) in enumerate(ops):
        mean_us, best_us = (sum(times_us[place] for times_us in some) / len(some) for some in (inferences, best))
        row = {"node_type": tag.decode(errors="replace"), "kernel" if is_kernel else "node": position}
        rows.append(row | {"time_us": mean_us, "best_us": best_us} | ({"of_body": True} if tag in _CALLERS else {}))
    missing = DROPPED_EVENTS if session.dropped_events else ""
    return {"subgraph": events[0].subgraph, "inferences": len(inferences), "missing": missing, "ops": rows}


def _samples(task: Task) -> Iterator[dict[int, bytes]]:
    """The samples in turn, without end."""
    samples: dict[int, dict[int, bytes]] = {}
    for file in Path(task.samples).iterdir() if task.samples else ():
        number, tensor = map(int, file.name.split("."))
        samples.setdefault(number, {})[tensor] = file.read_bytes()
    return cycle([samples[number] for number in sorted(samples)] or [{}])


def _feed(session: Session | InterpreterSession, sample: dict[int, bytes]) -> None:
    for tensor, values in sample.items():
        session.set_input(tensor, values)


def _outermost(events: list[Event]) -> tuple[list[tuple[bool, bytes, int]], Sequence[int]]:
    """The operators of the subgraph that was called, and their times.

    The profiler spends tens of microseconds on each call of another subgraph, so a loop or a branch is given the time
    of the operators that ran inside it.
    """
    if not events:
        raise LiteRtError("the profiler recorded no operator")
    ops, times_us = [], array("q")
    for event in events:
        if event.subgraph == events[0].subgraph:
            ops.append((event.type == XNNPACK_EVENT, event.tag, event.position))
            times_us.append(0)
        if event.tag not in _CALLERS:
            times_us[-1] += event.elapsed_us
    return ops, times_us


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


def main(what: str, task: str, output: str) -> int:
    asked = Task(**json.loads(task))
    try:
        result = measure_ops(asked) if what == "ops" else measure_latency(asked, classic=what == "interpreter")
    except LiteRtError as error:
        print(error, file=sys.stderr)
        return NOT_AS_ASKED if isinstance(error, SettingError) else REFUSED
    Path(output).write_text(json.dumps(result, indent=1))
    return 0


if __name__ == "__main__":
    gc.disable()  # a collection would fall into an inference, and the measurement makes no cycles
    sys.exit(main(*sys.argv[1:]))
