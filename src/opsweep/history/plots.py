"""The trend figure: the leading items over their tags."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from opsweep import figures
from opsweep.changes.words import change_of, printable, two_lines
from opsweep.history.overview import Overview, Trend
from opsweep.section import Picture

MAX_WHISKERS, MAX_LABELS = 80, 5
# How many characters fit across the figure, and how many of them a tag may take.
WIDTH, TAG_WIDTH = 104, 20
# The least height of a panel, as a share of the time, so that a steady item looks steady.
LEAST_RANGE = 0.1


def trends(png: str, overview: Overview) -> Picture | None:
    if not overview.trends:
        figures.no_data(png, "Nothing was followed")
        return None
    columns = 2 if len(overview.trends) > 2 else 1
    rows = math.ceil(len(overview.trends) / columns)
    whiskers = len(overview.tags) <= MAX_WHISKERS
    titles = two_lines([trend.item for trend in overview.trends], WIDTH // columns - len("total: "))
    with figures.figure(png, "Time by tag", overview.label, 1.1 + 2.1 * rows) as canvas:
        for place, (trend, title) in enumerate(zip(overview.trends, titles, strict=True)):
            axes = canvas.add_subplot(rows, columns, place + 1)
            _panel(axes, trend, overview.tags, whiskers)
            axes.set_title(f"{trend.level}: {title}", fontsize=9)
            _name_tags(axes, overview.tags, WIDTH // columns)
            axes.tick_params(labelbottom=place + columns >= len(overview.trends))
        found = {
            name: handle for axes in canvas.axes for handle, name in zip(*axes.get_legend_handles_labels(), strict=True)
        }
        canvas.legend(found.values(), found.keys(), loc="outside lower right", ncols=len(found))
    has_intervals = whiskers and any(np.isfinite(trend.low_us).any() for trend in overview.trends)
    intervals = ", with its 95% interval" if has_intervals else ""
    return Picture(png, f"Each dot is the median of a tag's runs{intervals}. The time axes do not start at zero.")


def _panel(axes: Axes, trend: Trend, tags: Sequence[str], whiskers: bool) -> None:
    places, times = np.array(trend.places), np.array(trend.time_us)
    if whiskers:
        axes.vlines(places, trend.low_us, trend.high_us, color="#cccccc", linewidth=1)
    axes.plot(places, times, "o", color="#444444", markersize=3 if whiskers else 1.6, label="a tag")
    for first, last, start_us, end_us in trend.lines:
        axes.plot([first - 0.4, last + 0.4], [start_us, end_us], color=figures.GREEN, label="level")
    largest = sorted(trend.marks, key=lambda mark: -abs(math.log(mark.ratio)))[:MAX_LABELS]
    for mark in trend.marks:
        middle, text = (mark.before + mark.after) / 2, change_of(mark.ratio)
        if mark.kind == "step":
            colour, name = (figures.RED, "step, slower") if mark.ratio > 1 else (figures.BLUE, "step, faster")
            text += f" since {printable(tags[mark.after], 12)}" if len(trend.marks) == 1 else ""
            axes.axvline(middle, color=colour, linestyle="--", linewidth=1, label=name)
        elif mark.kind == "creep":
            colour = figures.PURPLE
            axes.axvspan(mark.before, mark.after, color=colour, alpha=0.12, linewidth=0, label="creep")
        else:
            colour, newest = figures.ORANGE, places >= mark.after
            axes.plot(places[newest], times[newest], "o", color=colour, markersize=6, label="not yet confirmed")
        if mark in largest:
            side = "center" if mark.kind == "creep" else "right" if middle > (len(tags) - 1) / 2 else "left"
            axes.text(middle, 0.98, f" {text} ", color=colour, ha=side, va="top", transform=axes.get_xaxis_transform())
    room = max(np.ptp(times), LEAST_RANGE * np.median(times), 1e-9)
    centre = (times.min() + times.max()) / 2
    axes.set_ylim(max(centre - 0.62 * room, 0), centre + 0.78 * room)
    figures.time_axis(axes.yaxis, "time")
    axes.grid(axis="y")


def _name_tags(axes: Axes, tags: Sequence[str], width: int) -> None:
    """Name as many evenly spaced tags as fit, the newest among them."""
    most = max(width // (min(max(map(len, tags)), TAG_WIDTH) + 4), 1)
    places = range(len(tags) - 1, -1, -math.ceil(len(tags) / most))[::-1]
    axes.set_xticks(places, [printable(tags[place], TAG_WIDTH) for place in places])
    margin = 0.6 + 0.01 * len(tags)
    axes.set_xlim(-margin, len(tags) - 1 + margin)
