"""A sweep's figures and its section of the report."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from opsweep import figures
from opsweep.config.study import Study
from opsweep.figures import BLUE, GREY, MICROSECONDS, ORANGE
from opsweep.problems import plural
from opsweep.runs.files import natural
from opsweep.section import Picture, Section, duration, shorten
from opsweep.sweep.tilings import describe, shape_columns
from opsweep.tables.tabulate import tabulate
from opsweep.tables.write import read_result

MAX_SHAPES, MAX_PANELS, MAX_TILINGS, MAX_PARAMETERS, MAX_VALUES = 30, 4, 8, 9, 16
NOTES = (
    "A tiling's time is the median over its cycles, then {devices}, then the median over runs.",
    "Contenders are the tilings that the data cannot tell from the winner. Intervals are 95% and include drift between "
    "runs, which slows all tilings alike, so two can overlap and still be told apart.",
)
ONE_RUN = "With a single run, an interval shows launch-to-launch noise only. Another run may fall outside it."


def plot_sweep(study: Study, timings_csv: str, best_csv: str, png: Mapping[str, str]) -> Section:
    """`png` has the paths of `best_times`, `parameter_effects` and `top_tilings`."""
    columns = list(read_result(timings_csv, rows=0).columns)
    described = columns[: columns.index("time_us")]
    timings, best = read_result(timings_csv, described), read_result(best_csv, described)
    if timings.empty:
        for name in ("best_times", "parameter_effects", "top_tilings"):
            figures.no_data(png[name], "No usable runs")
        return Section("No usable runs.")
    shape = shape_columns(described, study.settings.get("shape", ()))
    telling = [name for name in shape if best[name].nunique() > 1 or name in ("M", "K", "N")] or shape
    parameters = [name for name in described if name not in shape]
    varied = [name for name in parameters if timings[name].nunique() > 1]
    shapes, best_shapes = describe(timings[telling]), describe(best[telling])
    pictures = [
        _best_times(png["best_times"], study.label, best, best_shapes),
        _parameter_effects(png["parameter_effects"], study.label, timings, shapes, varied),
        _top_tilings(png["top_tilings"], study.label, timings, shapes, varied or parameters),
    ]
    by_shape_and_time = np.lexsort((timings["time_us"], pd.factorize(shapes)[0]))
    contenders = timings.iloc[by_shape_and_time].loc[lambda rows: rows["contender"]].drop(columns="contender")
    own_names = {name: name for name in described}
    devices = "the mean over devices" if study.settings["rank_by"] == "mean" else "the slowest device"
    return Section(
        answer=_answer(best, best_shapes, describe(best[varied or parameters]), len(timings)),
        pictures=tuple(filter(None, pictures)),
        tables=(
            tabulate("Best tiling of each shape", _numeric(best.drop(columns="contender")), best_csv, (), own_names),
            tabulate("Contenders", _numeric(contenders), timings_csv, (), own_names),
        ),
        notes=(NOTES[0].format(devices=devices), NOTES[1], *([ONE_RUN] if (best["runs"] == 1).any() else [])),
    )


def _answer(best: pd.DataFrame, shapes: "pd.Series[str]", winners: "pd.Series[str]", tilings: int) -> str:
    if tilings == len(best):
        fastest, slowest = duration(best["time_us"].min()), duration(best["time_us"].max())
        span = fastest if len(best) == 1 else f"from {fastest} to {slowest}"
        return f"{plural(len(best), 'shape')} with one tiling each, so there is nothing to rank. A launch takes {span}."
    top = int(best["speedup"].to_numpy().argmax())
    rivals = int(best["contenders"].iloc[top]) - 1
    finding = (
        f"{shorten(winners.iloc[top], 140)} is fastest at {duration(best['time_us'].iloc[top])}, "
        f"{best['speedup'].iloc[top]:.2f} times as fast as the median tiling"
        + (f"; {plural(rivals, 'other')} cannot be told from it." if rivals else ", and stands clear of the rest.")
    )
    if len(best) == 1:
        return f"Of {plural(tilings, 'tiling')} for {shorten(shapes.iloc[0], 80)}, {finding}"
    return (
        f"Over {plural(len(best), 'shape')}, the best tiling is typically {best['speedup'].median():.2f} times as fast "
        f"as the median one. The gain is largest for {shorten(shapes.iloc[top], 80)}, where {finding}"
    )


def _numeric(frame: pd.DataFrame) -> pd.DataFrame:
    """Whole-number columns as numbers, so that the page aligns and sorts them as such."""
    text = frame.select_dtypes(exclude=["number", "bool"])
    return frame.astype({name: int for name, cells in text.items() if cells.str.fullmatch(r"0|[1-9][0-9]{0,14}").all()})


def _best_times(png: str, label: str, best: pd.DataFrame, shapes: "pd.Series[str]") -> Picture:
    shown = best.nlargest(MAX_SHAPES, "time_us")
    rows, median = np.arange(len(shown)), shown["time_us"] * shown["speedup"]
    with figures.figure(png, "Best time per shape", label, figures.rows_height(len(shown)) + 0.3) as canvas:
        axes = canvas.subplots()
        axes.barh(rows, shown["time_us"], 0.62, color=figures.SKY, label="best tiling, with its 95% interval")
        figures.whiskers(axes, shown["low_us"], shown["high_us"])
        axes.plot(median, rows, "D", color=figures.RED, markersize=5, label="median tiling")
        figures.name_rows(axes, list(shapes[shown.index]), 60)
        axes.set_xlabel(f"time ({MICROSECONDS})")
        axes.set_xlim(0, min(axes.get_xlim()[1], 1.5 * median.max()))
        if shown["time_us"].max() > 50 * shown["time_us"].min():
            axes.set(xscale="log", xlim=(shown["time_us"].min() / 2, 1.5 * median.max()))
            figures.plain_log_ticks(axes.xaxis)
        canvas.legend(loc="outside lower right", ncols=2)
    scope = f" The {len(shown)} slowest of {len(best):,} shapes are shown." if len(shown) < len(best) else ""
    return Picture(png, f"The gap between a bar and its diamond is what tuning gains.{scope}")


def _parameter_effects(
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


def _top_tilings(
    png: str, label: str, timings: pd.DataFrame, shapes: "pd.Series[str]", parameters: Sequence[str]
) -> Picture:
    slowest = timings["time_us"].groupby(shapes, sort=False).min().nlargest(MAX_PANELS).index
    tops = [timings[shapes == shape].nsmallest(MAX_TILINGS, "time_us") for shape in slowest]
    height = 0.9 + sum(0.65 + 0.19 * max(2, len(top)) for top in tops)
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
        panels[-1].set_xlabel(f"time ({MICROSECONDS})")
        canvas.legend(*panels[0].get_legend_handles_labels(), loc="outside lower right", ncols=2)
    count = shapes.nunique()
    scope = f" The {len(tops)} slowest of {count:,} shapes are shown." if len(tops) < count else ""
    return Picture(png, f"Each shape's fastest tilings, with 95% intervals.{scope}")
