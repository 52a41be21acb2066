"""One look for every figure, saved as PNG and SVG."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import font_manager, rcsetup, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import TightLayoutEngine
from numpy.typing import ArrayLike
from PIL import Image

from opsweep.records import replacing, write_text
from opsweep.section import shorten

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
BLUE, ORANGE, GREEN, RED, SKY, PURPLE, YELLOW, GREY = PALETTE = (
    "#0072B2", "#E69F00", "#009E73", "#D55E00", "#56B4E9", "#CC79A7", "#F0E442", "#999999",
)  # fmt: skip
MICROSECONDS = "\N{MICRO SIGN}s"
WIDTH_IN, DPI = 9.0, 120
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


@contextmanager
def figure(png: str, title: str, label: str = "", height_in: float = 4.0) -> Iterator[Figure]:
    """Draw on the figure inside the block. It is saved at `png`, and as SVG beside it. `label` is the study's."""
    installed = {font.name for font in font_manager.fontManager.ttflist}
    fonts = ["DejaVu Sans", *[name for name in CJK_FONTS if name in installed][:1]]
    with mpl.rc_context(STYLE | {"font.family": fonts}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the SVG and the tables still show such a name
        canvas = Figure(figsize=(WIDTH_IN, height_in), dpi=DPI)
        FigureCanvasAgg(canvas)  # so that the layout and the PNG share their measurements of the text
        heading = f"{title} \N{EM DASH} {shorten(label, 50)}" if label else title
        canvas.suptitle(heading, x=0.01, y=1 - 0.05 / height_in, ha="left", fontsize=11, fontweight="bold")
        yield canvas
        _lay_out(canvas)
        _save_png(canvas, png)
        canvas.savefig(svg := io.StringIO(), format="svg", metadata={"Date": None, "Creator": None})
        write_text(Path(png).with_suffix(".svg"), NOT_XML.sub("\N{REPLACEMENT CHARACTER}", svg.getvalue()))


def _lay_out(canvas: Figure) -> None:
    """Measuring the labels is much of a figure's cost, and the constrained layout would do it twice."""
    for axes in canvas.axes:
        for axis in (axes.xaxis, axes.yaxis):
            if not axis.get_label_text():
                axis.set_label_coords(0.5, 0.5)  # or each drawing measures the ticks again, to place an empty label
    if canvas.axes:
        TightLayoutEngine(pad=0.7, h_pad=1.5).execute(canvas)
    for legend in canvas.legends:
        canvas.subplots_adjust(bottom=canvas.subplotpars.bottom + legend.get_window_extent().y1 / canvas.bbox.height)


def _save_png(canvas: Figure, png: str) -> None:
    """With a palette, which takes a third of the bytes, so that thirty studies' figures fit into the page."""
    pixels, size = canvas.canvas.print_to_buffer()  # type: ignore[attr-defined]
    image = Image.frombytes("RGBA", size, pixels).convert("RGB")
    image = image.quantize(method=Image.Quantize.FASTOCTREE)
    # A palette's colour is a mean, which would make the paper slightly grey.
    image.putpalette([255 if level > 251 else level for level in image.getpalette() or ()])
    with replacing(png) as partial:
        image.save(partial, format="png")


def shared_legend(canvas: Figure) -> None:
    """One legend below all the panels, with each label once."""
    found = {name: mark for axes in canvas.axes for mark, name in zip(*axes.get_legend_handles_labels(), strict=True)}
    for line in canvas.legend(found.values(), found.keys(), loc="outside lower right", ncols=len(found)).get_lines():
        line.set_markersize(6)


def no_data(png: str, reason: str) -> None:
    """Stand in for a figure that a rule declares but that has nothing to show. Leave it out of the section."""
    with figure(png, reason, height_in=0.6):
        pass


def rows_height(rows: int) -> float:
    """The height, in inches, of a figure with this many named rows."""
    return 1.3 + 0.24 * max(rows, 2)


def name_rows(axes: Axes, names: Sequence[str], width: int = 48) -> None:
    """Put names down the y axis, the first on top, at positions 0, 1, 2..."""
    axes.set_yticks(range(len(names)), [shorten(str(name), width) for name in names])
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")


def whiskers(axes: Axes, low: ArrayLike, high: ArrayLike, rows: ArrayLike | None = None) -> None:
    """Horizontal intervals, one per row. Rows without an interval get none."""
    low, high = np.asarray(low, dtype=float), np.asarray(high, dtype=float)
    places = np.arange(len(low)) if rows is None else np.asarray(rows)
    known = np.isfinite(low) & np.isfinite(high)
    axes.hlines(places[known], low[known], high[known], color="#222222", linewidth=1.1)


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
