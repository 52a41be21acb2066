"""Simulated sweeps. `python -m tests.statistics.simulate` prints docs/methods/sweep.md's figures."""

import numpy as np
import pandas as pd

from opsweep.sweep.ranking.rank import rank_tilings

EVEN = np.linspace(100, 400, 672)
# Many tilings are all but as fast as the best one, as when some parameters hardly matter.
PLATEAU = np.concatenate([np.linspace(100, 100.1, 200), np.linspace(130, 400, 472)])


def launches(true_us, shapes, runs, cycles=3, noise=0.02, run_noise=0.0, drift=0.0):
    """Durations as shapes by tilings by runs by cycles.

    `noise` is each launch's, `run_noise` each tiling's in a run, and `drift` is common to a shape in a run.
    """
    rng = np.random.default_rng(2)
    size = (shapes, len(true_us), runs, cycles)
    logs = rng.normal(0, noise, size) + rng.normal(0, run_noise, (*size[:3], 1))
    return np.reshape(true_us, (-1, 1, 1)) * np.exp(logs + rng.normal(0, drift, (shapes, 1, runs, 1)))


def samples(durations):
    shapes, tilings, runs, cycles = durations.shape
    return pd.DataFrame(
        {
            "tiling": np.repeat(np.arange(shapes * tilings), runs),
            "run": np.tile(np.arange(runs), shapes * tilings),
            "time_us": np.median(durations, axis=3).ravel(),
            "fastest_us": durations.min(axis=3).ravel(),
            "cycles": cycles,
            "cycle_variance": np.log(durations).var(axis=3, ddof=1).ravel() if cycles > 1 else np.nan,
        }
    )


def rank(durations):
    shapes, tilings, *_ = durations.shape
    return rank_tilings(samples(durations), np.repeat(np.arange(shapes), tilings))


def figures(true_us, shapes, runs, **noises):
    """`true_us` has the fastest tiling first."""
    ranked = rank(launches(true_us, shapes, runs, **noises))
    contender, truth = ranked["contender"].to_numpy().reshape(shapes, -1), np.tile(true_us, shapes)
    return {
        "fastest kept": contender[:, 0].mean(),
        "contenders": np.median(contender.mean(axis=1)),
        "covered": ((ranked["low_us"] <= truth) & (truth <= ranked["high_us"])).mean(),
    }


if __name__ == "__main__":
    table = {
        "even, 1 run": figures(EVEN, 1000, 1),
        "even, 3 runs": figures(EVEN, 1000, 3),
        "even, 3 runs, 2% between runs, 5% drift": figures(EVEN, 1000, 3, run_noise=0.02, drift=0.05),
        "plateau, 1 run": figures(PLATEAU, 1000, 1),
        "plateau, 3 runs, 5% drift": figures(PLATEAU, 1000, 3, drift=0.05),
    }
    print(pd.DataFrame(table).T.map("{:.1%}".format))
