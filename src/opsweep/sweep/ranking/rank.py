"""Each tiling's time over runs, its interval, and whether the data can tell it from the winner."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from opsweep.stats import CONFIDENCE, median_variance, over_runs, t_quantile, variance_quantile

# How many degrees of freedom a shape's typical noise counts for beside a tiling's own.
SHARED_WEIGHT = 4
# A median of variances is robust against outliers, but worth only about this share of the data.
MEDIAN_EFFICIENCY = 0.4
# A variance above this quantile of what typical noise gives is the tiling's own.
NOISY = 0.9


def rank_tilings(samples: pd.DataFrame, shape_of: NDArray[np.intp]) -> pd.DataFrame:
    """One row per tiling: `time_us`, `low_us`, `high_us`, `runs`, `contender`, and `winner` (the winner's row).

    `samples` has a row per `tiling` and `run`, with `time_us`, `fastest_us`, `cycles` and `cycle_variance`. Tilings are
    numbered from 0, and `shape_of` numbers their shapes.
    """
    ranked = over_runs(samples, ["tiling"]).set_index("tiling").sort_index().reset_index(drop=True)
    time, runs = ranked["time_us"].to_numpy(), ranked["runs"].to_numpy()
    rivals = np.maximum(np.bincount(shape_of)[shape_of] - 1, 1)

    each = samples.groupby("tiling")
    cycle_variance, counts = each["cycle_variance"].median().to_numpy(), each["cycles"].min().to_numpy(int)
    typical, within_freedom = _typical(cycle_variance, counts - 1, shape_of)
    within = typical * median_variance(counts)
    # Tilings differ in noise. One whose launches say so is judged by its own.
    noisy = (runs == 1) & (cycle_variance > typical * variance_quantile(NOISY, counts - 1))
    margin = t_quantile((1 + CONFIDENCE) / 2, np.where(noisy, counts - 1, within_freedom))
    margin = np.exp(margin * np.sqrt(np.where(noisy, cycle_variance * median_variance(counts), within)))
    # With a coarse timer, runs may agree to the last digit. The launches then give the interval, as in a single run.
    by_launches = (runs == 1) | ((ranked["low_us"] == ranked["high_us"]).to_numpy() & (margin > 1))
    ranked["low_us"] = ranked["low_us"].mask(by_launches, time / margin)
    ranked["high_us"] = ranked["high_us"].mask(by_launches, time * margin)

    # Drift changes no ranking, but it makes the plain median pick the same run for every tiling, and so as noisy as
    # that one run. So contenders go by what is left of each time without it.
    steady = own_gaps(samples, time, shape_of).groupby(samples["tiling"].to_numpy())
    level = np.log(time) + steady.median().to_numpy()
    own = steady.var().to_numpy(float) * (1 + 1 / rivals)  # the drift was fitted to these very tilings
    between, between_freedom = _typical(own, runs - 1, shape_of)
    shared = np.fmax(between, within)
    variance = (SHARED_WEIGHT * shared + (runs - 1) * np.nan_to_num(own)) / (SHARED_WEIGHT + runs - 1)
    variance *= median_variance(runs)
    freedom = np.where(between_freedom > 0, between_freedom, within_freedom)

    # The truly fastest tiling can lose to any of its rivals by luck, so the risk is divided among them all.
    strictness = t_quantile(1 - (1 - CONFIDENCE) / 2 / rivals, freedom)
    winner = ranked["time_us"].groupby(shape_of).transform("idxmin").to_numpy().astype(int)
    leeway = strictness * np.sqrt(variance + variance[winner])
    slower = level - level[winner] > leeway
    # A disturbance only adds time, so a noisy tiling is no faster than its fastest launch.
    disturbed = noisy & (np.log(each["fastest_us"].min().to_numpy() / time[winner]) <= leeway)
    return ranked.assign(contender=~slower | disturbed | (time == time[winner]), winner=winner)


def own_gaps(samples: pd.DataFrame, time_us: NDArray[np.float64], shape_of: NDArray[np.intp]) -> "pd.Series[float]":
    """How far each sample's logarithm lies from its tiling's `time_us`, less what its whole shape shows in that run."""
    tiling = samples["tiling"].to_numpy()
    gaps = pd.Series(np.log(samples["time_us"].to_numpy() / time_us[tiling]))
    return gaps - gaps.groupby([samples["run"].to_numpy(), shape_of[tiling]]).transform("median")


def _typical(
    variance: NDArray[np.float64], freedom: NDArray[np.int64], shape_of: NDArray[np.intp]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """For each tiling, the typical variance of its shape's tilings and that figure's degrees of freedom."""
    median = pd.Series(variance / variance_quantile(0.5, freedom)).groupby(shape_of).transform("median").to_numpy()
    # With a coarse timer, most tilings can show no variance at all.
    typical = np.where(median > 0, median, pd.Series(variance).groupby(shape_of).transform("mean"))
    freedoms = pd.Series(freedom).groupby(shape_of)
    total = freedoms.transform("sum").to_numpy()
    return typical, np.maximum(MEDIAN_EFFICIENCY * total, np.minimum(total, 2 * freedoms.transform("max").to_numpy()))
