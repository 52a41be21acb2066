"""How much an item's time moves from tag to tag when nothing has changed."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from opsweep.stats import median_variance, variance_quantile

Floats = NDArray[np.float64]

# No timing is taken to repeat better than this, so that exact values have a scale too.
LEAST_NOISE = 2e-4
# Differences of more than this many deviations are steps and bad nights. The rest hold this share of the variance.
TRIM, TRIMMED_SHARE = 2.5, 0.911
# Successive differences overlap, so each is worth less than a degree of freedom.
FREEDOM_PER_TAG = 0.6
# What the runs within a tag, or the other items, tell of an item's noise is worth from this many to that many.
BORROWED_FREEDOM = 4, 30
MIN_PEERS = 10
# An item that is noisier than this share of its peers would be by chance is in a class of its own.
UNUSUAL = 0.999


@dataclass(frozen=True)
class Noise:
    """`variance` is of log times, by item and tag, and NaN where nothing tells it. `freedom` is by item."""

    variance: Floats
    freedom: Floats


def estimate(logs: Floats, runs: NDArray[np.int32], run_variance: Floats, rounding: Floats) -> Noise:
    """The noise of items of one level.

    `logs`, `runs` and `run_variance` (of the log times of a tag's runs) are items by tags. `rounding` is the variance
    that the timer's step gives each item.
    """
    with warnings.catch_warnings(), np.errstate(invalid="ignore", divide="ignore"):
        warnings.filterwarnings("ignore", "All-NaN|Mean of empty", RuntimeWarning)  # what no tag tells stays NaN
        counts = np.arange(runs.max(initial=1) + 1).clip(1)
        within = np.nanmedian(run_variance / variance_quantile(0.5, counts - 1)[runs], axis=1)
        # A tag with fewer runs than the item's others is the noisier for it.
        of_runs = np.where(np.isnan(logs), np.nan, np.nan_to_num(within)[:, None] * median_variance(counts)[runs])
        typical = np.nanmean(of_runs, axis=1)
        floor = np.fmax(np.fmax(typical, rounding), LEAST_NOISE**2)
        own, freedom = _between_tags(logs)
        own = np.maximum(own, floor)

        usual, borrowed = _usual(own, freedom, np.where(within > 0, floor, np.nan))
        blend = (freedom * np.nan_to_num(np.log(own)) + borrowed * np.nan_to_num(np.log(usual))) / (freedom + borrowed)
        variance = np.maximum(np.exp(blend), floor)[:, None]
        return Noise(np.maximum(variance + of_runs - typical[:, None], variance / 2), freedom + borrowed)


def _usual(own: Floats, freedom: Floats, of_runs: Floats) -> tuple[Floats, Floats]:
    """The variance to expect of each item, and the degrees of freedom that this is worth.

    Among many items, it is either the same for all or in proportion to that of their runs, whichever fits better.
    The more closely the items keep to it, the more it is worth.
    """
    fits = []
    for scale in (of_runs, np.ones(len(own))):
        peers = (freedom > 0) & (scale > 0)
        if peers.sum() >= max(MIN_PEERS, (freedom > 0).sum() / 2):
            gaps = np.log(own / scale)[peers]
            spread = np.median((gaps - np.median(gaps)) ** 2) / variance_quantile(0.5, [1])[0]
            fits.append((spread - np.median(2 / freedom[peers]), scale * np.exp(np.median(gaps))))
    excess, usual = min(fits, key=lambda fit: fit[0], default=(np.inf, of_runs))
    borrowed = np.clip(2 / max(excess, 1e-9), *BORROWED_FREEDOM)
    unusual = own > usual * variance_quantile(UNUSUAL, freedom)
    return usual, np.where(np.isnan(usual) | (unusual & bool(fits)), 0, borrowed)


def _between_tags(logs: Floats) -> tuple[Floats, Floats]:
    """The variance that successive differences show, which a step upsets only once, and its degrees of freedom."""
    packed = np.take_along_axis(logs, np.argsort(np.isnan(logs), axis=1, kind="stable"), axis=1)
    halves = np.sort(np.diff(packed, axis=1, append=np.nan) ** 2 / 2, axis=1)
    count = np.isfinite(halves).sum(axis=1)
    lower_median = np.take_along_axis(halves, (count[:, None] - 1).clip(0) // 2, axis=1)
    variance = lower_median / variance_quantile(0.5, [1])
    for _ in range(2):
        variance = np.nanmean(np.where(halves <= TRIM**2 * variance, halves, np.nan), axis=1, keepdims=True)
        variance /= TRIMMED_SHARE
    # A single difference may just as well be a step.
    return np.where(count > 1, variance[:, 0], np.nan), FREEDOM_PER_TAG * (count - 1).clip(0)
