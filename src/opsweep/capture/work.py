"""The arithmetic and the bytes of one launch, from its shapes and types. Either is NaN where these leave doubt."""

import math
import re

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


def add_work(variants: pd.DataFrame) -> pd.DataFrame:
    """Add `flop` and `bytes` of one launch, and for a matmul the `bits` of the numbers that it multiplies."""
    columns = [
        "op_type",
        *(f"{side}_{what}" for side in ("input", "output") for what in ("shapes", "types", "formats")),
    ]
    work = np.array([_work(*row) for row in zip(*(variants[name].tolist() for name in columns), strict=True)], float)
    return variants.assign(flop=work[:, 0], bytes=work[:, 1], bits=work[:, 2])


def _work(op_type: str, *lists: str) -> tuple[float, float, float]:
    plain = VERSION.sub("", op_type)
    is_matmul = bool(MATMUL.fullmatch(op_type))
    passes = (1, 1) if is_matmul else PASSES.get(plain) or PASSES.get(plain.removesuffix("Grad"))
    if not passes or (plain.endswith("Grad") and passes != (1, 1)):
        return math.nan, math.nan, math.nan
    inputs, outputs = tensors(*lists[:3]), tensors(*lists[3:])
    moved = math.nan
    if inputs and outputs:
        moved = sum(n * tensor.bytes for n, side in zip(passes, (inputs, outputs), strict=True) for tensor in side if n)
    if not is_matmul or not inputs:
        return math.nan, moved or math.nan, math.nan
    flop = 2 * math.prod(matmul_sizes(inputs, outputs) or [0])
    return flop or math.nan, moved or math.nan, BITS.get(inputs[0].type, math.nan)
