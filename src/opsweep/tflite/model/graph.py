"""Reads the graph of a .tflite file straight from its flatbuffer, without a runtime and without loading the weights."""

import mmap
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flatbuffers import number_types
from flatbuffers.table import Table

from opsweep.problems import InputError
from opsweep.tflite.model.opcodes import CONVERSIONS, OPCODES, WEIGHTED

# Positions of the fields in TFLite's schema, which only ever appends to a table.
_MODEL_CODES, _MODEL_SUBGRAPHS, _MODEL_SIGNATURES = 1, 2, 7
_CODE_OLD_BUILTIN, _CODE_CUSTOM, _CODE_BUILTIN = 0, 1, 3
_GRAPH_TENSORS, _GRAPH_INPUTS, _GRAPH_OPERATORS, _GRAPH_NAME = 0, 1, 3, 4
_TENSOR_SHAPE, _TENSOR_TYPE, _TENSOR_NAME = 0, 1, 3
_OPERATOR_CODE, _OPERATOR_INPUTS, _OPERATOR_OUTPUTS = 0, 1, 2
_SIGNATURE_OUTPUTS, _SIGNATURE_SUBGRAPH = 1, 4
_PORT_NAME, _PORT_TENSOR = 0, 1
_QUANTIZED_TYPES = {3, 9, 17}  # uint8, int8, int4


@dataclass(frozen=True)
class Weights:
    tensor: int
    name: str
    shape: tuple[int, ...]
    quantized: bool


@dataclass(frozen=True)
class Operator:
    """`names` are the output tensors' names; `output_key` is the signature's name for a model output that it makes."""

    opcode: str
    names: tuple[str, ...]
    inputs: tuple[int, ...] = ()
    outputs: tuple[int, ...] = ()
    weights: Weights | None = None
    output_key: str = ""
    constant: bool = False  # computed from constants alone


@dataclass(frozen=True)
class Subgraph:
    name: str
    operators: tuple[Operator, ...]
    is_entry: bool  # called from outside, unlike the body of a WHILE


@dataclass(frozen=True)
class Model:
    path: Path
    size_mb: float
    subgraphs: tuple[Subgraph, ...]


@dataclass(frozen=True)
class _Fields:
    """A flatbuffer table whose fields are read by position."""

    table: Table

    def _offset(self, field: int) -> int:
        return self.table.Offset(4 + 2 * field)

    def number(self, field: int, flags: Any = number_types.Int32Flags) -> int:
        return self.table.GetSlot(4 + 2 * field, 0, flags)

    def text(self, field: int) -> str:
        offset = self._offset(field)
        return self.table.String(self.table.Pos + offset).decode(errors="replace") if offset else ""

    def numbers(self, field: int) -> tuple[int, ...]:
        if not (offset := self._offset(field)):
            return ()
        return struct.unpack_from(f"<{self.table.VectorLen(offset)}i", self.table.Bytes, self.table.Vector(offset))

    def tables(self, field: int) -> list["_Fields"]:
        jumps = self.numbers(field)
        start = self.table.Vector(self._offset(field)) if jumps else 0
        return [_Fields(Table(self.table.Bytes, start + 4 * index + jump)) for index, jump in enumerate(jumps)]


def read_model(path: Path) -> Model:
    try:
        with path.open("rb") as file:
            if file.read(8)[4:] != b"TFL3":
                raise InputError("is not a TFLite model: it lacks the TFL3 mark", path)
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                root = _Fields(Table(data, struct.unpack_from("<I", data)[0]))
                return Model(path, len(data) / 1e6, _subgraphs(root))
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", path) from error
    except (struct.error, TypeError, IndexError) as error:  # how an offset that leads nowhere shows
        raise InputError("is damaged or cut off: its graph cannot be read", path) from error


def _subgraphs(root: _Fields) -> tuple[Subgraph, ...]:
    opcodes = [_opcode(code) for code in root.tables(_MODEL_CODES)]
    outputs: dict[int, dict[int, str]] = {0: {}}
    for signature in root.tables(_MODEL_SIGNATURES):
        ports = signature.tables(_SIGNATURE_OUTPUTS)
        outputs[signature.number(_SIGNATURE_SUBGRAPH)] = {p.number(_PORT_TENSOR): p.text(_PORT_NAME) for p in ports}
    return tuple(
        Subgraph(graph.text(_GRAPH_NAME), _operators(graph, opcodes, outputs.get(index, {})), index in outputs)
        for index, graph in enumerate(root.tables(_MODEL_SUBGRAPHS))
    )


def _opcode(code: _Fields) -> str:
    number = max(code.number(_CODE_BUILTIN), code.number(_CODE_OLD_BUILTIN, number_types.Int8Flags))
    return code.text(_CODE_CUSTOM) or (OPCODES[number] if number < len(OPCODES) else f"BUILTIN_{number}")


def _operators(graph: _Fields, opcodes: list[str], output_keys: dict[int, str]) -> tuple[Operator, ...]:
    tensors = graph.tables(_GRAPH_TENSORS)
    nodes = [
        (opcodes[node.number(_OPERATOR_CODE)], node.numbers(_OPERATOR_INPUTS), node.numbers(_OPERATOR_OUTPUTS))
        for node in graph.tables(_GRAPH_OPERATORS)
    ]
    # A conversion stands between an operator and its float16 weights, or the model output that it computes.
    converted_from = {outputs[0]: inputs[0] for opcode, inputs, outputs in nodes if opcode in CONVERSIONS}
    output_keys = output_keys | {converted_from[t]: key for t, key in output_keys.items() if t in converted_from}
    varying = set(graph.numbers(_GRAPH_INPUTS))
    operators = []
    for opcode, inputs, outputs in nodes:
        constant = bool(inputs) and varying.isdisjoint(inputs)
        if not constant:
            varying.update(outputs)
        weights = None
        if opcode in WEIGHTED and inputs[1] not in varying:
            source = converted_from.get(inputs[1], inputs[1])
            quantized = tensors[inputs[1]].number(_TENSOR_TYPE, number_types.Int8Flags) in _QUANTIZED_TYPES
            weights = Weights(
                source, tensors[source].text(_TENSOR_NAME), tensors[source].numbers(_TENSOR_SHAPE), quantized
            )
        names = tuple(tensors[tensor].text(_TENSOR_NAME) for tensor in outputs)
        output_key = next((output_keys[tensor] for tensor in outputs if tensor in output_keys), "")
        operators.append(Operator(opcode, names, inputs, outputs, weights, output_key, constant))
    return tuple(operators)
