"""A comparison's figures."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from opsweep import figures, records
from opsweep.compare.config import CompareSettings
from opsweep.config.study import Study
from opsweep.evidence.answer import leading
from opsweep.evidence.checked import KEY
from opsweep.evidence.gate import CHANGED
from opsweep.evidence.words import STATES, added_of, percent, titled, two_lines
from opsweep.figures import Chart
from opsweep.problems import plural
from opsweep.runs.outcome import StudyOutcome
from opsweep.samples import MICROSECONDS
from opsweep.section import Section
from opsweep.study_page import Page
from opsweep.tables.write import read_result

MAX_DRAWN = {"total": 18, "type": 8, "module": 6, "part": 12}
NAME_WIDTH = 56
# Colour and marker, in drawing order.
MARKS = {
    "inconclusive": (figures.GREY, "o"),
    "same": (figures.GREEN, "s"),
    **dict.fromkeys(("smaller", "faster"), (figures.BLUE, "v")),
    **dict.fromkeys(("larger", "slower"), (figures.RED, "^")),
}
NUMBERS = ("baseline_us", "ratio", "low", "high", "added")


def plot_study(study: Study, files: Mapping[str, str], outputs: Mapping[str, str]) -> Section:
    label, threshold = records.load(StudyOutcome, files["ledger"]).label(study), study.typed(CompareSettings).threshold
    table = titled(read_result(files["comparison"], [*KEY, "verdict"]).astype(dict.fromkeys(NUMBERS, float)))
    page = Page(files, outputs, label)
    page.figure("changes", _changes, table, threshold)
    page.figure("all_items", _all_items, table[(table["ratio"] > 0) & table["baseline_us"].notna()], threshold)
    return page.section(records.load(Section, files["answer"]))


def _changes(chart: Chart, table: pd.DataFrame, threshold: float) -> str:
    if table["verdict"].isin(list(STATES)).all():
        return chart.blank("Nothing was compared")
    levels = {level: rows for level in MAX_DRAWN if len(rows := table[table["level"] == level])}
    tops = {level: leading(rows, MAX_DRAWN[level]) for level, rows in levels.items()}
    names = {level: two_lines(list(top["name"]), NAME_WIDTH) for level, top in tops.items()}
    heights = [0.2 + len(own) * (0.34 if any("\n" in name for name in own) else 0.22) for own in names.values()]
    grid = {"height_ratios": heights, "width_ratios": (2, 1)}
    panels = chart.panels("What changed", 0.1 + sum(heights) + 0.55 * len(tops), 2 * len(tops), 2, **grid)
    for ratios, times, (level, top) in zip(panels[::2], panels[1::2], tops.items(), strict=True):
        figures.name_rows(ratios, names[level])
        ratios.set_yticklabels(names[level], fontsize=8)
        _ratios(ratios, top, threshold)
        count = plural(len(levels[level]), level)
        ratios.set_title(f"{len(top)} of {count}" if len(top) < len(levels[level]) else count)
        if times is not panels[1]:
            times.sharex(panels[1])
        _added(times, top)
        times.set_ylim(ratios.get_ylim())
    panels[-2].set_xlabel("change (%)")
    return "The candidate against the baseline, with 95% intervals. The tables have the full names."


def _ratios(axes: Axes, rows: pd.DataFrame, threshold: float) -> None:
    rows = rows.reset_index(drop=True)
    drawn = rows[rows["ratio"] > 0]
    figures.whiskers(axes, rows["low"], rows["high"])
    _mark(axes, drawn["ratio"], drawn.index.to_series(), drawn["verdict"], size=6)
    for place, state in enumerate(map(STATES.get, rows["verdict"])):
        if place not in drawn.index:
            axes.text(1, place, f"  {state or 'below the timer step'}", va="center", fontsize=8, color="#555555")
    axes.axvspan(*_band(threshold), color="#eeeeee", zorder=0, label=f"within {percent(threshold)}")
    axes.axvline(1, color="#555555", linewidth=0.8, zorder=1)
    axes.set_xscale("log")
    axes.set_xlim(_limits(drawn, threshold))
    _percent_ticks(axes.xaxis, 5)


def _added(axes: Axes, rows: pd.DataFrame) -> None:
    """What each item added, with a bar if that is a time."""
    colours = [MARKS.get(own, MARKS["inconclusive"])[0] for own in rows["verdict"]]
    figures.bars(axes, rows["added"].where(rows["unit"] == MICROSECONDS), color=colours)
    axes.axvline(0, color="#555555", linewidth=0.8)
    axes.set(title="added", xticks=[], yticks=[], frame_on=False)
    figures.beside_rows(axes, map(added_of, rows["added"], rows["unit"]))


def _all_items(chart: Chart, drawable: pd.DataFrame, threshold: float) -> str:
    drawable = drawable.groupby("level").filter(lambda rows: len(rows) > MAX_DRAWN[rows["level"].iloc[0]])
    if drawable.empty:
        return chart.blank("No items beyond those in changes.png")
    levels = drawable.groupby("level", sort=False)
    panels = chart.panels("Every item", 2.9, len(levels), len(levels), sharey=True)
    for axes, (level, rows) in zip(panels, levels, strict=True):
        _mark(axes, rows["baseline_us"], rows["ratio"], rows["verdict"], size=4 if len(rows) < 2000 else 1.5)
        axes.axhspan(*_band(threshold), color="#eeeeee", zorder=0, label=f"within {percent(threshold)}")
        axes.axhline(1, color="#555555", linewidth=0.8)
        axes.set(xscale="log", yscale="log", title=plural(len(rows), str(level)))
        axes.set_xlim(rows["baseline_us"].min() / 1.2, rows["baseline_us"].max() * 1.2)
        axes.set_xlabel(f"baseline time ({figures.MICROSECONDS})")
        figures.plain_log_ticks(axes.xaxis)
        axes.tick_params(axis="x", labelrotation=45 if len(panels) > 1 else 0)
    panels[0].set(ylim=_limits(drawable[["ratio"]], threshold), ylabel="change in time (%); up is slower")
    _percent_ticks(panels[0].yaxis, 7)
    return "A cloud that sits off zero as a whole points to the machine or to something all items share."


def _mark(axes: Axes, x: "pd.Series[float]", y: "pd.Series[float]", verdicts: "pd.Series[str]", size: float) -> None:
    for verdict, (colour, marker) in MARKS.items():
        if (chosen := verdicts == verdict).any():
            own = max(size, 4) if verdict in CHANGED and chosen.sum() < 2000 else size
            style: dict[str, Any] = {"color": colour, "markersize": own, "label": verdict}
            axes.plot(x[chosen], y[chosen], marker, markeredgewidth=0, rasterized=len(x) > 1000, **style)


def _band(threshold: float) -> tuple[float, float]:
    return 1 / (1 + threshold), 1 + threshold


def _limits(rows: pd.DataFrame, threshold: float) -> tuple[float, float]:
    """Room for every ratio and the threshold. An interval may run off the edge rather than squeeze them all."""
    logs = np.log([*rows["ratio"].agg(["min", "max"]).dropna(), *_band(threshold), 0.99, 1.01])
    span, ends = np.ptp(logs), np.log(rows.filter(["ratio", "low", "high"]).to_numpy())
    low = np.clip(np.nanmin(ends, initial=0), logs.min() - span, logs.min())
    high = np.clip(np.nanmax(ends, initial=0), logs.max(), logs.max() + span)
    return np.exp(low - 0.05 * span), np.exp(high + 0.05 * span)


def _percent_ticks(axis: Axis, most: int) -> None:
    """Ratios lie on a log scale, so that twice as slow is as far out as twice as fast."""
    low, high = axis.get_view_interval()
    if high / low < 3:
        axis.set_major_locator(ticker.MaxNLocator(most, steps=[1, 2, 5, 10]))
    else:
        axis.set_major_locator(ticker.LogLocator(2 if high / low < 1000 else 10, numticks=most + 1))
    axis.set_major_formatter(lambda ratio, _: f"{round(100 * (ratio - 1), 4):+z,.10g}%".replace("+0%", "0"))
    axis.set_minor_locator(ticker.NullLocator())
