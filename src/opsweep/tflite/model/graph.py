"""Reads the graph of a .tflite file straight from its flatbuffer, without a runtime and without loading the weights."""

import math
import mmap
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from opsweep.problems import InputError
from opsweep.tflite.model import schema
from opsweep.tflite.model.fields import Fields
from opsweep.tflite.model.opcodes import CONVERSIONS, OPCODES, TYPES, WEIGHTED
from opsweep.tflite.model.options import Options, read_options

_QUANTIZED_TYPES = {"uint8", "int8", "int4", "uint4", "int2"}
_INDEX_LAYOUTS = {"int32": "i", "int64": "q"}
MAX_VALUES = 16  # enough for the paddings of 8 dimensions


@dataclass(frozen=True)
class Tensor:
    """`open_shape` is `shape` with -1 for each dimension that the caller chooses.

    Only small constants of integers have `values`: those are the axes, sizes and paddings of other tensors.
    A quantised tensor stands for `scale * (value - zero_point)`, and any other has no `scale`.
    """

    name: str
    shape: tuple[int, ...]
    open_shape: tuple[int, ...]
    dtype: str
    variable: bool = False
    values: tuple[int, ...] | None = None
    scale: float = 0.0
    zero_point: int = 0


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
    inputs: tuple[int, ...] = ()  # -1 is an optional input that is left out
    outputs: tuple[int, ...] = ()
    weights: Weights | None = None
    output_key: str = ""
    constant: bool = False  # computed from constants alone
    custom: bool = False
    options: Options = ()

    @property
    def called(self) -> list[int]:
        """The subgraphs that it runs."""
        return [int(value) for name, value in self.options if name.endswith("subgraph_index")]


@dataclass(frozen=True)
class Subgraph:
    """`input_names` follow `inputs`. They are the signature's names, or without one those of the tensors."""

    operators: tuple[Operator, ...]
    is_entry: bool  # called from outside, unlike the body of a WHILE
    tensors: tuple[Tensor, ...] = ()
    inputs: tuple[int, ...] = ()
    signature: str = ""
    input_names: tuple[str, ...] = ()
    outputs: tuple[int, ...] = ()

    @property
    def input_tensors(self) -> list[Tensor]:
        return [self.tensors[index] for index in self.inputs]


@dataclass(frozen=True)
class Model:
    path: Path
    size_mb: float
    subgraphs: tuple[Subgraph, ...]

    @property
    def entries(self) -> dict[str, int]:
        """The subgraph of each signature. A model without signatures has the one entry ""."""
        return {graph.signature: index for index, graph in enumerate(self.subgraphs) if graph.signature} or {"": 0}


def read_model(path: Path) -> Model:
    try:
        with path.open("rb") as file:
            if file.read(8)[4:] != b"TFL3":
                raise InputError("is not a TFLite model: it lacks the TFL3 mark", path)
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                return Model(path, len(data) / 1e6, subgraphs_in(data))
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", path) from error
    except (struct.error, IndexError) as error:  # how an offset that leads nowhere shows
        raise InputError("is damaged or cut off: its graph cannot be read", path) from error


def runnable_model(path: Path) -> Model | None:
    """For callers that leave it to the measurement to say what is wrong with a file."""
    try:
        model = read_model(path)
    except InputError:
        return None
    return model if model.subgraphs else None


def subgraphs_in(flatbuffer: bytes | mmap.mmap) -> tuple[Subgraph, ...]:
    root = Fields(flatbuffer)
    codes, buffers = list(map(_opcode, root.tables(schema.MODEL_CODES))), root.tables(schema.MODEL_BUFFERS)
    signatures = {
        found.number(schema.SIGNATURE_SUBGRAPH): found for found in reversed(root.tables(schema.MODEL_SIGNATURES))
    }
    subgraphs = []
    for index, graph in enumerate(root.tables(schema.MODEL_SUBGRAPHS)):
        signature, inputs = signatures.get(index), graph.numbers(schema.GRAPH_INPUTS)
        tensors = tuple(_tensor(tensor, buffers) for tensor in graph.tables(schema.GRAPH_TENSORS))
        input_keys = _ports(signature, schema.SIGNATURE_INPUTS)
        subgraphs.append(
            Subgraph(
                operators=_operators(graph, codes, tensors, _ports(signature, schema.SIGNATURE_OUTPUTS)),
                is_entry=index == 0 or signature is not None,
                tensors=tensors,
                inputs=inputs,
                signature=signature.text(schema.SIGNATURE_KEY) if signature else "",
                input_names=tuple(input_keys.get(tensor) or tensors[tensor].name for tensor in inputs),
                outputs=graph.numbers(schema.GRAPH_OUTPUTS),
            )
        )
    return tuple(subgraphs)


def _ports(signature: Fields | None, field: int) -> dict[int, str]:
    ports = signature.tables(field) if signature else []
    return {port.number(schema.PORT_TENSOR): port.text(schema.PORT_NAME) for port in ports}


def _opcode(code: Fields) -> tuple[str, bool]:
    """An operator's name, and whether it is a custom one."""
    if custom := code.text(schema.CODE_CUSTOM):
        return custom, True
    number = max(code.number(schema.CODE_BUILTIN), code.number(schema.CODE_OLD_BUILTIN, "b"))
    return OPCODES[number] if number < len(OPCODES) else f"BUILTIN_{number}", False


def _tensor(tensor: Fields, buffers: Sequence[Fields]) -> Tensor:
    shape, code = tensor.numbers(schema.TENSOR_SHAPE), tensor.number(schema.TENSOR_TYPE, "B")
    dtype = TYPES[code] if code < len(TYPES) else f"type_{code}"
    values = None
    if dtype in _INDEX_LAYOUTS and 0 < (count := math.prod(shape)) <= MAX_VALUES and buffers:
        buffer, layout = buffers[tensor.number(schema.TENSOR_BUFFER)], f"<{count}{_INDEX_LAYOUTS[dtype]}"
        if buffer.span(schema.BUFFER_DATA)[1] == struct.calcsize(layout):
            values = buffer.numbers(schema.BUFFER_DATA, layout)
    variable = bool(tensor.number(schema.TENSOR_VARIABLE, "B"))
    open_shape = tensor.numbers(schema.TENSOR_OPEN_SHAPE) or shape
    scale = zero_point = 0
    if "int" in dtype and (steps := tensor.child(schema.TENSOR_QUANTIZATION)):
        (scale,) = steps.numbers(schema.QUANTIZATION_SCALE, "<f") or (0,)
        (zero_point,) = steps.numbers(schema.QUANTIZATION_ZERO_POINT, "<q") or (0,)
    return Tensor(tensor.text(schema.TENSOR_NAME), shape, open_shape, dtype, variable, values, scale, zero_point)


def _operators(
    graph: Fields, codes: Sequence[tuple[str, bool]], tensors: Sequence[Tensor], output_keys: Mapping[int, str]
) -> tuple[Operator, ...]:
    varying = {*graph.numbers(schema.GRAPH_INPUTS), *(index for index, tensor in enumerate(tensors) if tensor.variable)}
    nodes = [
        (node, node.numbers(schema.OPERATOR_INPUTS), node.numbers(schema.OPERATOR_OUTPUTS))
        for node in graph.tables(schema.GRAPH_OPERATORS)
    ]
    # Conversions stand between an operator and its float16 or sparse weights, or the model output that it computes.
    source_of: dict[int, int] = {}
    for node, inputs, outputs in nodes:
        if codes[node.number(schema.OPERATOR_CODE)][0] in CONVERSIONS:
            source_of[outputs[0]] = source_of.get(inputs[0], inputs[0])
    keys = {**output_keys, **{source_of[tensor]: key for tensor, key in output_keys.items() if tensor in source_of}}
    operators = []
    for node, inputs, outputs in nodes:
        opcode, custom = codes[node.number(schema.OPERATOR_CODE)]
        constant = bool(inputs) and varying.isdisjoint(inputs)
        if not constant:
            varying.update(outputs)
        weights = None
        if opcode in WEIGHTED and inputs[1] not in varying:
            source = source_of.get(inputs[1], inputs[1])
            quantized = tensors[inputs[1]].dtype in _QUANTIZED_TYPES
            weights = Weights(source, tensors[source].name, tensors[source].shape, quantized)
        names = tuple(tensors[tensor].name for tensor in outputs)
        key = next((keys[tensor] for tensor in outputs if tensor in keys), "")
        options = read_options(opcode, node.child(schema.OPERATOR_OPTIONS))
        operators.append(Operator(opcode, names, inputs, outputs, weights, key, constant, custom, options))
    return tuple(operators)
