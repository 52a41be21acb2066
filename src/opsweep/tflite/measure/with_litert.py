"""Measures a setting on this machine's CPU, with a worker process for each of its two passes."""

import json
import re
import signal
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from opsweep import records
from opsweep.problems import InputError
from opsweep.runs.take import RunDetails
from opsweep.text import read_text
from opsweep.tflite.config import TfliteProfile
from opsweep.tflite.logs import layout
from opsweep.tflite.measure import litert
from opsweep.tflite.measure.custom_ops import blame
from opsweep.tflite.measure.litert import Task
from opsweep.tflite.measure.subject import Subject
from opsweep.tflite.measure.targets import ProgramError, Target, python_module
from opsweep.tflite.measure.worker import NOT_AS_ASKED, REFUSED
from opsweep.tflite.model.copies import write_without_outputs
from opsweep.tflite.model.graph import Model
from opsweep.tflite.profile import kernel_name, shapes_text

_MAX_COPY_MB = 2000  # a larger model has its weights outside the flatbuffer, where a copy would lose them
_PASSES = {
    "latency": (layout.LATENCY_JSON, layout.LATENCY_LOG),
    "interpreter": (layout.LATENCY_JSON, "interpreter.log"),
    "ops": (layout.OPS_JSON, layout.OPS_LOG),
}
# How the library fails on a model, as against a process that was stopped from outside.
_REFUSALS = (REFUSED, -signal.SIGABRT, -signal.SIGSEGV, -signal.SIGFPE, -signal.SIGTRAP)


class _RefusalError(Exception):
    """One way to run the model failed, and another may not."""


def measure(target: Target, profile: TfliteProfile, subject: Subject, folder: Path) -> RunDetails:
    """If the C API cannot run or profile the model, the run still has a latency, and says why it has no ops."""
    litert.library_path()
    point, call = subject.point, subject.call
    task = Task(point.model, point.threads, bool(point.xnnpack), profile.seconds, call.subgraph, call.signature)
    task = replace(task, inputs=[*zip(call.graph.inputs, call.shapes, strict=True)], resized=[*call.resized.items()])
    with tempfile.TemporaryDirectory() as samples:
        if subject.samples:
            subject.write_samples(Path(samples))
        table = _take_passes(target, replace(task, samples=samples), subject, folder)
    (folder / layout.OPS_JSON).write_text(json.dumps(table, indent=1))
    details = {"identity": target.identity(), "inputs": "data" if subject.samples else "random"}
    return RunDetails({litert.PACKAGE: litert.VERSION}, details)


def _take_passes(target: Target, task: Task, subject: Subject, folder: Path) -> dict[str, Any]:
    """Take the latency, and return the table of operators."""
    model = subject.model
    try:
        _take_pass(target, "latency", task, folder)
    except _RefusalError as refusal:
        try:
            _take_pass(target, "interpreter", task, folder)
        except _RefusalError as error:
            raise InputError(_explained(str(error), subject, folder)) from error
        with tempfile.TemporaryDirectory() as scratch, suppress(_RefusalError):
            if model.size_mb < _MAX_COPY_MB:
                write_without_outputs(model, task.subgraph, copy := Path(scratch, model.path.name))
                _take_pass(target, "ops", replace(task, model=str(copy)), folder)
                return _named(folder, model, added="RANK")
        why = f"LiteRT's profiler cannot run this model ({refusal}), so its Interpreter took the latency"
        return {"missing": why, "ops": []}
    try:
        _take_pass(target, "ops", task, folder)
    except _RefusalError as refusal:
        return {"missing": f"LiteRT's profiler failed ({refusal})", "ops": []}
    return _named(folder, model)


def _take_pass(target: Target, what: str, task: Task, folder: Path) -> None:
    result, log = (folder / name for name in _PASSES[what])
    command = python_module("opsweep.tflite.measure.worker", what, records.to_json(task), str(result))
    try:
        target.run(command, log, f"LiteRT with {task.model}")
    except ProgramError as error:
        if error.status == NOT_AS_ASKED:
            raise InputError(f"with {task.model}, {error.words}") from error
        if error.status not in _REFUSALS:
            raise
        # A status code says little. The library's first complaint names the cause.
        complaint = re.search(r"^ERROR: (?:\[.*?\] )?(\w.{0,300})", read_text(log), re.MULTILINE)
        words = complaint[1] if complaint else error.words if error.status == REFUSED else error.message
        raise _RefusalError(words.rstrip(". ")) from error


def _explained(cause: str, subject: Subject, folder: Path) -> str:
    model, call = subject.model, subject.call
    if custom := blame(model, read_text(folder / _PASSES["interpreter"][1]), subject.point.xnnpack):
        return custom
    if not call.resized:
        return f"LiteRT cannot run {model.path}: {cause}"
    shapes = f"the {'guessed ' if call.guessed else ''}input shape {shapes_text(call.shapes)}"
    return f'LiteRT cannot run {model.path} at {shapes}: {cause}. Set "input_shapes" to a shape that it takes'


def _named(folder: Path, model: Model, added: str = "") -> dict[str, Any]:
    """The worker's table with each operator's name, and without those of the type that was `added` to the model."""
    table = json.loads((folder / layout.OPS_JSON).read_bytes())
    operators = model.subgraphs[table["subgraph"]].operators
    table["ops"] = [op for op in table["ops"] if op["node_type"] != added or op["node"] < len(operators)]
    for op in table["ops"]:
        if "kernel" in op:
            op["name"] = kernel_name(op["node_type"], op["kernel"])
        else:  # a delegate's lumped row has an index past the last operator
            op["name"] = ", ".join(operators[op["node"]].names) if op["node"] < len(operators) else ""
    return table
