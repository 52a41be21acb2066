"""The arithmetic and the bytes of one launch, from its shapes and types. Either is NaN where these leave doubt."""

import math
import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from opsweep.msprof.shapes import BITS, MATMUL, matmul_sizes, tensors

ELEMENTWISE = (
    "Abs Add AddN Addcdiv Addcmul Adds Axpy BiasAdd ClipByValue Cos Div DropOutDoMask Equal Erf Exp FastGelu Gelu "
    "Greater GreaterEqual Less LessEqual Log LogicalAnd LogicalNot LogicalOr MaskedFill Maximum Minimum Mul Muls Neg "
    "NotEqual Pow RealDiv Reciprocal Relu Rsqrt Select Sigmoid Silu Sin Sqrt Square Sub Swish Tanh GeGlu SwiGlu"
)
COPIES = "BroadcastTo Cast Concat Pack Pad Split SplitV TensorMove Tile TransData Transpose AscendQuant DynamicQuant"
REDUCTIONS = (
    "AddLayerNorm AddRmsNorm ArgMax ArgMaxWithValue LayerNorm LogSoftmax LpNorm ReduceMax ReduceMean ReduceMin "
    "ReduceSum RmsNorm Softmax"
)
# How often an op of each type passes over its inputs and over its outputs. Other types may touch any part of a tensor.
PASSES = {
    **dict.fromkeys(f"{ELEMENTWISE} {COPIES} {REDUCTIONS}".split(), (1, 1)),
    **dict.fromkeys(("Fill", "OnesLike", "ZerosLike"), (0, 1)),
    **dict.fromkeys(("Gather", "Slice", "StridedSlice"), (0, 2)),
}
VERSION = re.compile(r"(?:V\d+)?D?$")


class Work(NamedTuple):
    """A matmul has `flop`, and the `bits` of its factors. Other ops have the `elements` of their largest tensor."""

    bytes: float = math.nan
    flop: float = math.nan
    bits: float = math.nan
    elements: float = math.nan


def add_work(variants: pd.DataFrame) -> pd.DataFrame:
    """Add the fields of `Work`."""
    lists = (f"{side}_{what}" for side in ("input", "output") for what in ("shapes", "types", "formats"))
    rows = zip(*(variants[name].tolist() for name in ("op_type", *lists)), strict=True)
    return variants.assign(**dict(zip(Work._fields, np.array([_work(*row) for row in rows], float).T, strict=True)))


@lru_cache(maxsize=1024)
def _passes(op_type: str) -> tuple[tuple[int, int] | None, bool]:
    """The type's entry in PASSES, and whether it is a matmul. A gradient is known only if its op is a plain pass."""
    plain = VERSION.sub("", op_type)
    if MATMUL.fullmatch(op_type):
        return (1, 1), True
    passes = PASSES.get(plain.removesuffix("Grad"))
    return None if plain.endswith("Grad") and passes != (1, 1) else passes, False


_tensors = lru_cache(maxsize=1024)(tensors)  # one op's output is the next one's input


def _work(op_type: str, *lists: str) -> Work:
    passes, is_matmul = _passes(op_type)
    if not passes:
        return Work()
    inputs, outputs = _tensors(*lists[:3]), _tensors(*lists[3:])
    touched = [(n, tensor) for n, side in zip(passes, (inputs, outputs), strict=True) for tensor in side if n]
    moved = sum(n * tensor.bytes for n, tensor in touched) if inputs and outputs else 0
    if is_matmul and inputs:
        flop = 2 * math.prod(matmul_sizes(inputs, outputs) or [0])
        return Work(moved or math.nan, flop or math.nan, BITS.get(inputs[0].type, math.nan))
    return Work(moved, elements=max(math.prod(tensor.shape) for _, tensor in touched)) if moved else Work()
