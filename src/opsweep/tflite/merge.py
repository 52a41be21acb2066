"""Pools a tflite study's runs by setting."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from opsweep import stats
from opsweep.problems import Problem, plural
from opsweep.runs.copies import Evidence, dependent
from opsweep.runs.model import StudyPlan
from opsweep.runs.outcome import RunOutcome, StudyOutcome, study_outcome
from opsweep.runs.quality import quality_warnings
from opsweep.tflite.columns import MUCH_UNATTRIBUTED, NO_LAYER, TABLES, UNATTRIBUTED, Matched, MatchedRun
from opsweep.tflite.config import model_paths
from opsweep.tflite.operator_tables import fallbacks_table, operators_table, slow_operators
from opsweep.tflite.pooling import breakdown, per_run, with_setting
from opsweep.tflite.samples import samples_of
from opsweep.tflite.settings import SETTING, Facts, grouped, settle

COPY_TIMES, BARE_TIMES = 4, 3  # a log without op tables may have only its start-up, first inference and mean

_TIMINGS = ["init_us", "first_us", "best_us", "median_us", "p95_us"]


class Pool:
    """A study's usable runs by setting. Each result table is named like its file. Most are worked out on use."""

    def __init__(self, planned: StudyPlan, matched: Sequence[Matched]) -> None:
        self._planned = planned
        self._found = {own.outcome.run + run.facts["suffix"]: run for own in matched for run in own.runs}
        usable = [run.facts | {"run": name} for name, run in self._found.items() if not run.facts["failure"]]
        settle(usable, several_models=len(model_paths(planned.study)) > 1)
        copies = _copies(usable, self._found)
        self.outcomes = list(_outcomes(matched, copies))
        self._usable = [run for run in usable if run["run"] not in copies]
        self._runs = _frame({name: [run[name] for run in self._usable] for name in TABLES["runs"]}, "runs")
        self._described = self._runs[[*SETTING, "setting"]].drop_duplicates("setting").sort_values(SETTING)
        self._ops = self._stacked("ops")
        self.runs = self._runs.drop(columns=["missing_ops", "busy", "ops_at_best", "unshaped"])
        self.ops = self._ops.drop(columns="setting")

    @cached_property
    def settings(self) -> pd.DataFrame:
        runs, latencies, layers = self._runs.groupby("setting"), self._latencies.groupby("setting"), self.layers
        first_graph = layers[layers["subgraph"] == layers.groupby("setting")["subgraph"].transform("min")]
        gaps = self._ops[self._ops["no_layer"] != ""].groupby(["setting", "no_layer"], as_index=False)[["time_us"]]
        columns = {
            **stats.over_runs(self._latencies, ["setting"]).set_index("setting"),
            "runs": runs.size(),
            "profiled": latencies["profiled"].first(),
            "memory_footprint_mb": runs["memory_footprint_mb"].median(),
            "ops_total_us": first_graph.groupby("setting")["time_us"].sum(),
            "attributed": 1 - first_graph[first_graph["layer"] == UNATTRIBUTED].set_index("setting")["share"],
            "setting": runs["setting"].first(),
            **latencies[_TIMINGS].median(),
            "guessed_shapes": runs["guessed_shapes"].any(),
            "busy": runs["busy"].mean() >= 0.5,  # so the median is that of such a run
            "unshaped": runs["unshaped"].any(),
            **runs[["inputs", "missing_ops"]].max(),
            "no_layer": gaps.sum().sort_values("time_us").groupby("setting")["no_layer"].last(),
            **_peaks(self._operators),
        }
        described = self._described.set_index("setting")
        return pd.DataFrame({**described, **columns}, described.index).reset_index(drop=True)

    @cached_property
    def layers(self) -> pd.DataFrame:
        return breakdown(per_run(self._timed, "layer", always=UNATTRIBUTED), "layer", self._described)

    @cached_property
    def blocks(self) -> pd.DataFrame:
        return breakdown(per_run(self._timed, "block", always=UNATTRIBUTED), "block", self._described)

    @cached_property
    def op_types(self) -> pd.DataFrame:
        return breakdown(per_run(self._timed, "node_type"), "node_type", self._described)

    @cached_property
    def operator_types(self) -> pd.DataFrame:
        return breakdown(per_run(self._timed, "op_type"), "op_type", self._described)

    @cached_property
    def operators(self) -> pd.DataFrame:
        return operators_table(self._operators, self._ops, self._described)

    @cached_property
    def slow_operators(self) -> pd.DataFrame:
        return slow_operators(self.operators)

    @cached_property
    def fallbacks(self) -> pd.DataFrame:
        return fallbacks_table(self._timed.assign(layer=self._ops["layer"]), self._described)

    @cached_property
    def absent_layers(self) -> pd.DataFrame:
        absent = self._stacked("absent").drop_duplicates(["setting", "layer"])
        timed = absent.set_index(["setting", "layer"]).index.isin(self.layers.set_index(["setting", "layer"]).index)
        return with_setting(absent[~timed], ["layer", "class", "reason"], self._described)

    @cached_property
    def samples(self) -> pd.DataFrame:
        return self._samples.drop(columns="judged")

    @cached_property
    def ledger(self) -> StudyOutcome:
        noise = quality_warnings(self.samples[self._samples["judged"]], self.outcomes)
        findings = [*_unstated(self._usable), *_unattributed(self.settings), *noise]
        return study_outcome(self._planned, self.outcomes, findings)

    @cached_property
    def _operators(self) -> pd.DataFrame:
        return self._stacked("operators")

    @cached_property
    def _samples(self) -> pd.DataFrame:
        return samples_of(self._latencies, self._runs, self._timed, self._operators)

    @cached_property
    def _timed(self) -> pd.DataFrame:
        """Every op with something to be grouped by. A kernel whose operator is not known stands for itself."""
        ops = self._ops
        # A GPU kernel's type holds node numbers, as in "convolution_2d 6 -> relu 7".
        kernels = ops["node_type"].str.replace(r" \d+( |$)", r"\1", regex=True)
        places = {key: ops[key].replace("", UNATTRIBUTED) for key in ("layer", "block")}
        return ops.assign(**places, node_type=kernels, op_type=ops["op_type"].mask(ops["op_type"] == "", kernels))

    @cached_property
    def _latencies(self) -> pd.DataFrame:
        """Each setting's runs with a latency, without those that profiling inflated if it has any others."""
        timed = self._runs[self._runs["inference_time_us"].notna()].rename(columns={"inference_time_us": "time_us"})
        inflated = timed["profiled"].fillna(False).astype(bool)
        return timed[~inflated | inflated.groupby(timed["setting"]).transform("all")]

    def _stacked(self, name: str) -> pd.DataFrame:
        """One table of all usable runs, with the `run` and the `setting` of each row."""
        columns: dict[str, list[object]] = {column: [] for column in ("run", *TABLES[name], "setting")}
        for run in self._usable:
            table = self._found[run["run"]].tables[name]
            for column, cells in columns.items():
                cells += table[column] if column in table else [run[column]] * len(table["layer"])
        return _frame(columns, name)


def _frame(columns: Mapping[str, list[object]], table: str) -> pd.DataFrame:
    arrays = {name: pd.array(cells, TABLES[table].get(name, "str")) for name, cells in columns.items()}  # type: ignore[call-overload]
    return pd.DataFrame(arrays, copy=False)


def _copies(runs: Sequence[Facts], found: Mapping[str, MatchedRun]) -> dict[str, str]:
    """Why each run that only repeats another's file is left out."""
    copies: dict[str, str] = {}
    for alike in grouped(runs, ["setting"]):
        evidence = {}
        for run in alike:
            latencies_us = [run[name] for name in ("inference_time_us", *_TIMINGS) if run[name] is not None]
            ops_us = found[run["run"]].tables["ops"]["time_us"]
            enough = COPY_TIMES if ops_us else BARE_TIMES
            evidence[run["run"]] = Evidence(np.array([*latencies_us, *ops_us], float), enough=enough)
        copies |= dependent(evidence)
    return copies


def _outcomes(matched: Iterable[Matched], copies: Mapping[str, str]) -> Iterator[RunOutcome]:
    """One for each run in a file, or for the file if it could not be read."""
    for own in matched:
        if not own.runs:
            yield own.outcome
        for facts in (run.facts for run in own.runs):
            name, file = own.outcome.run + facts["suffix"], facts["file"]
            failure = f"{facts['failure']}." if facts["failure"] else copies.get(name)
            notes = tuple(Problem("warning", f"{message}.", file) for message in facts["warnings"])
            yield replace(own.outcome, run=name, problems=(Problem("excluded", failure, file),) if failure else notes)


def _peaks(operators: pd.DataFrame) -> pd.DataFrame:
    """By setting, the operator with the most activations alive, unless the size of some is not known."""
    known = operators[operators["live_bytes"].notna().groupby(operators["setting"]).transform("all")]
    peaks = known.sort_values("live_bytes", ascending=False, kind="stable").drop_duplicates("setting")
    peaks = peaks.set_index("setting").rename(columns={"live_bytes": "activation_bytes"})
    return peaks[["activation_bytes", "node", "op_type", "layer"]].add_prefix("peak_")


def _unattributed(settings: pd.DataFrame) -> Iterator[Problem]:
    """One warning for each cause that leaves much of the time without a layer, and that the user can act on."""
    for cause, group in settings[settings["attributed"] <= 1 - MUCH_UNATTRIBUTED].groupby("no_layer"):
        first, gap = group.iloc[0], NO_LAYER[str(cause)]
        what = f"{1 - first['attributed']:.0%} of the ops' time ({first['setting']}) has no layer"
        others = f" The same holds for much of {plural(len(group) - 1, 'other setting')}." if len(group) > 1 else ""
        if gap.advice:
            yield Problem("warning", f"{what}, because {gap.reason}.{others} {gap.advice}.")


def _unstated(runs: Sequence[Facts]) -> Iterator[Problem]:
    """A CSV without its log says nothing about threads, so pooling such runs rests on trust."""
    bare = [run for run in runs if run["inference_time_us"] is None and run["num_threads"] is None]
    for alike in grouped(bare, ["setting"]):
        if len(alike) > 1:
            pooled = f"{plural(len(alike), 'run')} with the same ops ({', '.join(run['run'] for run in alike[:3])})"
            advice = "If they differ, put each one's log beside it."
            yield Problem("warning", f"{pooled} were pooled, although none states its threads. {advice}")
