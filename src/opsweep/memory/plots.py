"""Memory over time, and its part of a study's section."""

import math
from itertools import cycle
from typing import TYPE_CHECKING

import pandas as pd

from opsweep.msprof.find.names import MODULE_MEM, NPU_MEM, RECORD_MEM
from opsweep.msprof.tables.memory import CARD, PROCESS
from opsweep.runs.files import natural
from opsweep.section import named, shorten
from opsweep.study_page import Page
from opsweep.tables.write import read_result

if TYPE_CHECKING:
    from opsweep.figures import Chart

MAX_DEVICES, MAX_SERIES, NAMED_OPS = 8, 6, 2
TEXT = ("run", "device", "event", "source", "peak_at_us", "ops_at_peak", "op_name")
DASHES = ("-", "--", "-.", ":")
NOTES = {
    NPU_MEM: "Memory is sampled, 50 times a second by default, so a short spike can be missed. Device is the whole "
    "card and APP the profiled process, which is part of it: they are never added.",
    RECORD_MEM: "Of the process (APP), PTA is what PyTorch's allocator reserves and GE what the graph engine does. "
    "Their tensors take up the allocated part of that.",
    MODULE_MEM: "A module is one part of the process, even the module that is called APP.",
}


def show_memory(page: Page) -> None:
    """Add the peaks, their figure and any `allocations`. The page's `files` have `memory` and `memory_curves`."""
    peaks = read_result(page.files["memory"], TEXT)
    peaks = peaks[peaks["peak_kb"] > 0].sort_values("peak_kb", ascending=False, kind="stable")
    page.figure("memory_use", _over_time, page.files["memory_curves"] if len(peaks) else None)
    if len(peaks):
        page.sentences.append(_peak_sentence(peaks))
        page.table("Memory peaks", "memory", _shown_peaks(peaks))
        page.notes += [note for source, note in NOTES.items() if (peaks["source"] == source).any()]
    if "allocations" in page.files and len(largest := read_result(page.files["allocations"], TEXT)):
        largest = largest.sort_values("size_kb", ascending=False, kind="stable")
        page.sentences.append(_allocation_sentence(largest))
        shown = largest.assign(size_kb=largest["size_kb"] / 1024).rename(columns={"size_kb": "size_mb"})
        page.table("Largest allocations", "allocations", shown)


def _peak_sentence(peaks: pd.DataFrame) -> str:
    """`peaks` are in order of size. A part of the process is never passed off as the whole."""
    wholes = peaks[peaks["source"] != MODULE_MEM].groupby("event")["peak_kb"].max()
    if PROCESS in wholes:
        card = f", and the whole card's at {_mb(wholes[CARD])}" if CARD in wholes else ""
        return f"The process's memory peaks at {_mb(wholes[PROCESS])}{card}."
    if CARD in wholes:
        return f"The whole card's memory peaks at {_mb(wholes[CARD])}."
    part = peaks.iloc[0]
    what = f"the module {named(part['event'])}" if part["source"] == MODULE_MEM else named(part["event"])
    return f"Only parts of the process's memory were recorded: the largest, {what}, peaks at {_mb(part['peak_kb'])}."


def _allocation_sentence(largest: pd.DataFrame) -> str:
    ops = largest[largest["size_kb"] >= largest["size_kb"].iloc[0] / 2].drop_duplicates("op_name").head(NAMED_OPS)
    names = ["no op" if op in ("", "N/A") else named(op) for op in ops["op_name"]]
    listed = " and ".join(f"{op} ({_mb(kb)})" for op, kb in zip(names, ops["size_kb"], strict=True))
    return f"The largest {'allocations are' if len(ops) > 1 else 'allocation is'} by {listed}."


def _mb(size_kb: float) -> str:
    return f"{size_kb / 1024:,.1f} MB" if size_kb >= 1024 else f"{size_kb:,.1f} KB"


def _shown_peaks(peaks: pd.DataFrame) -> pd.DataFrame:
    return peaks[["run", "device"]].assign(
        event=_series_names(peaks),
        **{f"{name}_mb": peaks[f"{name}_kb"] / 1024 for name in ("peak", "mean")},
        steady_growth_mb=peaks["growth_kb"].where(peaks["growth_kb"] > 0) / 1024,
        ops_at_peak=peaks["ops_at_peak"],
    )


def _series_names(frame: pd.DataFrame) -> "pd.Series[str]":
    """APP is both the process and one of its modules."""
    return frame["event"].mask(frame["source"] == MODULE_MEM, frame["event"] + " (module)")


def _over_time(chart: "Chart", curves_parquet: str | None) -> str:
    from opsweep import figures  # `opsweep explain` wants the sentences, but not matplotlib

    if not curves_parquet or (curves := pd.read_parquet(curves_parquet)).empty:
        return chart.blank("No memory samples over time")
    curves = curves.assign(name=_series_names(curves), x=curves["after_us"], y=curves["size_kb"] / 1024)
    if (curves["source"] == RECORD_MEM).any():  # the sum of two other lines would crowd out a smaller one
        curves = curves[~curves["event"].str.contains("+", regex=False) | (curves["source"] != RECORD_MEM)]
    all_devices, all_names = (curves.groupby(key)["y"].max() for key in ("device", "name"))
    devices = sorted(all_devices.nlargest(MAX_DEVICES).index, key=natural)
    names = list(all_names.nlargest(MAX_SERIES).index)
    height_in = 0.4 + 1.9 * math.ceil(len(devices) / 2)
    panels = chart.panels("NPU memory over time", height_in, len(devices), 2, sharex=True, sharey=True)
    for axes, device in zip(panels, devices, strict=True):
        for name, colour, dashes in zip(names, figures.PALETTE, cycle(DASHES), strict=False):
            curve = curves[(curves["device"] == device) & (curves["name"] == name)]
            top = curve.nlargest(1, "y")
            axes.plot(curve["x"], curve["y"], dashes, color=colour, label=shorten(name, 30), drawstyle="steps-post")
            axes.plot(top["x"], top["y"], "o", color=colour, markersize=4)
        axes.set_title(f"device {shorten(device, 40)}")
        axes.grid(axis="y")
    for axes in panels[::2]:
        axes.set(ylim=(0, 1.08 * curves["y"].max()), ylabel="memory (MB)")
    for axes in panels[-2:]:
        figures.time_axis(axes.xaxis, "time since the first sample")
        axes.tick_params(labelbottom=True)
    caption = f"Run {shorten(curves['run'].iloc[0], 60)}, which has the highest peak. Dots mark the peaks."
    if len(all_devices) > len(devices) or len(all_names) > len(names):
        caption += " Only the devices and components that use most are shown."
    return caption
