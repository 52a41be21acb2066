"""Works out every tensor's shape for given input shapes. The file holds them only for the inputs it was saved with."""

import math
from collections.abc import Sequence

import numpy as np

from opsweep.tflite.model.graph import Operator, Subgraph
from opsweep.tflite.model.shape_rules import RULES, VALUE_RULES, Call, Shape


def tensor_shapes(graph: Subgraph, input_shapes: Sequence[Shape] = ()) -> list[Shape | None]:
    """By tensor, with None for a shape that cannot be told. Without `input_shapes`, the inputs are as in the file."""
    saved = [tensor.shape for tensor in graph.tensors]
    shapes: list[Shape | None] = list(saved)
    if input_shapes:
        fit = [len(shape) for shape in input_shapes] == [len(saved[tensor]) for tensor in graph.inputs]
        for place, tensor in enumerate(graph.inputs):
            shapes[tensor] = tuple(input_shapes[place]) if fit else None
    # A model that is resized although it is not declared open says nothing true about its other tensors.
    as_declared = all(_within(shapes[tensor], graph.tensors[tensor].open_shape) for tensor in graph.inputs)
    values = {
        index: np.reshape(tensor.values, tensor.shape)
        for index, tensor in enumerate(graph.tensors)
        if tensor.values is not None
    }
    for operator in graph.operators:
        inputs = [tensor for tensor in operator.inputs if tensor >= 0]
        call = Call([shapes[t] for t in inputs], [values.get(t) for t in inputs], dict(operator.options))
        is_unchanged = all(shapes[tensor] == saved[tensor] for tensor in inputs)
        for tensor in operator.outputs:
            declared = graph.tensors[tensor].open_shape
            if not declared and operator.opcode in RULES:  # a scalar, or a tensor whose rank the converter did not know
                shapes[tensor] = _by_rule(operator, call, None)
                continue
            if -1 not in declared and (as_declared or is_unchanged):
                continue
            shapes[tensor] = _by_rule(operator, call, declared if as_declared else None)
            if shapes[tensor] is None and is_unchanged and operator.opcode not in RULES and -1 not in declared[1:]:
                shapes[tensor] = saved[tensor]  # only the batch is open, and it is as it was saved
        if operator.opcode in VALUE_RULES and (value := _value(operator, call)) is not None:
            values[operator.outputs[0]] = value
    return shapes


def _within(shape: Shape | None, declared: Shape) -> bool:
    return (
        shape is not None
        and len(shape) == len(declared)
        and all(size >= 0 and own in (-1, size) for size, own in zip(shape, declared, strict=True))
    )


def _by_rule(operator: Operator, call: Call, declared: Shape | None) -> Shape | None:
    try:
        shape = tuple(map(int, RULES[operator.opcode](call)))
    except (LookupError, ValueError, TypeError, ArithmeticError):  # no rule, or the rule lacks a shape or a value
        source = call.shapes[0] if operator.opcode == "RESHAPE" else None
        if source is None or declared is None or declared.count(-1) != 1 or 0 in declared:
            return None
        shape = tuple(math.prod(source) // -math.prod(declared) if size == -1 else size for size in declared)
    return shape if _within(shape, declared or (-1,) * len(shape)) else None


def _value(operator: Operator, call: Call) -> "np.ndarray | None":
    """Models with open shapes compute the sizes for their RESHAPE or RESIZE from a SHAPE, in small integer tensors."""
    try:
        return np.asarray(VALUE_RULES[operator.opcode](call))
    except (LookupError, ValueError, TypeError, ArithmeticError):
        return None
