"""Selectors learnt from made-up sweeps."""

import pandas as pd

from opsweep.config.study import Study
from opsweep.sweep.selector.build import learn_selector

SIZES = ["M", "K", "N"]


def sweep(shapes, tilings, time_us):
    """Like timings.csv. `time_us(shape, tiling)` is None where a tiling is invalid."""
    rows = [(shape | tiling, time_us(shape, tiling)) for shape in shapes for tiling in tilings]
    return pd.DataFrame([{key: str(value) for key, value in row.items()} | {"time_us": t} for row, t in rows if t])


def learn(timings, name="gemm", select=None, settings=None, **tables):
    return learn_selector(Study(name, "sweep", {"select": select or {}, **(settings or {})}), timings, **tables)
