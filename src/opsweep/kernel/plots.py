"""A kernel study's figures and its section of the report."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch

from opsweep import figures
from opsweep.config.study import Study
from opsweep.figures import BLUE, GREEN, GREY, MICROSECONDS, ORANGE, SKY
from opsweep.kernel.batch import DOES_NOT_FIT
from opsweep.kernel.grid import name_point
from opsweep.predict.measured import TOTAL
from opsweep.problems import plural
from opsweep.runs.files import natural
from opsweep.section import Picture, Section, duration, number, shorten
from opsweep.tables.tabulate import tabulate
from opsweep.tables.write import read_result

MAX_PIPES, MAX_POINTS = 30, 30
# Pipes in the order in which data passes through them, with what they do.
MOVES_IN, COMPUTES, MOVES_OUT = ("moves data in", BLUE), ("computes", ORANGE), ("moves data out", GREEN)
ROLES = {
    **dict.fromkeys(("MTE2", "MTE1", "RVECLD0", "RVECLD1"), MOVES_IN),
    **dict.fromkeys(("M", "V", "RVECEX0", "RVECEX1"), COMPUTES),
    **dict.fromkeys(("RVECST", "FIX", "MTE3"), MOVES_OUT),
}
HEADINGS = {
    "total_us": f"predicted total ({MICROSECONDS})",
    "utilisation": "predicted utilisation",
    "ratio": "measured / predicted",
}
NOTES = (
    "Times are predicted from {script} unless they are called measured. The costs are fitted to mskpp's, "
    "and their accuracy is known against mskpp, not against hardware.",
    "The bound is the busiest pipe. The critical path is the chain of instructions that decides the total.",
    "trace.json, beside the tables, shows every instruction of the selected point in Perfetto.",
)


def plot_kernel(study: Study, csv: Mapping[str, str], png: Mapping[str, str]) -> Section:
    """`csv` has the paths of the tables that rank_kernels writes, and `png` those of the figures."""
    params = list(study.settings["params"])
    ranking = read_result(csv["ranking"], params)
    table = tabulate(
        "Predicted ranking, the points that fit first", _for_reading(csv["ranking"]), csv["ranking"], headings=HEADINGS
    )
    predicted = ranking.dropna(subset="total_us")
    if predicted.empty:
        for path in png.values():
            figures.no_data(path, "No point could be predicted")
        return Section(f"No point could be predicted: {shorten(ranking['message'].iloc[0], 240)}", tables=(table,))

    names = _names(ranking, params)[predicted.index]
    selected = names[predicted["selected"]].iloc[0] if len(ranking) > 1 else ""
    pipes, agreed = read_result(csv["pipes"]), read_result(csv["agreement"])
    shown = _shown_pipes(pipes)
    caption = f" For {selected}." if selected else ""
    if len(shown) < len(pipes) - 1:
        caption += f" The busiest cores are shown, with {len(shown)} of the {len(pipes) - 1} pipes."
    pictures = [
        _ranking(png["ranking"], study.label, predicted, names),
        _timeline(png["timeline"], study.label, read_result(csv["timeline"]), list(shown["pipe"]), caption),
        _utilisation(png["utilisation"], study.label, shown, caption),
        _measured(png["measured"], study.label, predicted, pd.concat([pipes.head(1), shown]), caption),
    ]
    tables = [
        table,
        tabulate("Pipes", pipes, csv["pipes"], ["utilisation"], HEADINGS),
        tabulate("Predicted critical path", read_result(csv["critical_path"]), csv["critical_path"]),
    ]
    if len(agreed):
        tables.append(tabulate("Agreement with the sweep", agreed, csv["agreement"], ["slowdown"]))
    answer = _answer(ranking, selected, pipes) + _comparison(ranking, pipes, agreed)
    return Section(
        answer,
        tuple(filter(None, pictures)),
        tuple(tables),
        (NOTES[0].format(script=study.settings["script"]), *NOTES[1:]),
    )


def _for_reading(ranking_csv: str) -> pd.DataFrame:
    """The points that fit come first, messages are cut short, and columns that say little on a page are left out."""
    ranking = read_result(ranking_csv).sort_values("fits", ascending=False, kind="stable")
    ranking["message"] = (
        ranking["message"].fillna("").astype("str").str.replace(r"(?s)(?<=KiB) at .*| \| .*", "", regex=True)
    )
    dull = [
        name for name in ("chip", "chip_block") if name in ranking and ranking[name].replace("", None).nunique() < 2
    ]
    peaks = [name for name in ranking.columns if name.startswith("peak_") and name.endswith("_kib")]
    return ranking.drop(columns=["basis", "selected", "fits", *dull, *peaks])


def _names(ranking: pd.DataFrame, params: Sequence[str]) -> "pd.Series[str]":
    """Points are named by the parameters that vary, and by their Chip block if there are several."""
    varied = [name for name in params if ranking[name].nunique() > 1] or params

    def name(row: Mapping[Any, Any]) -> str:
        block = f"block {row['chip_block']} on {row['chip']}" if "chip_block" in row else ""
        return ", ".join(filter(None, [name_point(row, varied), block]))

    return pd.Series([name(row) for row in ranking.to_dict("records")], index=ranking.index)


def _answer(ranking: pd.DataFrame, selected: str, pipes: pd.DataFrame) -> str:
    best = ranking[ranking["selected"]].iloc[0]
    busy = pipes.loc[pipes["pipe"] == best["bound"], "utilisation"]
    time = f"{duration(best['total_us'])} on {best['chip']}"
    time += f", bound by {best['bound']} ({busy.iloc[0]:.0%} busy)" if len(busy) else ""
    if len(ranking) == 1:
        return f"The kernel is predicted to take {time}{'' if best['fits'] else ', but it does not fit the chip'}."
    too_big, failed = int((ranking["status"] == DOES_NOT_FIT).sum()), int(ranking["total_us"].isna().sum())
    marked = [f"{too_big:,} too large for the chip"] * bool(too_big) + [f"{failed:,} failed"] * bool(failed)
    points = plural(len(ranking), "point") + (f" ({', '.join(marked)})" if marked else "")
    winner = "none fits, and the fastest is" if not best["fits"] else f"the fastest {'that fits ' * bool(too_big)}is"
    return f"Of {points}, {winner} predicted to be {shorten(selected, 140)}: {time}."


def _comparison(ranking: pd.DataFrame, pipes: pd.DataFrame, agreed: pd.DataFrame) -> str:
    total = pipes.iloc[0]
    if pd.notna(total["measured_us"]):
        return f" It measures {duration(total['measured_us'])}, {total['ratio']:.2f} times the prediction."
    if agreed.empty:
        return ""
    row, best = agreed.iloc[0], ranking[ranking["selected"]].iloc[0]
    who = "It" if pd.notna(best["measured_us"]) else "It was not measured; the best prediction that was"
    verdict = (
        f"measures {row['slowdown']:.1%} slower than the measured winner" if row["slowdown"] else "measures fastest"
    )
    correlation = f"is {row['rank_correlation']:.2f}" if pd.notna(row["rank_correlation"]) else "is unknown"
    return f" {who} {verdict}, and the rank correlation over {plural(row['points'], 'measured point')} {correlation}."


def _kind(pipe: str) -> str:
    return pipe.rpartition("-")[2]


def _core(pipe: str) -> str:
    return pipe.removesuffix(_kind(pipe)).removesuffix("PIPE-")


def _shown_pipes(pipes: pd.DataFrame) -> pd.DataFrame:
    """As many whole cores as fit, with their pipes in the order of the data's way.

    Cores with the same pipes are of one sort. Each sort's busiest core comes before any sort's second.
    """
    pipes = pipes[pipes["pipe"] != TOTAL].set_index("pipe", drop=False)
    by_core = pipes.groupby(pipes["pipe"].map(_core).to_numpy())
    cores = pd.DataFrame({"busy": by_core["predicted_us"].max(), "pipes": by_core.size()})
    cores["sort"] = by_core["pipe"].agg(lambda names: " ".join(sorted(map(_kind, names))))
    cores["turn"] = cores.groupby("sort")["busy"].rank(method="first", ascending=False)
    cores = cores.sort_values(["turn", "busy"], ascending=[True, False])
    chosen = set(cores.index[cores["pipes"].cumsum() <= MAX_PIPES])
    names = [pipe for pipe in pipes.index if _core(pipe) in chosen]
    names.sort(key=lambda pipe: (natural(_core(pipe)), list(ROLES).index(_kind(pipe))))
    return pipes.loc[names].reset_index(drop=True)


def _role_legend(pipes: Sequence[str]) -> list[Patch]:
    present = {ROLES[_kind(pipe)] for pipe in pipes}
    return [Patch(color=role[1], label=role[0]) for role in (MOVES_IN, COMPUTES, MOVES_OUT) if role in present]


def _ranking(png: str, label: str, predicted: pd.DataFrame, names: "pd.Series[str]") -> Picture | None:
    # Tilings that are too large are often the fastest, and must not crowd out those that fit.
    fitting = predicted[predicted["fits"]].head(MAX_POINTS)
    too_big = predicted[~predicted["fits"]].head(max(MAX_POINTS - len(fitting), MAX_POINTS // 3))
    shown = pd.concat([fitting.head(MAX_POINTS - len(too_big)), too_big]).sort_index()
    rows = np.arange(len(shown))
    looks: list[tuple[str, Any, dict[str, Any]]] = [
        ("selected", shown["selected"] & shown["fits"], {"color": BLUE}),
        ("fits", shown["fits"] & ~shown["selected"], {"color": SKY}),
        ("does not fit the chip", ~shown["fits"], {"facecolor": "white", "edgecolor": GREY, "hatch": "////"}),
    ]
    with figures.figure(png, "Predicted ranking", label, figures.rows_height(len(shown)) + 0.2) as canvas:
        axes = canvas.subplots()
        for meaning, which, style in looks:
            if which.any():
                bars = axes.barh(rows[which], shown["total_us"][which], 0.7, label=meaning, **style)
                axes.bar_label(bars, [number(time_us) for time_us in shown["total_us"][which]], padding=3, fontsize=8)
        figures.name_rows(axes, list(names[shown.index]), 70)
        axes.margins(x=0.08)
        axes.set_xlabel(f"predicted time ({MICROSECONDS})")
        canvas.legend(loc="outside lower right", ncols=3)
    scope = f" {len(shown)} of {len(predicted):,} points are shown." if len(shown) < len(predicted) else ""
    return Picture(png, f"The predicted time of each point, fastest first.{scope}") if len(predicted) > 1 else None


def _timeline(png: str, label: str, spans: pd.DataFrame, pipes: Sequence[str], caption: str) -> Picture:
    with figures.figure(png, "Predicted pipe timeline", label, figures.rows_height(len(pipes)) + 0.3) as canvas:
        axes = canvas.subplots()
        for row, pipe in enumerate(pipes):
            own = spans[spans["pipe"] == pipe]
            start, end, half = own["start_us"].to_numpy(), own["end_us"].to_numpy(), 0.38 * own["busy"].to_numpy()
            corners = np.stack([(start, row - half), (start, row + half), (end, row + half), (end, row - half)])
            # A gap between neighbours tells instructions apart, but would wipe out the short ones.
            long = end - start > spans["end_us"].max() / 150
            colour = ROLES[_kind(pipe)][1]
            edges = ["white" if is_long else colour for is_long in long]
            axes.add_collection(
                PolyCollection([*corners.transpose(2, 0, 1)], facecolors=colour, edgecolors=edges, lw=0.4)
            )
        figures.name_rows(axes, pipes)
        axes.set_xlim(0, spans["end_us"].max() if len(spans) else 1)
        axes.set_xlabel(f"predicted time ({MICROSECONDS})")
        canvas.legend(handles=_role_legend(pipes), loc="outside lower right", ncols=3)
    thickness = " On a pipe with too many to draw, thickness shows how busy it is." if (spans["busy"] < 1).any() else ""
    return Picture(png, f"When each pipe is predicted to run its instructions.{thickness}{caption}")


def _utilisation(png: str, label: str, pipes: pd.DataFrame, caption: str) -> Picture:
    names = list(pipes["pipe"])
    with figures.figure(png, "Predicted pipe utilisation", label, figures.rows_height(len(pipes)) + 0.2) as canvas:
        axes = canvas.subplots()
        colours = [ROLES[_kind(name)][1] for name in names]
        bars = axes.barh(range(len(pipes)), 100 * pipes["utilisation"], 0.7, color=colours)
        axes.bar_label(bars, [f"{share:.0%}" for share in pipes["utilisation"]], padding=3, fontsize=8)
        figures.name_rows(axes, names)
        axes.set(xlim=(0, 106), xlabel="predicted busy time (% of the total)")
        canvas.legend(handles=_role_legend(names), loc="outside lower right", ncols=3)
    return Picture(png, f"The share of the predicted time in which each pipe works.{caption}")


def _measured(png: str, label: str, predicted: pd.DataFrame, pipes: pd.DataFrame, caption: str) -> Picture | None:
    if pipes["measured_us"].notna().any():
        return _measured_pipes(png, label, pipes, caption)
    if "measured_us" in predicted and predicted["measured_us"].notna().any():
        return _measured_points(png, label, predicted.dropna(subset="measured_us"))
    figures.no_data(png, "No measurement to compare with")
    return None


def _measured_pipes(png: str, label: str, pipes: pd.DataFrame, caption: str) -> Picture:
    rows = np.arange(len(pipes))
    with figures.figure(png, "Predicted and measured", label, figures.rows_height(2 * len(pipes))) as canvas:
        axes = canvas.subplots()
        for basis, shift, colour in (("predicted", -0.2, BLUE), ("measured", 0.2, ORANGE)):
            times = pipes[f"{basis}_us"]
            bars = axes.barh(rows + shift, times.fillna(0), 0.38, color=colour, label=basis)
            texts = [number(time_us) if pd.notna(time_us) else "not measured" for time_us in times]
            axes.bar_label(bars, texts, padding=3, fontsize=8)
        figures.name_rows(axes, list(pipes["pipe"]))
        axes.margins(x=0.08)
        axes.set_xlabel(f"time ({MICROSECONDS})")
        canvas.legend(loc="outside lower right", ncols=2)
    return Picture(png, f"The total, and each pipe's busy time. Measured times are medians over launches.{caption}")


def _measured_points(png: str, label: str, both: pd.DataFrame) -> Picture:
    marks: list[tuple[str, pd.DataFrame, str, dict[str, Any]]] = [
        ("fits", both[both["fits"]], "o", {"color": SKY}),
        ("does not fit the chip", both[~both["fits"]], "x", {"color": GREY}),
        ("predicted winner", both[both["selected"]], "o", {"color": BLUE, "markersize": 8}),
        ("measured winner", both.nsmallest(1, "measured_us"), "D", {"color": figures.RED, "mfc": "none", "ms": 11}),
    ]
    with figures.figure(png, "Predicted and measured", label, 4.5) as canvas:
        axes = canvas.subplots()
        for meaning, points, marker, style in marks:
            if len(points):
                axes.plot(points["total_us"], points["measured_us"], marker, label=meaning, **style)
        axes.set(xlabel=f"predicted time ({MICROSECONDS})", ylabel=f"measured time ({MICROSECONDS})")
        axes.grid()
        canvas.legend(loc="outside lower right", ncols=4)
    return Picture(png, "Each point that the sweep measured. A faithful ranking rises from left to right.")
