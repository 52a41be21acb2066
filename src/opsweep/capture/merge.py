"""The merge_captures step: pool a study's runs, op by op."""

from collections.abc import Mapping, Sequence
from types import SimpleNamespace

import pandas as pd

from opsweep.capture.advice.rank import pool_advice
from opsweep.capture.device.tasks import KIND, OP, TENSORS
from opsweep.capture.host.tables import OP_PLACE
from opsweep.capture.kind import KIND as CAPTURE
from opsweep.capture.ops.pipes import pipe_totals, pool_pipes, slowest_pipes
from opsweep.capture.ops.work import SIZES
from opsweep.capture.runs.repeats import noisy_launches, repeats, unlike_runs
from opsweep.capture.samples import pool_samples
from opsweep.capture.timeline import write_trace
from opsweep.memory.merge import write_memory
from opsweep.runs.analysis import Analysis, stack
from opsweep.runs.model import StudyPlan
from opsweep.runs.outcome import study_outcome
from opsweep.runs.quality import mixed_origins
from opsweep.stats import over_runs
from opsweep.workflow.merge import Sampled

# The tables that are the runs' own, one below the other.
STACKED = (
    *("op_types", "gaps", "communication", "step_times", "cores", "allocations"),
    *("framework_ops", "modules", "kernel_lines", "idle_causes", "idle_lines"),
)
TABLES = (*STACKED, "devices", "type_totals", "ops", "pipes", "pipe_totals", "advice", "timeline")


class Merged(SimpleNamespace):
    """TABLES, named like their files, the `samples`, the `ledger`, and the `analyses` with the merge's exclusions."""


def merge_captures(planned: StudyPlan, analyses: Sequence[Analysis]) -> Merged | Sampled:
    analyses = repeats(analyses)
    outcomes = [analysis.outcome for analysis in analyses]
    samples, devices = pool_samples(analyses), stack(analyses, "devices")
    findings = [*mixed_origins(outcomes), *unlike_runs(samples, devices)]
    if planned.samples_only:
        return Sampled(samples, study_outcome(planned, outcomes, findings))

    tables = {name: stack(analyses, name) for name in STACKED}
    if len(devices):
        per_run, middle = stack(analyses, "ops"), middle_run(devices)
        per_run["op"] = per_run.groupby(OP).ngroup()
        ops = _ops(per_run)
        pipes = pool_pipes(per_run, ops[OP])
        ops["bound"] = slowest_pipes(pipes).reindex(ops.index, fill_value="")
        findings += noisy_launches(per_run)
        tables |= {
            "devices": devices,
            "ops": ops,
            "pipes": pipes,
            "pipe_totals": pipe_totals(pipes, ops),
            "type_totals": _type_totals(tables["op_types"]),
            "advice": pool_advice(stack(analyses, "advice"), devices["run"].nunique()),
            "timeline": stack([one for one in analyses if one.outcome.run == middle], "timeline"),
        }
    for name in TABLES:
        columns = CAPTURE.columns(f"{name}.csv")
        tables[name] = tables[name][columns] if len(tables.get(name, ())) else pd.DataFrame(columns=columns)
    return Merged(samples=samples, ledger=study_outcome(planned, outcomes, findings), analyses=analyses, **tables)


def write_files(merged: Merged, files: Mapping[str, str], label: str) -> None:
    """The results that are not among TABLES."""
    write_memory(merged.analyses, files["memory"], files["npu_mem"], files["memory_curves"])
    write_trace(merged.timeline, files["trace"], label)


def middle_run(devices: pd.DataFrame) -> str:
    """The run whose longest device has the middle span. The timeline and the answer are of this one."""
    spans = devices.assign(us=devices["span_us"].fillna(devices["busy_us"])).groupby("run", sort=False)["us"].max()
    ranked = (spans.dropna() if spans.notna().any() else spans).sort_values(kind="stable")
    return str(ranked.index[(len(ranked) - 1) // 2])


def _type_totals(op_types: pd.DataFrame) -> pd.DataFrame:
    """Each op type over all runs and devices, the costliest first."""
    types = op_types.groupby(KIND, as_index=False).agg(
        {"count": "sum", "total_us": "sum", "min_us": "min", "max_us": "max"}
    )
    return types.assign(share=types["total_us"] / (types["total_us"].sum() or 1)).sort_values("share", ascending=False)


def _ops(per_run: pd.DataFrame) -> pd.DataFrame:
    """By `op`, the costliest first. An op that only some runs have weighs that much less in `share`."""
    timed_us = per_run["per_call_us"].where(per_run["per_call_us"] > 0)
    rates = {"tflops": per_run["flop"] / timed_us / 1e6, "gb_per_s": per_run["bytes"] / timed_us / 1e3}
    rates["peak_share"] = per_run["peak_us"] / timed_us
    groups = per_run.assign(**rates).groupby("op")
    medians = groups[["calls", "per_call_us", "wall_us", "groups", "blocks", *rates]].median()
    firsts = groups[[*OP, *KIND, *TENSORS, *SIZES, *OP_PLACE, "modules"]].first()
    medians = medians.round(dict.fromkeys(("blocks", *rates), 6))
    ops = pd.concat([firsts, medians, over_runs(per_run, ["op"]).set_index("op")], axis=1)
    weight = ops["time_us"] * ops["runs"]
    return ops.assign(share=weight / (weight.sum() or 1)).sort_values("share", ascending=False, kind="stable")
