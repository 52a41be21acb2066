"""Replay exhaustive GPU sweeps through the search, beside random search and Kernel Tuner, and time its choosing."""

import itertools
import json
import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.timing import Figure
from opsweep.sweep.search.budget import allowed_visits
from opsweep.sweep.search.space import Space
from opsweep.sweep.search.strategy import Search
from tests.search.replay import (
    CYCLES,
    REAL,
    REPEATS,
    Bench,
    real_space,
    replayed_regret,
    simulated_prior,
    synthetic_space,
)

PEER = "kernel_tuner==1.5.0"
STRATEGIES = ("genetic_algorithm", "dual_annealing", "diff_evo")
TARGETS = {0.1: 1, 0.03: 4}
PRIORS, PRIOR_BUDGETS = {"none": None, "good": 1, "unrelated": 0, "upside down": -1}, (0.005, 0.01, 0.03)
SEEDS = range(3)
# A rival keeps enough of its budget to give this many leaders their full repeats.
LEADERS = 10


def regret(scratch: Path) -> Iterator[Figure]:
    if not os.environ.get("OPSWEEP_REFERENCE"):
        print("skipped the search's regret: OPSWEEP_REFERENCE is not set")
        return
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--python", sys.executable, "peer"], cwd=scratch, check=True)
    subprocess.run([*uv, "pip", "install", "--compile-bytecode", "--python", "peer", PEER], cwd=scratch, check=True)
    found = defaultdict(list)
    for name in REAL:
        space, launches = real_space(Path(os.environ["OPSWEEP_REFERENCE"]), name)
        trials = []
        for budget in TARGETS:
            tries = allowed_visits(len(space), budget, REPEATS) - LEADERS * (REPEATS - 1)
            for seed in SEEDS:
                found[budget, "opsweep"].append(replayed_regret(space, launches, budget, seed))
                drawn = np.random.default_rng(seed).permutation(len(space))[:tries]
                found[budget, "random search"].append(_regret_of(drawn, launches))
                trials += [(budget, (strategy, {"max_fevals": tries}, seed)) for strategy in STRATEGIES]
        tried = _kernel_tuner(scratch, space, launches, [trial for _, trial in trials])
        for (budget, (strategy, *_)), rows in zip(trials, tried, strict=True):
            found[budget, f"Kernel Tuner's {strategy}"].append(_regret_of(np.array(rows), launches))
    for (budget, method), regrets in found.items():
        each = 100 * np.reshape(regrets, (len(REAL), -1)).mean(axis=1)
        ours = 100 * np.mean(found[budget, "opsweep"])
        bound = {"at_most": TARGETS[budget]} if method == "opsweep" else {"at_least": round(ours, 2)}
        detail = f"real GPU data; by space {' '.join(f'{value:.1f}' for value in each)}"
        yield Figure(f"regret at {budget:.0%}: {method}", each.mean(), "%", **bound, detail=detail)


def priors(scratch: Path) -> Iterator[Figure]:
    """The times are real GPU sweeps, replayed. The priors are simulated from them."""
    if not os.environ.get("OPSWEEP_REFERENCE"):
        print("skipped the priors: OPSWEEP_REFERENCE is not set")
        return
    spaces, found = [real_space(Path(os.environ["OPSWEEP_REFERENCE"]), name) for name in REAL], {}
    for (name, truth), budget in itertools.product(PRIORS.items(), PRIOR_BUDGETS):
        regrets = []
        for (space, launches), seed in itertools.product(spaces, range(5)):
            true_us = np.median(launches, axis=1)
            space.prior_us = None if truth is None else simulated_prior(space, true_us, truth, seed)
            regrets.append(100 * replayed_regret(space, launches, budget, seed))
        found[name, budget] = np.mean(regrets)
        if truth is not None:
            none = found["none", budget]
            bound, detail = none if truth > 0 else none + 3, f"{none:.1f}% without one"
            title = f"regret at {budget:.1%}, simulated prior: {name}"
            yield Figure(title, found[name, budget], "%", at_most=round(bound, 1), detail=detail)


def workload(scratch: Path) -> Iterator[Figure]:
    """On synthetic spaces, with calls that span three powers of ten."""
    regrets = []
    for seed in range(60):
        space, true_us, launches = synthetic_space(12, seed=seed)
        calls = 10 ** np.random.default_rng(seed).uniform(0, 3, 12)
        weights = calls * np.minimum.reduceat(true_us, space.starts)
        for space.calls in (None, calls):
            regrets.append(100 * replayed_regret(space, launches, 0.02, seed, true_us, weights))
    even, weighed = np.reshape(regrets, (-1, 2)).mean(axis=0)
    yield Figure(
        "a workload's regret at 2%, weighed", weighed, "%", at_most=round(even, 2), detail="beside even shares"
    )


def choosing(scratch: Path) -> Iterator[Figure]:
    space, _, launches = synthetic_space(100)
    search, bench, seconds = Search(space, 0.1, REPEATS), Bench(launches), []
    while True:
        began = time.process_time()
        if not (asked := search.ask()):
            break
        seconds.append(time.process_time() - began)
        search.progress.record(bench.measure(asked))
    detail = f"CPU time; the mean of {len(seconds)} rounds is {np.mean(seconds):.2f} s"
    yield Figure(
        "choosing a round, 100 shapes of 672 tilings: the longest", max(seconds), "s", at_most=5, detail=detail
    )


def _kernel_tuner(scratch: Path, space: Space, launches: np.ndarray, trials: list[tuple]) -> list[list[int]]:
    job = {"names": list(space.frame), "tilings": space.frame.astype(int).to_numpy().tolist(), "trials": trials}
    (scratch / "job.json").write_text(json.dumps(job | {"times_us": np.median(launches[:, :CYCLES], axis=1).tolist()}))
    script = Path(__file__).with_name("kernel_tuner_peer.py")
    subprocess.run([scratch / "peer/bin/python", "-P", script, scratch / "job.json"], check=True)
    return json.loads((scratch / "job.tried.json").read_text())


def _regret_of(tried: np.ndarray, launches: np.ndarray) -> float:
    """The regret of the best of the tried candidates' leaders, by the median over their repeats."""
    visits = np.median(launches[:, : CYCLES * REPEATS].reshape(-1, REPEATS, CYCLES), axis=2)
    leaders, true_us = tried[np.argsort(visits[tried, 0])[:LEADERS]], np.median(launches, axis=1)
    return true_us[leaders[np.median(visits[leaders], axis=1).argmin()]] / true_us.min() - 1
