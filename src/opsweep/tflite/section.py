"""A tflite study's section of the report."""

from collections.abc import Mapping

import pandas as pd

from opsweep.config.study import Study
from opsweep.problems import plural
from opsweep.section import Section, Table, duration, shorten
from opsweep.tables.tabulate import MAX_ROWS, tabulate
from opsweep.tables.write import read_result
from opsweep.tflite import plots
from opsweep.tflite.columns import UNATTRIBUTED

TEXT = ("model", "device", "delegate", "options", "setting", "layer", "block", "node_type", "class", "reason")
TIMES = ["time_us", "low_us", "high_us", "share"]
NOTES = (
    "Layer times are taken with the profiler on, so they add up to the ops' total, not to the latency.",
    f"{UNATTRIBUTED} is the time of ops with no layer: conversions to and from int8, a delegate's lumped partitions, "
    "and kernels that could not be placed with certainty.",
)
INFERRED = "XNNPACK's kernels carry no names. Their layers are inferred by aligning them with the model's operators."


def plot_study(study: Study, csv: Mapping[str, str], png: Mapping[str, str]) -> Section:
    """`csv` and `png` have the paths of the rule's inputs and outputs, by name."""
    settings, layers, blocks, op_types, absent = (
        read_result(csv[name], TEXT) for name in ("settings", "layers", "blocks", "op_types", "absent_layers")
    )
    pictures = [
        plots.breakdown(png["top_layers"], "The costliest layers", study.label, layers, "layer"),
        plots.latency(png["latency"], study.label, settings),
        plots.breakdown(png["blocks"], "Time by block", study.label, blocks, "block"),
        plots.breakdown(png["op_types"], "Time by op type", study.label, op_types, "node_type"),
    ]
    if settings.empty:
        return Section("No usable runs.")
    summary = ["setting", "time_us", "low_us", "high_us", "runs", "profiled", "memory_footprint_mb", "ops_total_us"]
    headings = {"time_us": "latency (\N{MICRO SIGN}s)", "attributed": "with a layer"}
    tables = [
        tabulate("Settings", settings[[*summary, "attributed"]], csv["settings"], ["attributed"], headings),
        *([_top_of_each(layers, csv["layers"])] if len(layers) else []),
        *([_absent(absent, csv["absent_layers"])] if len(absent) else []),
    ]
    inferred = (settings["with_xnn"].eq(True) & (settings["attributed"] > 0)).any() and "model" in study.settings
    return Section(
        answer=_answer(settings, layers),
        pictures=tuple(filter(None, pictures)),
        tables=tuple(tables),
        notes=(*(NOTES if len(layers) else ()), *[INFERRED] * bool(inferred)),
    )


def _answer(settings: pd.DataFrame, layers: pd.DataFrame) -> str:
    timed = settings[settings["time_us"].notna()].sort_values("time_us", kind="stable")
    named = layers[(layers["layer"] != UNATTRIBUTED) & (layers["time_us"] > 0)]
    sentences = []
    if len(timed):
        best, worst = timed.iloc[0], timed.iloc[-1]
        finding = f"{duration(best['time_us'])} ({shorten(best['setting'], 90)})"
        sentences.append(
            f"Over {plural(len(timed), 'setting')}, an inference takes from {finding} to {duration(worst['time_us'])}."
            if len(timed) > 1
            else f"An inference takes {finding}."
        )
    if len(named):
        # The fastest setting that has layers is the one that would be shipped.
        setting = next(
            (name for name in timed["setting"] if (named["setting"] == name).any()), named["setting"].iloc[0]
        )
        top = named[named["setting"] == setting].iloc[0]
        where = "There" if len(timed) and setting == timed["setting"].iloc[0] else f"With {shorten(setting, 90)}"
        where = "At the fastest" if where == "There" and len(timed) > 1 else where
        sentences.append(
            f"{where}, the costliest layer is {shorten(top['layer'], 80)}, with {top['share']:.1%} of the ops' time."
        )
    elif len(layers):
        sentences.append("No time could be given to a layer: the rows carry no names, and no model fits them.")
    return " ".join(sentences)


def _top_of_each(layers: pd.DataFrame, file: str) -> Table:
    """Every setting gets its part of the table's rows."""
    graphs = layers.groupby(["setting", "subgraph"], sort=False)
    first = graphs.cumcount() < max(3, MAX_ROWS // graphs.ngroups)
    columns = ["setting", *["subgraph"] * (layers["subgraph"].nunique() > 1), "layer", *TIMES]
    ordered = pd.concat([layers[first], layers[~first]])[columns]
    return tabulate("Layers", ordered, file, rows=min(MAX_ROWS, int(first.sum())))


def _absent(absent: pd.DataFrame, file: str) -> Table:
    distinct = absent[["layer", "class", "reason"]].drop_duplicates()
    return tabulate("Layers without an op of their own", distinct, file)
