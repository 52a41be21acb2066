"""A kernel study's figures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch

from opsweep import figures
from opsweep.figures import BLUE, GREEN, GREY, ORANGE, SKY, Chart
from opsweep.predict.model.measured import TOTAL
from opsweep.runs.files import natural
from opsweep.section import duration

MAX_PIPES, CORES_OF_A_SORT, MAX_POINTS = 30, 2, 30
# Pipes in the order in which data passes through them, with what they do.
MOVES_IN, COMPUTES, MOVES_OUT = ("moves data in", BLUE), ("computes", ORANGE), ("moves data out", GREEN)
ROLES = {
    **dict.fromkeys(("MTE2", "MTE1", "RVECLD0", "RVECLD1"), MOVES_IN),
    **dict.fromkeys(("M", "V", "RVECEX0", "RVECEX1"), COMPUTES),
    **dict.fromkeys(("RVECST", "FIX", "MTE3"), MOVES_OUT),
}


def _kind(pipe: str) -> str:
    return pipe.rpartition("-")[2]


def _core(pipe: str) -> str:
    return pipe.removesuffix(_kind(pipe)).removesuffix("PIPE-")


def shown_pipes(pipes: pd.DataFrame) -> pd.DataFrame:
    """As many whole cores as fit, with their pipes in the order of the data's way.

    Cores with the same pipes are of one sort. Each sort's busiest core comes before any sort's second.
    If not all fit, a few stand for their sort.
    """
    pipes = pipes[pipes["pipe"] != TOTAL].set_index("pipe", drop=False)
    by_core = pipes.groupby(pipes["pipe"].map(_core).to_numpy())
    cores = pd.DataFrame({"busy": by_core["predicted_us"].max(), "pipes": by_core.size()})
    cores["sort"] = by_core["pipe"].agg(lambda names: " ".join(sorted(map(_kind, names))))
    cores["turn"] = cores.groupby("sort")["busy"].rank(method="first", ascending=False)
    if len(pipes) > MAX_PIPES:
        cores = cores[cores["turn"] <= CORES_OF_A_SORT]
    cores = cores.sort_values(["turn", "busy"], ascending=[True, False])
    chosen = set(cores.index[cores["pipes"].cumsum() <= MAX_PIPES])
    names = [pipe for pipe in pipes.index if _core(pipe) in chosen]
    names.sort(key=lambda pipe: (natural(_core(pipe)), list(ROLES).index(_kind(pipe))))
    return pipes.loc[names].reset_index(drop=True)


def _role_legend(chart: Chart, pipes: Sequence[str]) -> None:
    present = {ROLES[_kind(pipe)] for pipe in pipes}
    chart.legend(Patch(label=role[0], color=role[1]) for role in (MOVES_IN, COMPUTES, MOVES_OUT) if role in present)


def ranking(chart: Chart, predicted: pd.DataFrame, names: "pd.Series[str]") -> str:
    # Tilings that are too large are often the fastest, and must not crowd out those that fit.
    fitting = predicted[predicted["fits"]].head(MAX_POINTS)
    too_big = predicted[~predicted["fits"]].head(max(MAX_POINTS - len(fitting), MAX_POINTS // 3))
    shown = pd.concat([fitting.head(MAX_POINTS - len(too_big)), too_big]).sort_index()
    looks: list[tuple[str, Any, dict[str, Any]]] = [
        ("selected", shown["selected"] & shown["fits"], {"color": BLUE}),
        ("fits", shown["fits"] & ~shown["selected"], {"color": SKY}),
        ("does not fit the chip", ~shown["fits"], {"color": "white", "edgecolor": GREY, "hatch": "////"}),
    ]
    axes = chart.rows("Predicted ranking", list(names[shown.index]), 70)
    for meaning, which, style in looks:
        if len(times := shown["total_us"][which]):
            figures.bars(axes, times, np.flatnonzero(which), list(map(duration, times)), label=meaning, **style)
    figures.time_axis(axes.xaxis, "predicted time")
    scope = figures.scope(len(shown), len(predicted), "{} of {} points are shown.")
    return f"The predicted time of each point, fastest first.{scope}"


def timeline(chart: Chart, spans: pd.DataFrame, pipes: Sequence[str], scope: str) -> str:
    axes = chart.rows("Predicted pipe timeline", pipes)
    for row, pipe in enumerate(pipes):
        own = spans[spans["pipe"] == pipe]
        start, end, half = own["start_us"].to_numpy(), own["end_us"].to_numpy(), 0.38 * own["busy"].to_numpy()
        corners = np.stack([(start, row - half), (start, row + half), (end, row + half), (end, row - half)])
        # A gap between neighbours tells instructions apart, but would wipe out the short ones.
        long = end - start > spans["end_us"].max() / 150
        colour = ROLES[_kind(pipe)][1]
        edges = ["white" if is_long else colour for is_long in long]
        axes.add_collection(PolyCollection([*corners.transpose(2, 0, 1)], facecolors=colour, edgecolors=edges, lw=0.4))
    axes.set_xlim(0, spans["end_us"].max() if len(spans) else 1)
    figures.time_axis(axes.xaxis, "predicted time")
    _role_legend(chart, pipes)
    thickness = " On a pipe with too many to draw, thickness shows how busy it is." if (spans["busy"] < 1).any() else ""
    return f"When each pipe is predicted to run its instructions.{thickness}{scope}"


def utilisation(chart: Chart, pipes: pd.DataFrame, scope: str) -> str:
    names, shares = list(pipes["pipe"]), pipes["utilisation"]
    axes, colours = chart.rows("Predicted pipe utilisation", names), [ROLES[_kind(name)][1] for name in names]
    figures.bars(axes, 100 * shares, texts=[f"{share:.0%}" for share in shares], color=colours)
    axes.set(xlim=(0, 106), xlabel="predicted busy time (% of the total)")
    _role_legend(chart, names)
    return f"The share of the predicted time in which each pipe works.{scope}"


def measured_pipes(chart: Chart, pipes: pd.DataFrame, scope: str) -> str:
    axes, rows = chart.rows("Predicted and measured", list(pipes["pipe"]), row_in=0.45), np.arange(len(pipes))
    for basis, shift, colour in (("predicted", -0.2, BLUE), ("measured", 0.2, ORANGE)):
        times = pipes[f"{basis}_us"]
        texts = [duration(time_us) if pd.notna(time_us) else "not measured" for time_us in times]
        figures.bars(axes, times.fillna(0), rows + shift, texts, height=0.38, color=colour, label=basis)
    figures.time_axis(axes.xaxis, "time")
    return f"The total, and each pipe's busy time. Measured times are medians over launches.{scope}"


def measured_points(chart: Chart, predicted: pd.DataFrame) -> str:
    if "measured_us" not in predicted or (both := predicted.dropna(subset="measured_us")).empty:
        return chart.blank("No measurement to compare with")
    marks: list[tuple[str, pd.DataFrame, str, dict[str, Any]]] = [
        ("fits", both[both["fits"]], "o", {"color": SKY}),
        ("does not fit the chip", both[~both["fits"]], "x", {"color": GREY}),
        ("predicted winner", both[both["selected"]], "o", {"color": BLUE, "markersize": 8}),
        ("measured winner", both.nsmallest(1, "measured_us"), "D", {"color": figures.RED, "mfc": "none", "ms": 11}),
    ]
    axes, basis = chart.axes("Predicted and measured", 3.6), "held_out_us" if "held_out_us" in both else "total_us"
    for meaning, points, marker, style in marks:
        if len(points):
            axes.plot(points[basis], points["measured_us"], marker, label=meaning, **style)
    figures.time_axis(axes.xaxis, "predicted time")
    figures.time_axis(axes.yaxis, "measured time")
    axes.grid()
    return "Each point that the sweep measured. A faithful ranking rises from left to right."
