"""Memory over time, and its part of a study's section."""

import math
from dataclasses import replace

import pandas as pd

from opsweep import figures
from opsweep.msprof.memory import MODULE_MEM
from opsweep.runs.files import natural
from opsweep.section import Picture, Section, number, shorten
from opsweep.tables.tabulate import tabulate
from opsweep.tables.write import read_result

MAX_DEVICES, MAX_SERIES = 8, 6
TEXT = ("run", "device", "event", "source", "peak_at_us", "ops_at_peak")
DASHES = ("-", "--", "-.", ":")
NOTE = (
    "Memory is sampled, 50 times a second by default, so a short spike can be missed. Device is the whole card and APP "
    "the profiled process, which is part of it: they are never added."
)


def show_memory(section: Section, label: str, memory_csv: str, curves_parquet: str, png: str) -> Section:
    """Draw `png`, and add it and the peaks to the section. Without memory data the section stays as it is."""
    peaks = read_result(memory_csv, TEXT)
    peaks = peaks[peaks["peak_kb"] > 0].sort_values("peak_kb", ascending=False, kind="stable")
    curves = pd.read_parquet(curves_parquet) if len(peaks) else peaks
    if curves.empty:
        figures.no_data(png, "No memory samples over time")
    if peaks.empty:
        return section
    shown = peaks[["run", "device"]].assign(
        event=_series_names(peaks),
        **{f"{name}_mb": peaks[f"{name}_kb"] / 1024 for name in ("peak", "mean")},
        steady_growth_mb=peaks["growth_kb"].where(peaks["growth_kb"] > 0) / 1024,
        ops_at_peak=peaks["ops_at_peak"],
    )
    return replace(
        section,
        answer=f"{section.answer.removesuffix('.')}; memory peaks at {number(peaks['peak_kb'].max() / 1024)} MB.",
        pictures=(*section.pictures, *([_over_time(png, label, curves)] if len(curves) else [])),
        tables=(*section.tables, tabulate("Memory peaks", shown, memory_csv)),
        notes=(*section.notes, NOTE),
    )


def _series_names(frame: pd.DataFrame) -> "pd.Series[str]":
    """APP is both an event and a component."""
    return frame["event"].mask(frame["source"] == MODULE_MEM, frame["event"] + " (reserved)")


def _over_time(png: str, label: str, curves: pd.DataFrame) -> Picture:
    scale, unit = (1e6, "s") if curves["after_us"].max() >= 2e6 else (1e3, "ms")
    curves = curves.assign(name=_series_names(curves), x=curves["after_us"] / scale, y=curves["size_kb"] / 1024)
    all_devices, all_names = (curves.groupby(key)["y"].max() for key in ("device", "name"))
    devices = sorted(all_devices.nlargest(MAX_DEVICES).index, key=natural)
    names = list(all_names.nlargest(MAX_SERIES).index)
    across = min(2, len(devices))
    down = math.ceil(len(devices) / across)
    with figures.figure(png, "NPU memory over time", label, 1.3 + 1.9 * down) as canvas:
        panels = canvas.subplots(down, across, sharex=True, sharey=True, squeeze=False)
        for axes, device in zip(panels.flat, devices, strict=False):
            for place, name in enumerate(names):
                curve = curves[(curves["device"] == device) & (curves["name"] == name)]
                colour, top = figures.PALETTE[place], curve.nlargest(1, "y")
                axes.plot(curve["x"], curve["y"], DASHES[place % len(DASHES)], color=colour, label=shorten(name, 30))
                axes.plot(top["x"], top["y"], "o", color=colour, markersize=4)
            axes.set_title(f"device {shorten(device, 40)}")
            axes.grid(axis="y")
        for axes in panels.flat[len(devices) :]:
            axes.set_visible(False)
        panels[0, 0].set_ylim(0, 1.08 * curves["y"].max())
        for axes in panels[:, 0]:
            axes.set_ylabel("memory (MB)")
        for axes in panels.flat[len(devices) - across : len(devices)]:
            axes.set_xlabel(f"time since the first sample ({unit})", visible=True)
            axes.tick_params(labelbottom=True)
        canvas.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside lower right", ncols=min(4, len(names)))
    cut = len(all_devices) > len(devices) or len(all_names) > len(names)
    return Picture(
        png,
        f"Run {shorten(curves['run'].iloc[0], 60)}, which has the highest peak. Dots mark the peaks."
        + (" Only the devices and components that use most are shown." if cut else ""),
    )
