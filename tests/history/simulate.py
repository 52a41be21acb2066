"""SYNTHETIC histories. benchmarks/history.py turns them into error rates."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from opsweep.evidence.checked import check
from opsweep.history.detect import detect
from opsweep.history.series import series_of
from opsweep.history.tags import Tag
from tests.evidence.simulate import as_samples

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


def alike_nights(seed, items, likeness=0.5, tags=60, noise=0.02):
    """Items by tags by one run, steady but for noise that neighbouring tags share."""
    logs = np.random.default_rng(seed).normal(0, noise, (items, tags))
    for tag in range(1, tags):
        logs[:, tag] = likeness * logs[:, tag - 1] + np.sqrt(1 - likeness**2) * logs[:, tag]
    return 1000 * np.exp(logs)[..., None]


@cache
def _tag_with(items):
    return check(as_samples(next(frames(np.ones((items, 1, 1))))[1]))


def changes_in(times, threshold=THRESHOLD, hosts=None, timer_step_us=0):
    items, tags, _ = np.shape(times)
    hosts = [""] * tags if hosts is None else hosts
    nights = [
        Tag(f"n{tag}", "", {host: replace(_tag_with(items), values=np.asarray(times, float)[:, tag])})
        for tag, host in enumerate(hosts)
    ]
    return detect(series_of(nights), threshold, timer_step_us, np.zeros(items, int))


def among_alike_nights(count, together, likeness=0.5, seed=0):
    """Of `count` items, followed together or each alone: the steady ones with a step, and the 15% steps found."""
    steady, since = alike_nights(seed, count, likeness), np.random.default_rng(seed).integers(5, 56, count)
    stepped = steady * np.where(np.arange(60) >= since[:, None], 1.15, 1)[..., None]
    false = slower = found = 0
    for rows in [slice(None)] if together else (slice(n, n + 1) for n in range(count)):
        changes, steps = changes_in(steady[rows]), changes_in(stepped[rows]).of_kind("step")
        false += changes.of_kind("step")["number"].nunique()
        slower += (changes.of_kind("loss")["verdict"] == "slower").sum()
        found += score(list(zip(steps["number"], steps["since"], strict=True)), since[rows])[0]
    return {"with a false step": false / count, "called slower": slower / count, "steps found": found / count}


def on_unlike_hosts(table):
    """In a real series of `item`, `host` and `time_us`: its changes, and how many of nine added 10% steps are found."""
    times = table.pivot(index="item", columns="taken_at", values="time_us").to_numpy()[..., None]
    hosts, found = table.drop_duplicates("taken_at")["host"].fillna("").to_list(), 0
    for item in range(3):
        for since in (13, 26, 39):
            stepped = times.copy()
            stepped[item, since:] *= 1.1
            steps = changes_in(stepped, hosts=hosts).of_kind("step")
            found += ((steps["number"] == item) & ((steps["since"] - since).abs() <= 2) & (steps["ratio"] > 1)).any()
    return changes_in(times, hosts=hosts), found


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
