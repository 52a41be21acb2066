"""Ways of writing a program that cost the host, or that an NPU has a better way for, and what each one costs."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from opsweep.capture.host.causes import SYNCHRONISES, WAITING, Pieces
from opsweep.capture.host.nest import Flags, Nest, pick
from opsweep.capture.host.tables import Traced
from opsweep.msprof.database.scan import Integers
from opsweep.msprof.intervals import covered_between

HABITS = ["habit", "calls", "host_us", "idle_us", "device_us", "host_op", "module", "source"]
OPTIMISER, SYNC_BATCH_NORM, ALLOCATING = "unfused optimiser", "SyncBatchNorm", "memory from the driver"
DRAINING, BLOCKING = "the host can't run ahead", "every launch blocks"
SCOPES = {OPTIMISER: r"^Optimizer\.step#(?!.*Fused)", SYNC_BATCH_NORM: r"^SyncBatchNorm"}
ALLOCATES = r"^acl(?:rtMalloc|rtFree|MallocMemInner)"
# Calls of aten in a row, less those that launch nothing, casts and copies; by torch_npu's op that does it all.
FUSED = {
    "npu_fusion_attention": r"(matmul|bmm|baddbmm) ((mul|div|add|masked_fill) )*softmax (dropout )?(matmul|bmm) ",
    "npu_rms_norm": r"pow mean add rsqrt mul (mul )?",
    "npu_rotary_mul": r"(mul )?neg cat mul (mul )?add ",
    "npu_swiglu": r"silu mul ",
    "npu_add_layer_norm": r"add layer_norm ",
}
ASIDE = r"^aten::(?:to|type_as|contiguous|clone|reshape)$"
DRAINS_NS = 100_000  # a call that waits for less found the queue as good as empty
LEAST_BLOCKED = 20


def find_habits(traced: Traced) -> pd.DataFrame:
    """HABITS. `idle_us` is the device's idle time that each may cause, and `device_us` the time of its tasks."""
    host, pieces, found = traced.host, traced.pieces, []
    ops, runtime = host.ops, host.runtime

    def note(habit: str, rows: Integers, host_ns: Integers, idle_ns: Integers, task_ns: Integers | int = 0) -> None:
        if len(rows):
            top = rows[[np.argmax(idle_ns + task_ns if np.any(idle_ns + task_ns) else host_ns)]]
            call, module, source = host.place(top)
            place = np.concatenate([pick(ops.name, top, 0) if habit in SCOPES else call, module, source])
            times = (np.sum(ns) / 1000 for ns in (host_ns, idle_ns, task_ns))
            found.append((habit, len(rows), *times, *host.texts[place]))

    for habit, first, last, task_ns in _stretches(traced):
        begin, end = ops.start[first], ops.end[last]
        note(habit, first, end - begin, _idle_ns(pieces, begin, end), task_ns)

    own = _outer(traced, runtime, ALLOCATES)
    begin, end = runtime.start[own], runtime.end[own]
    note(ALLOCATING, ops.at(runtime.thread[own], begin), end - begin, _idle_ns(pieces, begin, end))

    own = _outer(traced, runtime, SYNCHRONISES)
    rows, begin, end = ops.at(runtime.thread[own], runtime.start[own]), runtime.start[own], runtime.end[own]
    if len(own) > max(LEAST_BLOCKED, 0.8 * len(traced.tasks.rows)):
        note(BLOCKING, rows, end - begin, _idle_ns(pieces, begin, np.append(begin[1:], end[-1])))
    else:
        # While it waited for a busy device, the host could have done the work that the device later waits for.
        lost = end - begin - _idle_ns(pieces, begin, end)
        rows, begin, end, lost = (values[lost > DRAINS_NS] for values in (rows, begin, end, lost))
        until = np.append(begin[1:], pieces.end[-1:].max(initial=0))[: len(begin)]
        note(DRAINING, rows, end - begin, np.minimum(lost, _idle_ns(pieces, end, until, pieces.cause < WAITING)))
    return pd.DataFrame(found, columns=HABITS)


def _stretches(traced: Traced) -> Iterator[tuple[str, Integers, Integers, Integers]]:
    """For each habit: the first and the last op of each time that it shows, and the time of their tasks."""
    host, ops, device_ns = traced.host, traced.host.ops, traced.device_ns
    for habit, pattern in SCOPES.items():
        rows = _outer(traced, ops, pattern)
        yield habit, rows, rows, device_ns[rows]
    called = host.is_call & (device_ns > 0) & ~host.backward & ~host.named(ops, ASIDE)
    rows = np.flatnonzero(called & traced.in_steps(ops))
    words, places = np.unique(ops.name[rows], return_inverse=True)
    plain = [f"{name.removeprefix('aten::').strip('_')} " for name in host.texts[words]]
    text = "".join(map(plain.__getitem__, places))
    reach = np.cumsum(np.array([len(name) for name in plain], np.int64)[places])
    total = np.append(0, np.cumsum(device_ns[rows]))
    for fused, pattern in FUSED.items():
        spans = np.array([found.span() for found in re.finditer(rf"(?<!\S){pattern}", text)], np.int64).reshape(-1, 2)
        first, after = np.searchsorted(reach, spans, "right").T
        yield fused, rows[first], rows[after - 1], total[after] - total[first]


def _outer(traced: Traced, nest: Nest, pattern: str) -> Integers:
    """The spans of this name that count and lie in no other such, in order of time."""
    outermost = nest.outermost(traced.host.named(nest, pattern)) == np.arange(len(nest))
    rows = np.flatnonzero(outermost & traced.in_steps(nest))
    return rows[np.argsort(nest.start[rows], kind="stable")]


def _idle_ns(pieces: Pieces, begin: Integers, end: Integers, among: Flags | bool = True) -> Integers:
    """How long the device idles between each beginning and end."""
    return covered_between(pieces.begin, (pieces.end - pieces.begin) * among, begin, end)
