"""The tables that the matching of one file hands to the merge, with their types.

They travel as JSON, because importing pandas would take several times as long as the matching does.
"""

from dataclasses import dataclass, field
from typing import Any

from opsweep.runs.outcome import RunOutcome

UNATTRIBUTED = "(unattributed)"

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
}
ABSENT = {"suffix": "string", "layer": "string", "class": "string", "reason": "string"}
WARNINGS = {"suffix": "string", "message": "string"}
TABLES = {"runs": RUNS, "ops": OPS, "absent": ABSENT, "warnings": WARNINGS}


@dataclass(frozen=True)
class Matched:
    """`tables` has each table's columns, by name."""

    outcome: RunOutcome
    tables: dict[str, dict[str, list[Any]]] = field(default_factory=dict)
