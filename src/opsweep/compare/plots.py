"""A comparison's figures and tables."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from opsweep import figures
from opsweep.changes.words import added_of, two_lines
from opsweep.compare.headline import STATES, Headline, leading, legend, states_of, verdicts_of
from opsweep.problems import plural
from opsweep.section import Picture, Section, Table
from opsweep.tables.tabulate import tabulate
from opsweep.tables.write import read_result

MAX_DRAWN = {"total": 18, "part": 12}
NAME_WIDTH = 56
NO_VERDICT = "one run, no verdict"
# Colour and marker, in drawing order.
MARKS = {
    "": (figures.GREY, "D"),
    "inconclusive": (figures.GREY, "o"),
    "same": (figures.GREEN, "s"),
    "faster": (figures.BLUE, "v"),
    "slower": (figures.RED, "^"),
}
NUMBERS = ("baseline_us", "candidate_us", "ratio", "low", "high", "added_us", "p_adjusted")


def plot_compare(headline: Headline, comparison_csv: str, png: Mapping[str, str]) -> Section:
    """`png` has the paths of `changes` and `all_items`."""
    table = read_result(comparison_csv, ["item", "level", "verdict"]).astype(dict.fromkeys(NUMBERS, float))
    table["verdict"] = verdicts_of(table)
    pictures = [
        _changes(png["changes"], headline, table),
        _all_items(png["all_items"], headline, table[table["ratio"] > 0]),
    ]
    return Section(
        answer=headline.answer,
        pictures=tuple(filter(None, pictures)),
        tables=tuple(_table(str(level), rows, comparison_csv) for level, rows in table.groupby("level", sort=False)),
        notes=legend(headline.threshold) if table["p_adjusted"].notna().any() else (),
    )


def _table(level: str, rows: pd.DataFrame, file: str) -> Table:
    shown = rows[["item", "verdict", "baseline_us", "candidate_us", "added_us"]].assign(
        change=rows["ratio"] - 1,
        low=rows["low"] - 1,
        high=rows["high"] - 1,
        runs=rows["baseline_runs"].astype("str") + " / " + rows["candidate_runs"].astype("str"),
    )
    return tabulate(f"{level.capitalize()}s", shown, file, percent=("change", "low", "high"))


def _changes(png: str, headline: Headline, table: pd.DataFrame) -> Picture | None:
    if table["verdict"].isin(list(STATES)).all():
        figures.no_data(png, "Nothing was compared")
        return None
    levels = {str(level): rows for level, rows in table.groupby("level", sort=False)}
    tops = {level: leading(rows, MAX_DRAWN[level]) for level, rows in levels.items()}
    names = {level: two_lines(list(top["item"]), NAME_WIDTH) for level, top in tops.items()}
    heights = [0.2 + len(own) * (0.34 if any("\n" in name for name in own) else 0.22) for own in names.values()]
    with figures.figure(png, "What changed", headline.label, 1.0 + sum(heights) + 0.55 * len(tops)) as canvas:
        panels = canvas.subplots(len(tops), 2, squeeze=False, height_ratios=heights, width_ratios=(2, 1))
        for (ratios, times), (level, top) in zip(panels, tops.items(), strict=True):
            figures.name_rows(ratios, names[level])
            ratios.set_yticklabels(names[level], fontsize=8)
            _ratios(ratios, top, headline)
            count = plural(len(levels[level]), level)
            ratios.set_title(f"{len(top)} of {count}" if len(top) < len(levels[level]) else count)
            _added(times, top)
            times.set_ylim(ratios.get_ylim())
        panels[-1, 0].set_xlabel("change in time (%); right is slower")
        _legend(canvas)
    cut = " The tables have the full names." if any(names[level] != list(tops[level]["item"]) for level in tops) else ""
    intervals = ", with 95% intervals" if any(top["low"].notna().any() for top in tops.values()) else ""
    order = " Parts go by the time that they lost or gained." if "part" in tops else ""
    return Picture(png, f"The candidate against the baseline{intervals}.{order}{cut}")


def _ratios(axes: Axes, rows: pd.DataFrame, headline: Headline) -> None:
    rows = rows.reset_index(drop=True)
    drawn = rows[rows["ratio"] > 0]
    figures.whiskers(axes, rows["low"], rows["high"])
    _mark(axes, drawn["ratio"], drawn.index.to_series(), drawn["verdict"], size=6)
    for place, state in enumerate(states_of(rows)):
        if place not in drawn.index:
            axes.text(1, place, f"  {state or 'below the timer step'}", va="center", fontsize=8, color="#555555")
    axes.axvspan(*_band(headline), color="#eeeeee", zorder=0, label=_band_name(headline))
    axes.axvline(1, color="#555555", linewidth=0.8, zorder=1)
    axes.set_xscale("log")
    axes.set_xlim(_limits(drawn, headline))
    _percent_ticks(axes.xaxis, 5)


def _added(axes: Axes, rows: pd.DataFrame) -> None:
    """A bar for the time that each item added, with its value on the right."""
    axes.barh(range(len(rows)), rows["added_us"], 0.6, color=[MARKS.get(own, MARKS[""])[0] for own in rows["verdict"]])
    axes.axvline(0, color="#555555", linewidth=0.8)
    axes.set(title="time added", xticks=[], frame_on=False)
    axes.yaxis.tick_right()
    axes.set_yticks(range(len(rows)), list(map(added_of, rows["added_us"])), fontsize=8)
    axes.tick_params(length=0)


def _all_items(png: str, headline: Headline, drawable: pd.DataFrame) -> Picture | None:
    drawable = drawable.groupby("level").filter(lambda rows: len(rows) > MAX_DRAWN[rows["level"].iloc[0]])
    if drawable.empty:
        figures.no_data(png, "No items beyond those in changes.png")
        return None
    levels = drawable.groupby("level", sort=False)
    with figures.figure(png, "Every item", headline.label, 3.8) as canvas:
        panels = canvas.subplots(1, len(levels), squeeze=False, sharey=True)[0]
        for axes, (level, rows) in zip(panels, levels, strict=True):
            _mark(axes, rows["baseline_us"], rows["ratio"], rows["verdict"], size=4 if len(rows) < 2000 else 1.5)
            axes.axhspan(*_band(headline), color="#eeeeee", zorder=0, label=_band_name(headline))
            axes.axhline(1, color="#555555", linewidth=0.8)
            axes.set(xscale="log", yscale="log", title=plural(len(rows), str(level)))
            axes.set_xlim(rows["baseline_us"].min() / 1.2, rows["baseline_us"].max() * 1.2)
            axes.set_xlabel(f"baseline time ({figures.MICROSECONDS})")
            figures.plain_log_ticks(axes.xaxis)
            axes.tick_params(axis="x", labelrotation=45 if len(panels) > 1 else 0)
        panels[0].set_ylim(_limits(drawable[["ratio"]], headline))
        panels[0].set_ylabel("change in time (%); up is slower")
        _percent_ticks(panels[0].yaxis, 7)
        _legend(canvas)
    return Picture(png, "A cloud that sits off zero as a whole points to the machine or to something all items share.")


def _mark(axes: Axes, x: "pd.Series[float]", y: "pd.Series[float]", verdicts: "pd.Series[str]", size: float) -> None:
    for verdict, (colour, marker) in MARKS.items():
        if (chosen := verdicts == verdict).any():
            rare = verdict in ("slower", "faster") and chosen.sum() < 2000
            style: dict[str, Any] = {
                "color": colour,
                "markersize": max(size, 4) if rare else size,
                "label": verdict or NO_VERDICT,
            }
            axes.plot(x[chosen], y[chosen], marker, markeredgewidth=0, rasterized=len(x) > 1000, **style)


def _band(headline: Headline) -> tuple[float, float]:
    return 1 / (1 + headline.threshold), 1 + headline.threshold


def _band_name(headline: Headline) -> str:
    return f"within {100 * headline.threshold:g}%"


def _limits(rows: pd.DataFrame, headline: Headline) -> tuple[float, float]:
    """Room for every ratio and the threshold. An interval may run off the edge rather than squeeze them all."""
    logs = np.log([*rows["ratio"].agg(["min", "max"]).dropna(), *_band(headline), 0.99, 1.01])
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
    axis.set_major_formatter(ticker.FuncFormatter(lambda ratio, _: _tick(ratio)))
    axis.set_minor_locator(ticker.NullLocator())


def _tick(ratio: float) -> str:
    percent = round(100 * (ratio - 1), 4)
    return f"{percent:+,.10g}%" if percent else "0"


def _legend(canvas: Figure) -> None:
    found = {
        label: handle for axes in canvas.axes for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    labels = sorted(found, key=lambda label: [*reversed(MARKS), label].index(label))
    drawn = canvas.legend([found[label] for label in labels], labels, loc="outside lower right", ncols=len(labels))
    for line in drawn.get_lines():
        line.set_markersize(6)
