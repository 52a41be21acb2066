"""SYNTHETIC histories. `python -m tests.history.simulate` prints the figures of docs/history.md."""

import numpy as np
import pandas as pd

from opsweep.history.detect import detect
from opsweep.history.series import series_of

THRESHOLD = 0.03


def measure(rng, true_us, runs=3, run_noise=0.01, item_noise=0.01, tag_noise=0.005, outliers=0.02):
    """Items by tags by runs, from the true times of items by tags. An outlier is 22% slower in all its runs."""
    items, tags = np.shape(true_us)
    noise = rng.normal(0, item_noise, (items, tags)) + rng.normal(0, tag_noise, tags)
    noise += np.log(1.22) * (rng.random((items, tags)) < outliers)
    return np.asarray(true_us)[..., None] * np.exp(noise[..., None] + rng.normal(0, run_noise, (items, tags, runs)))


def frames(times, names=None, levels="total"):
    """Each tag's name and samples, from an array of items by tags by runs. NaN stands for a time that is absent."""
    items, tags, runs = np.shape(times)
    names = pd.Index([f"item{n}" for n in range(items)] if names is None else names, dtype="str")
    levels = pd.Index(np.broadcast_to(levels, items), dtype="str")
    run_names = np.tile([f"r{n}" for n in range(runs)], items)
    rows = pd.DataFrame({"item": names.repeat(runs), "level": levels.repeat(runs), "run": run_names})
    for tag in range(tags):
        frame = rows.assign(time_us=np.asarray(times, float)[:, tag].ravel())
        yield f"n{tag}", frame.dropna() if np.isnan(times[:, tag]).any() else frame


def stepped(seed, items=200, tags=60, steps=20):
    """The times of a history whose first `steps` items step once, by 5 to 10%, and each one's tag and ratio."""
    rng = np.random.default_rng(seed)
    since, ratios = rng.integers(5, tags - 4, steps), rng.uniform(1.05, 1.10, steps)
    true_us = np.tile(np.geomspace(10, 10_000, items)[:, None], tags)
    true_us[:steps] *= np.where(np.arange(tags) >= since[:, None], ratios[:, None], 1)
    return measure(rng, true_us), since, ratios


def changes_in(times, threshold=THRESHOLD):
    return detect(series_of(frames(times)), threshold)


def score(steps, since):
    """How many true steps were found within one tag, and how many of `steps`, pairs of item and tag, are false."""
    found = {item for item, tag in steps if item < len(since) and abs(tag - since[item]) <= 1}
    return len(found), len(steps) - len(found)


def accuracy(seeds):
    found = false = creep = covered = 0
    for seed in seeds:
        times, since, ratios = stepped(seed)
        detected = changes_in(times)
        steps = detected.of_kind("step")
        hits, misses = score(list(zip(steps["number"], steps["since"], strict=True)), since)
        true = steps[steps["number"] < len(since)]
        covered += ((true["low"] <= ratios[true["number"]]) & (ratios[true["number"]] <= true["high"])).sum()
        found, false, creep = found + hits, false + misses, creep + len(detected.of_kind("creep"))
    return {
        "steps found within one tag": found / (20 * len(seeds)),
        "false steps in 200 items": false / len(seeds),
        "false creep in 200 items": creep / len(seeds),
        "intervals that hold the true ratio": covered / found,
    }


def outcomes(true_us, count=1000, together=True, **noise):
    """The share of `count` series of one true course in which each kind of change is reported."""
    times = measure(np.random.default_rng(0), np.tile(true_us, (count, 1)), **noise)
    found = [changes_in(own).changes for own in ([times] if together else times[:, None])]
    kinds = pd.concat(own.drop_duplicates(["number", "kind"]) for own in found)["kind"]
    return {kind: (kinds == kind).sum() / count for kind in ("step", "creep", "unconfirmed")}


if __name__ == "__main__":
    print(pd.Series(accuracy(range(100))).round(3).to_string())
    cases = {
        "60 tags, no change": outcomes(np.full(60, 100.0)),
        "60 tags, creep of 10%": outcomes(np.linspace(100, 110, 60)),
        "60 tags, creep of 10% in the last 30": outcomes(np.r_[np.full(30, 100), np.linspace(100, 110, 30)]),
        "10 tags, no change": outcomes(np.full(10, 100.0)),
        "10 tags, 9% slower from the eighth": outcomes(np.repeat([100, 109], [7, 3])),
        "10 tags, 9% slower from the ninth": outcomes(np.repeat([100, 109], [8, 2])),
        "10 tags of one run, no change": outcomes(np.full(10, 100.0), runs=1),
        "10 tags of one run, 9% slower from the eighth": outcomes(np.repeat([100, 109], [7, 3]), runs=1),
    }
    print(pd.DataFrame(cases).T.map("{:.1%}".format).to_string())
