"""Each item's mean over one side's runs, and how far the difference between two sides can be trusted."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from opsweep.stats import t_quantile, variance_quantile

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

# Times that differ by less than this share of themselves differ only by floating-point rounding.
ROUNDING = 1e-10
# The usual noise of a level is read off its noisier items, so that it errs high where they differ.
USUAL_QUANTILE = 0.9
MIN_PEERS = 10
# An item with more than this many times the usual variance is in a class of its own.
UNUSUAL = 4


@dataclass(frozen=True)
class Times:
    """One side's times, one per item and run. Both are numbered from 0."""

    item: NDArray[np.intp]
    run: NDArray[np.intp]
    time_us: Floats


@dataclass(frozen=True)
class Moments:
    """One side, with an entry per item. `mean` and `variance` are of log times, except where the item has a 0.

    `drift` is the part of the variance that is due to whole runs being slow or fast.
    """

    runs: NDArray[np.intp]
    time_us: Floats
    mean: Floats
    variance: Floats
    drift: Floats


def timer_step(*sides: Times) -> float:
    """The smallest gap between any two times. It is 0 if no item varies at all, as with computed times."""
    distinct = np.unique(np.concatenate([side.time_us for side in sides]))
    gaps = np.diff(distinct)
    gaps = gaps[gaps > ROUNDING * distinct[1:]]
    varies = any(len(pd.unique(side.item + 1j * side.time_us)) > len(pd.unique(side.item)) for side in sides)
    return float(gaps.min()) if varies and len(gaps) else 0.0


def moments(times: Times, has_zero: Mask, step_us: float) -> Moments:
    item, logged = times.item, ~has_zero[times.item]
    runs = np.bincount(item, minlength=len(has_zero))

    def variance_of(gaps: Floats) -> Floats:
        return np.bincount(item, gaps**2, len(runs)) / np.where(runs > 1, runs - 1, np.nan)

    values = np.log(times.time_us, where=logged, out=times.time_us.copy())
    mean = np.bincount(item, values, len(runs)) / runs
    time_us = np.exp(mean, where=~has_zero, out=mean.copy())
    gaps = values - mean[item]
    offsets = np.bincount(times.run, gaps * logged) / np.bincount(times.run, logged)
    # Runs that a coarse timer rounds to the same value are not free of noise.
    rounding = np.where(has_zero, step_us, np.maximum(step_us / time_us, ROUNDING)) ** 2 / 12
    return Moments(runs, time_us, mean, np.maximum(variance_of(gaps), rounding), variance_of(offsets[times.run]))


def own_error(old: Moments, new: Moments) -> tuple[Floats, Floats]:
    """The standard error of each item's change, from its own runs alone, and its degrees of freedom.

    Welch's, but never below Student's: alone, it trusts a side whose two or three runs happen to agree.
    """
    welch = old.variance / old.runs + new.variance / new.runs
    freedom = old.runs + new.runs - 2
    pooled = ((old.runs - 1) * old.variance + (new.runs - 1) * new.variance) / freedom
    error = np.sqrt(np.maximum(welch, pooled * (1 / old.runs + 1 / new.runs)))
    return error, np.where(welch == 0, freedom, _welch_freedom(old.variance, new.variance, old, new))


def shared_error(
    old: Moments, new: Moments, error: Floats, freedom: Floats, peers: Mask, tail: float
) -> tuple[Floats, Floats]:
    """Let `peers` vouch for each other's noise, where that makes a test at the probability `tail` sharper.

    Three runs say little about an item's noise, and the correction for many items makes that very costly. An item
    whose noise is not unusual takes the usual noise or its own, whichever is more, and up to twice its degrees of
    freedom. Drift earns none: however many items share it, it has been seen only once per run.
    """
    if peers.sum() < MIN_PEERS:
        return error, freedom
    # If one side is the noisier as a rule, an item whose sides look alike is only lucky.
    typical_freedom = _welch_freedom(_typical(old, peers), _typical(new, peers), old, new)
    freedom = np.where(peers, np.minimum(freedom, typical_freedom), freedom)
    own_freedom, scale = old.runs + new.runs - 2, 1 / old.runs + 1 / new.runs
    scaled = (error**2 / scale)[peers] / variance_quantile(USUAL_QUANTILE, own_freedom[peers])
    usual = np.quantile(scaled, USUAL_QUANTILE) * scale
    variance = np.maximum(error**2, usual)
    gained = np.minimum(2 * own_freedom, variance**2 / _doubt(old.drift, new.drift, old, new))
    # Rounded, since each distinct value costs a quantile.
    shared, own = (t_quantile(1 - tail, values.round(1)) for values in (gained, freedom))
    sharper = peers & (error**2 <= UNUSUAL * usual) & (shared * np.sqrt(variance) < own * error)
    return np.where(sharper, np.sqrt(variance), error), np.where(sharper, gained, freedom)


def _typical(side: Moments, peers: Mask) -> Floats:
    return np.median(side.variance[peers] / variance_quantile(0.5, side.runs[peers] - 1), keepdims=True)


def _welch_freedom(old_variance: Floats, new_variance: Floats, old: Moments, new: Moments) -> Floats:
    return (old_variance / old.runs + new_variance / new.runs) ** 2 / _doubt(old_variance, new_variance, old, new)


def _doubt(old_variance: Floats, new_variance: Floats, old: Moments, new: Moments) -> Floats:
    """The denominator of Satterthwaite's degrees of freedom."""
    return (old_variance / old.runs) ** 2 / (old.runs - 1) + (new_variance / new.runs) ** 2 / (new.runs - 1)
