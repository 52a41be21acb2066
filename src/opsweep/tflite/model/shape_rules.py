"""How each operator's output shape follows from its inputs."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opsweep.tflite.model.opcodes import ACTIVATIONS, CONVERSIONS

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Call:
    """What is known of an operator's inputs. Asking for what is not known raises a LookupError."""

    shapes: Sequence[Shape | None]
    values: Sequence[Any]
    options: Mapping[str, Any]

    def shape(self, at: int = 0) -> Shape:
        if (shape := self.shapes[at]) is None:
            raise LookupError(at)
        return shape

    def value(self, at: int = 0) -> Any:
        if self.values[at] is None:
            raise LookupError(at)
        return self.values[at]

    def each(self, read: Callable[[int], Any]) -> list[Any]:
        return [read(at) for at in range(len(self.shapes))]

    def blank(self, at: int = 0) -> Any:
        """An array of an input's shape that takes no memory, for numpy to slice or transpose."""
        return np.broadcast_to(False, self.shape(at))


def _window(call: Call, window: Sequence[int], channels: int) -> Shape:
    batch, *image, _ = call.shape()
    sizes = []
    for size, extent, axis in zip(image, window, "dhw"[-len(image) :], strict=True):
        reach = (extent - 1) * call.options.get(f"dilation_{axis}_factor", 1) * (call.options["padding"] == "VALID")
        sizes.append(math.ceil((size - reach) / call.options[f"stride_{axis}"]))
    return (batch, *sizes, channels)


def _dense(call: Call) -> Shape:
    units, depth = call.shape(1)
    rows = call.shape()[:-1] if call.options.get("keep_num_dims") else (math.prod(call.shape()) // depth,)
    return (*rows, units)


def _matmul(call: Call) -> Shape:
    left, right = call.shape(0), call.shape(1)
    rows, columns = left[-1 if call.options.get("adj_x") else -2], right[-2 if call.options.get("adj_y") else -1]
    return (*np.broadcast_shapes(left[:-2], right[:-2]), rows, columns)


def _reduced(call: Call) -> Shape:
    axes = {axis % len(call.shape()) for axis in call.value(1).flat}
    kept = [(axis, size) for axis, size in enumerate(call.shape()) if axis not in axes or call.options.get("keep_dims")]
    return tuple(1 if axis in axes else size for axis, size in kept)


def _with(shape: Shape, axis: int, *sizes: int) -> Shape:
    axis %= len(shape)
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def _joined(call: Call) -> Shape:
    axis = call.options["axis"]
    return _with(call.shape(), axis, sum(shape[axis] for shape in call.each(call.shape)))


def _stacked(call: Call) -> Shape:
    return _with(np.expand_dims(call.blank(), call.options["axis"]).shape, call.options["axis"], len(call.shapes))


def _squeezed(call: Call) -> Shape:
    axes = tuple(map(int, filter(None, call.options["squeeze_dims"].split(","))))
    return call.blank().squeeze(axes or None).shape


def _strided(call: Call) -> tuple[Any, ...]:
    """A STRIDED_SLICE as a numpy index."""
    index: list[Any] = []
    for axis, (begin, end, step) in enumerate(zip(call.value(1), call.value(2), call.value(3), strict=True)):
        masks = {name.removesuffix("_mask") for name, bits in call.options.items() if bits >> axis & 1}
        span = slice(None if "begin" in masks else begin, None if "end" in masks else end, step)
        special = {"ellipsis": ..., "new_axis": None, "shrink_axis": 0 if "begin" in masks else begin}
        index.append(next((item for mask, item in special.items() if mask in masks), span))
    return tuple(index)


def _sliced(call: Call) -> Iterable[int]:
    spans = zip(call.shape(), call.value(1), call.value(2), strict=True)
    return [whole - begin if size == -1 else size for whole, begin, size in spans]


def _to_batch(call: Call) -> Shape:
    block, (batch, *rest) = call.value(1), call.shape()
    image = (rest[: len(block)] + call.value(2).sum(axis=1)) // block
    return (batch * block.prod(), *image, *rest[len(block) :])


def _from_batch(call: Call) -> Shape:
    block, (batch, *rest) = call.value(1), call.shape()
    return (batch // block.prod(), *(rest[: len(block)] * block - call.value(2).sum(axis=1)), *rest[len(block) :])


def _rescaled(call: Call, power: int) -> Iterable[int]:
    scale = call.options["block_size"] ** power
    return [round(size * by) for size, by in zip(call.shape(), (1, scale, scale, scale**-2), strict=True)]


_SAME = """ABS NEG SQUARE SQRT RSQRT EXP LOG SIN COS CEIL FLOOR ROUND SIGN CAST SOFTMAX LOG_SOFTMAX L2_NORMALIZATION
LOCAL_RESPONSE_NORMALIZATION LOGICAL_NOT ZEROS_LIKE REVERSE_V2 CUMSUM DYNAMIC_UPDATE_SLICE RELU_0_TO_1 ADD_N"""
_BROADCAST = """ADD SUB MUL DIV POW MAXIMUM MINIMUM SQUARED_DIFFERENCE FLOOR_DIV FLOOR_MOD EQUAL NOT_EQUAL LESS
LESS_EQUAL GREATER GREATER_EQUAL LOGICAL_AND LOGICAL_OR SELECT_V2"""
_RULES: dict[str, Callable[[Call], Iterable[int]]] = {
    " ".join([_SAME, *ACTIVATIONS, *CONVERSIONS]): lambda call: call.shape(),
    _BROADCAST: lambda call: np.broadcast_shapes(*call.each(call.shape)),
    "CONV_2D": lambda call: _window(call, call.shape(1)[1:3], call.shape(1)[0]),
    "DEPTHWISE_CONV_2D": lambda call: _window(call, call.shape(1)[1:3], call.shape(1)[3]),
    "CONV_3D": lambda call: _window(call, call.shape(1)[:3], call.shape(1)[4]),
    "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D": lambda call: _window(
        call, (call.options["filter_height"], call.options["filter_width"]), call.shape()[3]
    ),
    "TRANSPOSE_CONV CONV_3D_TRANSPOSE FILL": lambda call: call.value(0),
    "BROADCAST_TO": lambda call: call.value(1),
    "FULLY_CONNECTED": _dense,
    "BATCH_MATMUL": _matmul,
    "MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD REDUCE_ANY REDUCE_ALL ARG_MAX ARG_MIN": _reduced,
    "RESHAPE": lambda call: call.blank().reshape(call.value(1)).shape,
    "EXPAND_DIMS": lambda call: np.expand_dims(call.blank(), call.value(1).item()).shape,
    "SQUEEZE": _squeezed,
    "TRANSPOSE": lambda call: call.blank().transpose(call.value(1)).shape,
    "CONCATENATION": _joined,
    "PACK": _stacked,
    "UNPACK": lambda call: _with(call.shape(), call.options["axis"]),
    "SPLIT": lambda call: np.split(call.blank(1), call.options["num_splits"], call.value(0).item())[0].shape,
    "STRIDED_SLICE": lambda call: call.blank()[_strided(call)].shape,
    "SLICE": _sliced,
    "GATHER": lambda call: _with(call.shape(), call.options["axis"], *call.shape(1)[call.options["batch_dims"] :]),
    "EMBEDDING_LOOKUP": lambda call: (*call.shape(0), *call.shape(1)[1:]),
    "TILE": lambda call: call.shape() * call.value(1),
    "PAD PADV2 MIRROR_PAD": lambda call: call.shape() + call.value(1).sum(axis=1),
    "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR": lambda call: (call.shape()[0], *call.value(1), call.shape()[3]),
    "SPACE_TO_BATCH_ND": _to_batch,
    "BATCH_TO_SPACE_ND": _from_batch,
    "DEPTH_TO_SPACE": lambda call: _rescaled(call, 1),
    "SPACE_TO_DEPTH": lambda call: _rescaled(call, -1),
    "SHAPE": lambda call: (len(call.shape()),),
}
RULES = {opcode: rule for opcodes, rule in _RULES.items() for opcode in opcodes.split()}
VALUE_RULES: dict[str, Callable[[Call], Any]] = {
    "SHAPE": lambda call: call.shape(),
    "STRIDED_SLICE": lambda call: call.value()[_strided(call)],
    "SLICE": lambda call: call.value()[tuple(map(slice, call.value(1), call.value(1) + _sliced(call)))],
    "GATHER": lambda call: np.take(call.value(), call.value(1), call.options["axis"]),
    "PACK": lambda call: np.stack(call.each(call.value), call.options["axis"]),
    "CONCATENATION": lambda call: np.concatenate(call.each(call.value), call.options["axis"]),
    "RESHAPE": lambda call: call.value().reshape(call.value(1)),
    "REDUCE_PROD": lambda call: call.value().prod(tuple(call.value(1).flat), keepdims=bool(call.options["keep_dims"])),
    "UNSORTED_SEGMENT_PROD": lambda call: [call.value()[call.value(1) == n].prod() for n in range(call.value(2))],
    "ADD": lambda call: call.value(0) + call.value(1),
    "SUB": lambda call: call.value(0) - call.value(1),
    "MUL": lambda call: call.value(0) * call.value(1),
    "FLOOR_DIV": lambda call: call.value(0) // call.value(1),
    "FLOOR_MOD": lambda call: call.value(0) % call.value(1),
}
