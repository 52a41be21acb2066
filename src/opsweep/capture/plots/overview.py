"""A capture study's figures. Each shows the top of its table."""

import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter

from opsweep import figures
from opsweep.capture.advice.run import short_name
from opsweep.capture.device.tasks import OP
from opsweep.capture.plots import NO_DATA
from opsweep.figures import LIGHT_GREY, SKY, Chart
from opsweep.msprof.tables.columns import PIPES
from opsweep.problems import plural
from opsweep.runs.files import natural
from opsweep.section import shorten

MAX_OPS, MAX_TYPES, MAX_DEVICES = 20, 12, 32
CORES = {"aic_": "cube", "aiv_": "vector", "": ""}


def top_ops(chart: Chart, ops: pd.DataFrame) -> str:
    shown = ops.head(MAX_OPS)
    axes = chart.rows("The ops that take longest", op_names(shown), 80)
    figures.bars(axes, shown["time_us"])
    figures.time_intervals(axes, shown, "time per run, over all calls and devices")
    figures.beside_rows(axes, [f"{share:.1%}" for share in shown["share"].fillna(0)])
    scope = figures.scope(len(shown), len(ops), f"These {{}} of {{}} ops take {shown['share'].sum():.0%}.")
    return f"Time by op and inputs{figures.with_intervals(shown)}, and each one's share of all op time.{scope}"


def type_shares(chart: Chart, types: pd.DataFrame) -> str:
    """`types` has a row per op type and engine, the costliest first."""
    if len(types) < 2 or (types["op_type"] == "N/A").all():
        return chart.blank(NO_DATA)
    shown, rest = types.head(MAX_TYPES), types["share"].iloc[MAX_TYPES:]
    names = [f"{shorten(kind, 40)} ({engine})" for kind, engine in zip(shown["op_type"], shown["engine"], strict=True)]
    names = [name.replace("N/A (", "type not recorded (").removesuffix(" (N/A)") for name in names]
    shares, colours = list(shown["share"]), [SKY] * len(shown)
    if len(rest):
        names.append(plural(len(rest), "other type"))
        shares.append(rest.sum())
        colours.append(LIGHT_GREY)
    axes = chart.rows("Time by op type", names, 60)
    figures.bars(axes, shares, texts=[f"{share:.1%}" for share in shares], color=colours)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set_xlabel("share of all op time")
    return "Each op type, with the engine that ran it, over all runs and devices."


def pipe_use(chart: Chart, ops: pd.DataFrame, pipes: pd.DataFrame) -> str:
    counted = ops[ops["bound"] != ""]
    shown = counted.head(MAX_OPS)
    if shown.empty:
        return chart.blank(NO_DATA)
    ratios = pipes.merge(shown[OP]).pivot(index=OP, columns="pipe", values="ratio")
    names = [pipe for pipe in PIPES if pipe in ratios]
    grid = ratios.reindex(pd.MultiIndex.from_frame(shown[OP]))[names].to_numpy()
    axes = chart.rows("How busy each pipe is", op_names(shown), 80, row_in=0.26)
    axes.grid(visible=False)
    axes.pcolormesh(
        np.arange(len(names) + 1) - 0.5, np.arange(len(shown) + 1) - 0.5, grid, cmap="Blues", vmin=0, vmax=1.15
    )
    for row, column in np.argwhere(~np.isnan(grid)):
        text, colour = f"{100 * grid[row, column]:.0f}", "white" if grid[row, column] > 0.65 else "black"
        text, weight = (f"[{text}]", "bold") if names[column] == shown["bound"].iloc[row] else (text, "normal")
        axes.text(column, row, text, ha="center", va="center", color=colour, fontweight=weight, in_layout=False)
    headings = [f"{name.removeprefix(PIPES[name])}\n{CORES[PIPES[name]]}".strip() for name in names]
    axes.set_xticks(range(len(names)), headings, fontsize=8)
    axes.set_xlabel("pipe, and its busy time (% of its core's)")
    scope = figures.scope(len(shown), len(counted), "The top {} of {} ops with counters are shown.")
    return f"Brackets mark the pipe that is busy longest, which bounds the op.{scope}"


def device_time(chart: Chart, devices: pd.DataFrame) -> str:
    means = devices.dropna(subset="span_us").groupby("device").mean(numeric_only=True)
    if means.empty:
        return chart.blank(NO_DATA)
    shown = means.loc[sorted(means["compute_us"].nlargest(MAX_DEVICES).index, key=natural)]
    names = [f"device {name}" + (", lags" if share > 0.5 else "") for name, share in shown["lags"].items()]
    axes, left = chart.rows("Where each device's time goes", names), np.zeros(len(shown))
    for name, times, colour in (
        ("compute only", shown["compute_us"] - shown["overlap_us"], figures.BLUE),
        ("both at once", shown["overlap_us"], SKY),
        ("communication only", shown["communication_us"] - shown["overlap_us"], figures.ORANGE),
        ("idle", shown["idle_us"], LIGHT_GREY),
    ):
        figures.bars(axes, times, left=left, color=colour, label=name)
        left += times.to_numpy()
    figures.time_axis(axes.xaxis, "time")
    over = ", as the mean over runs" if devices["run"].nunique() > 1 else ""
    scope = figures.scope(len(shown), len(means), "The {} of {} devices that compute longest are shown.")
    return f"Wall time on each device{over}. Communication includes waiting for other devices.{scope}"


def op_names(ops: pd.DataFrame) -> list[str]:
    """Types show where nothing else tells two ops apart."""
    names = pd.Series([short_name(op, 30, 30) for op in ops.itertuples()], ops.index)
    types = " " + ops["input_types"].str.replace("DT_", "").map(lambda text: shorten(text, 16))
    return list((names + types.where(names.duplicated(keep=False), "")).str.rstrip())
