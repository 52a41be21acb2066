"""Pools a tflite study's runs by setting."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from opsweep import stats
from opsweep.problems import Problem, plural
from opsweep.runs.analysis import Analysis, stack
from opsweep.runs.model import Run, StudyPlan
from opsweep.runs.outcome import RunOutcome, StudyOutcome, study_outcome
from opsweep.runs.quality import quality_warnings
from opsweep.tflite.columns import TABLES, UNATTRIBUTED, Matched
from opsweep.tflite.planning import model_paths
from opsweep.tflite.settings import SETTING, with_settings

JUDGED_SHARE = 0.01  # the profiler counts whole microseconds, so smaller layers would only add noise to the warnings

_PANDAS_TYPES = {"string": "str", "int64": "Int64", "float64": "float64", "bool": "boolean"}
RUN_COLUMNS = ["run", *SETTING, "model_size_mb", "memory_footprint_mb", "inference_time_us", "profiled", "setting"]


@dataclass(frozen=True)
class Merged:
    """The result tables, named like their files. docs/tflite.md lists their columns."""

    runs: pd.DataFrame
    settings: pd.DataFrame
    ops: pd.DataFrame
    layers: pd.DataFrame
    blocks: pd.DataFrame
    op_types: pd.DataFrame
    absent_layers: pd.DataFrame
    samples: pd.DataFrame
    ledger: StudyOutcome


def merge_runs(planned: StudyPlan, matched: Iterable[Matched]) -> Merged:
    """`matched` follows the order of the planned runs."""
    analyses = [_in_arrow(run, tables) for run, tables in zip(planned.runs, matched, strict=True)]
    runs, ops, absent, warnings = (_stacked(analyses, name) for name in ("runs", "ops", "absent", "warnings"))
    outcomes = _outcomes(analyses, runs, warnings)
    runs = with_settings(runs[runs["failure"] == ""], several_models=len(model_paths(planned.study)) > 1)
    described = runs[[*SETTING, "setting"]].drop_duplicates("setting").sort_values(SETTING, kind="stable")
    setting_of = dict(zip(runs["run"], runs["setting"], strict=True))
    timed = ops.assign(setting=ops["run"].map(setting_of), layer=ops["layer"].replace("", UNATTRIBUTED))
    by_layer = _per_run(timed, "layer", always=UNATTRIBUTED)
    blocks = by_layer["layer"].map({layer: block_of(layer) for layer in by_layer["layer"].unique()})
    # A GPU kernel's type holds node numbers, as in "convolution_2d 6 -> relu 7".
    types = timed["node_type"].str.replace(r" \d+( |$)", r"\1", regex=True)
    latencies = _latencies(runs)
    samples = _samples(latencies, by_layer)
    findings = [*_unstated(runs), *quality_warnings(samples[samples.pop("judged")], outcomes)]
    layers = _pooled(by_layer, "layer", described)
    return Merged(
        runs=runs[RUN_COLUMNS],
        settings=_settings(described, runs, latencies, layers),
        ops=ops.drop(columns="source"),
        layers=layers,
        blocks=_pooled(_per_run(by_layer.assign(block=blocks), "block"), "block", described),
        op_types=_pooled(_per_run(timed.assign(node_type=types), "node_type"), "node_type", described),
        absent_layers=_absent(absent.assign(setting=absent["run"].map(setting_of).astype("str")), layers, described),
        samples=samples,
        ledger=study_outcome(planned, outcomes, findings),
    )


def block_of(layer: str) -> str:
    """A layer's outermost scope. Flat models such as MobileNet and ResNet put the block into the name instead."""
    outermost = layer.partition("/")[0]
    named = re.match(r"(.*?block_?\d+[a-z]?)_", outermost, re.IGNORECASE) if outermost == layer else None
    return named[1] if named else outermost


def _in_arrow(run: Run, matched: Matched) -> Analysis:
    tables = {name: pa.table(columns, pa.schema(TABLES[name].items())) for name, columns in matched.tables.items()}
    return Analysis(replace(matched.outcome, run=run.name, path=run.path), tables)


def _stacked(analyses: Sequence[Analysis], name: str) -> pd.DataFrame:
    """One table of all files. `source` is the file's name as a run, and `run` that of each run in it."""
    types = {column: _PANDAS_TYPES[kind] for column, kind in {"run": "string", **TABLES[name]}.items()}
    frame = stack(analyses, name, list(TABLES[name])).astype(types)
    return frame.assign(source=frame["run"], run=frame["run"] + frame["suffix"]).drop(columns="suffix")


def _outcomes(analyses: Sequence[Analysis], runs: pd.DataFrame, warnings: pd.DataFrame) -> list[RunOutcome]:
    messages: dict[str, list[str]] = {}
    for run, message in zip(warnings["run"], warnings["message"], strict=True):
        messages.setdefault(run, []).append(message)
    found: dict[str, list[tuple[str, tuple[Problem, ...]]]] = {}
    for source, run, file, failure in runs[["source", "run", "file", "failure"]].itertuples(index=False):
        notes = [Problem("warning", f"{message}.", file) for message in messages.get(run, [])]
        problems = [Problem("excluded", f"{failure}.", file)] if failure else notes
        found.setdefault(source, []).append((run, tuple(problems)))
    return [
        replace(outcome, run=run, problems=problems)
        for outcome in (analysis.outcome for analysis in analyses)
        for run, problems in found.get(outcome.run, [(outcome.run, outcome.problems)])
    ]


def _per_run(timed: pd.DataFrame, key: str, always: str = "") -> pd.DataFrame:
    """Time by `key` in each run, with a zero where one run of a setting lacks what another has."""
    graph = ["setting", "subgraph"]
    sums = timed.groupby([*graph, key, "run"], sort=False, as_index=False)[["time_us"]].sum()
    members = sums[[*graph, key]]
    if always:
        members = pd.concat([members, sums[graph].drop_duplicates().assign(**{key: always})])
    grid = members.drop_duplicates().merge(sums[[*graph, "run"]].drop_duplicates(), on=graph)
    return grid.merge(sums, how="left", on=[*graph, key, "run"]).fillna({"time_us": 0.0})


def _pooled(per_run: pd.DataFrame, key: str, described: pd.DataFrame) -> pd.DataFrame:
    """Means over runs, because medians of the parts would not add up to the whole."""
    graph = ["setting", "subgraph"]
    summary = per_run.groupby([*graph, key], sort=False)["time_us"].agg(time_us="mean", spread="std", runs="count")
    pooled = summary.reset_index().sort_values(["subgraph", "time_us"], ascending=[True, False], kind="stable")
    runs = pooled["runs"].to_numpy()
    margin = stats.t_quantile((1 + stats.CONFIDENCE) / 2, runs - 1) * pooled["spread"] / np.sqrt(runs)
    pooled = pooled.assign(
        low_us=(pooled["time_us"] - margin).clip(lower=0),
        high_us=pooled["time_us"] + margin,
        share=pooled["time_us"] / pooled.groupby(graph)["time_us"].transform("sum"),
    )
    columns = [*SETTING, key, "time_us", "low_us", "high_us", "share", "runs", "subgraph", "setting"]
    return described.merge(pooled.astype({"setting": "str"}), on="setting")[columns]


def _latencies(runs: pd.DataFrame) -> pd.DataFrame:
    """Each setting's latencies, without those that profiling inflated if it has any others."""
    timed = runs[runs["inference_time_us"].notna()]
    inflated = timed["profiled"].fillna(False).astype(bool)
    kept = timed[~inflated | inflated.groupby(timed["setting"]).transform("all")]
    return kept[["setting", "run", "profiled"]].assign(time_us=kept["inference_time_us"])


def _settings(
    described: pd.DataFrame, runs: pd.DataFrame, latencies: pd.DataFrame, layers: pd.DataFrame
) -> pd.DataFrame:
    latency = stats.over_runs(latencies, ["setting"]).drop(columns="runs").set_index("setting")
    first_graph = layers[layers["subgraph"] == layers.groupby("setting")["subgraph"].transform("min")]
    facts = {
        "runs": runs.groupby("setting").size(),
        "profiled": latencies.groupby("setting")["profiled"].first(),
        "memory_footprint_mb": runs.groupby("setting")["memory_footprint_mb"].median(),
        "ops_total_us": first_graph.groupby("setting")["time_us"].sum(),
        "attributed": 1 - first_graph[first_graph["layer"] == UNATTRIBUTED].set_index("setting")["share"],
    }
    names = described["setting"]
    columns = {str(name): names.map(values) for name, values in [*latency.items(), *facts.items()]}
    return described[SETTING].assign(**columns, setting=names)


def _absent(absent: pd.DataFrame, layers: pd.DataFrame, described: pd.DataFrame) -> pd.DataFrame:
    absent = absent.drop_duplicates(["setting", "layer"])
    timed = pd.MultiIndex.from_frame(absent[["setting", "layer"]]).isin(
        pd.MultiIndex.from_frame(layers[["setting", "layer"]])
    )
    return described.merge(absent[~timed], on="setting")[[*SETTING, "layer", "class", "reason", "setting"]]


def _samples(latencies: pd.DataFrame, by_layer: pd.DataFrame) -> pd.DataFrame:
    """A setting with no latency, as from CSVs alone, has the sum of its ops as its total."""
    graphs = by_layer["setting"].astype("str") + by_layer["subgraph"].map(lambda n: f", subgraph {n}" * bool(n)).astype(
        "str"
    )
    whole = by_layer.groupby(["subgraph", "run"])["time_us"].transform("sum")
    shares = (by_layer["time_us"] / whole).groupby([graphs, by_layer["layer"]]).transform("mean")
    parts = by_layer.assign(item=graphs + " | " + by_layer["layer"], level="part", judged=shares >= JUDGED_SHARE)
    sums = by_layer.assign(item=graphs + ", sum of ops", time_us=whole).drop_duplicates(["item", "run"])
    totals = pd.concat([latencies.assign(item=latencies["setting"]), sums[~sums["setting"].isin(latencies["setting"])]])
    samples = pd.concat([totals.assign(level="total", judged=True), parts[shares > 0]], ignore_index=True)
    types = {"item": "str", "level": "str", "run": "str", "time_us": "float64", "judged": "bool"}
    return samples[list(types)].astype(types)


def _unstated(runs: pd.DataFrame) -> list[Problem]:
    """A CSV without its log says nothing about threads, so pooling such runs rests on trust."""
    bare = runs[runs["inference_time_us"].isna() & runs["num_threads"].isna()]
    return [
        Problem(
            "warning",
            f"{plural(len(group), 'run')} with the same ops ({', '.join(group['run'][:3])}) were pooled, although none "
            "states its threads. If they differ, put each one's log beside it.",
        )
        for _, group in bare.groupby("setting", sort=False)
        if len(group) > 1
    ]
