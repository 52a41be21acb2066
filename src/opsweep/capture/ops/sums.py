"""Sum a device's tasks by variant, and turn such sums into op tables. Times are summed in nanoseconds."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from opsweep.capture.device.tasks import KIND, OP, TENSORS, Tasks
from opsweep.capture.ops.chains import chains, tiny_runs
from opsweep.capture.ops.pipes import pipe_columns, pipe_terms
from opsweep.capture.ops.work import SIZES, work_of
from opsweep.msprof.intervals import exposed_ns
from opsweep.msprof.tables.columns import COUNTERS

CHUNK_ROWS = 20_000  # a launch has some thirty terms for its pipes, too many to hold for a whole table
# Tasks that follow each other on one stream can overlap by a little. They run together only beyond this share of one.
TOGETHER = 0.1
# No Ascend's cache is this fast. Such an op touched only part of its tensors, as with a buffer padded for any routing.
MOST_GB_PER_S = 8000


def sum_variants(tasks: Tasks) -> pd.DataFrame:
    """`tasks.variants`, with the sums of their launches. An op's `wall_ns` and `groups` may lie in any of its rows."""
    work, calls = work_of(tasks.variants), np.bincount(tasks.variant)
    sums = {name: np.bincount(tasks.variant, values) for name, values in _terms(tasks, work.pop("elements"))}
    lengths = pd.Series(tasks.duration, copy=False).groupby(tasks.variant)
    work |= {"calls": calls, "flop": work["flop"] * calls, "bytes": work["bytes"] * calls}
    table = pd.DataFrame(work | sums | {"min_ns": lengths.min(), "max_ns": lengths.max()})
    return pd.concat([tasks.variants, table, _sum_pipes(tasks)], axis=1)


def _terms(tasks: Tasks, elements: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """What each task adds to its variant. They come a few at a time, to save memory."""
    yield from {"total_ns": tasks.duration, "collectives": tasks.collective, "fused": tasks.fused}.items()
    yield "squares", tasks.duration.astype(float) ** 2
    yield "blocks", np.nan_to_num(tasks.column("blocks"))
    yield "ai_cpu_ns", _ai_cpu_ns(tasks)
    yield from _overlaps(tasks).items()
    yield from tiny_runs(tasks).items()
    yield from chains(tasks, elements).items()


def _sum_pipes(tasks: Tasks) -> pd.DataFrame:
    frame, parts = tasks.timeline.frame, []
    counters = {name: frame[name].to_numpy() for name in frame.columns if name in COUNTERS}
    for first in range(0, len(tasks.rows), CHUNK_ROWS):
        chunk = slice(first, first + CHUNK_ROWS)
        own = {name: values[tasks.rows[chunk]] for name, values in counters.items()}
        terms = pipe_terms(own, tasks.duration[chunk] / 1000)
        launches = pd.DataFrame(np.array(list(terms.values()), float).T, columns=list(terms), copy=False)
        parts.append(launches.groupby(tasks.variant[chunk]).sum(min_count=1))
    return pd.concat(parts).groupby(level=0).sum(min_count=1)


def _overlaps(tasks: Tasks) -> dict[str, np.ndarray]:
    """What each task adds to the time during which its op ran, and whether it opens a group of overlapping tasks."""
    start, end = tasks.start, tasks.start + tasks.duration
    if not tasks.placed or (start[1:] >= end[:-1]).all():
        return {"wall_ns": tasks.duration, "groups": np.ones(len(start), bool)}
    op = tasks.variants["op"].to_numpy()[tasks.variant]
    reach = pd.Series(end, copy=False).groupby(op).cummax()
    before = reach.groupby(op).shift(fill_value=start[0]).to_numpy()
    return {
        "wall_ns": reach.to_numpy() - np.maximum(start, before),
        "groups": before - start <= TOGETHER * (end - start),
    }


def _ai_cpu_ns(tasks: Tasks) -> np.ndarray:
    """How long each task on the AI CPU held up the device. One that runs beside other tasks costs nothing."""
    own = tasks.on("AI_CPU") & ~tasks.collective
    alone = tasks.duration * own
    if tasks.placed and own.any():
        alone[own] = exposed_ns(tasks.start, tasks.duration, own)
    return alone


def op_table(sums: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """A row for each op, or for each op of each `by`. `flop`, `bytes`, `blocks`, `peak_us` and `core_us` are per call.

    `spread` is the standard deviation of an op's launches over their mean. Ops that wait for other ranks have none.
    A column of TENSORS or SIZES is empty if the op's launches differ in it.
    """
    op = sums.groupby([*by, *OP]).ngroup().to_numpy()
    by_cost = np.lexsort((-sums["total_ns"].to_numpy(), op))
    firsts = by_cost[np.flatnonzero(np.diff(op[by_cost], prepend=-1))]
    summed = sums.select_dtypes("number").groupby(op).sum(min_count=1)
    total = dict(zip(summed.columns, summed.to_numpy(float).T, strict=True))
    calls, waits = total["calls"].astype(int), (total["collectives"] + total["fused"]) > 0
    variance = total["squares"] * calls / np.maximum(total["total_ns"], 1) ** 2 - 1
    columns = {name: sums[name].to_numpy()[firsts] for name in (*by, *OP, *KIND, *TENSORS, *SIZES, "bits")} | {
        "calls": calls,
        "time_us": total["total_ns"] / 1000,
        "per_call_us": total["total_ns"] / 1000 / calls,
        **{f"{name}_us": total[f"{name}_ns"] / 1000 for name in ("wall", "tiny", "tiny_gaps", "chained", "ai_cpu")},
        **{name: total[name].astype(int) for name in ("groups", "tiny", "chained")},
        "waits": waits,
        "spread": np.where(waits, np.nan, np.sqrt(variance.clip(0))),
        "core_us": np.where((total["timed"] == calls) & (total["core_us"] > 0), total["core_us"] / calls, np.nan),
        "blocks": np.where((total["blocks"] > 0) & (total["collectives"] == 0), total["blocks"] / calls, np.nan),
        **{name: np.bincount(op, sums[name]) / calls for name in ("flop", "peak_us", "bytes")},  # NaN if any is
        **pipe_columns(total),
    }
    overstated = columns["bytes"] * calls > MOST_GB_PER_S * total["total_ns"]
    columns["flop"][overstated] = columns["peak_us"][overstated] = columns["bytes"][overstated] = np.nan
    for name in (*TENSORS, *SIZES):
        columns[name][op[sums[name].to_numpy() != columns[name][op]]] = np.nan if name in SIZES else ""
    return pd.DataFrame(columns)


def type_table(sums: pd.DataFrame) -> pd.DataFrame:
    """Devices keep their order, and each one's costliest type comes first."""
    groups = sums.groupby(["device", *KIND], sort=False)
    count, total_us = groups["calls"].sum(), groups["total_ns"].sum() / 1000
    times = {"total_us": total_us, "min_us": groups["min_ns"].min() / 1000, "max_us": groups["max_ns"].max() / 1000}
    types = pd.DataFrame({"count": count, "mean_us": (total_us / count).round(6), **times}).reset_index()
    return types.take(np.lexsort((-types["total_us"], pd.factorize(types["device"])[0])))
