"""A tflite study's samples: each run's latency, and below it the time of each op type and layer."""

import pandas as pd

from opsweep.samples import BAR, FORMER
from opsweep.tflite.columns import UNATTRIBUTED
from opsweep.tflite.pooling import GRAPH, per_run

JUDGED_SHARE = 0.01  # the profiler counts whole microseconds, so smaller layers would only add noise to the warnings

_TIMES = ["time_us", FORMER]
_TYPES = {"item": "str", "level": "str", "run": "str", "time_us": "float64", "parent": "str"}
_TYPES |= {FORMER: "float64", "earliest_us": "float64"}


def samples_of(latencies: pd.DataFrame, runs: pd.DataFrame, ops: pd.DataFrame, operators: pd.DataFrame) -> pd.DataFrame:
    """`judged` marks the rows that are large enough to tell noise by.

    A setting with no latency, as from CSVs alone, has the sum of its ops as its total.
    """
    # Such a stored run has lost its model. What is left of its ops would be held against another run's layers.
    lost = ops.loc[(ops["no_layer"] == "no_model") & ops["run"].isin(runs.loc[runs["inputs"] != "", "run"]), "run"]
    ops = _as_means(ops[~ops["run"].isin(lost)], runs)
    layers = _named(per_run(pd.concat([ops, _rowless(operators, ops)]), "layer", times=_TIMES), "layer")
    types = _named(per_run(ops, "op_type", times=_TIMES), "op_type")
    whole = layers.groupby(["subgraph", "run"])[_TIMES].transform("sum")
    share = (layers["time_us"] / whole["time_us"]).groupby(layers["item"]).transform("mean")
    sums = layers.assign(item=layers["graph"] + ", sum of ops", **{name: whole[name] for name in _TIMES})
    totals = [
        latencies.assign(item=latencies["setting"], **{FORMER: latencies["best_us"].fillna(latencies["time_us"])}),
        sums[~sums["setting"].isin(latencies["setting"])].drop_duplicates(["item", "run"]),
    ]
    main = ops.groupby([*GRAPH, "layer", "op_type"], as_index=False)[["time_us"]].sum().sort_values("time_us")
    main = main.drop_duplicates([*GRAPH, "layer"], keep="last").drop(columns="time_us")
    layers = layers.assign(judged=share >= JUDGED_SHARE).merge(main, how="left", on=[*GRAPH, "layer"])
    below = [
        layers.assign(level="part", parent=layers["graph"] + BAR + layers["op_type"].astype("str")),
        types.assign(level="type", judged=False, **{FORMER: float("nan")}),
    ]
    samples = pd.concat([pd.concat(totals).assign(level="total", judged=True), *below], ignore_index=True)
    # Files without metadata have means, but took an open dimension as 1.
    guessed = runs.loc[(runs["guessed_shapes"] & ~runs["unshaped"]).astype(bool), "run"]
    earliest_us = samples["time_us"].mask(samples["run"].isin(guessed) | (samples["level"] == "type"))
    samples = samples.assign(parent=samples["parent"].fillna(""), earliest_us=earliest_us)
    return samples[[*_TYPES, "judged"]].astype(_TYPES | {"judged": "bool"}).assign(per="inference", statistic="mean")


def _as_means(ops: pd.DataFrame, runs: pd.DataFrame) -> pd.DataFrame:
    """Where a run has only the times of its fastest stretch, they keep their shares of its mean."""
    at_best = runs[runs["ops_at_best"].astype(bool)].set_index("run")
    scale = ops["run"].map(at_best["inference_time_us"] / at_best["best_us"]).astype("float64").fillna(1)
    return ops.assign(time_us=ops["time_us"] * scale, **{FORMER: ops["best_us"].fillna(ops["time_us"])})


def _rowless(operators: pd.DataFrame, ops: pd.DataFrame) -> pd.DataFrame:
    """A layer that XNNPACK merged or dropped is still the model's, and costs nothing if all rows found their place."""
    doubtful = ops.loc[(ops["layer"] == UNATTRIBUTED) & ops["node"].isna() | (ops["no_layer"] == "partition"), "run"]
    merged = operators["time_us"].isna() & operators["delegated"].fillna(False) & (operators["layer"] != "")
    rows = operators[merged & ~operators["run"].isin(doubtful)]
    return rows[[*GRAPH, "run", "layer"]].assign(time_us=0.0)


def _named(times: pd.DataFrame, key: str) -> pd.DataFrame:
    graph = times["setting"].astype("str")
    graph = graph.mask(times["subgraph"] > 0, graph + ", subgraph " + times["subgraph"].astype("str"))
    return times.assign(graph=graph, item=graph + BAR + times[key].astype("str"))
