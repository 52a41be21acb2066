"""The merge_captures step: pool a study's runs, op by op."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import pandas as pd

from opsweep.capture.advice.rank import pool_advice
from opsweep.capture.idle import GAPS
from opsweep.capture.pipes import pipe_totals, pool_pipes, slowest_pipes
from opsweep.capture.tally import STEP_TIMES
from opsweep.capture.tasks import KIND, OP, TENSORS
from opsweep.capture.waiting import COMMUNICATION
from opsweep.problems import Problem, plural
from opsweep.runs.analysis import Analysis, stack
from opsweep.runs.copies import Evidence, independent
from opsweep.runs.model import StudyPlan
from opsweep.runs.outcome import StudyOutcome, study_outcome
from opsweep.runs.quality import mixed_origins, odd_ones_out, quality_warnings
from opsweep.stats import over_runs

OP_TYPES = ["device", "op_type", "engine", "count", "total_us", "min_us", "mean_us", "max_us"]
OPS = [
    "op_name", "input_shapes", "calls", "time_us", "low_us", "high_us", "share", "bound", "per_call_us", *KIND, "runs",
    "input_types", "wall_us", "tflops", "gb_per_s", "groups", "blocks", *TENSORS,
]  # fmt: skip
PIPES = ["op_name", "input_shapes", "pipe", "busy_us", "ratio", "input_types"]
PIPE_TOTALS = ["pipe", "busy_us", "share", "bound_us"]
DEVICES = [
    "device", "compute_us", "communication_us", "overlap_us", "idle_us", "busy_us", "span_us",
    "launches", "lags", "lag_us", "lag_reason", "repeated_rows", "clock_mhz", "rated_mhz", "peak_tflops",
]  # fmt: skip
CORES = ["device", "op_name", "launch", "block", "core", "engine", "time_us"]
SAMPLES = ["item", "level", "run", "time_us"]
# The tables that are the runs' own, one below the other.
STACKED = {
    "op_types": OP_TYPES,
    "devices": DEVICES,
    "gaps": GAPS,
    "communication": COMMUNICATION,
    "step_times": STEP_TIMES,
    "cores": CORES,
}
TABLES = (*STACKED, "type_totals", "ops", "pipes", "pipe_totals", "advice")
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
    advice: pd.DataFrame = field(default_factory=pd.DataFrame)
    gaps: pd.DataFrame = field(default_factory=pd.DataFrame)
    communication: pd.DataFrame = field(default_factory=pd.DataFrame)
    pipe_totals: pd.DataFrame = field(default_factory=pd.DataFrame)
    type_totals: pd.DataFrame = field(default_factory=pd.DataFrame)
    step_times: pd.DataFrame = field(default_factory=pd.DataFrame)
    cores: pd.DataFrame = field(default_factory=pd.DataFrame)


def merge_captures(planned: StudyPlan, analyses: Sequence[Analysis]) -> Merged:
    analyses = _repeats(analyses)
    outcomes = [analysis.outcome for analysis in analyses]
    tables = {name: stack(analyses, name, columns)[["run", *columns]] for name, columns in STACKED.items()}
    per_run, devices = stack(analyses, "ops"), tables["devices"]
    samples, findings = _samples(per_run, devices), mixed_origins(outcomes)
    if per_run.empty:
        ops, pipes, totals = (pd.DataFrame(columns=columns) for columns in (OPS, PIPES, PIPE_TOTALS))
    else:
        per_run["op"] = per_run.groupby(OP).ngroup()
        ops = _ops(per_run)
        pipes = pool_pipes(per_run, ops[OP])
        ops["bound"] = slowest_pipes(pipes).reindex(ops.index, fill_value="")
        totals = pipe_totals(pipes, ops)
        findings += [*_unlike_runs(samples, devices), *_noisy_launches(per_run)]
    return Merged(
        ops=ops[OPS],
        pipes=pipes[PIPES],
        pipe_totals=totals[PIPE_TOTALS],
        type_totals=type_totals(tables["op_types"]),
        advice=pool_advice(stack(analyses, "advice"), devices["run"].nunique()),
        samples=samples,
        ledger=study_outcome(planned, outcomes, findings),
        analyses=analyses,
        **tables,
    )


def samples_of(planned: StudyPlan, analyses: Sequence[Analysis]) -> tuple[pd.DataFrame, StudyOutcome]:
    """All that a comparison needs of the merge: the samples, and what became of each run."""
    analyses = _repeats(analyses)
    outcomes, devices = [analysis.outcome for analysis in analyses], stack(analyses, "devices")
    samples = _samples(stack(analyses, "ops"), devices)
    findings = [*mixed_origins(outcomes), *_unlike_runs(samples, devices)]
    return samples, study_outcome(planned, outcomes, findings)


def type_totals(op_types: pd.DataFrame) -> pd.DataFrame:
    """Each op type over all runs and devices, the costliest first."""
    types = op_types.groupby(KIND, as_index=False).agg(
        {"count": "sum", "total_us": "sum", "min_us": "min", "max_us": "max"}
    )
    return types.assign(share=types["total_us"] / (types["total_us"].sum() or 1)).sort_values("share", ascending=False)


def _repeats(analyses: Sequence[Analysis]) -> list[Analysis]:
    """With those excluded that are copies, further ranks of one job, or of another number of devices."""
    return odd_ones_out(independent(analyses, _evidence), lambda analysis: len(analysis.tables.get("devices", ())))


def _evidence(analysis: Analysis) -> Evidence:
    if "ops" not in analysis.tables:
        return Evidence()
    places = analysis.tables["places"].to_pydict()
    span_ns = (min(places["first_ns"]), max(places["last_ns"])) if all(places["first_ns"]) else None
    devices = frozenset(places["who"] if all(places["who"]) else ())
    return Evidence(analysis.tables["ops"]["time_us"].to_numpy(), span_ns, devices)


def _ops(per_run: pd.DataFrame) -> pd.DataFrame:
    """By `op`, the costliest first. An op that only some runs have weighs that much less in `share`."""
    call_us = per_run["time_us"] / per_run["calls"]
    timed_us = call_us.where(call_us > 0)
    rates = {"tflops": per_run["flop"] / timed_us / 1e6, "gb_per_s": per_run["bytes"] / timed_us / 1e3}
    groups = per_run.assign(per_call_us=call_us, **rates).groupby("op")
    medians = groups[["calls", "per_call_us", "wall_us", "groups", "blocks", *rates]].median()
    ops = groups[[*OP, *KIND, *TENSORS]].first().join(medians.round(dict.fromkeys(("blocks", *rates), 6)))
    ops = ops.join(over_runs(per_run, ["op"]).set_index("op"))
    weight = ops["time_us"] * ops["runs"]
    return ops.assign(share=weight / (weight.sum() or 1)).sort_values("share", ascending=False, kind="stable")


def _samples(per_run: pd.DataFrame, devices: pd.DataFrame) -> pd.DataFrame:
    """An item is an op with any input types, so that one that went from 32 to 16 bits is compared with itself."""
    if per_run.empty:
        return pd.DataFrame(columns=SAMPLES)
    busy = devices.groupby("run", sort=False)["busy_us"].max(skipna=False).dropna()
    totals = pd.DataFrame({"item": TOTAL, "level": "total", "run": busy.index, "time_us": busy.to_numpy()})
    parts = per_run.groupby(["op_name", "input_shapes", "run"], sort=False, as_index=False)[["time_us"]].sum()
    parts = parts.round({"time_us": 3}).sort_values(["op_name", "input_shapes"], kind="stable")
    items = parts["op_name"] + (" [" + parts["input_shapes"] + "]").where(parts["input_shapes"] != "", "")
    return pd.concat([totals, parts.assign(item=items, level="part")[SAMPLES]], ignore_index=True)


def _unlike_runs(samples: pd.DataFrame, devices: pd.DataFrame) -> list[Problem]:
    return [*_unlike_or_noisy(samples), *_other_work(devices)] if devices["run"].nunique() > 1 else []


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
