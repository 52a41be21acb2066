"""Loops and branches: which tables lie inside an operator, and what time that operator really takes.

The profiler reads the process's memory at each call of a subgraph, which costs tens of microseconds. A caller's own
row is therefore mostly the profiler's, and it is given the time of the operators inside it instead.
"""

from collections.abc import Sequence
from dataclasses import replace

from opsweep.tflite.model.graph import Model
from opsweep.tflite.model.opcodes import CALLERS
from opsweep.tflite.profile import ALLOCATION, Op, Profile, Table


def outermost(profile: Profile, model: Model | None) -> list[Table]:
    """The tables of the subgraphs that were called from outside."""
    outer = [table for table in profile.tables if not _is_nested(table, profile.tables, model)]
    if not (outer or model):
        outer = list(profile.tables[:1])
    inner = [table for table in profile.tables if table not in outer]
    return [_within_latency(_by_bodies(table, inner, model), profile) for table in outer]


def _is_nested(table: Table, tables: Sequence[Table], model: Model | None) -> bool:
    if model:
        return not model.subgraphs[table.subgraph].is_entry
    callers_us = sum(_callers_us(other) * other.inferences for other in tables if other is not table)
    # Another signature is told from a loop's body by taking longer than all loops together.
    return table.subgraph != 0 and callers_us > 0 and table.total_us * table.inferences <= callers_us * 1.05


def _callers_us(table: Table) -> float:
    return sum(op.time_us for op in table.ops if op.node_type in CALLERS)


def _own_us(body: Table) -> float:
    """Without the rows that are the profiler's again: further calls, and the allocation that precedes each."""
    return sum(op.time_us for op in body.ops if op.node_type not in (*CALLERS, ALLOCATION))


def _by_bodies(table: Table, inner: Sequence[Table], model: Model | None) -> Table:
    """Where several operators may have called a body, they share its time as they share their own rows'."""
    callers = {row: op for row, op in enumerate(table.ops) if op.node_type in CALLERS and op.time_us}
    if not (callers and inner):
        return table
    reach = {row: _reach(model, table.subgraph, op.node) for row, op in callers.items()}
    times_us = dict.fromkeys(callers, 0.0)
    for body in inner:
        rows = [row for row in callers if body.subgraph in reach[row]] or [row for row in callers if not reach[row]]
        body_us = _own_us(body) * body.inferences / max(table.inferences, 1)
        for row in rows:
            times_us[row] += body_us * callers[row].time_us / sum(callers[other].time_us for other in rows)
    ops = (
        replace(op, time_us=min(times_us[row], op.time_us), of_body=True) if row in callers else op
        for row, op in enumerate(table.ops)
    )
    return replace(table, ops=tuple(ops))


def _reach(model: Model | None, subgraph: int, node: int | None) -> set[int]:
    """The subgraphs that an operator runs, at any depth, as far as is known."""
    found: set[int] = set()
    waiting = model.subgraphs[subgraph].operators[node].called if model and node is not None else []
    while model and waiting:
        if (index := waiting.pop()) not in found and index < len(model.subgraphs):
            found.add(index)
            waiting += [called for operator in model.subgraphs[index].operators for called in operator.called]
    return found


def _within_latency(table: Table, profile: Profile) -> Table:
    """Timing a body's many small operators has a cost too, so callers get no more than the plain latency leaves."""
    latency_us = profile.best_us if profile.ops_at_best else profile.inference_time_us
    callers_us = _callers_us(table)
    if profile.profiled is not False or not latency_us or not callers_us or table.total_us <= latency_us:
        return table
    left = max(latency_us - (table.total_us - callers_us), 0) / callers_us

    def cut(op: Op) -> Op:
        # A body's time is real, so it shrinks no more than all would have to if the profiled pass was just slower.
        scale = max(left, latency_us / table.total_us) if op.of_body else left
        return replace(op, time_us=op.time_us * scale, best_us=op.best_us and op.best_us * scale)

    return replace(table, ops=tuple(cut(op) if op.node_type in CALLERS else op for op in table.ops))
