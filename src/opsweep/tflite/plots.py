"""A tflite study's figures. Each shows the top of its table, so it stays readable at any size."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from opsweep import figures
from opsweep.figures import PALETTE, Chart
from opsweep.section import shorten
from opsweep.tflite.columns import UNATTRIBUTED
from opsweep.tflite.settings import variant_of

MAX_PANELS, MAX_ROWS, MAX_SETTINGS, MAX_CURVE_PANELS = 3, 12, 30, 6
MARKERS = "osD^vPX*"
MAX_VARIANTS = 4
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
