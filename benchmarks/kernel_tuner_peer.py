"""Run Kernel Tuner's strategies in its simulation mode. benchmarks/search.py starts this in the peer's own environment.

Usage: kernel_tuner_peer.py JOB.json, which has `names`, `tilings`, `times_us` and `trials`: (strategy, options, seed).
It writes JOB.tried.json with the rows that each trial tried.
"""

import json
import random
import sys
import warnings
from pathlib import Path

import numpy as np
from kernel_tuner import tune_kernel

path = Path(sys.argv[1])
job = json.loads(path.read_text())
names, row_of = job["names"], {tuple(tiling): row for row, tiling in enumerate(job["tilings"])}
params = {name: sorted(set(values)) for name, values in zip(names, zip(*row_of, strict=True), strict=True)}
cache = {
    ",".join(map(str, tiling)): dict(zip(names, tiling, strict=True), time=job["times_us"][row] / 1000)
    for tiling, row in row_of.items()
}
head = {"device_name": "replay", "kernel_name": "k", "tune_params_keys": names, "tune_params": params}
path.with_suffix(".cache.json").write_text(json.dumps(head | {"cache": cache}, indent=""))


def is_valid(tiling: dict[str, int]) -> bool:
    return tuple(tiling[name] for name in names) in row_of


warnings.simplefilter("ignore")
tried = []
for strategy, options, seed in job["trials"]:
    random.seed(seed)
    np.random.seed(seed)
    results, _ = tune_kernel(
        *("k", "__global__ void k() {}", 1, [], params),
        restrictions=is_valid,
        lang="CUDA",
        strategy=strategy,
        strategy_options=options,
        cache=str(path.with_suffix(".cache.json")),
        simulation_mode=True,
        quiet=True,
    )
    tried.append(sorted({row_of[tuple(one[name] for name in names)] for one in results if one and is_valid(one)}))
path.with_suffix(".tried.json").write_text(json.dumps(tried))
