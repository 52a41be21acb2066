"""Runs a model and its reference on the same inputs. It is a program, so a crash costs only this model's errors.

Arguments: TASK OUTPUT, where TASK is JSON.
"""

import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from opsweep import records
from opsweep.problems import InputError
from opsweep.tflite.calls import Call, call_of, fitting_shapes
from opsweep.tflite.columns import EIGHT_BITS_DB
from opsweep.tflite.config import InputShapes
from opsweep.tflite.data import Array, as_input, random_samples, read_data, real_values, samples_for
from opsweep.tflite.errors.pairs import Value, pairs_of, values_of
from opsweep.tflite.layers.keras import read_layers
from opsweep.tflite.layers.misfit import misfit_of
from opsweep.tflite.measure import litert
from opsweep.tflite.measure.interpreter import InterpreterSession
from opsweep.tflite.model.graph import Model, Subgraph, read_model

RANDOM_SAMPLES = 16
# These lift the ratio by adding an offset or by averaging, and the next layer that takes it away is not to blame.
_LIFTING = ("LOGISTIC", "SOFTMAX", "EXP", "MEAN", "AVERAGE_POOL_2D", "MAX_POOL_2D")


@dataclass(frozen=True)
class Task:
    model: str
    reference: str
    layers: str = ""
    data: str = ""
    signatures: list[str] = field(default_factory=list)
    input_shapes: list[InputShapes] = field(default_factory=list)


@dataclass
class _Sums:
    signal: float = 0.0
    noise: float = 0.0
    largest: float = 0.0
    agreeing: list[float] = field(default_factory=list)

    def add(self, found: Array, right: Array, value: Value, is_number: bool) -> None:
        if found.shape != right.shape:  # as where the size depends on the data
            self.noise = self.largest = math.nan
            return
        if value.is_output and right.size and not is_number:
            self.agreeing.append(float((found == right).mean()))
        elif value.is_output and right.ndim == 2 and right.shape[1] > 1:
            self.agreeing.append(float((found.argmax(1) == right.argmax(1)).mean()))
        # Both may mask with -inf or NaN, which is no error. Where only one does, the error has no bound.
        same = (found == right) | (np.isnan(found) & np.isnan(right))
        error, right = np.where(same, 0, found - right).ravel(), right[np.isfinite(right)]
        error[np.isnan(error)] = math.inf
        self.signal += right @ right if is_number else math.nan
        self.noise += error @ error
        self.largest = float(np.abs(error).max(initial=self.largest))

    @property
    def sqnr_db(self) -> float:
        return math.inf if self.signal == self.noise == 0 else float(10 * np.log10(np.divide(self.signal, self.noise)))


@np.errstate(all="ignore")
def errors_of(task: Task) -> list[dict[str, Any]]:
    """A row for each tensor that the two share, in every signature that both have."""
    litert.library_path()
    model, reference = read_model(Path(task.model)), read_model(Path(task.reference))
    shared = [name for name in model.entries if name in reference.entries]
    wanted = [name for name in shared if name in task.signatures] or shared or [""]
    return [row for signature in wanted for row in _rows(task, model, reference, signature)]


def _rows(task: Task, model: Model, reference: Model, signature: str) -> Iterator[dict[str, Any]]:
    call, their_call = call_of(model, signature), call_of(reference, signature)
    graph, other = call.graph, their_call.graph
    layers = read_layers(Path(task.layers)) if task.layers else None
    layers = None if layers and misfit_of(layers, [graph.operators], model) else layers
    values, theirs = values_of(graph, layers), values_of(other, layers)
    pairs = pairs_of(values, theirs)
    inputs = [pairs.get(value) for value in values[: len(graph.inputs)]]
    if None in inputs or len(inputs) != len(other.inputs) or not any(value.is_output for value in pairs):
        raise InputError("its inputs or its outputs are not those of the reference")
    samples, twins = _samples(task, model, call), [other.inputs[theirs.index(one)] for one in inputs if one]
    session = _session(model, call, graph.inputs, samples)
    their_session = _session(reference, their_call, twins, samples)
    sums = {value: _Sums() for value, right in pairs.items() if value.is_output or _is_number(other, right.tensor)}
    for sample in zip(*samples, strict=True):
        for index, twin, given in zip(graph.inputs, twins, map(np.asarray, sample), strict=True):
            tensor = graph.tensors[index]
            real = real_values(tensor, given) if tensor.scale else given
            session.set_input(index, as_input(tensor, given).tobytes())
            their_session.set_input(twin, as_input(other.tensors[twin], real).tobytes())
        session.run()
        their_session.run()
        for value, own in list(sums.items()):
            twin = pairs[value].tensor
            try:
                found = real_values(graph.tensors[value.tensor], np.asarray(session.tensor(value.tensor)))
                right = real_values(other.tensors[twin], np.asarray(their_session.tensor(twin)))
            except ValueError:  # the runtime keeps nothing of it, as of a loop's output that nothing reads
                del sums[value]
            else:
                own.add(found, right, value, _is_number(other, twin))
    drops = _drops(values, {value: own.sqnr_db for value, own in sums.items()})
    for value, own in sums.items():
        yield {
            "signature": call.signature,
            "node": value.node,
            "op_type": value.op_type,
            "layer": value.layer,
            "tensor": value.name,
            "sqnr_db": own.sqnr_db,
            "max_error": own.largest,
            "is_output": value.is_output,
            "drop_db": drops[value],
            "agreement": float(np.mean(own.agreeing)) if own.agreeing else None,
            "reference_tensor": pairs[value].name,
            "inputs": "data" if task.data else "random",
            "samples": len(samples[0]),
        }


def _session(model: Model, call: Call, inputs: Sequence[int], samples: Sequence[Array]) -> InterpreterSession:
    shapes = [(index, own.shape[1:]) for index, own in zip(inputs, samples, strict=True)]
    return InterpreterSession(litert.Task(str(model.path), subgraph=call.subgraph, inputs=shapes), keep=True)


def _samples(task: Task, model: Model, call: Call) -> list[Array]:
    chosen = fitting_shapes(call.graph, task.input_shapes)[0]
    data = read_data(task.data) if task.data else None
    try:
        if data is not None:
            return samples_for(call.graph, data, chosen)
        return random_samples(call.graph, call_of(model, call.signature, chosen).shapes, RANDOM_SAMPLES)
    except InputError as error:
        raise InputError(f"it {error}") from error


def _is_number(graph: Subgraph, tensor: int) -> bool:
    """As against an index or a truth value, which has no signal."""
    return "float" in graph.tensors[tensor].dtype or bool(graph.tensors[tensor].scale)


def _drops(values: Sequence[Value], sqnr_db: dict[Value, float]) -> dict[Value, float]:
    """How far each value's SQNR lies below the worst that it is computed from.

    Exact sources count as 8 bits would leave them, or the first rounding would always be the largest drop.
    """
    carried: dict[int, float] = {}
    drops = {}
    for value in values:
        before, own = min((carried[tensor] for tensor in value.sources), default=math.inf), sqnr_db.get(value, math.nan)
        carried[value.tensor] = before if math.isnan(own) or (own > before and value.op_type in _LIFTING) else own
        drops[value] = 0 if own == math.inf else (EIGHT_BITS_DB if before == math.inf else before) - own
    return drops


if __name__ == "__main__":
    try:
        records.save(sys.argv[2], errors_of(records.from_json(Task, sys.argv[1])))
    except InputError as failure:
        sys.exit(str(failure))
