"""Simulated comparisons. `python -m tests.compare.simulate` prints docs/statistics.md's figures."""

import numpy as np
import pandas as pd

from opsweep.compare.verdicts import judge

THRESHOLD = 0.03
DRIFTS = ("common", "per item")


def samples(times, level="total", prefix="item"):
    """A frame of samples from an array of items by runs."""
    items, runs = np.shape(times)
    return pd.DataFrame(
        {
            "item": pd.Index([f"{prefix}{n}" for n in range(items)], dtype="str").repeat(runs),
            "level": level,
            "run": np.tile([f"r{n}" for n in range(runs)], items),
            "time_us": np.ravel(times).astype(float),
        }
    )


def measure(rng, true_us, runs=5, drift="common", noise=0.01, drift_size=0.01):
    """Items by runs, with noise, and drift that is either common to a run's items or each item's own."""
    shift = rng.normal(0, drift_size, (1 if drift == "common" else len(true_us), runs))
    return true_us[:, None] * np.exp(shift + rng.normal(0, np.reshape(noise, (-1, 1)), (len(true_us), runs)))


def trials(count, drift, slowed=0, runs=(5, 5), noise=(0.01, 0.01), drift_size=0.01, threshold=THRESHOLD):
    """The verdicts on 200 items, as trials by items. The first `slowed` items are 10% slower in the candidate."""
    rng = np.random.default_rng(1)
    true_us = np.geomspace(10, 10_000, 200)
    factor = np.where(np.arange(200) < slowed, 1.1, 1)
    old, new = (samples(np.zeros((200, n))) for n in runs)
    verdicts = np.empty((count, 200), object)
    names = pd.Index(old["item"].unique())
    for trial in verdicts:
        old["time_us"] = measure(rng, true_us, runs[0], drift, noise[0], drift_size).ravel()
        new["time_us"] = measure(rng, true_us * factor, runs[1], drift, noise[1], drift_size).ravel()
        table = judge(old, new, threshold)
        trial[names.get_indexer(table["item"])] = table["verdict"]
    return verdicts


def alarms(verdicts):
    """The share of trials with any slower or faster verdict."""
    return ((verdicts == "slower") | (verdicts == "faster")).any(axis=1).mean()


def figures(count, drift):
    identical, slowed = trials(count, drift), trials(count, drift, slowed=10)[:, :10] == "slower"
    uneven = np.where(np.arange(200) % 20, 0.01, 0.1)
    return {
        "alarm": alarms(identical),
        "alarm, threshold 0": alarms(trials(count, drift, threshold=0)),
        "alarm, 10 runs against 2": alarms(trials(count, drift, runs=(10, 2))),
        "alarm, 3 runs, 5% drift": alarms(trials(count, drift, runs=(3, 3), drift_size=0.05)),
        "alarm, 3 runs, 10 items with 10% noise": alarms(trials(count, drift, runs=(3, 3), noise=(uneven, uneven))),
        "alarm, one side with 5% noise": alarms(trials(count, drift, noise=(0.01, 0.05))),
        "identical items called same": (identical == "same").mean(),
        "10 slowed: items found": slowed.mean(),
        "10 slowed: all ten found": slowed.all(axis=1).mean(),
        "1 slowed: found": (trials(count, drift, slowed=1)[:, 0] == "slower").mean(),
        "all slowed: items found": (trials(count, drift, slowed=200) == "slower").mean(),
        "10 slowed, 3 runs: items found": (trials(count, drift, 10, (3, 3))[:, :10] == "slower").mean(),
    }


if __name__ == "__main__":
    print(pd.DataFrame({drift: figures(1000, drift) for drift in DRIFTS}).map("{:.1%}".format))
