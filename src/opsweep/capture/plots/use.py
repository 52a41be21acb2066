"""Figures of how well the chip is used: the roofline, the time per pipe, and the balance between cores."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from opsweep import figures
from opsweep.capture.plots import NO_DATA
from opsweep.figures import Chart
from opsweep.section import shorten

MAX_POINTS, MAX_NAMED = 300, 4
SMALLEST = 1e-4  # of the largest op's bytes
NAMED_FINDINGS = ("slow matmul", "low bandwidth")
ROOF: dict[str, Any] = {"color": "#444444", "linewidth": 1.1}
NAME: dict[str, Any] = {"textcoords": "offset points", "color": figures.RED, "fontsize": 7.5, "in_layout": False}


class Roofs(NamedTuple):
    """Each may be NaN. Without a peak, the memory's roof is the bandwidth `reached`, by which the advice judges too."""

    tflops: float
    gb_per_s: float
    reached: float


def roofline(chart: Chart, ops: pd.DataFrame, advice: pd.DataFrame, roofs: Roofs) -> str:
    """Matmuls under the roofs of arithmetic and bandwidth, and the ops that only move data."""
    rated = ops[ops["gb_per_s"] > 0]
    titles = rated["op_name"] + " [" + rated["input_shapes"] + "]"
    slow = titles.isin(advice["subject"][advice["finding"].isin(NAMED_FINDINGS)])
    rated = rated.assign(slow=slow, mb=rated["gb_per_s"] * rated["per_call_us"] / 1000)
    matmuls, movers = rated[rated["tflops"] > 0], rated[~rated["op_type"].str.contains("(?i)matmul|gemm")]
    small = movers["mb"] < SMALLEST * movers["mb"].max()
    movers = movers[~small]
    groups = [(draw, rows) for draw, rows in ((_matmuls, matmuls), (_movers, movers)) if len(rows)]
    if not groups:
        return chart.blank(NO_DATA)
    roofs = roofs if roofs.reached > 0 else roofs._replace(reached=rated["gb_per_s"].max())
    panels = chart.panels("How near each op comes to the limits", 3.3, len(groups), 2)
    for axes, (draw, rows) in zip(panels, groups, strict=True):
        draw(axes, rows.head(MAX_POINTS), roofs)
        axes.grid()
        figures.plain_log_ticks(axes.xaxis)
    caption = "A dot is an op whose shapes and types give its work, and its area is its share of op time."
    if slow.any():
        caption += " Orange ones are in the advice."
    caption += " Tensors that stay in the cache can exceed the memory's bandwidth."
    caption += figures.scope(MAX_POINTS, max(len(matmuls), len(movers)), "Each panel has at most its {} costliest ops.")
    return f"{caption} Ops that move very little are left out." if small.any() else caption


def _matmuls(axes: Axes, ops: pd.DataFrame, roofs: Roofs) -> None:
    intensity, best = 1000 * ops["tflops"] / ops["gb_per_s"], ops["tflops"].max()
    bandwidth, whose = (roofs.gb_per_s, "peak") if roofs.gb_per_s > 0 else (roofs.reached, "large ops reach")
    top = np.fmax(best, roofs.tflops)
    ridge = 1000 * top / bandwidth
    left, right = min(intensity.min(), 1000 * best / bandwidth) / 2, 2 * max(intensity.max(), ridge)
    axes.loglog([left, ridge], [left * bandwidth / 1000, top], ":", label=f"{whose}: {bandwidth:,.0f} GB/s", **ROOF)
    for tflops, name, style in ((roofs.tflops, "16-bit peak", "-"), (best, "best here", "--")):
        if tflops > 0:
            ends = [1000 * tflops / bandwidth, right]
            axes.plot(ends, [tflops, tflops], style, label=f"{name}: {tflops:.3g} TFLOPS", **ROOF)
    axes.set(xlim=(left, right), ylim=(min(ops["tflops"].min(), top / 4) / 2.5, 1.4 * top))
    axes.set(title="Matmuls", xlabel="operations per byte of inputs and outputs", ylabel="TFLOPS")
    _dots(axes, ops, intensity, ops["tflops"])
    figures.plain_log_ticks(axes.yaxis)


def _movers(axes: Axes, ops: pd.DataFrame, roofs: Roofs) -> None:
    if roofs.gb_per_s > 0:
        axes.axhline(roofs.gb_per_s, label=f"peak: {roofs.gb_per_s:,.0f} GB/s", linestyle=":", **ROOF)
    axes.set(xscale="log", xlim=(ops["mb"].min() / 3, ops["mb"].max() * 3))
    axes.set(ylim=(0, 1.12 * np.fmax(ops["gb_per_s"].max(), roofs.gb_per_s)))
    axes.set(title="Ops that move data", xlabel="MB read and written by a call", ylabel="GB/s")
    _dots(axes, ops, ops["mb"], ops["gb_per_s"])


def _dots(axes: Axes, ops: pd.DataFrame, x: "pd.Series[float]", y: "pd.Series[float]") -> None:
    colours = np.where(ops["slow"], figures.RED, figures.BLUE)
    axes.scatter(x, y, np.maximum(6, 300 * ops["share"] / ops["share"].max()), colours, alpha=0.55, linewidths=0)
    for _, op in ops.assign(x=x, y=y)[ops["slow"]].head(MAX_NAMED).iterrows():
        side = "right" if op["x"] ** 2 > np.prod(axes.get_xlim()) else "left"
        name = f"{op['op_type']} [{shorten(op['input_shapes'], 26)}]"
        axes.annotate(name, (op["x"], op["y"]), (0, -15), ha=side, **NAME)


def pipe_time(chart: Chart, totals: pd.DataFrame) -> str:
    shown = totals[totals["busy_us"] > 0]
    if shown.empty:
        return chart.blank(NO_DATA)
    axes, rows = chart.rows("Time per pipe, over all ops", list(shown["pipe"]), row_in=0.27), np.arange(len(shown))
    figures.bars(axes, shown["busy_us"], rows - 0.19, height=0.36, color=figures.BLUE, label="the pipe is busy")
    figures.bars(
        axes, shown["bound_us"], rows + 0.19, height=0.36, color=figures.ORANGE, label="ops that it bounds run"
    )
    figures.time_axis(axes.xaxis, "time per run, over all calls and devices")
    return "Pipes work side by side, so their busy times overlap. An op counts for its busiest pipe only."


def core_balance(chart: Chart, cores: pd.DataFrame) -> str:
    """The launch that has the slowest core of all."""
    timed = cores.dropna(subset="time_us")
    if len(timed) < 2:
        return chart.blank(NO_DATA)
    keys = ["run", "device", "op_name", "launch"]
    slowest = timed.iloc[timed["time_us"].argmax()]
    shown = timed[(timed[keys] == slowest[keys]).all(axis=1)].sort_values(["engine", "block", "core"])
    shown = shown.assign(place=np.arange(len(shown)))
    axes = chart.axes("How long each core runs", 2.3)
    for engine, own in shown.groupby("engine"):
        colour = figures.BLUE if engine == "vector" else figures.ORANGE
        axes.bar(own["place"], own["time_us"], 0.8, color=colour, label=f"{len(own)} {engine} cores")
    ticks = shown.drop_duplicates(["engine", "block"]).iloc[:: len(shown) // 40 + 1]
    axes.set_xticks(ticks["place"], [f"{block:g}" for block in ticks["block"]])
    axes.set_xlabel("block")
    figures.time_axis(axes.yaxis, "time")
    axes.grid(axis="y")
    return f"Each core of one launch of {shorten(slowest['op_name'], 80)}. The slowest sets its time."
