"""Selectors and intervals on public exhaustive sweeps. They were taken on GPUs, as no Ascend sweep is public."""

import os
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from benchmarks.timing import Figure
from opsweep.config.study import Study
from opsweep.runs.model import StudyPlan
from opsweep.sweep.analyse import analyse_sweep
from opsweep.sweep.locate import Locator
from opsweep.sweep.merge import merge_runs
from opsweep.sweep.protocol import Protocol
from opsweep.sweep.selector.build import learn_selector
from opsweep.sweep.selector.model import Quality

SIZES = ["M", "K", "N"]
SERIES = [f"convolution_{gpu}" for gpu in ("A100", "W6600", "W7800")]
SERIES += [f"dedispersion_{gpu}" for gpu in ("A100", "A6000", "MI250X")]
SPLITS, RUNS, CYCLES = 10, 3, 3


@dataclass(frozen=True)
class Split:
    """What a selector says of itself, and its `regret` and share of `invalid` picks on shapes that it never saw."""

    quality: Quality
    regret: float
    invalid: float

    @property
    def misstated(self) -> float:
        assert self.quality.chosen.held_out
        return abs((self.quality.chosen.held_out.regret or 0) - self.regret)


@dataclass(frozen=True)
class Judged:
    """The shares of intervals that `held` the truth, if there are any, and of tilings that are `contenders`."""

    held: float | None
    warned: bool
    best_contends: bool
    contenders: float


def selectors(scratch: Path) -> Iterator[Figure]:
    if not (folder := _folder("selectors on real matmuls")):
        return
    table = pd.read_csv(folder / "matmul_mixed_a100.csv.gz")
    splits = [split_and_score(table, 300, seed) for seed in range(SPLITS)]
    for name, field, unit, target in (
        ("regret on 1,111 new shapes", "regret", "%", 2),
        ("invalid picks", "invalid", "%", 1),
        ("stated regret, off by", "misstated", "points", 1.5),
    ):
        values = [100 * getattr(split, field) for split in splits]
        detail = f"mean of {SPLITS} splits; from {min(values):.2f} to {max(values):.2f}"
        yield Figure(f"selector from 300 shapes: {name}", statistics.mean(values), unit, at_most=target, detail=detail)


def drift(scratch: Path) -> Iterator[Figure]:
    if not (folder := _folder("intervals on real launch series")):
        return
    real, single, shuffled = {}, {}, {}
    for name in SERIES:
        tilings, launches = launch_series(folder / f"{name}.csv.gz")
        real[name] = judged(scratch / name, tilings, launches)
        single[name] = judged(scratch / name, tilings, launches, runs=1)
        shuffled[name] = judged(scratch / name, tilings, np.random.default_rng(0).permuted(launches, axis=1))
    for what, found in (("in their own order", real), ("of one run", single), ("shuffled", shuffled)):
        held = [100 * one.held for one in found.values() if one.held is not None]
        detail = ", ".join(
            f"{name} {'empty' if one.held is None else f'{one.held:.0%}'}" for name, one in found.items()
        )
        yield Figure(f"launches {what}: intervals that hold, at least", min(held, default=100), "%", 90, detail=detail)
    lost = sum(not one.best_contends for one in real.values())
    detail = "contenders: " + ", ".join(f"{name} {one.contenders:.1%}" for name, one in real.items())
    yield Figure("spaces whose truly fastest tiling does not contend", lost, "spaces", at_most=0, detail=detail)
    alarms = sum(one.warned for one in shuffled.values())
    yield Figure("spaces that lose their intervals once shuffled", alarms, "spaces", at_most=0)


def split_and_score(table: pd.DataFrame, shapes: int, seed: int) -> Split:
    """Learn from some of the table's shapes, and look the picks for the others up in it."""
    every = table[SIZES].drop_duplicates().sample(frac=1, random_state=seed)
    selector, _ = learn_selector(Study("gemm", "sweep", {"select": {}}), table.merge(every[:shapes]))
    assert selector.rule and selector.quality
    new = [dict(zip(SIZES, sizes, strict=True)) for sizes in every[shapes:].to_numpy()]
    picks = pd.DataFrame([shape | selector.rule.select(shape) for shape in new]).merge(table, how="left")
    picks = picks.merge(table.groupby(SIZES, as_index=False).agg(best_us=("time_us", "min")))
    ratios = picks["time_us"] / picks["best_us"]
    return Split(selector.quality, float(np.expm1(np.log(ratios).mean())), ratios.isna().mean())


def launch_series(path: Path) -> tuple[pd.DataFrame, NDArray[np.float64]]:
    """The tilings, and each one's launches after its warm-up."""
    table = pd.read_csv(path, engine="pyarrow")
    times = table.filter(regex=r"^t\d+_us$")
    return table.drop(columns=times.columns), times.to_numpy()[:, 1:]


def judged(
    folder: Path, tilings: pd.DataFrame, launches: NDArray[np.float64], runs: int = RUNS, cycles: int = CYCLES
) -> Judged:
    """Analyse the first launches as runs, and take the later ones' median for the truth."""
    settings, analyses = {"warmup": 0, "cycles": cycles}, []
    listed = tilings.assign(**{"Time(us)": ""}).to_csv(index=False)
    for number in range(runs):
        (run := folder / f"r{number}").mkdir(parents=True, exist_ok=True)
        (run / "tilingData.csv").write_text(listed)
        time_us = launches[:, number * cycles : (number + 1) * cycles].ravel().tolist()
        rows = "".join(f"kernel,{start},{us}\n" for start, us in enumerate(time_us))
        (run / "op_summary.csv").write_text(f"Op Name,Task Start Time(us),Task Duration(us)\n{rows}")
        analysis = analyse_sweep(Locator().locate(str(run)), Protocol.of(settings))
        analyses.append(replace(analysis, outcome=replace(analysis.outcome, run=run.name)))
    merged = merge_runs(StudyPlan(Study("s", "sweep", settings)), analyses)
    truth = np.median(launches[:, runs * cycles :], axis=1)
    timings = merged.timings
    held = ((timings["low_us"] <= truth) & (truth <= timings["high_us"])).mean()
    warned = any("drifting" in problem.message for problem in merged.ledger.problems)
    contender = timings["contender"]
    return Judged(
        held if timings["low_us"].notna().any() else None, warned, contender[truth.argmin()], contender.mean()
    )


def _folder(what: str) -> Path | None:
    if not os.environ.get("OPSWEEP_REFERENCE"):
        print(f"skipped {what}: OPSWEEP_REFERENCE is not set")
        return None
    return Path(os.environ["OPSWEEP_REFERENCE"], "corpus/tuning")
