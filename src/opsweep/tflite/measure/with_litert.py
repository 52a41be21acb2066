"""Measures a setting on this machine's CPU, with a worker process for each of its two passes."""

import json
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from opsweep.problems import InputError
from opsweep.runs.take import RunDetails
from opsweep.text import read_text
from opsweep.tflite.logs import layout
from opsweep.tflite.measure import litert
from opsweep.tflite.measure.targets import Local
from opsweep.tflite.model.graph import Model
from opsweep.tflite.profile import kernel_name

# The library's folder goes last, so that the environment's own wheel wins over one that lies beside opsweep.
_WORKER = (
    "import runpy, sys; sys.path.append(sys.argv.pop(1)); "
    "runpy.run_module('opsweep.tflite.measure.worker', run_name='__main__')"
)
_PASSES = {"latency": (layout.LATENCY_JSON, layout.LATENCY_LOG), "ops": (layout.OPS_JSON, layout.OPS_LOG)}


def measure(
    target: Local, profile: Mapping[str, Any], point: Mapping[str, Any], model: Model, folder: Path
) -> RunDetails:
    worker = [sys.executable, "-P", "-c", _WORKER, str(Path(__file__).parents[3])]
    setting = [str(model.path), str(point["threads"]), "xnnpack" if point["xnnpack"] else "builtin"]
    for what, (result, log) in _PASSES.items():
        command = [*worker, *setting, what, str(profile["seconds"]), str(folder / result)]
        try:
            target.run_as(f"LiteRT with {model.path}", command, folder / log)
        except InputError as error:
            # A status code says little. The library's first complaint names the cause, such as a custom operator.
            complaint = re.search(r"^ERROR: (?:\[.*?\] )?(.{1,300})", read_text(folder / log), re.MULTILINE)
            raise InputError(error.message + (f" ({complaint[1].rstrip('. ')})" if complaint else "")) from error
    _add_names(folder / layout.OPS_JSON, model)
    return RunDetails(tools={litert.PACKAGE: litert.VERSION}, details=target.identity())


def _add_names(path: Path, model: Model) -> None:
    """Events carry only an operator's index. With its name, the run can be read when the model is gone."""
    table = json.loads(path.read_bytes())
    operators = model.subgraphs[table["subgraph"]].operators
    for op in table["ops"]:
        if "kernel" in op:
            op["name"] = kernel_name(op["node_type"], op["kernel"])
        else:  # a delegate's lumped row has an index past the last operator
            op["name"] = ", ".join(operators[op["node"]].names) if op["node"] < len(operators) else ""
    path.write_text(json.dumps(table, indent=1))
