"""A tflite study's section of the report."""

from collections.abc import Iterator, Mapping

import pandas as pd

from opsweep.config.study import Study
from opsweep.section import Section
from opsweep.study_page import Page
from opsweep.tflite import plots
from opsweep.tflite.answer import answer_of, read_tables
from opsweep.tflite.columns import UNATTRIBUTED
from opsweep.tflite.operator_tables import SLOW_RATIO

TIMES, WORK = "time_us low_us high_us share", "time_us share macs gmac_per_s"
# Each table of the page: its title, and the columns shown.
SHOWN = {
    "settings": (
        "Settings",
        "setting time_us low_us high_us best_us median_us p95_us first_us init_us runs profiled memory_footprint_mb "
        "ops_total_us attributed peak_activation_bytes peak_node peak_layer",
    ),
    "errors": ("Quantisation errors", "layer node op_type model sqnr_db drop_db max_error agreement is_output inputs"),
    "estimates": (
        "Estimates, not measured",
        "model setting time_us low_us high_us unseen_share signature input_shapes learnt_from",
    ),
    "layers": ("Layers", f"layer setting {TIMES}"),
    "blocks": ("Blocks", f"block setting {TIMES}"),
    "operator_types": ("Op types", f"op_type setting {TIMES}"),
    "slow_operators": (
        "Operators that run far below their fellows",
        f"layer node op_type setting {WORK} fellows_gmac_per_s excess_us input_shapes",
    ),
    "fallbacks": ("Operators that fell back from the delegate", f"op_type node layer setting {TIMES}"),
    "operators": ("Operators", f"layer node op_type setting {WORK} params live_bytes dtype input_shapes output_shapes"),
    "absent_layers": ("Layers without an op of their own", "layer class reason"),
}
SHARES = ("share", "attributed", "agreement", "unseen_share")
HEADINGS = {
    "attributed": "with a layer",
    "macs": "multiply-adds",
    "fellows_gmac_per_s": "fellows' GMAC/s",
    "sqnr_db": "SQNR (dB)",
    "drop_db": "drop (dB)",
}
TIME_HEADINGS = {"settings": "latency (\N{MICRO SIGN}s)", "estimates": "estimate (\N{MICRO SIGN}s)"}


def plot_study(study: Study, files: Mapping[str, str], outputs: Mapping[str, str]) -> Section:
    page, tables = Page(files, outputs, study.label), read_tables(files)
    layers, blocks, colours = tables["layers"], tables["blocks"], plots.colours_of(tables["settings"])
    # Where every layer is a block of its own, the blocks would only repeat the layers.
    has_blocks = set(blocks["block"]) != set(layers["layer"])
    page.figure("error_by_layer", plots.along_the_graph, tables["errors"])
    page.figure("top_layers", plots.breakdown, "The costliest layers", layers, "layer", colours)
    page.figure("latency", plots.latency, tables["settings"], colours)
    page.figure("blocks", plots.breakdown, "Time by block", blocks, "block", colours, listed=has_blocks)
    page.figure("op_types", plots.breakdown, "Time by op type", tables["operator_types"], "op_type", colours)
    page.figure("operators", plots.time_against_work, tables["operators"], tables["slow_operators"], colours)
    fastest_first = pd.Index(tables["settings"].sort_values("time_us", kind="stable")["setting"])
    for name in SHOWN:
        if len(tables[name]) and (name != "blocks" or has_blocks):
            _list(page, name, tables[name], fastest_first)
    page.notes += _notes(tables)
    return page.section(answer_of(tables))


def _list(page: Page, name: str, table: pd.DataFrame, settings: "pd.Index[str]") -> None:
    title, columns = SHOWN[name][0], SHOWN[name][1].split()
    if name == "estimates":
        table = table.sort_values("time_us")
    elif name != "errors":
        table = table.iloc[settings.get_indexer(pd.Index(table["setting"])).argsort(kind="stable")]
    if plots.has_subgraphs(table):
        columns.append("subgraph")
    shown = table[columns].drop_duplicates()
    shown = shown.assign(**{key: shown[key].str.replace(" ", ", ") for key in columns if key.endswith("_shapes")})
    page.table(title, name, shown, percent=SHARES, headings=HEADINGS | {"time_us": TIME_HEADINGS.get(name)})


def _notes(tables: Mapping[str, pd.DataFrame]) -> Iterator[str]:
    settings, layers, operators = tables["settings"], tables["layers"], tables["operators"]
    if len(tables["errors"]):
        yield (
            "SQNR is the power of the reference's tensor over that of the error: 20 dB more is a tenth the error. "
            "`drop` is how far it lies below that of the operator's inputs."
        )
    if len(layers):
        yield "Layer times are taken with the profiler on, so they add up to the ops' total, not to the latency."
    if (settings["attributed"] < 1).any():
        yield f"{UNATTRIBUTED} is the time of ops with no layer. The `no_layer` column of ops.csv says why for each."
    if (operators["delegated"].eq(True) & operators["time_us"].notna()).any():
        yield "XNNPACK's kernels carry no names. Their layers are inferred by aligning them with the model's operators."
    if (operators["delegated"].eq(True) & operators["time_us"].isna()).any():
        yield "An operator without a time ran in the delegate, which fused it into another or did not time it alone."
    if len(tables["slow_operators"]):
        yield (
            "An operator's fellows are the others of its kind in the same setting. It is listed if their median rate "
            f"is at least {SLOW_RATIO:g} times its own in every run. `excess` is the time that their rate would save."
        )
    if tables["blocks"]["block"].str.contains("..", regex=False).any():
        yield "The layers' names show no blocks, so those named `first..last` were found from the graph's branches."
