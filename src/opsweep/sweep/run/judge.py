"""Times that no working kernel can have had. A kernel that skips its work is the classic false winner."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from opsweep.msprof.context import read_hardware
from opsweep.msprof.locate import Capture
from opsweep.msprof.ops import read_launches
from opsweep.section import duration, number
from opsweep.sweep.protocol import Protocol
from opsweep.sweep.table.spelling import numbered, value_of

Floats = NDArray[np.float64]
Texts = NDArray[np.object_]
SIZES = ("M", "K", "N")
# No Ascend chip has less, and no accelerator has more with 4-bit numbers.
LEAST_TFLOPS, ANY_CHIP_TFLOPS = 4.0, 20_000.0
CUBE_FLOP_PER_CYCLE = 2 * 16 * 16 * 16  # of 16-bit numbers
# So many times as fast as the next tiling is too fast. Beside few fellows it takes up to a FAR_LEAP.
LEAP, FAR_LEAP, FELLOWS = 10.0, 100.0, 3
# A thin matmul waits for memory. Moving one number takes about as long as this much arithmetic.
FLOPS_PER_ELEMENT = 200
# Times within this factor are about the same.
ALIKE = 1.5


def sizes_of(cells: Mapping[str, pa.DictionaryArray], rows: int) -> Floats:
    """Each row's M, K and N, as three arrays. NaN unless the columns have them all."""
    own = {name.upper(): coded for name, coded in cells.items()}
    if not set(SIZES) <= set(own):
        return np.full((3, rows), np.nan)
    values = ([v if isinstance(v := value_of(t), float) else np.nan for t in own[n].dictionary.tolist()] for n in SIZES)
    return np.array([np.take(known, own[name].indices.to_numpy()) for name, known in zip(SIZES, values, strict=True)])


def beyond_peak(sizes: Floats, time_us: Floats, protocol: Protocol, captures: Sequence[Capture]) -> Texts:
    """For each time, why the chip cannot have done the work in it, or nothing."""
    reasons, rates = np.full(len(time_us), "", object), 2 * sizes.prod(axis=0) / time_us / 1e6
    tflops, whose = ANY_CHIP_TFLOPS, "what any chip can do,"
    if protocol.peak_tflops:
        tflops, whose = protocol.peak_tflops, 'the study\'s "peak_tflops" of'
    elif captures and (best := np.fmax.reduce(rates)) > LEAST_TFLOPS and (own := _chip_tflops(captures[0], best)):
        tflops, whose = own, "this chip's peak of"
    limit = f"above {whose} {number(tflops)} TFLOPS"
    for row in np.flatnonzero(rates > tflops):
        reasons[row] = f"{duration(time_us[row])} would be {number(rates[row])} TFLOPS, {limit}"
    return reasons


def _chip_tflops(capture: Capture, best_tflops: float) -> float:
    """0 if the capture doesn't state its cores and clock. Narrower numbers are as many times as fast."""
    chip = read_hardware(capture)
    tflops = (chip.cube_cores or 0) * (chip.rated_mhz or 0) * CUBE_FLOP_PER_CYCLE / 1e6
    if not 0 < tflops < best_tflops:
        return tflops
    frame = read_launches(capture, text=("input_types",)).frame
    types = " ".join(map(str, frame["input_types"].unique())).upper() if "input_types" in frame else ""
    return tflops * (4 if "4" in types.replace("64", "") or not types.strip("N/A ") else 2 if "8" in types else 1)


def too_fast(rows: pd.DataFrame, shape: Sequence[str], time_us: Floats) -> Texts:
    """For each of these tilings, why its time is impossible beside its shape's other tilings, or nothing.

    A few that lie far below all the rest are, unless the rest are as far apart themselves, or the same rate of
    work is usual in another shape.
    """
    reasons, shape_of = np.full(len(time_us), "", object), numbered(rows[list(shape)])
    order = np.lexsort((time_us, shape_of))
    ordered, own = time_us[order], shape_of[order]
    if not len(leaps := np.flatnonzero((ordered[1:] >= LEAP * ordered[:-1]) & (own[1:] == own[:-1]))):
        return reasons
    sizes = np.bincount(own)
    start, end = (np.cumsum(sizes) - sizes)[own], np.cumsum(sizes)[own]
    m, k, n = sizes_of({name: pa.array(rows[name]).dictionary_encode() for name in shape}, len(rows))
    rates = (np.maximum(2 * m * k * n, FLOPS_PER_ELEMENT * (m * k + k * n + m * n)) / time_us)[order]
    usual = np.fmax.reduce(rates[(start + end) // 2], initial=0)
    for last in leaps:
        fast, rest = order[start[last] : last + 1], ordered[last + 1 : end[last]]
        # Real spaces have wide gaps among a handful of tilings, and without the shape's work nothing else tells.
        among_few = FAR_LEAP * min(1, FELLOWS / len(rest)) if np.isnan(rates[last]) or len(rest) < FELLOWS else 0
        needed = max(LEAP, (np.median(rest) / rest[0]) ** 2, among_few)
        if len(fast) <= len(rest) and rest[0] >= needed * ordered[last] and not rates[last] <= ALIKE * usual:
            others = f"times as fast as the shape's other tilings, which take {duration(rest[0])} or more"
            reasons[fast] = [f"{duration(one)} is {rest[0] / one:,.0f} {others}" for one in time_us[fast]]
    return reasons
