"""Join a sweep's runs on their shape and tiling columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from opsweep.config.shapes import shape_among
from opsweep.config.study import Study
from opsweep.problems import Problem
from opsweep.runs.analysis import Analysis
from opsweep.runs.model import StudyPlan
from opsweep.runs.outcome import StudyOutcome, study_outcome
from opsweep.runs.quality import quality_warnings
from opsweep.sweep.config import SweepSettings
from opsweep.sweep.ranking.drift import allow_for_drift, wild_warnings
from opsweep.sweep.ranking.pooling import doubts, poolable
from opsweep.sweep.ranking.rank import rank_tilings
from opsweep.sweep.ranking.rejections import rejection_warnings, without_rejected
from opsweep.sweep.samples import samples_of
from opsweep.sweep.search.account import coverage, rejected_by_search, search_warnings
from opsweep.sweep.search.history import replay
from opsweep.sweep.search.progress import Progress
from opsweep.sweep.search.ranking import median_tilings, rank_search, searched_rows
from opsweep.sweep.table.spelling import distinct, named_like, numbered
from opsweep.sweep.table.tilings import TIME
from opsweep.text import column_key

TIMING = ["time_us", "low_us", "high_us", "runs", "contender"]
UNRANKABLE = 0.25


@dataclass(frozen=True)
class Merged:
    """The result tables, named like their files, and the runs' analyses after the merge's own exclusions."""

    result: pd.DataFrame
    timings: pd.DataFrame
    best: pd.DataFrame
    rejected: pd.DataFrame
    samples: pd.DataFrame
    ledger: StudyOutcome
    analyses: Sequence[Analysis]


def merge_runs(planned: StudyPlan, analyses: Sequence[Analysis]) -> Merged:
    analyses = poolable(analyses)
    outcomes = [analysis.outcome for analysis in analyses]
    usable = [analysis for analysis in analyses if not analysis.outcome.excluded]
    progress = replay(planned, analyses)
    tilings, times, listed = _candidates(planned.study, usable, progress)
    shape = shape_among(list(tilings.columns), planned.study.typed(SweepSettings).shape)
    tilings, times, rejected = without_rejected(tilings, times, shape, listed)
    if times.empty:
        columns = ([TIME], TIMING, [*TIMING, "contenders", "speedup"], ["item", "level", "run", "time_us"])
        result, timings, best, samples = (pd.DataFrame(columns=names) for names in columns)
        ledger = study_outcome(planned, outcomes, list(rejection_warnings(rejected, best)))
        if usable and len(rejected):
            ledger = replace(ledger, failures=(*ledger.failures, "no candidate may win. rejected.csv says why."))
        return Merged(result, timings, best, rejected, samples, ledger, analyses)

    shape_of = numbered(tilings[shape])
    if progress:
        drawn_us = median_tilings(times, shape_of)
        ranked, times = rank_search(times, shape_of)
    else:
        drawn_us, ranked = np.full(1, np.nan), rank_tilings(times, shape_of)
    ranked, drifting = allow_for_drift(ranked, times, shape_of)
    timings, winners = tilings.join(ranked[TIMING]), ranked["winner"].drop_duplicates().to_numpy()
    best, by_shape = timings.loc[winners].reset_index(drop=True), timings.groupby(shape_of)
    best["contenders"] = by_shape["contender"].sum().to_numpy()
    best["speedup"] = np.where(np.isnan(drawn_us), by_shape["time_us"].median(), drawn_us) / best["time_us"]

    times["run"] = pd.Categorical.from_codes(times["run"].to_numpy(), pd.Index([one.outcome.run for one in usable]))
    findings = quality_warnings(times.rename(columns={"tiling": "item"}), outcomes)
    findings += [*rejection_warnings(rejected, best[shape]), *(drifting or _unrankable(timings, best))]
    if not times["checked"].all():
        findings += wild_warnings(times, tilings, winners.tolist())
    if progress:
        best = best.assign(**coverage(progress, best))
        findings += search_warnings(progress, planned.study)
    samples = samples_of(tilings, shape, shape_of, winners, times, usable)
    ledger = study_outcome(planned, outcomes, [*findings, *doubts(usable)])
    return Merged(_result(tilings, times, usable), timings, best, rejected, samples, ledger, analyses)


def _candidates(
    study: Study, analyses: Sequence[Analysis], progress: Progress | None
) -> tuple[pd.DataFrame, pd.DataFrame, list[pd.DataFrame]]:
    """`_join`'s tables, less what a search does not count, and the lists of rejected candidates."""
    settings = study.typed(SweepSettings)
    listed = [analysis.frame("rejected") for analysis in analyses if "rejected" in analysis.tables]
    if progress:
        listed.append(rejected_by_search(progress))
    if not analyses:
        columns = listed[0].columns.drop(["status", "reason"]) if listed else settings.shape
        return pd.DataFrame(columns=list(columns)), pd.DataFrame(), listed
    tilings, times = _join(analyses)
    if progress and settings.profile and settings.profile.script:
        tilings = named_like(tilings, progress.space.frame.columns)  # the names of its functions' arguments
    if progress and len(times):
        tilings, times = searched_rows(progress, tilings, times, [analysis.outcome.run for analysis in analyses])
    return tilings, times, [named_like(rows, tilings.columns) for rows in listed]


def _join(analyses: Sequence[Analysis]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The distinct tilings in order of appearance, and a row per `tiling` and `run`, both given by number."""
    tables = [analysis.tables["tilings"] for analysis in analyses]
    repeats = all(table.equals(tables[0]) for table in tables)  # the usual case, in which one is as good as all
    number, tilings = distinct(_stacked(tables[:1] if repeats else tables))
    run = np.repeat(np.arange(len(tables)), list(map(len, tables)))
    times = pa.concat_tables([analysis.tables["times"] for analysis in analyses]).to_pandas()
    times = times.assign(tiling=np.resize(number, len(run)), run=run)
    if pd.Index(keys := times["tiling"] * len(tables) + run).is_unique:
        return tilings, times.take(np.argsort(keys)).reset_index(drop=True)
    # A shape that one run lists twice is still one run's evidence.
    return tilings, times.groupby(["tiling", "run"], as_index=False).mean()


def _stacked(tables: Sequence[pa.Table]) -> pd.DataFrame:
    """The rows of all runs, without TIME. The first run's spelling and order of the columns count."""
    spelling = {column_key(name): name for name in tables[0].column_names}
    alike = [one.rename_columns([spelling.get(column_key(name), name) for name in one.column_names]) for one in tables]
    return pa.concat_tables(alike, promote_options="permissive").drop_columns(TIME).to_pandas()


def _result(tilings: pd.DataFrame, times: pd.DataFrame, analyses: Sequence[Analysis]) -> pd.DataFrame:
    """The first tiling file's columns, and then each tiling's notes, which are those of its first row."""
    result, described = tilings.copy(), list(tilings.columns)
    if noted := [analysis.tables["noted"] for analysis in analyses if "noted" in analysis.tables]:
        rows = named_like(_stacked(noted), described)
        result = tilings.merge(rows.drop_duplicates(described), how="left", on=described)
    mean_us = times.groupby("tiling")["mean_us"].mean().to_numpy()
    result.insert(analyses[0].tables["tilings"].column_names.index(TIME), TIME, mean_us)
    return result


def _unrankable(timings: pd.DataFrame, best: pd.DataFrame) -> list[Problem]:
    if timings["low_us"].isna().all() and len(timings) > len(best):
        message = "one time per tiling says nothing about noise, so every tiling is a contender."
        return [Problem("warning", f"{message} Take more cycles or runs.")]
    widths = (best["high_us"] - best["low_us"]) / best["time_us"]
    if (best["runs"] == 1).all() and widths.median() > UNRANKABLE:
        message = (
            f"timings are too noisy to rank: a winner's interval typically spans {widths.median():.0%} of its time."
        )
        return [Problem("warning", f"{message} Take more cycles or runs, on a quiet machine.")]
    return []
