"""Join a sweep's runs on their shape and tiling columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from opsweep.problems import Problem
from opsweep.runs.analysis import Analysis
from opsweep.runs.model import StudyPlan
from opsweep.runs.outcome import StudyOutcome, study_outcome
from opsweep.runs.quality import quality_warnings
from opsweep.sweep.pooling import copies, poolable
from opsweep.sweep.protocol import Protocol
from opsweep.sweep.rank import rank_tilings
from opsweep.sweep.tilings import TIME, describe, shape_columns
from opsweep.tables.read import column_key

TIMING = ["time_us", "low_us", "high_us", "runs", "contender"]
UNRANKABLE = 0.25


@dataclass(frozen=True)
class Merged:
    """The result tables, named like their files, and the runs' analyses after the merge's own exclusions."""

    result: pd.DataFrame
    timings: pd.DataFrame
    best: pd.DataFrame
    samples: pd.DataFrame
    ledger: StudyOutcome
    analyses: Sequence[Analysis]


def merge_runs(planned: StudyPlan, analyses: Sequence[Analysis]) -> Merged:
    protocol = Protocol.of(planned.study.settings)
    analyses = poolable(analyses)
    outcomes = [analysis.outcome for analysis in analyses]
    usable = [analysis for analysis in analyses if not analysis.outcome.excluded]
    if not usable:
        columns = ([TIME], TIMING, [*TIMING, "contenders", "speedup"], ["item", "level", "run", "time_us"])
        result, timings, best, samples = (pd.DataFrame(columns=names) for names in columns)
        return Merged(result, timings, best, samples, study_outcome(planned, outcomes), analyses)

    tilings, times = _join(usable)
    described = tilings.drop(columns=TIME)
    shape = shape_columns(list(described.columns), protocol.shape)
    shape_of = _numbered(described[shape])
    ranked = rank_tilings(times, shape_of, protocol.cycles)
    timings = pd.concat([described, ranked[TIMING]], axis=1)
    winners = ranked["winner"].drop_duplicates().to_numpy()
    by_shape = timings.groupby(shape_of)
    best = timings.loc[winners].reset_index(drop=True)
    best["contenders"] = by_shape["contender"].sum().to_numpy()
    best["speedup"] = by_shape["time_us"].median().to_numpy() / best["time_us"]

    names = [analysis.outcome.run for analysis in usable]
    times["run"] = pd.Categorical.from_codes(times["run"].to_numpy(), pd.Index(names))
    findings = quality_warnings(times.rename(columns={"tiling": "item"}), outcomes)
    return Merged(
        result=tilings.assign(**{TIME: times.groupby("tiling")["mean_us"].mean().to_numpy()}),
        timings=timings,
        best=best,
        samples=_samples(described, shape, shape_of, winners, times),
        ledger=study_outcome(planned, outcomes, [*findings, *copies(usable), *_unrankable(timings, best)]),
        analyses=analyses,
    )


def _join(analyses: Sequence[Analysis]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The distinct tilings in order of appearance, and a row per `tiling` and `run`, both given by number."""
    names = analyses[0].tables["tilings"].column_names
    described = [name for name in names if name != TIME]
    tables: list[pa.Table] = []
    starts: list[int] = []
    for analysis in analyses:
        own = analysis.tables["tilings"]
        spelling = {column_key(name): name for name in own.column_names}
        table = own.select([spelling[column_key(name)] for name in described]).rename_columns(described)
        repeat = bool(tables) and table.equals(tables[-1])  # the usual case, and not worth joining again
        starts.append(starts[-1] if repeat else starts[-1] + len(tables[-1]) if tables else 0)
        tables += [] if repeat else [table]
    stacked = pa.concat_tables(tables, promote_options="permissive").to_pandas()
    number = _numbered(stacked)
    tilings = stacked.iloc[np.unique(number, return_index=True)[1]].reset_index(drop=True).reindex(columns=names)

    sizes = [len(analysis.tables["times"]) for analysis in analyses]
    times = pa.concat_tables([analysis.tables["times"] for analysis in analyses]).to_pandas()
    times["tiling"] = np.concatenate([number[start : start + size] for start, size in zip(starts, sizes, strict=True)])
    times["run"] = np.repeat(np.arange(len(sizes)), sizes)
    # A shape that one run lists twice is still one run's evidence.
    return tilings, times.groupby(["tiling", "run"], as_index=False).mean()


def _numbered(frame: pd.DataFrame) -> NDArray[np.intp]:
    """Equal rows get equal numbers, counting up in order of appearance."""
    if frame.columns.empty:
        return np.zeros(len(frame), np.intp)
    return frame.groupby(list(frame.columns), sort=False, observed=True).ngroup().to_numpy().astype(np.intp)


def _samples(
    tilings: pd.DataFrame, shape: list[str], shape_of: NDArray[np.intp], winners: NDArray[np.intp], times: pd.DataFrame
) -> pd.DataFrame:
    """A shape's total is its overall winner's time in each run; the lowest time of each run would be biased."""
    shapes = describe(tilings[shape].iloc[winners])
    parameters = describe(tilings[sorted(set(tilings.columns) - set(shape))])
    parts = shapes.iloc[shape_of].reset_index(drop=True) + " | " + parameters
    items = pd.Index(pd.concat([shapes, parts]), dtype="str")
    tiling = times["tiling"].to_numpy()
    totals = np.flatnonzero(np.isin(tiling, winners))
    totals = totals[np.argsort(shape_of[tiling[totals]], kind="stable")]
    rows = times.iloc[np.concatenate([totals, np.arange(len(times))])]
    codes = np.concatenate([shape_of[tiling[totals]], tiling + len(winners)])
    return pd.DataFrame(
        {
            "item": pd.Categorical.from_codes(codes, items),
            "level": pd.Categorical.from_codes((codes >= len(winners)).astype(int), pd.Index(["total", "part"])),
            "run": rows["run"].array,
            "time_us": rows["time_us"].array,
        }
    )


def _unrankable(timings: pd.DataFrame, best: pd.DataFrame) -> list[Problem]:
    if timings["low_us"].isna().all() and len(timings) > len(best):
        message = "one launch per tiling says nothing about noise, so every tiling is a contender."
        return [Problem("warning", f"{message} Take more cycles or runs.")]
    widths = (best["high_us"] - best["low_us"]) / best["time_us"]
    if (best["runs"] == 1).all() and widths.median() > UNRANKABLE:
        message = (
            f"timings are too noisy to rank: a winner's interval typically spans {widths.median():.0%} of its time."
        )
        return [Problem("warning", f"{message} Take more cycles or runs, on a quiet machine.")]
    return []
