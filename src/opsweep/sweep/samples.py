"""What a sweep gives a comparison or a history."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from opsweep.runs.analysis import Analysis
from opsweep.samples import FORMER, SEARCHED
from opsweep.sweep.table.cut import CUT
from opsweep.sweep.table.tilings import describe


def samples_of(
    tilings: pd.DataFrame,
    shape: list[str],
    shape_of: NDArray[np.intp],
    winners: NDArray[np.intp],
    times: pd.DataFrame,
    analyses: Sequence[Analysis],
) -> pd.DataFrame:
    """A shape's total is its overall winner's time in each run; the lowest time of each run would be biased."""
    shapes = describe(tilings[shape].iloc[winners])
    parameters = describe(tilings[sorted(set(tilings.columns) - set(shape))])
    parts = shapes.iloc[shape_of].reset_index(drop=True) + " | " + parameters
    items = pd.Index(pd.concat([shapes, parts]), dtype="str")
    tiling = times["tiling"].to_numpy()
    totals = np.flatnonzero(np.isin(tiling, winners))
    totals = totals[np.argsort(shape_of[tiling[totals]], kind="stable")]
    rows = times.iloc[np.concatenate([totals, np.arange(len(times))])]
    codes = np.concatenate([shape_of[tiling[totals]], tiling + len(winners)])
    return pd.DataFrame(
        {
            "item": pd.Categorical.from_codes(codes, items),
            "level": pd.Categorical.from_codes((codes >= len(winners)).astype(int), pd.Index(["total", "part"])),
            "run": rows["run"].array,
            "time_us": rows["time_us"].array,
            "per": "call",
            "whole": ~rows["run"].isin([one.outcome.run for one in analyses if _is_cut(one)]).to_numpy(),
            FORMER: rows["time_us"].array,
            **({SEARCHED: True} if "final" in times else {}),
        }
    )


def _is_cut(analysis: Analysis) -> bool:
    rejected = analysis.tables.get("rejected", ())
    return bool(len(rejected)) and any(reason.endswith(CUT) for reason in rejected["reason"].to_pylist())
