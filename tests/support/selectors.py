"""Selectors learnt from made-up and from real sweeps. `python -m tests.support.selectors FOLDER` scores the real ones."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from opsweep.config.study import Study
from opsweep.sweep.selector.build import learn_selector

SIZES = ["M", "K", "N"]


def sweep(shapes, tilings, time_us):
    """Like timings.csv. `time_us(shape, tiling)` is None where a tiling is invalid."""
    rows = [(shape | tiling, time_us(shape, tiling)) for shape in shapes for tiling in tilings]
    return pd.DataFrame([{key: str(value) for key, value in row.items()} | {"time_us": t} for row, t in rows if t])


def learn(timings, name="gemm", select=None, settings=None, **tables):
    return learn_selector(Study(name, "sweep", {"select": select or {}, **(settings or {})}), timings, **tables)


def split_and_score(path, shapes=300, seed=0):
    """Learn from some shapes of a real sweep. The selector, and on the others its regret and share of invalid picks."""
    table = pd.read_csv(path)
    every = table[SIZES].drop_duplicates().sample(frac=1, random_state=seed)
    selector, _ = learn(table.merge(every[:shapes]))
    picks = pd.DataFrame([shape | selector.rule.select(shape) for shape in every[shapes:].to_dict("records")])
    picks = picks.merge(table, how="left").merge(table.groupby(SIZES, as_index=False).agg(best_us=("time_us", "min")))
    ratios = picks["time_us"] / picks["best_us"]
    return selector, np.expm1(np.log(ratios).mean()), ratios.isna().mean()


if __name__ == "__main__":
    for name, count, seeds in (("mixed", 300, 20), ("mixed", 100, 5), ("mm", 300, 5)):
        rows = []
        for seed in range(seeds):
            found, true, invalid = split_and_score(Path(sys.argv[1], f"matmul_{name}_a100.csv.gz"), count, seed)
            chosen, single = found.quality.chosen, found.quality.curve[0].measured.regret
            stated = chosen.held_out.regret
            rows += [
                [*100 * np.array([true, invalid, stated, abs(stated - true), single]), chosen.tilings, chosen.regions]
            ]
        scores = pd.DataFrame(rows, columns=["regret", "invalid", "stated", "off by", "single", "tilings", "regions"])
        print(f"{name}, {count} shapes, {seeds} splits, {(scores['regret'] > 2).sum()} above 2%")
        print(scores.agg(["mean", "min", "max"]).round(2))
