"""The arithmetic of convolutions, attention and grouped matmuls, from their tensors. NaN where these leave doubt."""

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from opsweep.msprof.tables.shapes import PADDING, Matmul, Tensor, matmul_sizes

CONVOLUTION = re.compile(r"(?:Depthwise)?Conv[23]D(?:Backprop(Input|Filter))?(?:V\d+)?D?")
ATTENTION = re.compile(r"FlashAttentionScore(Grad)?(?:V\d+)?|PromptFlashAttention|FusedInferAttentionScore")
GROUPED = re.compile(r"GroupedMat[Mm]ul(?:Add)?(?:V\d+)?")
# Where each layout has its channels.
CHANNELS = {"NCHW": (1,), "NCDHW": (1,), "NHWC": (-1,), "NDHWC": (-1,), "NC1HWC0": (1, 4), "NDC1HWC0": (2, 5)}
# The cube's rate against that for 16 bits. With 32 bits it is twice as high where they are rounded to HF32.
PEAK_FACTORS = {16: 1.0, 8: 2.0}
HF32_FACTORS = {"YES": 0.5, "NO": 0.25}
# The cube's busy time allows for so much arithmetic, over that of unmasked attention. Whole tiles make it a bit more.
CAUSAL, UNMASKED = (0.49, 0.8), 0.98

Plain = Mapping[tuple[int, ...], set[tuple[int, ...]]]
"""By a filter's shape in the cube's layout: the shapes that the capture converts to it or from it."""


def convolution_flop(op_type: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor], plain: Plain) -> float:
    """Each place of the output takes two operations for each weight, and so does either gradient."""
    found, tensors = CONVOLUTION.fullmatch(op_type), [tensor for tensor in inputs if len(tensor.shape) >= 4]
    if not found or len(tensors) != 2 or not outputs:
        return math.nan
    first, second = tensors
    weights, result = {None: (second, outputs[0]), "Input": (first, second), "Filter": (outputs[0], second)}[found[1]]
    axes = CHANNELS.get(result.format, ())
    if not axes or len(result.shape) <= max(axes) or len(weights.shape) < 4 or 0 in (*result.shape, *weights.shape):
        return math.nan
    places = math.prod(result.shape) / math.prod(result.shape[axis] for axis in axes)
    if weights.format in (*CHANNELS, "HWCN", "DHWCN") and "C1" not in weights.format:
        return 2 * places * math.prod(weights.shape)
    if len(counts := {math.prod(shape) for shape in plain.get(weights.shape, ())}) == 1:
        return 2 * places * counts.pop()
    # The cube's layout pads both kinds of channel to whole blocks, so a first layer's 3 look like 16.
    source = outputs[0] if found[1] == "Input" else first
    if not weights.format.startswith("FRACTAL_Z") or source.format not in ("NC1HWC0", "NDC1HWC0"):
        return math.nan
    blocks = source.shape[CHANNELS[source.format][0]], weights.shape[1]
    channels = math.prod(result.shape[axis] for axis in axes)
    sure = weights.shape[0] % blocks[0] == 0 and abs(weights.shape[1] * weights.shape[2] - channels) < weights.shape[2]
    return 2 * places * math.prod(weights.shape) if sure and max(1 / count for count in blocks) <= PADDING else math.nan


def attention_flop(op_type: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> tuple[float, bool]:
    """The two matmuls of each head, or the five of its gradient, as if nothing were masked; and whether some is."""
    found = ATTENTION.fullmatch(op_type)
    if not found or len(inputs) < 3 or 0 in inputs[1].shape:
        return math.nan, False
    query, key, value = (tensor.shape for tensor in inputs[:3])
    masks = [tensor for tensor in inputs[3:] if len(tensor.shape) >= 2 and tensor.type in ("BOOL", "UINT8", "INT8")]
    lengths: set[int] = set()
    if op_type.startswith("FlashAttentionScore"):
        # The table doesn't say in which order the axes are, but the softmax's maxima are always [batch, heads, S, 8].
        maxima = [
            t.shape for t in (*outputs, *inputs[3:]) if len(t.shape) == 4 and t.shape[3] == 8 and t.type == "FLOAT"
        ]
        for batch, heads, length, _ in maxima[:1]:
            orders = {
                3: (((batch, length), 1), ((length, batch), 0)),
                4: (((batch, heads, length), 2), ((batch, length, heads), 1)),
            }
            lengths = {
                key[axis] for axes, axis in orders.get(len(query), ()) if query[:-1] == axes and len(key) == len(query)
            }
    elif len(query) == len(key) == 3 and query[0] == key[0] and not any(t.shape for t in inputs[3:] if t not in masks):
        lengths = {key[1]}  # further inputs are lengths or pages, which make the work depend on their values
    if len(lengths) != 1:
        return math.nan, False
    scores = 2.0 * math.prod(query) * lengths.pop()
    values = scores * math.prod(value) / math.prod(key)
    return 3 * scores + 2 * values if found[1] else scores + values, bool(masks)


def grouped_sizes(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Matmul | None:
    """Each row meets one expert's weights, so the whole is as much work as one matmul with one expert's."""
    if len(inputs) < 2 or not outputs or len(inputs[0].shape) != 2:
        return None
    rows, weights, result = inputs[0], inputs[1], outputs[0]
    if len(weights.shape) in (3, 5) and len(result.shape) == 2:
        return matmul_sizes([rows, weights._replace(shape=weights.shape[1:])], [result])
    if len(weights.shape) == 2 and len(result.shape) == 3:  # the weights' gradient
        return matmul_sizes([rows, weights], [result._replace(shape=result.shape[1:])])
    return None


def settled_flop(sums: pd.DataFrame, peak_tflops: Mapping[str, float]) -> pd.DataFrame:
    """Hold the `flop` of summed launches against the chip, where masks or routing decide how much of it is done.

    Adds `peak_us`, the time that the arithmetic takes at the peak for its type. `peak_tflops` is by device.
    """
    flop, calls, timed, masked = sums[["flop", "calls", "timed", "masked"]].to_numpy(float).T
    kinds = zip(sums["bits"].tolist(), sums["hf32"].tolist(), strict=True)
    factor = [HF32_FACTORS.get(hf32, np.nan) if bits == 32 else PEAK_FACTORS.get(bits, np.nan) for bits, hf32 in kinds]
    per_us = np.array(factor) * [peak_tflops[device] for device in sums["device"].tolist()] * 1e6
    counted = next((sums[name].to_numpy(float) for name in ("busy:aic_mac", "busy:mac") if name in sums), np.nan)
    done = np.where((timed == calls) & (counted > 0), counted * per_us, np.nan) / flop
    causal = (done >= CAUSAL[0]) & (done <= CAUSAL[1])
    flop = np.where(masked > 0, flop * np.select([causal, done >= UNMASKED], [0.5, 1], np.nan), flop)
    too_fast = flop > per_us * sums["total_ns"].to_numpy() / 1000
    grouped = sums["op_type"].str.fullmatch(GROUPED.pattern).to_numpy(bool)
    flop = np.where((grouped & (done < 1 - PADDING)) | (too_fast & np.isnan(sums["M"].to_numpy())), np.nan, flop)
    return sums.assign(flop=flop, peak_us=flop / per_us)
