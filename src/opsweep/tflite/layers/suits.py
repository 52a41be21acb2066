"""Whether a layer of some class can have become an operator. The classes are Keras's and PyTorch's."""

import re
from functools import cache

from opsweep.tflite.layers.keras import Role, role_of

_CONV = r"(Separable|Depthwise)?Conv(olution)?[12][Dd]"
_DENSE = r"Dense|EinsumDense|Linear"
_TRANSPOSED = r"Conv\dDTranspose|ConvTranspose\dd"
# The operators that do a layer's main work, with the classes that make each. No other known class can.
_MAKERS = {
    "CONV_2D DEPTHWISE_CONV_2D": f"{_CONV}|{_TRANSPOSED}",
    "CONV_3D": r"Conv(olution)?3[Dd]",
    "TRANSPOSE_CONV CONV_3D_TRANSPOSE Convolution2DTransposeBias": _TRANSPOSED,
    "FULLY_CONNECTED BATCH_MATMUL": _DENSE,
    "AVERAGE_POOL_2D": r"\w*(Average|Avg)Pool(ing)?\d[Dd]",
    "MAX_POOL_2D": r"\w*MaxPool(ing)?\d[Dd]",
    "UNIDIRECTIONAL_SEQUENCE_LSTM UNIDIRECTIONAL_SEQUENCE_RNN": r"LSTM|\w*RNN|Bidirectional",
}
_MAKERS_OF = {opcode: kinds for opcodes, kinds in _MAKERS.items() for opcode in opcodes.split()}
_WITH_WEIGHTS = re.compile(rf"{_CONV}|Conv(olution)?3[Dd]|{_TRANSPOSED}|{_DENSE}")
_RELU_OPCODES = re.compile(r"\w*RELU\w*|MINIMUM|MAXIMUM|MUL|GREATER|CAST")
_RESHAPE_OPCODES = {"RESHAPE", "SQUEEZE", "EXPAND_DIMS", "SHAPE", "STRIDED_SLICE", "PACK", "TRANSPOSE", "REDUCE_PROD"}

# Without a layer list, a name may still show the class: PyTorch's start with it, and Keras's default ones spell it.
_TORCH_NAME = re.compile(r"([A-Z][A-Za-z\d]*)_\w+")
_KINDS_BY_NAME = {
    r"(.+_)?(re_?lu6?|activation)": "Activation:",
    r"(.+_)?(batch_?norm(alization)?|bn)\d*": "BatchNormalization",
}


def suits(kind: str, role: Role, opcode: str) -> bool:
    """A layer of a class that is not known here, such as a user's own, can become anything."""
    match role:
        case Role.INPUT | Role.IDLE:
            return False
        case Role.RELU:
            return bool(_RELU_OPCODES.fullmatch(opcode))
        case Role.RESHAPE:
            return opcode in _RESHAPE_OPCODES
        case _:
            is_known = role is Role.LIGHT or has_weights(kind)
            return not is_known or opcode not in _MAKERS_OF or makes(kind, opcode)


def makes(kind: str, opcode: str) -> bool:
    """Whether this operator is what the class is there for."""
    return opcode in _MAKERS_OF and bool(re.fullmatch(_MAKERS_OF[opcode], kind))


def has_weights(kind: str) -> bool:
    return bool(_WITH_WEIGHTS.fullmatch(kind))


@cache
def class_in_name(layer: str) -> tuple[str, Role]:
    """The class that a layer's name shows, or "" if it shows none."""
    name = layer.rpartition("/")[2]
    torch = _TORCH_NAME.fullmatch(name)
    if torch and (role_of(torch[1]) is not Role.ANY or has_weights(torch[1])):
        return torch[1], role_of(torch[1])
    kinds = (kind for names, kind in _KINDS_BY_NAME.items() if re.fullmatch(rf"{names}(_\d+)*", name, re.IGNORECASE))
    kind = next(kinds, "")
    return kind, role_of(kind)
