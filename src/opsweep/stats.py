"""Estimators shared by the study kinds. docs/methods/sweep.md explains them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

CONFIDENCE = 0.95


def t_quantile(probability: ArrayLike, freedom: ArrayLike) -> NDArray[np.float64]:
    """Student's t quantile; NaN without a degree of freedom."""
    if not (np.asarray(freedom) > 0).any():
        return np.full(np.broadcast(probability, freedom).shape, np.nan)
    # A quantile is costly and most pairs repeat, so each pair is packed into one number and solved once.
    pairs = np.asarray(probability, dtype=float) + 1j * np.asarray(freedom, dtype=float)
    places, distinct = pd.factorize(np.ravel(pairs), use_na_sentinel=False)
    quantiles = _special().stdtrit(np.where(distinct.imag > 0, distinct.imag, np.nan), distinct.real)
    return quantiles[places].reshape(np.shape(pairs))


def t_tail(statistic: ArrayLike, freedom: ArrayLike) -> NDArray[np.float64]:
    """The chance that Student's t exceeds `statistic`."""
    return _special().stdtr(freedom, -np.asarray(statistic, dtype=float))


def false_discovery_rates(p_values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Benjamini and Hochberg's adjusted p-values. scipy.stats has them too, but is slow to import."""
    falling = np.argsort(p_values)[::-1]
    adjusted = np.empty(len(p_values))
    adjusted[falling] = np.minimum.accumulate(p_values[falling] * len(p_values) / np.arange(len(p_values), 0, -1))
    return adjusted


def variance_quantile(probability: float, freedom: ArrayLike) -> NDArray[np.float64]:
    """A quantile of a sample variance whose true value is 1. Variances divided by it can be pooled by that quantile."""
    distinct, places = np.unique(np.maximum(freedom, 1), return_inverse=True)
    return (_special().chdtri(distinct, 1 - probability) / distinct)[places] if len(distinct) else np.empty(0)


def median_variance(count: ArrayLike) -> NDArray[np.float64]:
    """The variance of the median of `count` normal values with variance 1.

    Up to two values, the median is the mean. Beyond, it approaches pi/2 times the mean's variance.
    """
    count = np.asarray(count, dtype=float)
    return np.where(count <= 2, 1 / count, (np.pi / 2) / (count + np.where(count % 2, 0.5, 1.3)))


def over_runs(samples: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """Summarise one row per key and run as `time_us` (the median), `low_us`, `high_us` and `runs`.

    The interval is taken on the log scale, as noise in timings is proportional, except where a time is 0. It is empty
    for a single run. Keys keep the order in which they first appear.
    """
    values = samples["time_us"].astype(float)
    frame = samples[list(keys)].assign(_time=values, _log=np.log(values.where(values > 0)))
    groups = frame.groupby(list(keys), sort=False, dropna=False, observed=True)
    median, counts, spreads = groups["_time"].median(), groups.count(), groups.std()
    runs = counts["_time"].to_numpy()
    width = t_quantile((1 + CONFIDENCE) / 2, runs - 1) * np.sqrt(median_variance(runs.clip(1)))
    factor, margin = np.exp(width * spreads["_log"]), width * spreads["_time"]
    positive = counts["_log"] == runs
    return pd.DataFrame(
        {
            "time_us": median,
            "low_us": (median / factor).where(positive, (median - margin).clip(lower=0)),
            "high_us": (median * factor).where(positive, median + margin),
            "runs": runs,
        }
    ).reset_index()


def _special() -> Any:
    from scipy import special  # a quarter of a second, which a study of single runs can do without

    return special
