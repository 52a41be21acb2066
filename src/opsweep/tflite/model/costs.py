"""Counts each operator's parameters, its multiply-adds, and the memory that the activations need while it runs."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from opsweep.tflite.model.graph import Operator, Subgraph
from opsweep.tflite.model.opcodes import CALLERS, CONVERSIONS, WEIGHTED
from opsweep.tflite.model.shape_rules import Call, Shape
from opsweep.tflite.model.shapes import tensor_shapes
from opsweep.tflite.profile import shapes_text

_OTHER_BITS = {"bool": 8, "resource": 0}
_INDEX_TYPES = ("int32", "int64", "bool")
_RECURRENT = ("UNIDIRECTIONAL_SEQUENCE_LSTM", "UNIDIRECTIONAL_SEQUENCE_RNN")
_UNCOUNTED = {*CALLERS, "LSTM", "RNN", "SVDF", "BIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_RNN"}
_UNCOUNTED |= {"STABLEHLO_CONVOLUTION", "STABLEHLO_DOT_GENERAL", "STABLEHLO_CUSTOM_CALL"}


@dataclass(frozen=True)
class Cost:
    """What the model says of one operator. None stands for something that cannot be told.

    `dtype` is that of the data that flows through it, and `weights_dtype` that of its filter as the kernel gets it.
    `macs` counts the multiply-adds of convolutions and matrix products, as papers do, and is 0 for other operators.
    `live_bytes` is the size of the activations that are alive while it runs.
    """

    op_type: str
    dtype: str
    weights_dtype: str
    input_shapes: tuple[Shape | None, ...]
    output_shapes: tuple[Shape | None, ...]
    options: dict[str, int | str]
    params: int | None
    macs: int | None
    live_bytes: int | None

    def cells(self) -> dict[str, Any]:
        """As operators.csv has it."""
        return vars(self) | {
            "input_shapes": shapes_text("?" if shape is None else shape for shape in self.input_shapes),
            "output_shapes": shapes_text("?" if shape is None else shape for shape in self.output_shapes),
            "options": " ".join(f"{name}={value}" for name, value in self.options.items()),
        }


def operator_costs(graph: Subgraph, input_shapes: Sequence[Shape] = ()) -> list[Cost]:
    """One for each operator, when the graph runs on inputs of these shapes or else of those in the file."""
    shapes = tensor_shapes(graph, input_shapes)
    varying = {*graph.inputs, *(t for operator in graph.operators if not operator.constant for t in operator.outputs)}
    varying.update(index for index, tensor in enumerate(graph.tensors) if tensor.variable)
    return [
        _cost(operator, graph, shapes, varying, live)
        for operator, live in zip(graph.operators, _live_bytes(graph, shapes), strict=True)
    ]


def _cost(
    operator: Operator, graph: Subgraph, shapes: Sequence[Shape | None], varying: set[int], live: int | None
) -> Cost:
    inputs = [tensor for tensor in operator.inputs if tensor >= 0]
    types = {tensor: graph.tensors[tensor].dtype for tensor in (*inputs, *operator.outputs)}
    data = [types[tensor] for tensor in (*inputs, *operator.outputs) if tensor in varying] or [*types.values(), ""]
    # Integer constants are axes and sizes, except for a quantized operator's bias.
    has_bias = inputs[2:] if operator.opcode in WEIGHTED or operator.opcode in _RECURRENT else []
    learned = [
        graph.tensors[tensor].shape
        for tensor in inputs
        if tensor not in varying and (types[tensor] not in _INDEX_TYPES or tensor in has_bias)
    ]
    if operator.constant and operator.opcode in CONVERSIONS:
        learned = []  # they count for the operator that uses them
    call = Call([shapes[tensor] for tensor in (*inputs, *operator.outputs)], (), dict(operator.options))
    return Cost(
        op_type=operator.opcode,
        dtype=next((dtype for dtype in data if dtype not in _INDEX_TYPES), data[0]),
        weights_dtype=types[operator.inputs[1]] if operator.weights else "",
        input_shapes=tuple(call.shapes[: len(inputs)]),
        output_shapes=tuple(call.shapes[len(inputs) :]),
        options=dict(operator.options),
        params=None if operator.opcode in CALLERS else sum(map(math.prod, learned)),
        macs=_macs(operator, call, learned),
        live_bytes=live,
    )


def _filtering(image: int) -> Callable[[Call], int]:
    """Every weight of the filter is used once at each position of this image."""
    return lambda call: math.prod(call.shape(image)[:-1]) * math.prod(call.shape(1))


# The call has the inputs and then the output. A transposed convolution's filter moves over its input.
_MACS: dict[str, Callable[[Call], int]] = {
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "CONV_3D", "FULLY_CONNECTED"), _filtering(-1)),
    **dict.fromkeys(("TRANSPOSE_CONV", "CONV_3D_TRANSPOSE"), _filtering(2)),
    "Convolution2DTransposeBias": _filtering(0),
    "BATCH_MATMUL": lambda call: math.prod(call.shape(-1)) * call.shape()[-2 if call.options.get("adj_x") else -1],
}


def _macs(operator: Operator, call: Call, learned: Sequence[Shape]) -> int | None:
    try:
        if operator.opcode in _MACS:
            return _MACS[operator.opcode](call)
        if operator.opcode in _RECURRENT:
            return math.prod(call.shape()[:-1]) * sum(math.prod(shape) for shape in learned if len(shape) == 2)
    except LookupError:
        return None
    return None if operator.custom or operator.opcode in _UNCOUNTED else 0


def _live_bytes(graph: Subgraph, shapes: Sequence[Shape | None]) -> list[int | None]:
    """By operator, the size of the tensors that are alive while it runs, or None if one's size is not known.

    A tensor lives from the operator that makes it to the last that reads it. The model's inputs are there from the
    start, its outputs stay to the end, and state lives throughout. Weights don't count, even if they are unpacked.
    """
    count = len(graph.operators)
    state = [index for index, tensor in enumerate(graph.tensors) if tensor.variable]
    first = dict.fromkeys([*graph.inputs, *state], 0)
    first |= {tensor: node for node, op in enumerate(graph.operators) if not op.constant for tensor in op.outputs}
    last = first | {tensor: node for node, operator in enumerate(graph.operators) for tensor in operator.inputs}
    last |= dict.fromkeys([*graph.outputs, *state], count - 1)
    steps, unknown = [0] * (count + 1), [0] * (count + 1)
    for tensor, born in first.items():
        size = _bytes(graph.tensors[tensor].dtype, shapes[tensor])
        changes, amount = (unknown, 1) if size is None else (steps, size)
        changes[born] += amount
        changes[last[tensor] + 1] -= amount
    return [None if doubt else size for size, doubt in zip(accumulate(steps), accumulate(unknown), strict=True)][:count]


def _bytes(dtype: str, shape: Shape | None) -> int | None:
    bits = int(found[1]) if (found := re.search(r"[a-z](\d+)", dtype)) else _OTHER_BITS.get(dtype)
    return None if bits is None or shape is None else math.ceil(math.prod(shape) * bits / 8)
