"""A tflite study's figures. Each shows the top of its table, so it stays readable at any size."""

import math
from collections.abc import Mapping
from itertools import islice

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from opsweep import figures
from opsweep.figures import PALETTE, Chart
from opsweep.section import shorten
from opsweep.tflite.choices import jump_in
from opsweep.tflite.columns import UNATTRIBUTED
from opsweep.tflite.operator_tables import FAMILIES
from opsweep.tflite.settings import variant_of

MAX_PANELS, MAX_ROWS, MAX_SETTINGS, MAX_CURVE_PANELS = 3, 12, 30, 6
MARKERS = "osD^vPX*"
FAMILY_MARKERS = {"convolution": "o", "depthwise convolution": "^", "matrix product": "s"}
MAX_VARIANTS, MOST_NAMED = 4, 24
PANEL = ["model", "device", "signature", "input_shapes"]
SOME_SETTINGS = "{} of {} settings are shown; the table has all."


def colours_of(settings: pd.DataFrame) -> dict[str, str]:
    """By a setting's variant, and by its backend alone. A backend has the colour of its fewest threads."""
    ordered = settings.sort_values("num_threads", kind="stable").to_dict("records")
    backends = {variant_of(setting): variant_of(setting, with_threads=False) for setting in ordered}
    fewest = {backend: variant for variant, backend in reversed(backends.items())}
    variants = dict.fromkeys([*(fewest[backend] for backend in sorted(fewest)), *backends])
    colours = {variant: PALETTE[place % len(PALETTE)] for place, variant in enumerate(variants)}
    return {backend: colours[variant] for backend, variant in fewest.items()} | colours


def fewest_threads(graph: pd.DataFrame) -> pd.DataFrame:
    """Each backend at its fewest threads; or, if there is only one backend, its thread counts."""
    settings = graph.drop_duplicates("setting").sort_values("num_threads", kind="stable")
    backends = settings.drop_duplicates(["delegate", "with_xnn", "options"])
    chosen = (backends if len(backends) > 1 else settings).head(MAX_VARIANTS)
    variants = {setting["setting"]: variant_of(setting) for setting in chosen.to_dict("records")}
    return graph[graph["setting"].isin(variants)].assign(variant=lambda rows: rows["setting"].map(variants))


def has_subgraphs(table: pd.DataFrame) -> bool:
    return "subgraph" in table and bool(table.groupby("setting")["subgraph"].nunique().max() > 1)


def title_of(panel: pd.DataFrame, table: pd.DataFrame, width: int = 70) -> str:
    """The panel's model, and whatever else tells it from the rest of the table."""
    first = panel.iloc[0]
    same_model = table[table["model"] == first["model"]]
    words = [first["model"], first["device"] if table["device"].nunique() > 1 else ""]
    words += [first[key] for key in ("signature", "input_shapes") if same_model[key].nunique() > 1]
    if has_subgraphs(same_model):
        words.append(f"subgraph {first['subgraph']}")
    return shorten(", ".join(filter(None, words)), width)


def breakdown(chart: Chart, title: str, table: pd.DataFrame, key: str, colours: Mapping[str, str]) -> str:
    """The costliest values of `key`, with a panel per model and a bar per setting."""
    graphs = [own for _, own in table.groupby([*PANEL, "subgraph"], sort=False) if (own[key] != UNATTRIBUTED).any()]
    if not graphs:
        return chart.blank(f"No run has times by {key.replace('_', ' ')}")
    panels = [fewest_threads(group) for group in graphs[:MAX_PANELS]]
    tops = [(panel, _top(panel, key)) for panel in panels]
    heights = [0.7 + max(2, len(rows)) * (0.13 + 0.07 * panel.groupby(key).size().max()) for panel, rows in tops]
    all_axes = chart.panels(title, sum(heights), len(panels), height_ratios=heights)
    for axes, (panel, rows) in zip(all_axes, tops, strict=True):
        _bars(axes, panel[panel[key].isin(rows)], key, rows, colours)
        axes.set_title(title_of(panel, table))
    shown = sum(panel["setting"].nunique() for panel in panels)
    scope = figures.scope(shown, table.groupby(["setting", "subgraph"]).ngroups, SOME_SETTINGS)
    is_cut = any(panel.loc[panel["time_us"] > 0, key].nunique() > len(rows) for panel, rows in tops)
    which = f" of the {MAX_ROWS} with the largest shares" if is_cut else ""
    return f"Mean time per inference{which}, under the profiler{figures.with_intervals(pd.concat(panels))}.{scope}"


def _top(panel: pd.DataFrame, key: str) -> list[str]:
    """Chosen by share, so that a fast setting's costliest rows are there too, and ordered by time."""
    peaks = panel[panel["time_us"] > 0].groupby(key, sort=False)[["share", "time_us"]].max()
    top = peaks.drop(UNATTRIBUTED, errors="ignore").nlargest(MAX_ROWS, "share").sort_values("time_us", ascending=False)
    return [*top.index, UNATTRIBUTED] if UNATTRIBUTED in peaks.index else list(top.index)


def _bars(axes: Axes, panel: pd.DataFrame, key: str, rows: list[str], colours: Mapping[str, str]) -> None:
    groups = panel.groupby(key)[key]
    height = 0.78 / max(groups.size(), default=1)
    offsets = (groups.cumcount() - (groups.transform("size") - 1) / 2) * height
    places = panel[key].map({name: place for place, name in enumerate(rows)}) + offsets
    for variant, own in panel.groupby("variant", sort=False):
        colour, label = colours[str(variant)], shorten(str(variant), 60)
        figures.bars(axes, own["time_us"], places[own.index], height=height, color=colour, label=label)
    figures.name_rows(axes, rows)
    figures.time_intervals(axes, panel, "time per inference", places)


def latency(chart: Chart, settings: pd.DataFrame, colours: Mapping[str, str]) -> str:
    timed = settings[settings["time_us"].notna()]
    if timed.empty:
        return chart.blank("No run states its latency")
    caption = f"The mean latency, as the median of each setting's runs{figures.with_intervals(timed)}."
    if (profiled := timed["profiled"].eq(True)).any():
        caption += f" Op profiling, which slows a run, was on for {'all' if profiled.all() else 'some'}."
    panels = [group for _, group in timed.groupby(PANEL, sort=False)]
    backends = pd.Series([variant_of(setting, with_threads=False) for setting in timed.to_dict("records")], timed.index)
    has_curves = timed["num_threads"].notna().all() and any(panel["num_threads"].nunique() > 1 for panel in panels)
    if has_curves and len(panels) <= MAX_CURVE_PANELS and backends.nunique() <= len(PALETTE):
        _latency_curves(chart, panels, backends, colours)
        return caption
    _latency_bars(chart, timed.nsmallest(MAX_SETTINGS, "time_us"), colours)
    return caption + figures.scope(MAX_SETTINGS, len(timed), "The {} fastest of {} settings are shown.")


def _latency_curves(
    chart: Chart, panels: list[pd.DataFrame], backends: "pd.Series[str]", colours: Mapping[str, str]
) -> None:
    markers = dict(zip(backends.unique(), MARKERS, strict=False))
    all_axes = chart.panels("Latency against threads", 2.6 * math.ceil(len(panels) / 2), len(panels), 2)
    for axes, panel in zip(all_axes, panels, strict=True):
        for backend, curve in panel.sort_values("num_threads").groupby(backends, sort=False):
            threads, colour = curve["num_threads"].astype(int), colours[str(backend)]
            axes.plot(threads, curve["time_us"], color=colour, marker=markers[backend], label=shorten(str(backend), 40))
            axes.vlines(threads, curve["low_us"], curve["high_us"], color=colour, linewidth=1.1)
        axes.set_title(title_of(panel, pd.concat(panels), 52))
        counts = np.unique(panel["num_threads"].astype(int))
        axes.set_xticks(counts[:: math.ceil(len(counts) / 12)])
        axes.set(xlabel="threads", ylim=(0, 1.3 * panel["time_us"].max()))
        figures.time_axis(axes.yaxis, "latency")
        axes.grid(axis="y")


def _latency_bars(chart: Chart, shown: pd.DataFrame, colours: Mapping[str, str]) -> None:
    own = [colours[variant_of(setting)] for setting in shown.to_dict("records")]
    axes, times = chart.rows("Latency by setting", list(shown["setting"]), 64), shown["time_us"]
    if far_apart := times.max() > 100 * times.min():
        axes.scatter(times, range(len(shown)), color=own)
    else:
        figures.bars(axes, times, color=own)
    figures.time_intervals(axes, shown, "latency", log=far_apart)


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
    keys += [(family, FAMILY_MARKERS[family], figures.GREY, "none") for family in shown["family"].unique()]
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
        style = {
            "marker": FAMILY_MARKERS[str(family)],
            "color": colours[str(variant)],
            "edgecolors": "black",
            "alpha": 0.85,
        }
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


def along_the_graph(chart: Chart, errors: pd.DataFrame) -> str:
    finite = errors[np.isfinite(errors["sqnr_db"].astype(float))] if len(errors) else errors
    if finite.empty:
        return chart.blank("No model differs from a reference")
    graphs = [*finite.groupby(["model", "signature"], sort=False)]
    count = min(len(graphs), MAX_PANELS)
    panels = chart.panels("Error along the graph", 3 * count, count)
    for axes, ((model, signature), rows) in zip(panels, graphs, strict=False):
        nodes, outputs = rows["node"].fillna(-1), rows[rows["is_output"]]
        axes.plot(nodes, rows["sqnr_db"], marker="o", markersize=3, linewidth=1.2)
        axes.scatter(outputs["node"], outputs["sqnr_db"], 60, figures.GREEN, marker="s", zorder=3, label="output")
        jump = jump_in(errors[(errors["model"] == model) & (errors["signature"] == signature)].fillna({"node": -1}))
        where = shorten(jump["layer"] or jump["op_type"], 40)
        if jump["sqnr_db"] == -np.inf:
            axes.axvline(jump["node"], color=figures.RED, label=f"no signal is left at {where}")
        elif jump["drop_db"] > 0:
            words = f"drops by {jump['drop_db']:.1f} dB at {where}"
            axes.scatter(jump["node"], jump["sqnr_db"], 70, figures.RED, marker="v", zorder=4, label=words)
        which = f", {signature}" if finite["signature"].nunique() > 1 else ""
        axes.set_title(shorten(f"{model} against {rows['reference'].iloc[0]}{which}", 100))
        axes.set_ylabel("SQNR (dB), higher is better")
        axes.set_ylim(min(0, rows["sqnr_db"].min() - 3), max(rows["sqnr_db"].max(), 0) + 6)
        if len(rows) <= MOST_NAMED:
            names = [shorten(name, 18) for name in rows["layer"].mask(rows["layer"] == "", rows["op_type"])]
            axes.set_xticks(nodes, names, rotation=40, ha="right", rotation_mode="anchor")
        else:
            axes.set_xlabel("node")
        axes.grid(axis="y")
        axes.legend(loc="best", ncols=2)
    inputs = "random inputs" if finite["inputs"].iloc[0] == "random" else "the study's data"
    scope = figures.scope(count, len(graphs), "{} of {} models are shown; the table has all.")
    return f"Each tensor's signal-to-noise ratio against the reference, on {inputs}.{scope}"
