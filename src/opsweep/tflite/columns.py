"""What the matching of one file hands to the merge, and the words and limits that the later steps share.

The tables travel as JSON, because importing pandas would take several times as long as the matching does.
"""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from opsweep.runs.outcome import RunOutcome

UNATTRIBUTED = "(unattributed)"
INPUT = "(input)"  # the layer of a model's input in errors.csv
MUCH_UNATTRIBUTED = 0.2
EIGHT_BITS_DB = 40.0  # the SQNR that 8 bits leave of a bell-shaped signal that just fits their range
INFLATION_LIMIT = 2.0  # of the ops' total over the unprofiled latency


class Gap(NamedTuple):
    reason: str
    advice: str = ""


_WITHOUT = "A run without the delegate names every operator"
# Why time has no layer, by the word in the `no_layer` column.
NO_LAYER = {
    "partition": Gap("a delegate's partitions are timed only as a whole", _WITHOUT),
    "delegate_kernel": Gap("the delegate's kernels carry no names", _WITHOUT),
    "no_model": Gap(
        "the profile's rows carry no names and no model file was given", 'Give the study this .tflite file as "model"'
    ),
    "unplaced": Gap("XNNPACK's kernels could not be lined up with the model's operators", _WITHOUT),
    "no_name": Gap("the operators' names show no layer that suits them", "operators.csv has the time of each operator"),
    "conversion": Gap("it goes to conversions between number types"),
}

# A column is named like the field that it is taken from.
_COLUMNS = {
    "runs": "run model device delegate num_threads with_xnn options signature input_shapes model_size_mb "
    "memory_footprint_mb inference_time_us profiled setting init_us first_us best_us median_us p95_us guessed_shapes "
    "inputs missing_ops busy ops_at_best unshaped",
    "ops": "subgraph node node_type name time_us layer fused_with unmatched attribution tensor op_type delegated "
    "fell_back block no_layer best_us",
    "operators": "subgraph node op_type layer block kernels delegated time_us dtype weights_dtype input_shapes "
    "output_shapes options params macs best_us live_bytes",
    "absent": "layer class reason",
}
_TYPES = {
    "float64": r".*_(us|mb)",
    "Int64": r"num_threads|subgraph|node|params|macs|live_bytes",
    "boolean": r"with_xnn|profiled|guessed_shapes|delegated|fell_back|busy|ops_at_best|unshaped",
    "str": r".*",
}
TABLES = {
    table: {name: next(kind for kind, own in _TYPES.items() if re.fullmatch(own, name)) for name in names.split()}
    for table, names in _COLUMNS.items()
}
# The result tables' columns that are text even where they look like numbers.
TEXT = {name for table in TABLES.values() for name, kind in table.items() if kind == "str"}
TEXT |= {"setting_options", "setting_input_shapes", "peak_layer", "reference", "reference_tensor"}


@dataclass(frozen=True)
class MatchedRun:
    """`facts` has the fields of its Profile, with an `ops_digest` for the tables. `tables` has the others' columns."""

    facts: dict[str, Any]
    tables: dict[str, dict[str, list[Any]]]


@dataclass(frozen=True)
class Matched:
    outcome: RunOutcome
    runs: tuple[MatchedRun, ...] = ()
