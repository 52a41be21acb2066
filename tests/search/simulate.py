"""How well a search's intervals and contenders hold, on synthetic sweeps. Usage: python -m tests.search.simulate"""

from unittest.mock import patch

import numpy as np
import pandas as pd

from opsweep.sweep.search import model
from opsweep.sweep.search.space import Space
from opsweep.sweep.search.strategy import Search
from tests.search.replay import CYCLES, REPEATS, Bench

TILINGS, VISITS = 200, 6
# The spread of true log times, and the noise per launch, per tiling and round, and per round.
CASES = {
    "All tilings equal": (0, 0.02, 0, 0),
    "All equal, with another 2% per tiling and round": (0, 0.02, 0.02, 0),
    "Within 5%, with another 2% per tiling and round": (0.05, 0.02, 0.02, 0),
    "From 100 to 400 µs": (np.log(4), 0.02, 0, 0),
    "From 100 to 400 µs, with 3% drift between rounds": (np.log(4), 0.02, 0, 0.03),
}


class DriftingBench(Bench):
    def __init__(self, launches, shape_of, drift, random):
        super().__init__(launches)
        self.steady, self.shape_of, self.drift, self.random = launches, shape_of, drift, random

    def measure(self, asked):
        self.launches = self.steady * self.random.lognormal(0, self.drift, self.shape_of[-1] + 1)[self.shape_of, None]
        return super().measure(asked)


@patch.object(model, "TREES", 2)  # the true times are drawn at random, so a larger forest would learn nothing
def shares(shapes, spread, launch, visit, drift, seed=0):
    """For the search's ranking and for a full sweep's on the same rounds: a row of shares each."""
    random, space = np.random.default_rng(seed), _space(shapes)
    true_us = 100 * np.exp(spread * random.random(len(space)))
    noise = random.normal(0, visit, (len(space), VISITS)).repeat(CYCLES, axis=1)
    launches = true_us[:, None] * np.exp(noise + random.normal(0, launch, noise.shape))
    bench = DriftingBench(launches, space.shape_of, drift, random)
    progress, rows = bench.run(Search(space, 0.2, REPEATS, seed)), {}
    for name, pooled in (("search", False), ("pooled", True)):
        ranked = bench.ranked(progress, pooled)
        truth, winners = pd.Series(true_us[ranked["candidate"]]), ranked["winner"].unique()
        held = truth.between(ranked["low_us"], ranked["high_us"])
        rows[name] = {
            "winner's bias": np.expm1(np.log(ranked["time_us"] / truth)[winners].mean()),
            "winner's interval holds": held[winners].mean(),
            "intervals hold": held.mean(),
            "fastest contends": ranked["contender"][truth.groupby(ranked["shape"]).idxmin()].mean(),
            "contend": ranked["contender"].mean(),
        }
    return pd.DataFrame(rows).T


@patch.object(model, "TREES", 2)
def misstated(shapes, slow_visits, drift, seed):
    """The share of shapes whose speedup is 20% off. A slow visit takes 1.6 times as long, and drift meets all alike."""
    random, space = np.random.default_rng(seed), _space(shapes)
    true_us = 100 * 2 ** random.random(len(space))
    slowness = np.where(random.random((len(space), VISITS)) < slow_visits, 1.6, 1).repeat(CYCLES, axis=1)
    launches = true_us[:, None] * slowness * random.lognormal(0, 0.02, slowness.shape)
    bench = DriftingBench(launches, np.zeros(len(space), int), drift, random)
    ranked = bench.ranked(progress := bench.run(Search(space, 0.2, REPEATS, seed)))
    winners, drawn = ranked.loc[ranked["winner"].unique()], progress.rounds[0].measured
    truth = pd.Series(true_us[drawn]).groupby(space.shape_of[drawn]).median().to_numpy() / true_us[winners["candidate"]]
    return np.mean(abs(np.log(winners["speedup"] / truth)) > np.log(1.2))


def _space(shapes):
    candidates = pd.MultiIndex.from_product([range(shapes), range(TILINGS)], names=["M", "t"])
    return Space(candidates.to_frame(index=False), ["M"])


if __name__ == "__main__":
    table = pd.concat({name: shares(500, *case) for name, case in CASES.items()})
    print(table.to_string(float_format="{:.1%}".format))
    for slow_visits, drift in ((0.03, 0), (0, 0.25), (0.03, 0.25)):
        share = np.mean([misstated(30, slow_visits, drift, seed) for seed in range(10, 30)])
        print(f"{slow_visits:.0%} of visits slow, {drift:.0%} drift: {share:.1%} of speedups are 20% off")
