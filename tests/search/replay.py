"""Search a space whose times are known, without a harness."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from opsweep.problems import Problem
from opsweep.sweep.ranking.rank import rank_tilings
from opsweep.sweep.search.ranking import median_tilings, rank_search, searched_rows
from opsweep.sweep.search.space import Space, numbered
from opsweep.sweep.search.strategy import Search

CYCLES = REPEATS = 3
REAL = [f"convolution_{gpu}" for gpu in ("A100", "W6600", "W7800")]
REAL += [f"dedispersion_{gpu}" for gpu in ("A100", "A6000", "MI250X")]


class Bench:
    """Answers rounds from `launches`, a row for each candidate: each visit takes its next three."""

    def __init__(self, launches, invalid=(), crashes: Callable[[np.ndarray], bool] = lambda asked: False):
        self.launches, self.invalid, self.crashes = launches, invalid, crashes
        self.visits = np.zeros(len(launches), int)
        self.cycles = {}

    def measure(self, asked):
        launched = asked.asked[~np.isin(asked.asked, self.invalid)]
        columns = (self.visits[launched, None] * CYCLES + np.arange(CYCLES)) % self.launches.shape[1]
        crash = self.crashes(launched)  # for the round, or for each launch
        self.visits[launched[: np.argmax(crash) + 1] if np.ndim(crash) and np.any(crash) else launched] += 1
        if np.any(crash):
            return replace(asked, outcome="crashed", cause=Problem("excluded", "it crashed"))
        cycles = self.cycles[asked.number] = self.launches[launched[:, None], columns]
        times = {"time_us": np.median(cycles, axis=1), "fastest_us": cycles.min(axis=1)}
        return replace(asked, measured=launched, run=str(asked.number), **times)

    def run(self, search):
        while asked := search.ask():
            search.progress.record(self.measure(asked))
            if search.progress.broken:
                break
        return search.progress

    def ranked(self, progress, pooled=False):
        """The rows of timings.csv, with each one's `candidate`. `pooled` ranks them as a full sweep's would be."""
        rounds, space = [one for one in progress.rounds if len(one.measured)], progress.space
        times = pd.concat(
            pd.DataFrame({"tiling": one.measured, "run": run, "time_us": one.time_us}).assign(
                fastest_us=one.fastest_us,
                cycles=CYCLES,
                cycle_variance=np.log(self.cycles[one.number]).var(axis=1, ddof=1),
            )
            for run, one in enumerate(rounds)
        ).reset_index(drop=True)
        tilings, times = searched_rows(progress, space.frame, times, [one.run for one in rounds])
        candidate, shape_of = space.find(tilings), numbered(tilings[space.shape])
        ranked = rank_tilings(times, shape_of) if pooled else rank_search(times, shape_of)[0]
        speedup = median_tilings(times, shape_of)[shape_of] / ranked["time_us"]
        return ranked.assign(candidate=candidate, shape=space.shape_of[candidate], speedup=speedup)


def real_space(reference, name):
    """A space of the reference data, with each tiling's launches after its warm-up."""
    table = pd.read_csv(reference / f"corpus/tuning/{name}.csv.gz")
    times = table.filter(regex=r"^t\d+_us$")
    return Space(table.drop(columns=times.columns)), times.to_numpy()[:, 1:]


def replayed_regret(space, launches, budget, seed, true_us=None, weights=None):
    """The mean over shapes of the winner's true time over the true best's, less 1. By default, that is the median."""
    bench, true_us = Bench(launches), np.median(launches, axis=1) if true_us is None else true_us
    ranked = bench.ranked(bench.run(Search(space, budget, REPEATS, seed)))
    winners = ranked["candidate"][ranked["winner"].unique()]
    return np.average(true_us[winners] / np.minimum.reduceat(true_us, space.starts), weights=weights) - 1


def simulated_prior(space, true_us, truth, seed):
    """A model's times. Its log is `truth` times the true one: 1 for a good model, 0 for one of another kernel, and -1
    for one that takes the slowest for the fastest. It errs for each value of each parameter and for each candidate, in
    all by 30% of the spread of the true times, or by all of it where it knows nothing."""
    random, logs = np.random.default_rng(seed), pd.Series(np.log(true_us))
    spread = (logs - logs.groupby(space.shape_of).transform("mean")).std() * (0.3 if truth else 1)
    codes = [space.frame[name].cat.codes.to_numpy() for name in space.parameters]
    error = sum(random.normal(size=own.max() + 1)[own] for own in codes) + random.normal(size=len(space))
    return np.exp(truth * logs.to_numpy() + spread * error / error.std())


def synthetic_space(shapes, noise=0.01, seed=0):
    """672 made-up tilings a shape, whose best values move with the shape: the space, true times and launches."""
    random = np.random.default_rng(seed)
    sizes = pd.DataFrame(2 ** random.uniform(8, 14, (shapes, 3)) // 16 * 16, columns=["M", "K", "N"]).astype(int)
    grid = [[1, 2, 4, 6, 8, 10, 12, 14], [2, 4, 8, 16, 32, 64, 128], [128, 256], [1, 2, 4], [16, 20]]
    tilings = pd.MultiIndex.from_product(grid, names=["interval", "tile", "M0", "split", "cores"]).to_frame(index=False)
    frame = sizes.merge(tilings, how="cross")
    logs = np.log2(frame)
    loss = (
        0.04 * (logs["interval"] - (logs["M"] - 8) / 2) ** 2
        + 0.03 * (logs["tile"] + logs["split"] - logs["N"] + 6) ** 2
    )
    loss += 0.1 * ((frame["M0"] == 256) != (frame["M"] > frame["N"])) + 0.05 * (frame["cores"] == 16)
    loss += np.tile(random.normal(0, 0.03, 672), shapes) + random.normal(0, 0.01, len(frame))
    true_us = (np.exp(loss) * frame["M"] * frame["K"] * frame["N"] / 1e8).to_numpy()
    launches = true_us[:, None] * np.exp(random.normal(0, noise, (len(frame), 18)))
    return Space(frame, ["M", "K", "N"]), true_us, launches
