"""A sweep's figures."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from opsweep import figures
from opsweep.figures import BLUE, GREY, ORANGE
from opsweep.runs.files import natural
from opsweep.section import Picture, shorten
from opsweep.sweep.tilings import describe

MAX_SHAPES, MAX_PANELS, MAX_TILINGS, MAX_PARAMETERS, MAX_VALUES = 30, 4, 8, 9, 16


def best_times(png: str, label: str, best: pd.DataFrame, shapes: "pd.Series[str]") -> Picture:
    shown = best.nlargest(MAX_SHAPES, "time_us")
    rows, median = np.arange(len(shown)), shown["time_us"] * shown["speedup"]
    interval = ", with its 95% interval" if shown["low_us"].notna().any() else ""
    with figures.figure(png, "Best time per shape", label, figures.rows_height(len(shown)) + 0.3) as canvas:
        axes = canvas.subplots()
        axes.barh(rows, shown["time_us"], 0.62, color=figures.SKY, label=f"best tiling{interval}")
        figures.whiskers(axes, shown["low_us"], shown["high_us"])
        axes.plot(median, rows, "D", color=figures.RED, markersize=5, label="median tiling")
        figures.name_rows(axes, list(shapes[shown.index]), 60)
        axes.set_xlim(0, min(axes.get_xlim()[1], 1.5 * median.max()))
        if shown["time_us"].max() > 50 * shown["time_us"].min():
            axes.set(xscale="log", xlim=(shown["time_us"].min() / 2, 1.5 * median.max()))
            figures.plain_log_ticks(axes.xaxis)
        figures.time_axis(axes.xaxis, "time")
        canvas.legend(loc="outside lower right", ncols=2)
    scope = f" The {len(shown)} slowest of {len(best):,} shapes are shown." if len(shown) < len(best) else ""
    return Picture(png, f"The gap between a bar and its diamond is what tuning gains.{scope}")


def parameter_effects(
    png: str, label: str, timings: pd.DataFrame, shapes: "pd.Series[str]", varied: Sequence[str]
) -> Picture | None:
    if not varied:
        figures.no_data(png, "No tiling parameter varies")
        return None
    shape = pd.factorize(shapes)[0]
    loss = 100 * (timings["time_us"] / timings["time_us"].groupby(shape).transform("min") - 1)
    effects = {
        name: loss.groupby([timings[name], shape]).agg(["median", "min"]).groupby(level=0).median() for name in varied
    }
    chosen = sorted(varied, key=lambda name: -np.ptp(effects[name]["median"].to_numpy()))[:MAX_PARAMETERS]
    across = min(3, len(chosen))
    down = math.ceil(len(chosen) / across)
    with figures.figure(png, "Effect of each parameter", label, 0.9 + 2.1 * down) as canvas:
        panels = canvas.subplots(down, across, sharey=True, squeeze=False)
        for axes, name in zip(panels.flat, chosen, strict=False):
            effect = effects[name].nsmallest(MAX_VALUES, "min")
            effect = effect.loc[sorted(effect.index, key=_value_order)]
            places, values = range(len(effect)), [shorten(value, 12) for value in effect.index]
            axes.plot(
                places, effect["median"], "s--", color=ORANGE, markersize=4, label="median tiling with this value"
            )
            axes.plot(places, effect["min"], "o-", color=BLUE, markersize=4, label="best tiling with this value")
            axes.set_xticks(places, values, rotation=60 if sum(map(len, values)) > 24 else 0)
            axes.set_xlabel(shorten(name, 30))
            axes.grid(axis="y")
        for axes in panels.flat[len(chosen) :]:
            axes.set_visible(False)
        for axes in panels[:, 0]:
            axes.set_ylabel("slower than the winner (%)")
        canvas.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside lower right", ncols=2)
    return Picture(
        png, "What fixing a parameter to one value costs, as the median over shapes. The strongest effect is first."
    )


def _value_order(value: str) -> tuple[float, list[str | int]]:
    try:
        return float(value), []
    except ValueError:
        return math.inf, natural(value)


def top_tilings(
    png: str, label: str, timings: pd.DataFrame, shapes: "pd.Series[str]", parameters: Sequence[str]
) -> Picture:
    """Each shape's `timings` are in the order to show them in."""
    slowest = timings["time_us"].groupby(shapes, sort=False).first().nlargest(MAX_PANELS).index
    tops = [timings[shapes == shape].head(MAX_TILINGS) for shape in slowest]
    height = 0.9 + sum(0.8 + 0.19 * max(2, len(top)) for top in tops)
    with figures.figure(png, "The fastest tilings", label, height) as canvas:
        panels = canvas.subplots(len(tops), squeeze=False)[:, 0]
        for axes, shape, top in zip(panels, slowest, tops, strict=True):
            rows, contender = np.arange(len(top)), top["contender"].to_numpy()
            figures.whiskers(axes, top["low_us"], top["high_us"])
            axes.plot(top["time_us"][contender], rows[contender], "o", color=BLUE, label="contender")
            axes.plot(top["time_us"][~contender], rows[~contender], "s", color=GREY, label="slower than the winner")
            names = describe(top[list(parameters)])
            if names.str.len().max() > 60:
                names = top[list(parameters)].agg(" / ".join, axis=1)
                canvas.supxlabel(shorten("rows: " + " / ".join(parameters), 90), x=0.01, ha="left", fontsize=8)
            figures.name_rows(axes, list(names), 60)
            axes.set_title(shorten(shape, 70))
            figures.time_axis(axes.xaxis, "time")
        canvas.legend(*panels[0].get_legend_handles_labels(), loc="outside lower right", ncols=2)
    count = shapes.nunique()
    scope = f" The {len(tops)} slowest of {count:,} shapes are shown." if len(tops) < count else ""
    intervals = ", with 95% intervals" if any(top["low_us"].notna().any() for top in tops) else ""
    return Picture(png, f"Each shape's winner, then its fastest other tilings{intervals}.{scope}")
