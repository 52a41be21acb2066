"""Compare two searched sweeps by the tilings that both timed, since each side's own winner is partly luck."""

from typing import Any

import numpy as np
import pandas as pd

from opsweep.evidence.blame import best_tiling
from opsweep.evidence.checked import Checked, Floats, Mask, moments_of
from opsweep.samples import SEARCHED

# The fastest of the shared tilings say the most about what will be shipped.
MAX_PAIRS = 30


def on_shared_tilings(table: pd.DataFrame, *sides: Checked) -> tuple[Mask, list[Floats]]:
    """Which totals are paired, and the sides' values with those totals replaced. `table` is by each side's winner.

    A paired total is the baseline's winner, times what a run took on the shared tilings against their usual time.
    """
    paired, values = np.zeros(len(table), bool), [side.values.copy() for side in sides]
    old, new, total = (table[name].to_numpy() for name in ("baseline", "candidate", "total"))
    # A search of an earlier release is known by this alone: each side timed tilings that the other did not.
    unlike = all(((total >= 0) & np.isnan(own) & np.isfinite(old + new)[total]).any() for own in (old, new))
    if not any(SEARCHED in side.source.table.column_names or (unlike and side.source.plain) for side in sides):
        return paired, values
    slower, low = (table["verdict"] == "slower").to_numpy(), table["low"].to_numpy()
    below: dict[Any, Any] = pd.Series(total).groupby(total).indices
    for shape, parts in below.items():
        winners = [best_tiling(own[shape], own[parts]) for own in (old, new)] if shape != -1 else [None]
        shared = parts[old[parts] * new[parts] > 0]
        if None in winners or len(shared) == len(parts):
            continue
        shared, best = shared[np.argsort(old[shared] * new[shared])[:MAX_PAIRS]], parts[winners[0]]
        if slower[shape] and slower[best] and low[best] > np.median(new[shared] / old[shared]):
            continue  # the old winner itself got slower, and more so than the rest: that is no luck
        usual = np.sqrt(old[shared] * new[shared])[:, None]
        offsets = [moments_of(np.log(own[shared] / usual).T)[1] for own in values]
        for own, offset, winner in zip(values, offsets, (old, new), strict=True):
            if len(shared):
                own[shape] = old[shape] * np.exp(offset - np.nanmean(offsets[0]))
            else:  # however often the winners were timed, each side drew its luck once
                own[shape] = np.where(np.arange(own.shape[1]), np.nan, winner[shape])
        paired[shape] = True
    return paired, values
