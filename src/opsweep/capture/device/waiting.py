"""Split the time in collectives and fused ops into moving data and waiting for other ranks."""

import re

import numpy as np
import pandas as pd

from opsweep.capture.device.tasks import Tasks
from opsweep.msprof.intervals import exposed_ns

PROFILER, QUICKEST, _ = SOURCES = ("the profiler's transit times", "the quickest device", "the op's median")
# communication.json gives the same duration as the op table, in milliseconds and through a float.
SAME_SHARE, SAME_US = 0.01, 2.0
STANDS_OUT, LEAST_SKEW_NS = 3, 1_000_000
POINT_TO_POINT = r"(?i)send|recv|receive"


def skew_us(tasks: Tasks) -> float:
    """How much longer than usual the capture's first collective takes, if it takes far longer than any other.

    Ranks start their profilers at different times, and the early ones wait there once. A wait to send or receive is
    a pipeline's bubble instead, and comes again in every step.
    """
    meets = np.flatnonzero(tasks.meets)
    if len(meets) < 2 or not tasks.from_start or re.search(POINT_TO_POINT, tasks.names(meets[:1])[0]):
        return 0
    first, others = tasks.duration[meets[0]], tasks.duration[meets[1:]]
    return int(first - np.median(others)) / 1000 if first > max(STANDS_OUT * others.max(), LEAST_SKEW_NS) else 0


def meetings(tasks: Tasks, reported: pd.DataFrame) -> pd.DataFrame:
    """A row for each launch that takes other ranks. `reported` is the capture's table from `read_collectives`.

    `key` is the same on every device that took part: a collective's name has its group and serial number, and launches
    without these are paired in order, among devices that have equally many. Only the capture's first has `first_us`.
    """
    meets = tasks.meets
    column = tasks.timeline.frame["op_name"].astype("category").cat
    names = _hashes(column.categories)[column.codes.to_numpy()[tasks.rows[meets]]]
    time_us, exposed_us = tasks.duration[meets] / 1000, np.where(tasks.fused, tasks.duration / 1000, np.nan)
    if tasks.placed:
        exposed_us[tasks.collective] = exposed_ns(tasks.start, tasks.duration, tasks.collective) / 1000
    same = pd.Series(time_us).groupby(names)
    order = pd.DataFrame({"name": names, "place": same.cumcount(), "of": same.transform("size")})
    found = pd.DataFrame(
        {
            "op_name": tasks.variants["op_name"].astype("category").array.take(tasks.variant[meets]),
            "key": pd.util.hash_pandas_object(order, index=False),
            "fused": tasks.fused[meets],
            "time_us": time_us,
            "exposed_us": exposed_us[meets],
            "first_us": np.where((np.arange(len(time_us)) == 0) & tasks.from_start, time_us, np.nan),
            "usual_us": pd.Series(time_us).groupby(tasks.variant[meets]).transform("median"),
        }
    )
    return found.join(_transits(names, tasks.column("start_ns")[meets], time_us, reported))


def _hashes(names: "pd.Index[str] | pd.Series[str]") -> np.ndarray:
    return pd.util.hash_array(names.to_numpy(object), categorize=False)


def _transits(names: np.ndarray, start: np.ndarray, time_us: np.ndarray, reported: pd.DataFrame) -> pd.DataFrame:
    columns = ["transit_us", "reported_wait_us", "size_mb"]
    if reported.empty:
        return pd.DataFrame(np.nan, range(len(names)), columns)
    # Some exports give a transit time of 0 for a collective, beside a link that carried data for nearly all of it.
    link_us = (1000 * reported["size_mb"] / reported["link_gb_per_s"].where(reported["link_gb_per_s"] > 0)).fillna(0)
    transit_us = reported["transit_us"].where(reported["transit_us"] > 0, link_us)
    theirs = reported[["start_ns", "elapsed_us", "size_mb"]].assign(
        name=_hashes(reported["op_name"]),
        transit_us=transit_us.where(transit_us + reported["wait_us"] > 0),
        reported_wait_us=reported["wait_us"],
    )
    ours = pd.DataFrame({"name": names, "start_ns": start})
    paired = pd.merge_asof(ours, theirs.sort_values("start_ns"), on="start_ns", by="name", direction="nearest")
    paired["transit_us"] = paired["transit_us"].clip(upper=time_us)
    return paired[columns].where((paired["elapsed_us"] - time_us).abs() <= SAME_SHARE * time_us + SAME_US)


def communication_table(launches: pd.DataFrame) -> pd.DataFrame:
    """By device and op, from a run's `meetings`. The first of SOURCES that knows waiting tells it."""
    time_us = launches["time_us"]
    together = time_us.groupby(launches["key"])
    works = (
        launches["transit_us"],
        together.transform("min").where(launches["device"].groupby(launches["key"]).transform("nunique") > 1),
        launches["usual_us"].where(launches["fused"]),
    )
    known = [work.notna() for work in works]
    wait_us = (time_us - np.select(known, works, np.nan)).clip(lower=0)
    launches = launches.assign(
        calls=1,
        wait_us=wait_us,
        exposed_wait_us=np.minimum(wait_us, launches["exposed_us"]),
        source=np.select(known, range(len(SOURCES)), len(SOURCES)),
    )
    groups = launches.groupby(["device", "op_name", "fused"], sort=False, observed=True)
    table = (
        groups[["calls", *launches.filter(regex="_(us|mb)$")]]
        .sum(min_count=1)
        .assign(longest_us=groups["time_us"].max())
        .round(3)
    )
    table["source"] = np.array([*SOURCES, ""])[groups["source"].min()]
    table = table.reset_index().astype({"device": "str", "op_name": "str", "source": "str"})
    return table.sort_values("time_us", ascending=False, kind="stable")
