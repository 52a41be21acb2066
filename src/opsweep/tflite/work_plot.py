"""The figure of each operator's time against its work."""

from collections.abc import Mapping
from itertools import islice

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from opsweep import figures
from opsweep.figures import Chart
from opsweep.section import shorten
from opsweep.tflite.operator_tables import FAMILIES
from opsweep.tflite.plots import MAX_PANELS, PANEL, SOME_SETTINGS, fewest_threads, title_of

MARKERS = {"convolution": "o", "depthwise convolution": "^", "matrix product": "s"}


def time_against_work(chart: Chart, operators: pd.DataFrame, slow: pd.DataFrame, colours: Mapping[str, str]) -> str:
    rated = operators[operators["gmac_per_s"].notna() & operators["op_type"].isin(FAMILIES)]
    if rated.empty:
        return chart.blank("No operator has both a time and a count of multiply-adds")
    # Here the plain names are the operator's own columns.
    rated = rated.assign(options=rated["setting_options"], input_shapes=rated["setting_input_shapes"])
    excess = slow[["setting", "subgraph", "node", "excess_us"]]
    rated = rated.merge(excess, how="left") if len(slow) else rated.assign(excess_us=float("nan"))
    rated["family"] = rated["op_type"].map(FAMILIES)
    panels = [fewest_threads(own) for _, own in islice(rated.groupby([*PANEL, "subgraph"], sort=False), MAX_PANELS)]
    shown = pd.concat(panels)
    for axes, panel in zip(chart.panels("Time against work", 3 * len(panels), len(panels)), panels, strict=True):
        _scatter(axes, panel, colours)
        axes.set_title(title_of(panel, rated))
    keys = [(shorten(variant, 50), "o", colours[variant], colours[variant]) for variant in shown["variant"].unique()]
    keys += [(family, MARKERS[family], figures.GREY, "none") for family in shown["family"].unique()]
    chart.legend(Line2D([], [], ls="", label=name, marker=mark, mec=edge, mfc=face) for name, mark, edge, face in keys)
    caption = (
        "Each convolution and matrix product that takes a microsecond or more. The higher a point is for its work, "
        "the slower it runs."
    )
    if shown["excess_us"].notna().any():
        caption += " Those with a ring run far below their fellows."
    return caption + figures.scope(shown["setting"].nunique(), rated["setting"].nunique(), SOME_SETTINGS)


def _scatter(axes: Axes, panel: pd.DataFrame, colours: Mapping[str, str]) -> None:
    for (variant, family), points in panel.groupby(["variant", "family"], sort=False):
        style = {"marker": MARKERS[str(family)], "color": colours[str(variant)], "edgecolors": "black", "alpha": 0.85}
        edges = 1.2 * points["excess_us"].notna().to_numpy()
        axes.scatter(points["macs"] / 1e6, points["time_us"], 28, linewidths=edges, **style)  # type: ignore[arg-type]
    axes.set(xscale="log", yscale="log", xlabel="multiply-adds (millions)")
    axes.margins(0.08, 0.16)
    for worst in panel.dropna(subset="excess_us").nlargest(1, "excess_us").to_dict("records"):
        name, place = shorten(worst["layer"] or f"node {worst['node']}", 36), (worst["macs"] / 1e6, worst["time_us"])
        side = -1 if worst["macs"] ** 2 > float(panel["macs"].min()) * float(panel["macs"].max()) else 1
        style = {"ha": "right" if side < 0 else "left", "arrowprops": {"arrowstyle": "-", "lw": 0.6, "shrinkB": 4}}
        axes.annotate(name, place, (18 * side, 10), textcoords="offset points", fontsize=8, **style)  # type: ignore[arg-type]
    figures.plain_log_ticks(axes.xaxis)
    figures.plain_log_ticks(axes.yaxis)
    figures.time_axis(axes.yaxis, "time per inference")
    axes.grid()
