"""How much an item's time moves from tag to tag when nothing has changed."""

import numpy as np

from opsweep.evidence.checked import Floats, median_of, moments_of
from opsweep.evidence.noise import MIN_PEERS
from opsweep.stats import median_variance, variance_quantile

# No timing is taken to repeat better than this, so that exact values have a scale too.
LEAST_NOISE = 2e-4
# Differences of more than this many deviations are steps and bad nights. The rest hold this share of the variance.
TRIM, TRIMMED_SHARE = 2.5, 0.911
# Successive differences overlap, so each is worth less than a degree of freedom.
FREEDOM_PER_TAG = 0.6
# What the runs within a tag, or the other items, tell of an item's noise is worth from this many to that many.
BORROWED_FREEDOM = 4, 30
# An item that is noisier than this share of its peers would be by chance is in a class of its own.
UNUSUAL = 0.999
# How alike neighbouring tags are is read off differences over these lags. Where few items tell, it is taken to be
# about USUAL_LIKENESS, which counts for LIKENESS_TAGS tags.
LAGS, MAX_LIKENESS = (2, 3, 4), 0.8
USUAL_LIKENESS, LIKENESS_TAGS, SHORT_TAGS = 0.65, 60, 25


@np.errstate(invalid="ignore", divide="ignore")  # what no tag tells stays NaN
def estimate(logs: Floats, runs: np.ndarray, run_variance: Floats, rounding: Floats, doubt: Floats) -> list[Floats]:
    """For items of one level: the inverse variance of each log time, or 0 where nothing tells it; and by item, the
    degrees of freedom and the correlation of neighbouring tags.

    `logs`, `runs` and `run_variance` (of the log times of a tag's runs) are items by tags. `rounding` is the variance
    that the timer's step gives each item. `doubt` is how many times the usual variance each tag has.
    """
    counts = np.arange(runs.max(initial=1) + 1).clip(1)
    within = median_of(run_variance / variance_quantile(0.5, counts - 1)[runs])
    # A tag with fewer runs than the item's others is the noisier for it.
    of_runs = np.where(np.isnan(logs), np.nan, np.nan_to_num(within)[:, None] * median_variance(counts)[runs])
    typical = moments_of(of_runs)[1]
    floor = np.fmax(np.fmax(typical, rounding), LEAST_NOISE**2)
    order = np.argsort(np.isnan(logs), axis=1, kind="stable")
    packed = np.take_along_axis(logs, order, axis=1)
    own, count = _between_tags(packed, doubt[order], 1)
    freedom, likeness = FREEDOM_PER_TAG * (count - 1).clip(0), _likeness(packed, doubt[order], count)
    own = np.maximum(own, floor)

    usual, borrowed = _usual(own, freedom, np.where(within > 0, floor, np.nan))
    blend = (freedom * np.nan_to_num(np.log(own)) + borrowed * np.nan_to_num(np.log(usual))) / (freedom + borrowed)
    # Successive differences lack the part of the noise that neighbours share.
    variance = np.maximum(np.exp(blend) / (1 - likeness), floor)[:, None]
    variance = doubt * np.maximum(variance + of_runs - typical[:, None], variance / 2)
    return [np.nan_to_num(1 / variance), freedom + borrowed, likeness]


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
    unusual = own > usual * variance_quantile(UNUSUAL, freedom) if fits else False
    return usual, np.where(np.isnan(usual) | unusual, 0, borrowed)


def _likeness(packed: Floats, doubt: Floats, count: Floats) -> Floats:
    """Alike neighbours differ less than tags further apart. An item's own figure is pulled towards the others'."""
    level = packed - np.nan_to_num(median_of(np.diff(packed)))[:, None] * np.arange(packed.shape[1])
    near, *far = (_between_tags(level, doubt, lag)[0] for lag in (1, *LAGS))
    growth = np.log(np.mean(far, axis=0) / near)
    tags = np.where(np.isfinite(growth) & (count >= 2 * max(LAGS)), count, 0)
    tried = np.linspace(0, MAX_LIKENESS, 41)
    expected = np.log(np.mean([(1 - tried**lag) / (1 - tried) for lag in LAGS], axis=0))
    prior, growth = np.interp(USUAL_LIKENESS, tried, expected), np.where(tags > 0, growth, 0).clip(-1, 2)
    others = (growth @ tags - growth * tags + prior * LIKENESS_TAGS) / (tags.sum() - tags + LIKENESS_TAGS)
    weight = np.minimum(tags.sum() - tags + LIKENESS_TAGS, 2 * LIKENESS_TAGS)
    # A short history has had little room to wander, and would pay for the allowance with its true steps.
    room = np.minimum(count / SHORT_TAGS, 1)
    return room * np.interp((growth * tags + others * weight) / (tags + weight), expected, tried)


def _between_tags(packed: Floats, doubt: Floats, lag: int) -> tuple[Floats, Floats]:
    """The variance that differences over `lag` tags show, which a step upsets only briefly, and their number."""
    later = np.pad(packed, ((0, 0), (0, lag)), constant_values=np.nan)[:, lag:]
    halves = np.sort((later - packed) ** 2 / (doubt + np.roll(doubt, -lag, axis=1)), axis=1)
    count = np.isfinite(halves).sum(axis=1)
    lower_median = np.take_along_axis(halves, (count[:, None] - 1).clip(0) // 2, axis=1)
    variance = lower_median / variance_quantile(0.5, [1])
    for _ in range(2):
        kept = halves <= TRIM**2 * variance
        variance = halves.sum(axis=1, keepdims=True, where=kept) / kept.sum(axis=1, keepdims=True) / TRIMMED_SHARE
    # A single difference may just as well be a step.
    return np.where(count > 1, variance[:, 0], np.nan), count
