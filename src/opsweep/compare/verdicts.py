"""A ratio, an interval and a verdict for each item. docs/statistics.md explains the method and how well it works."""

from typing import Any

import numpy as np
import pandas as pd

from opsweep.compare.config import VERDICTS
from opsweep.compare.noise import ROUNDING, Floats, Times, moments, own_error, shared_error, timer_step
from opsweep.stats import CONFIDENCE, false_discovery_rates, t_quantile, t_tail

FALSE_ALARMS = 0.05
# Slower totals, faster totals, slower parts, faster parts. Each gets an equal share of the false alarms, so that a
# slower total is found however many parts there are, and is not made up however much else got faster.
FAMILIES = 4


@np.errstate(divide="ignore", invalid="ignore")  # what an item's runs cannot say is NaN
def judge(baseline: pd.DataFrame, candidate: pd.DataFrame, threshold: float, timer_step_us: float = 0) -> pd.DataFrame:
    """The rows of comparison.csv, from two frames of samples: totals by verdict and ratio, then parts by time moved.

    An item that is below the timer's step on a side has no ratio, and is judged by its difference like one with a 0.
    """
    items, sides = _numbered(baseline, candidate)
    total = (items["level"] == "total").to_numpy()
    faint = [_mean_us(side, len(items)) < timer_step_us for side in sides]
    has_zero = np.isin(np.arange(len(items)), np.concatenate([side.item[side.time_us == 0] for side in sides]))
    has_zero |= faint[0] | faint[1]
    step_us = timer_step(*sides)
    old, new = (moments(side, has_zero, step_us) for side in sides)
    ratio, change = new.time_us / old.time_us, new.mean - old.mean
    added_us = np.nan_to_num(new.time_us) - np.nan_to_num(old.time_us)
    tested = np.minimum(old.runs, new.runs) > 1

    error, freedom = own_error(old, new)
    p_adjusted = np.full(len(items), np.nan)
    for level in filter(np.any, (tested & total, tested & ~total)):
        strictest = FALSE_ALARMS / FAMILIES / level.sum()
        error, freedom = shared_error(old, new, error, freedom, level & ~has_zero, strictest)
        p_adjusted[level] = _adjusted(np.where(change == 0, 0, change / error)[level], freedom[level])
    margin = np.where(has_zero | ~tested, np.nan, np.exp(t_quantile((1 + CONFIDENCE) / 2, freedom) * error))
    low, high = ratio / margin, ratio * margin

    significant = (p_adjusted <= FALSE_ALARMS) & (~(faint[0] | faint[1]) | (np.abs(added_us) >= timer_step_us))
    limit = (1 + threshold) * (1 + 10 * ROUNDING)
    unseen = (faint[0] & faint[1]) | ((old.time_us == 0) & (new.time_us == 0))
    holds = {
        "added": old.runs == 0,
        "removed": new.runs == 0,
        "slower": significant & (ratio > limit),
        "faster": significant & (ratio < 1 / limit),
        "same": ((low >= 1 / limit) & (high <= limit)) | (tested & unseen),
    }
    codes = np.select(list(holds.values()), [VERDICTS.index(name) for name in holds], VERDICTS.index("inconclusive"))
    columns: dict[str, Any] = {
        "baseline_us": old.time_us,
        "candidate_us": new.time_us,
        "ratio": np.where(np.isfinite(ratio) & ~faint[0] & ~faint[1], ratio, np.nan),
        "low": low,
        "high": high,
        "verdict": pd.Index(VERDICTS).take(codes),
        "p_adjusted": p_adjusted,
        "baseline_runs": old.runs,
        "candidate_runs": new.runs,
        "added_us": added_us,
    }
    # Parts go by the time that they gained or lost alone: the largest ratios belong to the smallest of them, and the
    # one to blame may well be new, or too noisy for a verdict.
    size = np.abs(np.where(total & tested, np.log(columns["ratio"]), added_us))
    order = np.lexsort((-size, np.where(total, codes, 0), ~total))
    return pd.DataFrame({**items, **columns}).iloc[order].reset_index(drop=True)


def _mean_us(side: Times, items: int) -> Floats:
    return np.bincount(side.item, side.time_us, items) / np.bincount(side.item, minlength=items)


def _numbered(*sides: pd.DataFrame) -> tuple[pd.DataFrame, list[Times]]:
    """The distinct items and levels in order of appearance, and each side's times by their numbers."""
    names = pd.concat(sides, ignore_index=True)[["item", "level"]]
    numbers = pd.factorize(2 * pd.factorize(names["item"])[0] + (names["level"] == "total").to_numpy())[0]
    items = names.iloc[np.unique(numbers, return_index=True)[1]].reset_index(drop=True)
    times = []
    for side, item in zip(sides, np.split(numbers, [len(sides[0])]), strict=True):
        # An item that a run lists twice is still one run's evidence.
        cell, cells = pd.factorize(pd.factorize(side["run"])[0] * len(items) + item)
        run, item = np.divmod(np.asarray(cells), len(items))
        times.append(Times(item, run, np.bincount(cell, side["time_us"].to_numpy(float)) / np.bincount(cell)))
    return items, times


def _adjusted(statistic: Floats, freedom: Floats) -> Floats:
    """The lowest false-alarm rate of the whole comparison at which each change of one level would be significant."""
    tail = t_tail(np.abs(statistic), freedom)
    slower, faster = (false_discovery_rates(np.where(sign * statistic > 0, tail, 1 - tail)) for sign in (1, -1))
    return np.minimum(1, FAMILIES * np.where(statistic > 0, slower, faster))
