"""Check each launch's pipe counters, and sum them by op and over a whole capture."""

from collections.abc import Iterator, Mapping
from itertools import product

import numpy as np
import pandas as pd

from opsweep.msprof.tables.columns import PIPES
from opsweep.problems import plural
from opsweep.section import shorten

# Counters come from cycles at a nominal frequency, so sound ones can be a little over.
SLACK, SLACK_US = 1.1, 1.0
FAULTS = {
    "impossible": "the pipe counters of {launches}, such as of {op}, are impossible and were dropped: they are "
    "negative, or have a pipe busy for longer than its task ran. Durations are not affected.",
    "untimed": "the pipe times of {launches} are 0 beside ratios that are not, as with --task-time=l0. "
    "The times were dropped and the ratios kept.",
}


def pipe_terms(counters: Mapping[str, np.ndarray], length_us: np.ndarray) -> dict[str, np.ndarray]:
    """For each launch: FAULTS, `timed` (its busy times count), its longest `core_us`, and three terms for each pipe."""
    pipes = {pipe: core for pipe, core in PIPES.items() if f"ratio:{pipe}" in counters}
    cores, lacking = np.array(list(pipes.values())), np.full(len(length_us), np.nan)
    ratio, busy, time = (
        np.reshape([counters.get(f"{kind}:{name}", lacking) for name in names], (len(pipes), len(length_us)))
        for kind, names in (("ratio", pipes), ("busy", pipes), ("time", pipes.values()))
    )
    longest, least = np.fmax(busy, time), np.fmin(np.fmin(busy, time), ratio)
    impossible = ((longest > SLACK * length_us + SLACK_US) | (ratio > SLACK) | (least < 0)).any(axis=0)

    core_has_times, core_has_ratios = longest > 0, ratio > 0
    for flags, core in product((core_has_times, core_has_ratios), set(cores)):
        flags[cores == core] = flags[cores == core].any(axis=0)
    used = (core_has_times | core_has_ratios) & ~np.isnan(ratio) & ~impossible
    untimed = (used & ~core_has_times).any(axis=0)
    timed = used.any(axis=0) & ~untimed
    weight = np.where(used, np.where(time > 0, time, length_us), 0)
    terms = {"busy": np.where(timed, busy, np.nan), "weight": weight, "weighted": weight * np.where(used, ratio, 0)}
    columns = {f"{term}:{pipe}": values[i] for term, values in terms.items() for i, pipe in enumerate(pipes)}
    core_us = np.where(timed, np.fmax.reduce(time, initial=0), 0)
    return {"impossible": impossible, "untimed": untimed, "timed": timed, "core_us": core_us, **columns}


def pipe_warnings(sums: pd.DataFrame) -> Iterator[str]:
    """From summed terms with their `op_name`."""
    for fault, message in FAULTS.items():
        if count := int(sums[fault].sum()):
            yield message.format(
                launches=plural(count, "launch"), op=shorten(sums["op_name"].iloc[sums[fault].argmax()], 80)
            )


def pipe_columns(sums: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """From summed terms: `ratio:<pipe>`, and `busy:<pipe>` per call. Both are empty for a core that was not used."""
    columns = {}
    timed = np.where(sums["timed"] > 0, sums["timed"], np.nan)
    for pipe in (pipe for pipe in PIPES if f"weight:{pipe}" in sums):
        weight, weighted, busy = (sums[f"{term}:{pipe}"] for term in ("weight", "weighted", "busy"))
        columns[f"ratio:{pipe}"] = weighted / np.where(weight > 0, weight, np.nan)
        columns[f"busy:{pipe}"] = np.where(weight > 0, busy / timed, np.nan)
    return columns


def pool_pipes(per_run: pd.DataFrame, ops: pd.DataFrame) -> pd.DataFrame:
    """A row for each pipe that each of `ops` uses, with the medians over runs. Both frames are keyed by `op`."""
    names = [pipe for pipe in PIPES if f"ratio:{pipe}" in per_run]
    columns = [f"{kind}:{name}" for kind in ("busy", "ratio") for name in names]
    medians = per_run[["op", *columns]].groupby("op").median().loc[ops.index].to_numpy(float)
    rows = ops.iloc[np.repeat(np.arange(len(ops)), len(names))].reset_index()
    busy, ratio = (half.ravel() for half in np.hsplit(medians, 2))
    return rows.assign(pipe=names * len(ops), busy_us=busy.round(6), ratio=ratio.round(6)).dropna(subset="ratio")


def slowest_pipes(pipes: pd.DataFrame) -> "pd.Series[str]":
    """Each op's busiest pipe. Time decides: a ratio is of its own core's time, however briefly that core ran."""
    ranked = pipes[pipes["ratio"] > 0].sort_values(["busy_us", "ratio"], ascending=False, kind="stable")
    return ranked.drop_duplicates("op").set_index("op")["pipe"].astype("str")


def pipe_totals(pipes: pd.DataFrame, ops: pd.DataFrame) -> pd.DataFrame:
    """For the mean run: how long each pipe is busy, and the time of the ops that it bounds, the busiest first.

    `share` is of the time of all ops that have pipe times. Pipes work side by side, so the shares can add up to over 1.
    """
    timed = pipes.dropna(subset="busy_us")
    counted = ops.loc[timed["op"].unique()]
    weight = counted["runs"] / ops["runs"].max()
    busy_us = (timed["busy_us"] * timed["op"].map(counted["calls"] * weight)).groupby(timed["pipe"]).sum()
    bound_us = (counted["time_us"] * weight).groupby(counted["bound"]).sum()
    totals = pd.DataFrame({"busy_us": busy_us.round(3), "share": (busy_us / bound_us.sum()).round(6)})
    totals["bound_us"] = bound_us.reindex(totals.index, fill_value=0).round(3)
    return totals.sort_values("busy_us", ascending=False, kind="stable").reset_index(names="pipe")
