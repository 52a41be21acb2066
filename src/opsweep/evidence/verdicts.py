"""A ratio, an interval and a verdict for each item of two sides."""

from dataclasses import replace

import numpy as np
import pandas as pd

from opsweep.evidence.blame import owners
from opsweep.evidence.checked import Checked, Floats, Mask, moments_of, united
from opsweep.evidence.gate import directions, ordered, suspicious
from opsweep.evidence.noise import ROUNDING, moments, own_error, shared_error, timer_step, wild_runs
from opsweep.evidence.searches import on_shared_tilings
from opsweep.samples import LEVELS, MICROSECONDS
from opsweep.stats import CONFIDENCE, false_discovery_rates, t_quantile, t_tail

FALSE_ALARMS = 0.05
# Each level and direction gets this share of the false alarms, so that a slower total is found however many parts
# there are, and is not made up however much else got faster.
FAMILIES = 4
# Each look is a chance to pass, so where runs can be added, a `hint` this many times weaker than a doubt asks too.
HINTS = 6


@np.errstate(divide="ignore", invalid="ignore", over="ignore")  # what an item's runs cannot say is NaN
def judge(old: Checked, new: Checked, threshold: float, timer_step_us: float = 0, looks: int = 1) -> pd.DataFrame:
    """A table of changes, as evidence/gate.py describes it. Each of `looks` gets a share of the false alarms.

    It also has `paired`, for a total that was judged on shared tilings, and the name of each side's `_wild` run.
    """
    items, places = united([old.items, new.items])
    items["total"] = owners(items)
    sides = [replace(side, values=np.full((len(items), len(side.runs)), np.nan)) for side in (old, new)]
    for side, own, place in zip(sides, (old, new), places, strict=True):
        side.values[place] = own.values
    table = _judged(items, sides, threshold, timer_step_us, looks).assign(paired=False)
    paired, values = on_shared_tilings(table, *sides)
    if paired.any():
        sides = [replace(side, values=own) for side, own in zip(sides, values, strict=True)]
        table = _judged(items, sides, threshold, timer_step_us, looks).assign(paired=paired)
    return ordered(table)


def _judged(items: pd.DataFrame, sides: list[Checked], threshold: float, step_us: float, looks: int) -> pd.DataFrame:
    """A time below the timer's step on a side has no ratio, and is judged by its difference like one with a 0."""
    step = timer_step(*(side.values for side in sides))
    wild = wild_runs(step, *(side.values for side in sides))
    values = [np.where(out, np.nan, side.values) for side, out in zip(sides, wild, strict=True)]
    least = np.where(items["unit"] == MICROSECONDS, step_us, 0)
    faint = [moments_of(side)[1] < least for side in values]
    has_zero = (np.hstack(values) == 0).any(axis=1) | faint[0] | faint[1]
    old, new = (moments(side, has_zero, step) for side in values)
    ratio, change = new.value / old.value, new.mean - old.mean
    added = np.nan_to_num(new.value) - np.nan_to_num(old.value)
    tested = np.minimum(old.runs, new.runs) > 1

    error, freedom = own_error(old, new)
    p_adjusted = np.full(len(items), np.nan)
    for level in filter(np.any, (tested & (items["level"] == name).to_numpy() for name in LEVELS)):
        strictest = FALSE_ALARMS / FAMILIES / level.sum()
        error, freedom = shared_error(old, new, error, freedom, level & ~has_zero, strictest)
        p_adjusted[level] = _adjusted(np.where(change == 0, 0, change / error)[level], freedom[level], looks)
    margin = np.where(has_zero | ~tested, np.nan, np.exp(t_quantile((1 + CONFIDENCE) / 2, freedom) * error))
    low, high = ratio / margin, ratio * margin

    limit = (1 + threshold) * (1 + 10 * ROUNDING)
    past = ((ratio > limit) | (ratio < 1 / limit)) & (~(faint[0] | faint[1]) | (np.abs(added) >= least))
    unseen = (faint[0] & faint[1]) | ((old.value == 0) & (new.value == 0))
    direction, is_total = directions(items, added > 0), (items["level"] == "total").to_numpy()
    same = ((low >= 1 / limit) & (high <= limit)) | (tested & unseen)
    holds = [old.runs == 0, new.runs == 0, past & (p_adjusted <= FALSE_ALARMS), same]
    verdict = np.select(holds, [np.array("added"), np.array("removed"), direction, np.array("same")], "inconclusive")
    doubts = (suspicious(change, np.where(tested, error, np.nan), freedom, is_total, share) for share in (1, HINTS))
    suspect, hint = (np.where(past & (verdict == "inconclusive") & own, direction, "") for own in doubts)
    return items.assign(
        baseline=old.value,
        candidate=new.value,
        ratio=np.where(np.isfinite(ratio) & ~faint[0] & ~faint[1], ratio, np.nan),
        low=low,
        high=high,
        bound=np.where(items["better"] == "lower", high, 1 / low),
        added=added,
        verdict=verdict,
        suspect=suspect,
        hint=hint,
        p_adjusted=p_adjusted,
        baseline_runs=old.runs,
        candidate_runs=new.runs,
        baseline_wild=_named(wild[0], sides[0]),
        candidate_wild=_named(wild[1], sides[1]),
    )


def _named(wild: Mask, side: Checked) -> np.ndarray:
    return np.array(["", *side.runs], object)[wild @ np.arange(1, len(side.runs) + 1)]


def _adjusted(statistic: Floats, freedom: Floats, looks: int) -> Floats:
    """The lowest false-alarm rate of the whole comparison at which each change of one level would be significant."""
    tail = t_tail(np.abs(statistic), freedom)
    rising, falling = (false_discovery_rates(np.where(sign * statistic > 0, tail, 1 - tail)) for sign in (1, -1))
    return np.minimum(1, FAMILIES * looks * np.where(statistic > 0, rising, falling))
