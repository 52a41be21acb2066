"""Say why a device was idle, for every nanosecond of every gap.

A gap ends with a task, and has up to three parts. Until the host has handed that task to its queue, the cause is what
the program was doing. Until the runtime has launched it, it is what the queue's thread was doing. After that, the
device itself held the task back.
"""

from typing import NamedTuple

import numpy as np

from opsweep.capture.device.idle import QUEUED_NS, Gaps
from opsweep.capture.host.calls import Host, Origins
from opsweep.capture.host.nest import Flags, pick
from opsweep.msprof.database.scan import NULL, Integers

NAMES = (
    *("loading data", "compiling", "synchronising", "garbage collection", "Python between ops", "dispatch"),
    *("waiting for another stream or rank", "unknown"),
)
LOADING, COMPILING, SYNCHRONISING, GC, PYTHON, DISPATCH, WAITING, UNKNOWN = range(len(NAMES))
COMPILES = r"^(?:aclopCompile|opCompile|aclgrphBuild)"
SYNCHRONISES = r"^aclrt(?:Synchronize|Memcpy(?:2d)?$)"
READS_RESULT = r"^aten::_local_scalar_dense$"  # stands in where the runtime's calls were not recorded
LATENCY_NS = 200_000  # the longest that a launched task takes to reach an idle device
BATCHES, LEAST_BATCH = 16, 100_000  # a long trace has millions of pieces, and judging one takes 30 numbers
NEVER = np.iinfo(np.int64).max


class Pieces(NamedTuple):
    """Stretches of the gaps, in order of time. `host_op`, `module` and `source` are the host's words."""

    gap: Integers
    begin: Integers
    end: Integers
    cause: Integers
    host_op: Integers
    module: Integers
    source: Integers


def explain(host: Host, gaps: Gaps, origins: Origins, collective: Flags) -> Pieces:
    """`origins` and `collective` are of all the device's tasks."""
    cuts, runtime = _cuts(host, gaps, origins), _runtime_causes(host)
    batches = np.array_split(cuts, min(BATCHES, 1 + len(cuts) // LEAST_BATCH))
    parts = [_explain(host, runtime, gaps, origins, collective, begin) for begin in batches]
    gap, begin, *about = (np.concatenate(columns) for columns in zip(*parts, strict=True))
    return Pieces(gap, begin, np.minimum(np.append(begin[1:], NEVER), gaps.end[gap]), *about)


def _explain(
    host: Host, runtime: Integers, gaps: Gaps, origins: Origins, collective: Flags, begin: Integers
) -> list[np.ndarray]:
    """The columns of Pieces but their ends, for those of these beginnings at which anything changes."""
    gap = np.searchsorted(gaps.begin, begin, "right") - 1
    task = gaps.task[gap]
    handed, launched = (pick(times, task, NEVER) for times in (origins.handed, origins.launched))
    row, runtime_thread = pick(origins.op, task), pick(origins.thread, task)

    held = (host.waits.at(pick(origins.stream, task), begin) != NULL) | pick(collective, task, False)
    held |= host.copies.at(np.zeros_like(begin), begin) != NULL
    soon = gaps.end[gap] - np.maximum(launched, gaps.begin[gap]) <= LATENCY_NS
    cause = np.select([held, soon], [WAITING, DISPATCH], UNKNOWN)
    queued = np.flatnonzero(begin < launched)
    cause[queued] = pick(runtime, host.runtime.at(runtime_thread[queued], begin[queued]), DISPATCH)
    op, module, source = host.place(row)

    early = np.flatnonzero((begin < handed) | (handed == NULL))
    main = host.threads[0] if host.threads else NULL
    thread = np.where(row != NULL, pick(host.ops.thread, row), main if host.threads else runtime_thread)[early]
    cause[early], op[early], module[early], source[early] = _doing(host, runtime, thread, begin[early])
    # A task that nothing leads to, as in a replayed graph, need not have been waiting for the host's ordinary work.
    cause[(handed == NULL) & np.isin(cause, (PYTHON, DISPATCH))] = UNKNOWN
    cause[gaps.length[gap] <= QUEUED_NS] = DISPATCH
    changes = np.any([np.diff(values, prepend=NULL) for values in (gap, cause, op, module, source)], axis=0)
    return [gap[changes], begin[changes], *(values[changes].astype(np.int32) for values in (cause, op, module, source))]


def _runtime_causes(host: Host) -> Integers:
    """For each call of the runtime."""
    inside = [host.runtime.nearest(host.named(host.runtime, names)) != NULL for names in (COMPILES, SYNCHRONISES)]
    return np.select(inside, [COMPILING, SYNCHRONISING], DISPATCH)


def _cuts(host: Host, gaps: Gaps, origins: Origins) -> Integers:
    """Where a gap begins, and where within a longer one a span begins or ends, or a task is handed on."""
    long = gaps.length > QUEUED_NS
    nests = (host.ops, host.frames, host.runtime, host.gc, host.copies, host.waits)
    cuts = [gaps.begin]
    for times in (origins.handed, origins.launched, *(edges for nest in nests for edges in (nest.start, nest.end))):
        gap = np.searchsorted(gaps.begin, times, "right") - 1
        cuts.append(times[pick(long, gap, False) & (times < pick(gaps.end, gap))])
    return np.unique(np.concatenate(cuts))


def _doing(host: Host, runtime: Integers, thread: Integers, time: Integers) -> tuple[Integers, ...]:
    """The cause, op, module and line for what each thread of the program was doing at each time.

    A thread that is in no op may be waiting for one that is, as the main thread waits for the backward pass.
    """
    thread, row = thread.copy(), host.ops.at(thread, time)
    for other in host.threads:
        free = np.flatnonzero((pick(host.call, row) == NULL) & (thread != other))
        theirs = host.ops.at(np.full(len(free), other), time[free])
        busy = pick(host.call, theirs) != NULL
        thread[free[busy]], row[free[busy]] = other, theirs[busy]
    in_op = pick(host.call, row) != NULL
    if host.threads:  # Python runs on the main thread, also just before the backward pass
        between = ~in_op & (host.runtime.at(thread, time) == NULL)
        thread[between & ~np.isin(thread, host.frames.thread)] = host.threads[0]
    call = host.runtime.at(thread, time)
    reads = host.named(host.ops, READS_RESULT) & ~host.named(host.runtime, "^acl").any()
    rules = {
        GC: host.gc.at(np.zeros_like(time), time) != NULL,
        LOADING: pick(host.loading, row, False),
        SYNCHRONISING: (pick(runtime, call) == SYNCHRONISING) | pick(reads, row, False),
        COMPILING: pick(runtime, call) == COMPILING,
        DISPATCH: in_op | (call != NULL),
    }
    cause = np.select(list(rules.values()), list(rules), PYTHON if len(host.ops) else UNKNOWN)

    # Python is placed at the op that it leads up to, unless it is in a function of the user's that ends before that.
    following = host.ops.after(thread, time, host.is_call & ~host.backward)
    frame = host.frames.at(thread, time)
    own = ~in_op & (frame != NULL) & (pick(host.frames.end, frame) <= pick(host.ops.start, following, NEVER))
    op, module, source = host.place(np.where(in_op, pick(host.call, row), following))
    op[own], module[own], source[own] = host.frames.name[frame[own]], 0, host.frames.source[frame[own]]
    return cause, np.where(~in_op & (call != NULL), pick(host.runtime.name, call, 0), op), module, source
