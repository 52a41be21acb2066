"""The figure of one step: what the host and each device did, and why the devices idled."""

import numpy as np
import pandas as pd
from matplotlib.patches import Patch

from opsweep import figures
from opsweep.capture.advice.run import device_name
from opsweep.capture.host.causes import NAMES
from opsweep.capture.plots import NO_DATA
from opsweep.capture.timeline import COMMUNICATION, COMPUTE, HOST, LANES, SUMMED
from opsweep.figures import Chart
from opsweep.section import shorten

CAUSE_COLOURS = (figures.GREEN, figures.PURPLE, figures.RED, "#9acd32", "#8c510a", figures.ORANGE, "#5e3c99", "#c0c0c0")
COLOURS = {HOST: "#777777", COMPUTE: figures.BLUE, COMMUNICATION: figures.SKY}
COLUMNS = 800  # about one for each pixel


def timeline(chart: Chart, rows: pd.DataFrame, devices: int) -> str:
    """Each thin column of a lane has the colour of what fills most of it, so the figure's size is bounded."""
    if rows.empty:
        return chart.blank(NO_DATA)
    colours = COLOURS | dict(zip(NAMES, CAUSE_COLOURS, strict=True))
    rows = rows.assign(what=rows["name"].where(rows["name"].isin(NAMES), rows["lane"]))
    edges = np.linspace(0, (rows["offset_us"] + rows["duration_us"]).max(), COLUMNS + 1)
    tracks = [
        (device, lane, own[own["lane"] == lane])
        for device, own in rows.groupby("device", sort=False)
        for lane in LANES
        if (own["lane"] == lane).any()
    ]
    step = rows["step"].iloc[0]
    title = "The capture over time" if pd.isna(step) else f"A typical step over time (step {step:.0f})"
    axes = chart.rows(title, [f"{shorten(device_name(device), 30)}: {lane}" for device, lane, _ in tracks])
    for place, (_, _, own) in enumerate(tracks):
        filled = {what: _filled(events, edges) for what, events in own.groupby("what")}
        # The host's waits lie within its ops.
        shares = np.stack([share.clip(max=0.9 if what == HOST else 1) for what, share in filled.items()])
        any_share = sum(filled.values(), np.zeros(COLUMNS)).clip(max=1)
        # What a column holds too little of to show is carried over to the next, so that short events add up.
        shown = np.diff(np.round(np.cumsum(any_share)), prepend=0) > 0
        for number, what in enumerate(filled):
            ends = edges[np.flatnonzero(np.diff(shown & (shares.argmax(axis=0) == number), prepend=0, append=0))]
            bars = list(zip(ends[::2], ends[1::2] - ends[::2], strict=True))
            axes.broken_barh(bars, (place - 0.38, 0.76), color=colours[str(what)], linewidth=0)
    axes.set_xlim(0, edges[-1] or 1)
    figures.time_axis(axes.xaxis, "time")
    has_host = (rows["lane"] == HOST).any()
    if keys := [Patch(color=colours[cause], label=cause) for cause in NAMES if (rows["what"] == cause).any()]:
        if has_host:
            keys.append(Patch(color=COLOURS[HOST], label="host in an op"))
        chart.legend(keys, title="why the device idles", alignment="left")
    host = "The host's lane is grey while it is in an op, and red while that waits for the device." if has_host else ""
    scope = figures.scope(rows["device"].nunique(), devices, "The first {} of {} devices are shown.")
    summed = "; the shortest ops are summed up there" if (rows["name"] == SUMMED).any() else ""
    return (
        f"{host}{scope} Open trace.json at ui.perfetto.dev to zoom in and see each op's name and line{summed}.".strip()
    )


def _filled(events: pd.DataFrame, edges: np.ndarray) -> np.ndarray:
    """The share of each column that these events take."""
    start = events["offset_us"].to_numpy()

    def elapsed(moments: np.ndarray) -> np.ndarray:
        moments = np.sort(moments)
        count = np.searchsorted(moments, edges)
        return count * edges - np.append(0, np.cumsum(moments))[count]

    return np.diff(elapsed(start) - elapsed(start + events["duration_us"].to_numpy())) / (edges[1] or 1)
