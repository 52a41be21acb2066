"""The tables that the matching of one file hands to the merge, with their types.

They travel as JSON, because importing pandas would take several times as long as the matching does.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from opsweep.runs.outcome import RunOutcome

UNATTRIBUTED = "(unattributed)"
MUCH_UNATTRIBUTED = 0.2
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

# `suffix` tells the runs of one file apart.
RUNS = {
    "suffix": "string",
    "file": "string",
    "failure": "string",
    "graph": "string",
    "ops_digest": "string",
    "device": "string",
    "delegate": "string",
    "num_threads": "int64",
    "with_xnn": "bool",
    "options": "string",
    "model_size_mb": "float64",
    "memory_footprint_mb": "float64",
    "inference_time_us": "float64",
    "profiled": "bool",
    "init_us": "float64",
    "first_us": "float64",
    "median_us": "float64",
    "p95_us": "float64",
    "signature": "string",
    "input_shapes": "string",
    "guessed_shapes": "bool",
    "missing_ops": "string",
    "xnnpack_stated": "bool",
}
OPS = {
    "suffix": "string",
    "subgraph": "int64",
    "node": "int64",
    "node_type": "string",
    "name": "string",
    "time_us": "float64",
    "layer": "string",
    "fused_with": "string",
    "unmatched": "string",
    "attribution": "string",
    "tensor": "string",
    "op_type": "string",
    "delegated": "bool",
    "fell_back": "bool",
    "block": "string",
    "no_layer": "string",
}
OPERATORS = {
    "suffix": "string",
    "subgraph": "int64",
    "node": "int64",
    "op_type": "string",
    "layer": "string",
    "block": "string",
    "kernels": "string",
    "delegated": "bool",
    "time_us": "float64",
    "dtype": "string",
    "weights_dtype": "string",
    "input_shapes": "string",
    "output_shapes": "string",
    "options": "string",
    "params": "int64",
    "macs": "int64",
}
ABSENT = {"suffix": "string", "layer": "string", "class": "string", "reason": "string"}
WARNINGS = {"suffix": "string", "message": "string"}
TABLES = {"runs": RUNS, "ops": OPS, "operators": OPERATORS, "absent": ABSENT, "warnings": WARNINGS}


@dataclass(frozen=True)
class Matched:
    """`tables` has each table's columns, by name."""

    outcome: RunOutcome
    tables: dict[str, dict[str, list[Any]]] = field(default_factory=dict)
