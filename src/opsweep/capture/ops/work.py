"""The arithmetic and the bytes of one launch, from its shapes and types. Either is NaN where these leave doubt."""

import math
import re
from collections import defaultdict
from functools import cache

import numpy as np
import pandas as pd

from opsweep.capture.ops import flop
from opsweep.msprof.tables.shapes import BITS, MATMUL, matmul_sizes, tensors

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
SIZES = ["batch", "M", "K", "N"]
WORK = ["bytes", "flop", "bits", "masked", "elements", *SIZES]
MULTIPLIES = re.compile("|".join(form.pattern for form in (flop.CONVOLUTION, flop.ATTENTION, flop.GROUPED)))
LISTS = [f"{side}_{what}" for side in ("input", "output") for what in ("shapes", "types", "formats")]


def work_of(variants: pd.DataFrame) -> dict[str, np.ndarray]:
    """WORK. `bits` is of the factors of an op with `flop`, `masked` says that a mask may spare some of that, and
    `elements` is the size of the largest tensor of an op that only passes over its tensors."""
    cells = list(zip(*(variants[name].tolist() for name in ("op_type", *LISTS)), strict=True))
    plain = defaultdict(set)
    for op_type, *lists in cells:
        if op_type == "TransData" and "FRACTAL_Z" in lists[2] + lists[5]:
            for pair in zip(tensors(*lists[:3]), tensors(*lists[3:]), strict=False):
                packed, whole = pair if pair[0].format.startswith("FRACTAL_Z") else pair[::-1]
                plain[packed.shape].add(whole.shape)
    found = [_work(plain, *row) for row in cells]
    return {name: np.array([work.get(name, math.nan) for work in found], float) for name in WORK}


def _work(plain: flop.Plain, op_type: str, *lists: str) -> dict[str, float]:
    passes = _passes(op_type)
    if (math.isnan(passes[0]) and not MULTIPLIES.fullmatch(op_type)) or not (inputs := tensors(*lists[:3])):
        return {}
    outputs = tensors(*lists[3:])
    bits = {"bits": BITS.get(next((tensor.type for tensor in inputs if len(tensor.shape) > 1), ""), math.nan)}
    if flop.CONVOLUTION.fullmatch(op_type):
        return bits | {"flop": flop.convolution_flop(op_type, inputs, outputs, plain)}
    if flop.ATTENTION.fullmatch(op_type):
        return bits | dict(zip(("flop", "masked"), flop.attention_flop(op_type, inputs, outputs), strict=True))
    if flop.GROUPED.fullmatch(op_type):
        return bits | {"flop": 2 * math.prod(flop.grouped_sizes(inputs, outputs) or [0]) or math.nan}
    touched = [
        (count, tensor) for count, side in zip(passes, (inputs, outputs), strict=True) if count for tensor in side
    ]
    moved = (sum(count * tensor.bytes for count, tensor in touched) if outputs else 0) or math.nan
    if not MATMUL.fullmatch(op_type):
        return {"bytes": moved, "elements": max(math.prod(tensor.shape) for _, tensor in touched)} if moved > 0 else {}
    sizes = matmul_sizes(inputs, outputs)
    known = dict(zip(SIZES, sizes, strict=True)) | {"flop": 2 * math.prod(sizes)} if sizes and all(sizes) else {}
    return {"bytes": moved, "bits": BITS.get(inputs[0].type, math.nan), **known}


@cache
def _passes(op_type: str) -> tuple[float, float]:
    """The type's entry in PASSES, or NaN. A gradient is known only if its op is a plain pass."""
    plain, unknown = VERSION.sub("", op_type), (math.nan, math.nan)
    passes = (1, 1) if MATMUL.fullmatch(op_type) else PASSES.get(plain.removesuffix("Grad"), unknown)
    return unknown if plain.endswith("Grad") and passes != (1, 1) else passes
