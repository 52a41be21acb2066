"""A selector's two figures: regret against the number of tilings, and the rule's regions."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import product

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.patches import Patch, Rectangle

from opsweep import figures
from opsweep.figures import BLUE, GREY, RED, Chart
from opsweep.section import shorten
from opsweep.sweep.selector.model import Quality, Score
from opsweep.sweep.selector.rule import Rule, Seen, Span, Value, number_of

MAX_PANELS, MAX_LEGEND = 6, 20
ONE_TILING = "One tiling serves every shape"
# Pale, so that dots and numbers show on them. The number in a region tells apart what colour does not.
COLOURS = [*mpl.colormaps["Set3"].colors, *mpl.colormaps["tab20"].colors[1::2]]  # type: ignore[attr-defined]


def regret_curve(chart: Chart, quality: Quality) -> str:
    if len(quality.curve) < 2:
        return chart.blank(ONE_TILING)
    sizes = [trial.tilings for trial in quality.curve]
    axes = chart.axes("Regret against the number of tilings", 2.9)
    for scores, style, colour, name in (
        ([trial.held_out or Score() for trial in quality.curve], "o-", BLUE, "shapes held out"),
        ([trial.measured for trial in quality.curve], "s--", GREY, "shapes learnt from"),
    ):
        regret = [math.nan if score.regret is None else 100 * score.regret for score in scores]
        axes.plot(sizes, regret, style, color=colour, markersize=4, label=name, clip_on=False)
        for size, value, score in zip(sizes, regret, scores, strict=True):
            if score.invalid and colour == BLUE:
                text = f"{score.invalid:,}\ninvalid"
                axes.annotate(text, (size, value), (0, 6), textcoords="offset points", ha="center", color=RED, size=7)
    axes.axvline(quality.chosen.tilings, color=figures.GREEN, linewidth=1.2, label="the selector", zorder=0)
    axes.set(xscale="log", xlabel="tilings in the rule", ylabel="slower than each shape's best (%)")
    axes.set_xticks(sizes, map(str, sizes))
    axes.minorticks_off()
    axes.set_ylim(0, max(1, 1.15 * axes.get_ylim()[1]))
    axes.grid(axis="y")
    return "What each further tiling gains, as the geometric mean over the shapes that got a valid one."


def regions(chart: Chart, rule: Rule, shapes: pd.DataFrame) -> str:
    """`shapes` has the measured ones, as text. A panel is a part of the other columns in which only its axes matter."""
    if not rule.tested:
        return chart.blank(ONE_TILING)
    borders = {name: _borders(rule, name) for name in rule.shape}
    varied = [name for name, seen in rule.shape.items() if seen.values[1:] or seen.low != seen.high]
    across, *others = sorted(varied, key=lambda name: (-len(borders[name]), -shapes[name].nunique()))
    up, others = (others[0] if others else ""), [name for name in others[1:] if borders[name]]
    points: list[dict[str, Value]] = [
        {name: row[name] if seen.values else number_of(row[name]) for name, seen in rule.shape.items()}
        for row in shapes.to_dict("records")
    ]
    parts = [tuple(_part(borders[name], point[name]) for name in others) for point in points]
    shown = sorted(part for part, _ in Counter(parts).most_common(MAX_PANELS))
    columns = min(len(shown), 2 if len(shown) == 4 else 3)
    height_in = 0.4 + math.ceil(len(shown) / columns) * (1.0 if not up else 3.6 if len(shown) == 1 else 2.6)
    for axes, part in zip(chart.panels("The rule's regions", height_in, len(shown), columns), shown, strict=True):
        inside = [point for point, own in zip(points, parts, strict=True) if own == part]
        _panel(axes, rule, across, up, others, inside)
        axes.set_title(shorten(", ".join(_span(name, inside) for name in others), 130 // columns))
    _legend(chart, rule)
    caption = "Each region has the number of its tiling, and each dot is a measured shape."
    if left_off := sum(part not in shown for part in parts):
        caption += f" {left_off:,} shapes lie in other ranges of {' and '.join(others)}, which are not shown."
    if rule.conditions:
        caption += " Where a region's tiling is not valid for a shape, another stands in."
    return caption


def _borders(rule: Rule, name: str) -> list[Value]:
    tests = [node for node in rule.tree.walk() if node.column == name]
    return sorted({(node.equals or "") if node.at_most is None else node.at_most for node in tests})


def _part(borders: Sequence[Value], value: Value) -> int:
    if isinstance(value, str):
        return borders.index(value) if value in borders else len(borders)
    return sum(value > float(border) for border in borders)


def _span(name: str, points: Sequence[dict[str, Value]]) -> str:
    values = sorted({point[name] for point in points})
    if isinstance(values[0], str):
        return f"{name} {' or '.join(map(str, values))}"
    return f"{name} {values[0]:,.12g} to {values[-1]:,.12g}" if values[1:] else f"{name} {values[0]:,.12g}"


def _legend(chart: Chart, rule: Rule) -> None:
    names = [name for name in rule.tilings[0] if len({tiling[name] for tiling in rule.tilings}) > 1]
    texts = [f"{place}: {' / '.join(str(tiling[name]) for name in names)}" for place, tiling in enumerate(rule.tilings)]
    patches = [Patch(color=COLOURS[place % len(COLOURS)], label=shorten(text, 60)) for place, text in enumerate(texts)]
    more = f" (the first {MAX_LEGEND})" if patches[MAX_LEGEND:] else ""
    chart.legend(patches[:MAX_LEGEND], title=shorten(" / ".join(names), 110) + more, fontsize=8, title_fontsize=8)


def _panel(
    axes: Axes, rule: Rule, across: str, up: str, others: Sequence[str], points: Sequence[dict[str, Value]]
) -> None:
    x, y = rule.shape[across], rule.shape.get(up, Seen("text", values=("",)))
    for name, seen, axis, setting in ((across, x, axes.xaxis, "x"), (up, y, axes.yaxis, "y")):
        axes.set(**{f"{setting}scale": "log" if _is_wide(seen) else "linear", f"{setting}lim": _limits(seen)})
        _ticks(axis, seen)
        axis.set_label_text(shorten(name, 30))
    to_axes = axes.transData + axes.transAxes.inverted()
    for spans, place in rule.regions():
        if not all(spans.get(name, Span()).holds(points[0][name]) for name in others):
            continue
        extents = _extents(x, spans.get(across, Span())), _extents(y, spans.get(up, Span()))
        for (left, right), (bottom, top) in product(*extents):
            colour = COLOURS[place % len(COLOURS)]
            axes.add_patch(Rectangle((left, bottom), right - left, top - bottom, facecolor=colour, edgecolor="white"))
            corners = to_axes.transform([(left, bottom), (right, top)])
            if np.ptp(corners, axis=0).min() > 0.035:
                mid_x, mid_y = corners.mean(axis=0)
                axes.text(mid_x, mid_y, str(place), transform=axes.transAxes, ha="center", va="center", weight="bold")
    xs, ys = ([_place(seen, point.get(name, "")) for point in points] for name, seen in ((across, x), (up, y)))
    axes.plot(xs, ys, ".", color="#444444", markersize=2.5 if len(points) > 40 else 5)


def _is_wide(seen: Seen) -> bool:
    return 0 < 8 * (seen.low or 0) <= (seen.high or 0)


def _limits(seen: Seen) -> tuple[float, float]:
    if seen.values:
        return -0.5, len(seen.values) - 0.5
    low, high = seen.low or 0, seen.high or 0
    margin = (high / low) ** 0.06 if _is_wide(seen) else max(0.06 * (high - low), 0.5 * (seen.type in ("int", "bool")))
    return (low / margin, high * margin) if _is_wide(seen) else (low - margin, high + margin)


def _ticks(axis: Axis, seen: Seen) -> None:
    if seen.values:
        axis.set_ticks(range(len(seen.values)), [shorten(value, 14) for value in seen.values])
    elif _is_wide(seen):
        first, last = math.ceil(math.log2(seen.low or 1)), math.floor(math.log2(seen.high or 1))
        powers = [2.0**power for power in range(first, last + 1, math.ceil((last - first + 1) / 5))]
        axis.set_ticks(powers, [f"{power:,.12g}" for power in powers])
        axis.set_ticks([], minor=True)
    else:
        axis.get_major_locator().set_params(nbins=5, integer=seen.type in ("int", "bool"))  # type: ignore[call-arg]


def _place(seen: Seen, value: Value) -> float:
    return seen.values.index(value) if isinstance(value, str) else value


def _extents(seen: Seen, span: Span) -> list[tuple[float, float]]:
    if seen.values:
        return [(place - 0.5, place + 0.5) for place, value in enumerate(seen.values) if span.holds(value)]
    (low, high), between = _limits(seen), 0.5 * (seen.type in ("int", "bool"))
    return [(max(low, span.above + between), min(high, span.at_most + between))]
