"""The figure of a conversion's error along its graph."""

import numpy as np
import pandas as pd

from opsweep import figures
from opsweep.figures import Chart
from opsweep.section import shorten
from opsweep.tflite.choices import jump_in

MAX_PANELS, MOST_NAMED = 3, 24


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
