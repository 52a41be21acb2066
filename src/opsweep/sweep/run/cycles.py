"""What is kept of a tiling's repeated times within one run."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
# `time_us` is their median. The variance, the trend and the order are those of their logarithms.
FIGURES = ("mean_us", "time_us", "longest_us", "fastest_us", "cycles", "cycle_variance", "cycle_trend", "cycle_order")
# A trend must lie this many standard errors from none, which chance does about once in 1,000 studies.
CERTAIN, LEAST_LEVELS = 3.3, 8


def over_cycles(durations: Floats, levels: Floats | float = 0) -> dict[str, Floats]:
    """FIGURES of durations by [tiling, cycle]. `levels` are the parts of their logarithms that all tilings shared.

    The trend is the rise to the last cycle from the second, as the first is cold in every run.
    """
    cycles, ordered, logs = durations.shape[1], np.sort(durations, axis=1), np.log(durations)
    unknown, own = np.full(len(durations), np.nan), logs - levels
    figures = (
        durations.mean(axis=1),
        (ordered[:, (cycles - 1) // 2] + ordered[:, cycles // 2]) / 2,
        ordered[:, -1].copy(),
        ordered[:, 0].copy(),
        np.broadcast_to(float(cycles), len(durations)),
        logs.var(axis=1, ddof=1) if cycles > 1 else unknown,
        own[:, -1] - own[:, min(1, cycles - 2)] if cycles > 1 else unknown,
        _cycle_order(own) if cycles > 2 else unknown,
    )
    return dict(zip(FIGURES, figures, strict=True))


def persistence(series: Floats) -> Floats:
    """How much each row's neighbouring values resemble each other. It averages 0 if their order is a matter of chance.

    This is the correlation at a lag of one, less its mean over all orders. It is NaN for a constant row.
    """
    centred = series - series.mean(axis=1, keepdims=True)
    squares = np.where(np.ptp(series, axis=1) > 1e-12, (centred**2).sum(axis=1), np.nan)
    return (centred[:, 1:] * centred[:, :-1]).sum(axis=1) / squares + 1 / series.shape[1]


def has_trend(levels: NDArray[np.float64]) -> bool:
    """Mann and Kendall's test for a trend."""
    count = len(levels)
    rises = sum(np.sign(levels[place:] - level).sum() for place, level in enumerate(levels))
    return count >= LEAST_LEVELS and bool(abs(rises) >= CERTAIN * np.sqrt(count * (count - 1) * (2 * count + 5) / 18))


def _cycle_order(logs: Floats) -> Floats:
    """A cold first cycle must not pass for persistence. Among only three, a rise goes on once in three by chance."""
    if logs.shape[1] > 3:
        return persistence(logs[:, 1:])
    first, second = np.diff(logs, axis=1).T
    return np.where((first > 0) & (second != 0), (second > 0) - 1 / 3, np.nan)
