"""The merge_captures step: pool a study's runs, op by op."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from opsweep.msprof import counters
from opsweep.msprof.ops import OP
from opsweep.problems import Problem, plural
from opsweep.runs.analysis import Analysis, stack
from opsweep.runs.model import StudyPlan
from opsweep.runs.outcome import StudyOutcome, study_outcome
from opsweep.runs.quality import mixed_origins, odd_ones_out, quality_warnings
from opsweep.stats import over_runs

OP_TYPES = ["device", "op_type", "engine", "count", "total_us", "min_us", "mean_us", "max_us"]
OPS = [*OP, "calls", "time_us", "low_us", "high_us", "share", "bound", "per_call_us", "op_type", "engine", "runs"]
PIPES = [*OP, "pipe", "busy_us", "ratio"]
DEVICES = [
    "device", "compute_us", "communication_us", "overlap_us", "idle_us", "busy_us", "span_us",
    "launches", "lags", "lag_us", "lag_reason",
]  # fmt: skip
SAMPLES = ["item", "level", "run", "time_us"]
TOTAL = "busy time"
OTHER_WORK = 0.05
NOISY_SPREAD, NOISY_CALLS = 0.25, 10


@dataclass(frozen=True)
class Merged:
    """The result tables, named like their files, and the analyses with the merge's own exclusions."""

    op_types: pd.DataFrame
    ops: pd.DataFrame
    pipes: pd.DataFrame
    devices: pd.DataFrame
    samples: pd.DataFrame
    ledger: StudyOutcome
    analyses: list[Analysis]


def merge_captures(planned: StudyPlan, analyses: Sequence[Analysis]) -> Merged:
    analyses = odd_ones_out(analyses, lambda analysis: len(analysis.tables.get("devices", ())))
    outcomes = [analysis.outcome for analysis in analyses]
    op_types, devices = stack(analyses, "op_types", OP_TYPES), stack(analyses, "devices", DEVICES)
    per_run = stack(analyses, "ops")
    findings = mixed_origins(outcomes)
    if per_run.empty:
        ops, pipes, samples = (pd.DataFrame(columns=columns) for columns in (OPS, PIPES, SAMPLES))
    else:
        per_run["op"] = per_run.groupby(OP).ngroup()
        ops = _ops(per_run)
        pipes = _pipes(per_run, ops)
        ops["bound"] = _bounds(pipes).reindex(ops.index, fill_value="")
        samples = _samples(per_run, ops, devices)
        findings += [*_unlike_or_noisy(samples), *_other_work(devices), *_noisy_launches(per_run)]
    return Merged(
        op_types, ops[OPS], pipes[PIPES], devices, samples, study_outcome(planned, outcomes, findings), analyses
    )


def _ops(per_run: pd.DataFrame) -> pd.DataFrame:
    """By `op`, the costliest first. An op that only some runs have weighs that much less in `share`."""
    groups = per_run.assign(per_call_us=per_run["time_us"] / per_run["calls"]).groupby("op")
    ops = groups[[*OP, "op_type", "engine"]].first().join(groups[["calls", "per_call_us"]].median())
    ops = ops.join(over_runs(per_run, ["op"]).set_index("op"))
    weight = ops["time_us"] * ops["runs"]
    return ops.assign(share=weight / weight.sum()).sort_values("share", ascending=False, kind="stable")


def _pipes(per_run: pd.DataFrame, ops: pd.DataFrame) -> pd.DataFrame:
    names = [pipe for pipe in counters.PIPES if f"ratio:{pipe}" in per_run]
    columns = [f"{kind}:{name}" for kind in ("busy", "ratio") for name in names]
    medians = per_run[["op", *columns]].groupby("op").median().loc[ops.index].to_numpy(float)
    rows = ops[OP].iloc[np.repeat(np.arange(len(ops)), len(names))].reset_index()
    busy, ratio = (half.ravel() for half in np.hsplit(medians, 2))
    return rows.assign(pipe=names * len(ops), busy_us=busy.round(6), ratio=ratio.round(6)).dropna(subset="ratio")


def _bounds(pipes: pd.DataFrame) -> "pd.Series[str]":
    """Each op's busiest pipe. Time decides: a ratio is of its own core's time, however briefly that core ran."""
    ranked = pipes[pipes["ratio"] > 0].sort_values(["busy_us", "ratio"], ascending=False, kind="stable")
    return ranked.drop_duplicates("op").set_index("op")["pipe"].astype("str")


def _samples(per_run: pd.DataFrame, ops: pd.DataFrame, devices: pd.DataFrame) -> pd.DataFrame:
    busy = devices.groupby("run", sort=False)["busy_us"].max(skipna=False).dropna()
    items = ops["op_name"] + (" [" + ops["input_shapes"] + "]").where(ops["input_shapes"] != "", "")
    parts = per_run.sort_values("op", kind="stable")
    totals = pd.DataFrame({"item": TOTAL, "level": "total", "run": busy.index, "time_us": busy.to_numpy()})
    return pd.concat([totals, parts.assign(item=parts["op"].map(items), level="part")[SAMPLES]], ignore_index=True)


def _unlike_or_noisy(samples: pd.DataFrame) -> list[Problem]:
    """The typical op may be steady while one big op upsets the total, so both are looked at. A run is named once."""
    found = [problem for _, level in samples.groupby("level") for problem in quality_warnings(level, [])]
    return list({problem.run: problem for problem in found}.values())


def _other_work(devices: pd.DataFrame) -> Iterator[Problem]:
    launches = devices.groupby("run", sort=False)["launches"].sum()
    if launches.max() > (1 + OTHER_WORK) * launches.min():
        yield Problem(
            "warning",
            f"the runs did different work: {launches.idxmin()} has {plural(int(launches.min()), 'launch')} and "
            f"{launches.idxmax()} has {launches.max():,}. Times are totals per run, so pool only captures of the same "
            "steps.",
        )


def _noisy_launches(per_run: pd.DataFrame) -> Iterator[Problem]:
    """With a single run there is no spread between runs to warn of, but launches of one op should still agree."""
    compute = per_run.dropna(subset="spread")
    noisy = compute[(compute["spread"] > NOISY_SPREAD) & (compute["calls"] >= NOISY_CALLS)]
    if per_run["run"].nunique() == 1 and noisy["time_us"].sum() > compute["time_us"].sum() / 2:
        worst = noisy.iloc[noisy["time_us"].argmax()]
        yield Problem(
            "warning",
            f"timings are too noisy to rank closely: launches of {worst['op_name'][:80]} vary by "
            f"{worst['spread']:.0%}. Unless its inputs vary, warm up before the capture and take more runs.",
        )
