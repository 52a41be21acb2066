"""The trend figure: the leading items over their tags."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from opsweep import figures, records
from opsweep.config.study import Study
from opsweep.evidence.words import change_of, one_line, two_lines
from opsweep.figures import Chart
from opsweep.history.trends import Overview, Trend
from opsweep.samples import MICROSECONDS
from opsweep.section import Section
from opsweep.study_page import Page

MAX_LABELS = 5
# How many characters fit across the figure, and how many of them a tag may take.
WIDTH, TAG_WIDTH = 104, 20
# The least height of a panel, as a share of the time, so that a steady item looks steady.
LEAST_RANGE = 0.1


def plot_study(study: Study, files: Mapping[str, str], outputs: Mapping[str, str]) -> Section:
    overview = records.load(Overview, files["overview"])
    page = Page(files, outputs, overview.label)
    page.figure("trends", _trends, overview.trends, overview.tags)
    return page.section(overview.section)


def _trends(chart: Chart, trends: Sequence[Trend], tags: Sequence[str]) -> str:
    if not trends:
        return chart.blank("Nothing was followed")
    columns = 2 if len(trends) > 2 else 1
    titles = two_lines([trend.name for trend in trends], WIDTH // columns - len("total: "))
    panels = chart.panels("By tag", 0.2 + 2.1 * math.ceil(len(trends) / columns), len(trends), columns)
    for axes, trend, title in zip(panels, trends, titles, strict=True):
        _panel(axes, trend, tags)
        axes.set_title(f"{trend.level}: {title}", fontsize=9)
        _name_tags(axes, tags, WIDTH // columns)
        axes.tick_params(labelbottom=axes in panels[-columns:])
    return "Each dot is the median of a tag's runs, with any host's offset taken out. No axis starts at 0."


def _panel(axes: Axes, trend: Trend, tags: Sequence[str]) -> None:
    (places,) = np.nonzero(np.isfinite(trend.values))
    times = np.array(trend.values)[places]
    axes.plot(places, times, "o", color="#444444", markersize=3 if len(tags) <= 80 else 1.6, label="a tag")
    for first, last, start, end in trend.lines:
        axes.plot([first - 0.4, last + 0.4], [start, end], color=figures.GREEN, label="level")
    largest = sorted(trend.marks, key=lambda mark: -abs(math.log(mark[3])))[:MAX_LABELS]
    for mark in trend.marks:
        kind, before, after, ratio, worse = mark
        middle, text = (before + after) / 2, change_of(ratio)
        if kind == "step":
            colour, name = (figures.RED, "step, worse") if worse else (figures.BLUE, "step, better")
            text += f" since {one_line(tags[after], 12)}" if len(trend.marks) == 1 else ""
            axes.axvline(middle, color=colour, linestyle="--", linewidth=1, label=name)
        elif kind == "creep":
            colour = figures.PURPLE
            axes.axvspan(before, after, color=colour, alpha=0.12, linewidth=0, label="creep")
        else:
            colour, newest = figures.ORANGE, places >= after
            axes.plot(places[newest], times[newest], "o", color=colour, markersize=6, label="not yet confirmed")
        if mark in largest:
            side = "center" if kind == "creep" else "right" if middle > (len(tags) - 1) / 2 else "left"
            axes.text(middle, 0.98, f" {text} ", color=colour, ha=side, va="top", transform=axes.get_xaxis_transform())
    low, high = (times.min(), times.max()) if len(times) else (0, 1)
    room, centre = max(high - low, LEAST_RANGE * low, 1e-9), (low + high) / 2
    axes.set_ylim(max(centre - 0.62 * room, 0), centre + 0.78 * room)
    axes.set_ylabel(one_line(trend.unit, TAG_WIDTH))
    if trend.unit == MICROSECONDS:
        figures.time_axis(axes.yaxis, "time")
    axes.grid(axis="y")


def _name_tags(axes: Axes, tags: Sequence[str], width: int) -> None:
    """Name as many evenly spaced tags as fit, the newest among them."""
    most = max(width // (min(max(map(len, tags)), TAG_WIDTH) + 4), 1)
    places = range(len(tags) - 1, -1, -math.ceil(len(tags) / most))[::-1]
    axes.set_xticks(places, [one_line(tags[place], TAG_WIDTH) for place in places])
    margin = 0.6 + 0.01 * len(tags)
    axes.set_xlim(-margin, len(tags) - 1 + margin)
