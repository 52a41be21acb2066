"""The plot_capture step: a capture study's answer, figures and tables."""

from collections.abc import Mapping

import pandas as pd

from opsweep import figures
from opsweep.capture import plots
from opsweep.config.study import Study
from opsweep.memory.plots import show_memory
from opsweep.section import Section, duration, shorten
from opsweep.tables.tabulate import tabulate
from opsweep.tables.write import read_result

TEXT = ("run", "device", "op_name", "input_shapes", "op_type", "engine", "bound", "pipe", "lag_reason")
OP_COLUMNS = ["op_name", "input_shapes", "calls", "time_us", "low_us", "high_us", "share", "per_call_us", "bound"]
OP_TIME = (
    "An op's time is the sum over its calls on all devices, then the median over runs. Ops on different streams run "
    "at once, so op times can add up to more than the wall time."
)
ONE_RUN = "A single run gives no intervals. Take three or more to see how much the times vary."
PIPE_NAMES = (
    "Pipes: mac multiplies matrices, vec is vector arithmetic, scalar runs control code, mte2 loads from global "
    "memory, mte1 feeds the cube from L1, and mte3 and fixpipe write results. aic_ is a cube core, aiv_ a vector core."
)
NO_PIPES = (
    "These captures have no pipe counters. Take them with --aic-metrics=PipeUtilization to see what bounds an op."
)


def plot_capture(study: Study, files: Mapping[str, str], png: Mapping[str, str]) -> Section:
    """`files` has the paths of the merge's tables and `png` those of the figures, by their names in the rules."""
    ops, op_types, pipes, devices = (read_result(files[name], TEXT) for name in ("ops", "op_types", "pipes", "devices"))
    types = _pooled_types(op_types)
    pictures = {
        "top_ops": plots.top_ops(png["top_ops"], study.label, ops),
        "type_shares": plots.type_shares(png["type_shares"], study.label, types),
        "pipe_use": plots.pipe_use(png["pipe_use"], study.label, ops, pipes),
        "device_time": plots.device_time(png["device_time"], study.label, devices),
    }
    for name in (name for name, picture in pictures.items() if not picture):
        figures.no_data(png[name], "The captures hold no data for this figure")
    section = Section("No usable run holds kernel launches.")
    if len(ops):
        one_run = [ONE_RUN] if devices["run"].nunique() == 1 else []
        section = Section(
            answer=" ".join(filter(None, [_op_sentence(ops), _busy_sentence(devices)])),
            pictures=tuple(filter(None, pictures.values())),
            tables=(
                tabulate("Ops", _whole_calls(ops[OP_COLUMNS]), files["ops"]),
                tabulate("Op types, over all runs and devices", types, files["op_types"]),
                tabulate("Devices", devices.drop(columns=["span_us", "launches", "lags"]), files["devices"]),
            ),
            notes=(OP_TIME, *one_run, PIPE_NAMES if len(pipes) else NO_PIPES),
        )
    return show_memory(section, study.label, files["memory"], files["memory_curves"], png["memory_use"])


def _pooled_types(op_types: pd.DataFrame) -> pd.DataFrame:
    types = op_types.groupby(["op_type", "engine"], as_index=False).agg(
        count=("count", "sum"), total_us=("total_us", "sum"), min_us=("min_us", "min"), max_us=("max_us", "max")
    )
    return types.assign(share=types["total_us"] / types["total_us"].sum()).sort_values("share", ascending=False)


def _whole_calls(ops: pd.DataFrame) -> pd.DataFrame:
    return ops.assign(calls=ops["calls"].round().astype(int))


def _busy_sentence(devices: pd.DataFrame) -> str:
    """Tells of the busiest device of the middle run, so that its figures add up."""
    known = devices[devices.groupby("run")["busy_us"].transform("max", skipna=False).notna()]
    if known.empty:
        return ""
    busiest = known.loc[known.groupby("run")["busy_us"].idxmax()].sort_values("busy_us")
    middle = busiest.iloc[(len(busiest) - 1) // 2]
    sentence = f"The {'busiest ' if len(known) > len(busiest) else ''}device works for {duration(middle['busy_us'])}"
    lost = {"idle": middle["idle_us"], "only communicating": middle["communication_us"] - middle["overlap_us"]}
    span_us = middle["span_us"]
    if notable := [f"{time_us / span_us:.0%} {how}" for how, time_us in lost.items() if time_us > 0.01 * span_us]:
        sentence += f" of {duration(span_us)} ({', '.join(notable)})"
    laggards = known[known["lags"]].groupby(["device", "lag_reason"])["lag_us"].agg(["size", "median"]).reset_index()
    for _, laggard in laggards[laggards["size"] > len(busiest) / 2].iterrows():
        sentence += f"; device {shorten(laggard['device'])} lags by {duration(laggard['median'])}"
        sentence += f" (it {laggard['lag_reason']})"
    return f"{sentence}."


def _op_sentence(ops: pd.DataFrame) -> str:
    top = ops.iloc[0]
    name = shorten(top["op_name"], 70) + (f" [{shorten(top['input_shapes'], 40)}]" if top["input_shapes"] else "")
    bound = f", bound by {top['bound']}" if top["bound"] else ""
    each = f"{duration(top['per_call_us'])} a call{bound}"
    if len(ops) == 1:
        return f"The only op is {name}, at {each}."
    return f"Of {len(ops):,} ops, {name} takes most: {top['share']:.0%} of op time, at {each}."
