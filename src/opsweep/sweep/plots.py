"""A sweep's figures."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from opsweep import figures
from opsweep.figures import BLUE, GREY, ORANGE, RED, Chart
from opsweep.runs.files import natural
from opsweep.section import shorten
from opsweep.sweep.table.tilings import describe

MAX_SHAPES, MAX_PANELS, MAX_TILINGS, MAX_PARAMETERS, MAX_VALUES = 30, 4, 8, 9, 16
SLOWEST = "The {} slowest of {} shapes are shown."


def best_times(chart: Chart, best: pd.DataFrame, shapes: "pd.Series[str]") -> str:
    shown = best.nlargest(MAX_SHAPES, "time_us")
    times = shown["time_us"]
    axes = chart.rows("Best time per shape", list(shapes[shown.index]), 60)
    figures.bars(axes, times, label="best tiling" + figures.with_intervals(shown, ", with its 95% interval"))
    axes.plot(times * shown["speedup"], range(len(shown)), "D", color=RED, markersize=5, label="median tiling")
    figures.time_intervals(axes, shown, "time", log=times.max() > 50 * times.min())
    scope = figures.scope(len(shown), len(best), SLOWEST)
    return f"The gap between a bar and its diamond is what tuning gains.{scope}"


def parameter_effects(chart: Chart, timings: pd.DataFrame, shapes: "pd.Series[str]", varied: Sequence[str]) -> str:
    if not varied:
        return chart.blank("No tiling parameter varies")
    shape = pd.factorize(shapes)[0]
    loss = 100 * (timings["time_us"] / timings["time_us"].groupby(shape).transform("min") - 1)
    effects = {
        name: loss.groupby([timings[name], shape]).agg(["median", "min"]).groupby(level=0).median() for name in varied
    }
    chosen = sorted(varied, key=lambda name: -np.ptp(effects[name]["median"].to_numpy()))[:MAX_PARAMETERS]
    panels = chart.panels("Effect of each parameter", 2.1 * math.ceil(len(chosen) / 3), len(chosen), 3, sharey=True)
    for axes, name in zip(panels, chosen, strict=True):
        effect = effects[name].nsmallest(MAX_VALUES, "min")
        effect = effect.loc[sorted(effect.index, key=_value_order)]
        places, values = range(len(effect)), [shorten(value, 12) for value in effect.index]
        axes.plot(places, effect["median"], "s--", color=ORANGE, markersize=4, label="median tiling with this value")
        axes.plot(places, effect["min"], "o-", color=BLUE, markersize=4, label="best tiling with this value")
        axes.set_xticks(places, values, rotation=60 if sum(map(len, values)) > 24 else 0)
        axes.set_xlabel(shorten(name, 30))
        axes.grid(axis="y")
    for axes in panels[::3]:
        axes.set_ylabel("slower than the winner (%)")
    return "What fixing a parameter to one value costs, as the median over shapes. The strongest effect is first."


def _value_order(value: str) -> tuple[float, list[str | int]]:
    try:
        return float(value), []
    except ValueError:
        return math.inf, natural(value)


def top_tilings(chart: Chart, timings: pd.DataFrame, shapes: "pd.Series[str]", parameters: list[str]) -> str:
    """Each shape's `timings` are in the order to show them in."""
    slowest = timings["time_us"].groupby(shapes, sort=False).first().nlargest(MAX_PANELS).index
    tops = [timings[shapes == shape].head(MAX_TILINGS) for shape in slowest]
    panels = chart.panels("The fastest tilings", sum(0.8 + 0.19 * max(2, len(top)) for top in tops), len(tops))
    key = None
    for axes, shape, top in zip(panels, slowest, tops, strict=True):
        rows, contender = np.arange(len(top)), top["contender"].to_numpy()
        figures.whiskers(axes, top["low_us"], top["high_us"])
        axes.plot(top["time_us"][contender], rows[contender], "o", color=BLUE, label="contender")
        axes.plot(top["time_us"][~contender], rows[~contender], "s", color=GREY, label="slower than the winner")
        names = describe(top[parameters])
        if names.str.len().max() > 60:
            names = top[parameters].agg(" / ".join, axis=1)
            key = shorten("rows: " + " / ".join(parameters), 90)
        figures.name_rows(axes, list(names), 60)
        axes.set_title(shorten(shape, 70))
        figures.time_axis(axes.xaxis, "time")
    chart.legend(panels[0].lines, title=key, title_fontsize=8, alignment="right")
    intervals = figures.with_intervals(pd.concat(tops), ", with 95% intervals")
    scope = figures.scope(len(tops), shapes.nunique(), SLOWEST)
    return f"Each shape's winner, then its fastest other tilings{intervals}.{scope}"
