"""One look for every figure, saved as PNG and SVG, and the parts that figures have in common.

A figure is a function that draws on a `Chart` and returns its caption.
"""

import io
import math
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVarTuple

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib import font_manager, rcsetup, ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import TightLayoutEngine
from numpy.typing import ArrayLike
from PIL import Image

from opsweep.records import replacing, write_text
from opsweep.section import shorten

Data = TypeVarTuple("Data")

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
BLUE, ORANGE, GREEN, RED, SKY, PURPLE, YELLOW, GREY = PALETTE = (
    "#0072B2", "#E69F00", "#009E73", "#D55E00", "#56B4E9", "#CC79A7", "#F0E442", "#999999",
)  # fmt: skip
BLACK, LIGHT_GREY = "#222222", "#d5d5d5"
MICROSECONDS = "\N{MICRO SIGN}s"
WIDTH_IN, DPI = 9.0, 120
LEGEND_LETTERS, KEY_LETTERS = 120, 8  # what fits across a legend, and what the mark before a label takes of it
NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
CJK_FONTS = ("Noto Sans CJK SC", "Noto Sans CJK JP", "Source Han Sans SC", "WenQuanYi Micro Hei", "PingFang SC")
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # users' names may hold "$"
    "text.hinting": "no_hinting",  # a sixth of the cost, and lost anyway when the page scales the picture
    "svg.fonttype": "none",
    "svg.hashsalt": "opsweep",
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.titley": 1,  # finding the place would measure every label again
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-5, 9),
    "axes.prop_cycle": rcsetup.cycler(color=PALETTE),
    "grid.color": "#e3e3e3",
    "legend.frameon": False,
}


class Chart:
    """An empty figure. One of `panels`, `axes`, `rows` and `blank` gives it its title and its height in inches."""

    def __init__(self, label: str) -> None:
        self._label, self._title = label, ""
        self.figure = Figure(dpi=DPI)
        self._canvas = FigureCanvasAgg(self.figure)

    def panels(self, title: str, height_in: float, count: int, across: int = 1, **grid: Any) -> list[Axes]:
        """`count` panels, row by row. `height_in` is that of all of them, and `grid` is for matplotlib's `subplots`."""
        self._title = f"{title} \N{EM DASH} {shorten(self._label, 50)}" if self._label else title
        self.figure.set_size_inches(WIDTH_IN, 0.6 + height_in)
        panels = list(self.figure.subplots(math.ceil(count / across), min(count, across), squeeze=False, **grid).flat)
        for spare in panels[count:]:
            spare.set_visible(False)
        return panels[:count]

    def axes(self, title: str, height_in: float) -> Axes:
        return self.panels(title, height_in, 1)[0]

    def rows(self, title: str, names: Sequence[str], width: int = 48, row_in: float = 0.24) -> Axes:
        """One panel with a row for each name."""
        axes = self.axes(title, 0.7 + row_in * max(len(names), 2))
        name_rows(axes, names, width)
        return axes

    def blank(self, reason: str) -> str:
        """Stand in for a figure that a rule declares but that has nothing to show. It has no caption."""
        self._title = reason
        self.figure.set_size_inches(WIDTH_IN, 0.6)
        return ""

    def legend(self, marks: Iterable[Artist], **style: Any) -> None:
        """Below the panels, with each label once. Unless this is called, it has whatever was drawn with a label."""
        if found := {str(mark.get_label()): mark for mark in marks}:
            columns = LEGEND_LETTERS // (max(map(len, found)) + KEY_LETTERS)
            if sum(len(label) + KEY_LETTERS for label in found) <= LEGEND_LETTERS:
                columns = len(found)
            legend = self.figure.legend(found.values(), found, loc="lower right", ncols=max(columns, 1), **style)
            for line in legend.get_lines():
                line.set_markersize(6)

    def save(self, png: str) -> None:
        if not self.figure.legends:
            unexplained = (axes for axes in self.figure.axes if not axes.get_legend())
            self.legend(mark for axes in unexplained for mark in axes.get_legend_handles_labels()[0])
        self._lay_out()
        pixels, size = self._canvas.print_to_buffer()  # type: ignore[no-untyped-call]
        # A palette takes a third of the bytes, so that thirty studies' figures fit into the page.
        image = Image.frombytes("RGBA", size, pixels).convert("RGB").quantize(method=Image.Quantize.FASTOCTREE)
        # A palette's colour is a mean, which would make the paper slightly grey.
        image.putpalette([255 if level > 251 else level for level in image.getpalette() or ()])
        with replacing(png) as partial:
            image.save(partial, format="png")
        self.figure.savefig(svg := io.StringIO(), format="svg", metadata={"Date": None, "Creator": None})
        write_text(Path(png).with_suffix(".svg"), NOT_XML.sub("\N{REPLACEMENT CHARACTER}", svg.getvalue()))

    def _lay_out(self) -> None:
        """Measuring the labels is much of a figure's cost, and the constrained layout would do it twice."""
        figure, height_in = self.figure, self.figure.get_figheight()
        legend_in = sum(legend.get_window_extent().height for legend in figure.legends) / DPI
        whole_in = height_in + legend_in
        figure.suptitle(self._title, x=0.01, y=1 - 0.05 / whole_in, ha="left", fontsize=11, fontweight="bold")
        for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis) if not axis.get_label_text()):
            axis.set_label_coords(0.5, 0.5)  # or each drawing measures the ticks again, to place an empty label
        if figure.axes:
            TightLayoutEngine(pad=0.7, h_pad=1.5).execute(figure)
        # The legend gets a strip of its own below the panels.
        bottom, top = (edge * height_in + legend_in for edge in (figure.subplotpars.bottom, figure.subplotpars.top))
        figure.set_figheight(whole_in)
        figure.subplots_adjust(bottom=bottom / whole_in, top=top / whole_in)


def draw(png: str, label: str, figure: Callable[[Chart, *Data], str], *data: *Data) -> str:
    """Save a figure at `png`, and as SVG beside it, and return its caption. `label` is the study's."""
    installed = {font.name for font in font_manager.fontManager.ttflist}
    fonts = ["DejaVu Sans", *[name for name in CJK_FONTS if name in installed][:1]]
    with mpl.rc_context(STYLE | {"font.family": fonts}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the SVG and the tables still show such a name
        caption = figure(chart := Chart(label), *data)
        chart.save(png)
    return caption


def scope(shown: int, total: int, sentence: str) -> str:
    """For the end of a caption, if only a part is shown: the sentence, with the two counts in its braces."""
    return " " + sentence.format(f"{shown:,}", f"{total:,}") if shown < total else ""


def name_rows(axes: Axes, names: Sequence[str], width: int = 48) -> None:
    """Put names down the y axis, the first on top, at positions 0, 1, 2..."""
    axes.set_yticks(range(len(names)), [shorten(str(name), width) for name in names])
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")


def beside_rows(axes: Axes, texts: Iterable[str]) -> None:
    """A column of text on the right of the rows."""
    for row, text in enumerate(texts):
        axes.text(1.01, row, text, transform=axes.get_yaxis_transform(), va="center", fontsize=8.5)


def bars(
    axes: Axes, lengths: ArrayLike, rows: ArrayLike | None = None, texts: Sequence[str] = (), **style: Any
) -> None:
    """A bar in each row, or in those given, with any text at its end."""
    rows = np.arange(np.size(lengths)) if rows is None else rows
    style = {"height": 0.62, "color": SKY, **style}
    drawn = axes.barh(rows, lengths, **style)
    if texts:
        axes.bar_label(drawn, texts, padding=3, fontsize=8)
        axes.margins(x=0.11)


def whiskers(axes: Axes, low: ArrayLike, high: ArrayLike, rows: ArrayLike | None = None) -> None:
    """Horizontal intervals, one per row. Rows without an interval get none."""
    low, high = np.asarray(low, dtype=float), np.asarray(high, dtype=float)
    places = np.arange(len(low)) if rows is None else np.asarray(rows)
    known = np.isfinite(low) & np.isfinite(high)
    axes.hlines(places[known], low[known], high[known], color=BLACK, linewidth=1.1)


def time_intervals(
    axes: Axes, times: pd.DataFrame, what: str, rows: ArrayLike | None = None, log: bool = False
) -> None:
    """Finish a panel of times with their intervals and its axis. `times` has `time_us`, `low_us` and `high_us`.

    An interval may not squeeze what is drawn already: it runs off the edge, and an arrowhead says so.
    """
    places = np.arange(len(times)) if rows is None else np.asarray(rows)
    longest = axes.dataLim.xmax if axes.dataLim.xmax > 0 else 1
    edge = float(np.clip(np.nanmax(times["high_us"].to_numpy(float), initial=0), longest, 1.3 * longest))
    if log:
        edge *= 1.5
        axes.set(xscale="log", xlim=(times["time_us"].min() / 2, edge))
        plain_log_ticks(axes.xaxis)
    else:
        edge *= 1.04
        axes.set_xlim(0, edge)
    whiskers(axes, times["low_us"], times["high_us"], places)
    if len(cut := places[times["high_us"].to_numpy(float) > edge]):
        axes.plot([edge] * len(cut), cut, ">", color=BLACK, markersize=4, clip_on=False)
    time_axis(axes.xaxis, what)


def with_intervals(times: pd.DataFrame, words: str = ", with 95% intervals over runs") -> str:
    """For a caption: the words, if any of the times has an interval."""
    return words if times["low_us"].notna().any() else ""


def plain_log_ticks(axis: Axis) -> None:
    """Label a log axis with plain numbers. Matplotlib's own labels are math text, which is switched off."""
    low, high = axis.get_view_interval()
    span = max(low, high) / min(low, high)
    steps = (1, 2, 5) if span < 1000 else (1,)
    axis.set_major_locator(ticker.MaxNLocator(6) if span < 8 else ticker.LogLocator(subs=steps))
    axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axis.set_minor_locator(ticker.NullLocator())


def time_axis(axis: Axis, what: str) -> None:
    """Label an axis of microseconds in the unit that suits its range. Call it last, once the data is drawn."""
    largest = max(map(abs, axis.get_view_interval()))
    scale, unit = (1e6, "s") if largest >= 2e6 else (1e3, "ms") if largest >= 2e3 else (1, MICROSECONDS)
    axis.set_major_formatter(lambda value, _: f"{value / scale:,.10g}")
    axis.set_label_text(f"{what} ({unit})")
