"""Rank a searched study. Its leaders were picked for low times, so their times need more care than a full sweep's."""

import numpy as np
import pandas as pd

from opsweep.stats import CONFIDENCE, median_variance, t_quantile
from opsweep.sweep.ranking.rank import rank_tilings
from opsweep.sweep.search.progress import LEAST_RANDOM, Progress
from opsweep.sweep.search.space import Floats, Indices, Space
from opsweep.sweep.table.spelling import named_like, value_of

TAIL = (1 - CONFIDENCE) / 2
# How many degrees of freedom the other shapes' noise between rounds counts for, at most, beside a shape's own.
STUDY_WEIGHT = 10


def searched_rows(
    progress: Progress, tilings: pd.DataFrame, times: pd.DataFrame, runs: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The tilings in the space's order, less those that crashed or have left the space, and their times.

    `times` has a row per `tiling` and `run`, both numbered. It gains `random`, for an unguided draw, `final`, for a
    repeat in its shape's last final, and the `slowness` of its round beside that final.
    """
    places = {one.run: place for place, one in enumerate(progress.rounds)}
    place = np.array([places.get(run, -1) for run in runs])[times["run"]]
    stage = np.array([*(one.stage for one in progress.rounds), "imported"])[place]
    candidates = progress.space.find(tilings)
    own = candidates[times["tiling"]]
    kept = (stage == "imported") | ((own >= 0) & ~progress.crashed()[own] & (stage != "check"))
    later = pd.Series(stage == "final")[::-1].groupby(own[::-1]).cumsum()[::-1]
    final = (stage == "final") & (later <= progress.finals[own])
    slowness = np.where(final | (stage == "imported"), 1, progress.slowness[place, progress.space.shape_of[own]])
    times = times.assign(random=stage == "random", final=final, slowness=slowness)[kept]
    # Rounds may differ in how they spell a candidate, or in a column that the space lacks.
    measured = (stage != "imported")[kept]
    times.loc[measured, "tiling"] = times["tiling"][measured].groupby(own[kept][measured]).transform("min")
    order = np.unique(times["tiling"])
    order = order[np.argsort(np.where(candidates[order] >= 0, candidates[order], len(progress.space)), kind="stable")]
    times["tiling"] = pd.Index(order).get_indexer(times["tiling"])
    tilings = _words_as_in(progress.space, tilings.iloc[order].reset_index(drop=True), candidates[order])
    return tilings, times.sort_values(["tiling", "run"], ignore_index=True)


def _words_as_in(space: Space, tilings: pd.DataFrame, candidates: Indices) -> pd.DataFrame:
    """In a column of `auto` and `1.0`, a round that has only the latter reads it as a number, and spells it 1."""
    for name, cells in named_like(space.frame, tilings.columns).items():
        if len({type(value_of(text)) for text in cells.cat.categories}) > 1:
            tilings[name] = pd.Categorical(np.where(candidates >= 0, cells.to_numpy()[candidates], tilings[name]))
    return tilings


def rank_search(times: pd.DataFrame, shape_of: Indices) -> tuple[pd.DataFrame, pd.DataFrame]:
    """`rank_tilings`'s table, and the rows of `times` that it rests on.

    A finalist is judged by its final alone, as its earlier times are what it was picked for. Only a finalist can win.
    The others' times are those that they would have had in the final.
    """
    finals = times.groupby("tiling")["final"].sum()
    finalist = (finals == finals.groupby(shape_of).transform("max")).to_numpy()
    counted = times[times["final"] | ~(finalist & (finals > 0).to_numpy())[times["tiling"]]].reset_index(drop=True)
    alike = counted.assign(**{name: counted[name] / counted["slowness"] for name in ("time_us", "fastest_us")})
    ranked = rank_tilings(alike, shape_of)
    finalists, theirs = np.flatnonzero(finalist), alike[finalist[alike["tiling"]]]
    final = rank_tilings(theirs.assign(tiling=np.searchsorted(finalists, theirs["tiling"])), shape_of[finalists])
    winner_of = np.empty(shape_of.max() + 1, np.intp)
    winner_of[shape_of[finalists]] = finalists[final["winner"]]
    winner = winner_of[shape_of]

    time, runs = ranked["time_us"].to_numpy(), ranked["runs"].to_numpy()
    variance, freedom = _between_rounds(times, shape_of)
    margin = np.where(runs == 1, np.exp(t_quantile(1 - TAIL, freedom) * np.sqrt(variance)), np.nan)
    measured = counted.groupby("tiling")["time_us"].median().to_numpy()  # the slowness is only an estimate
    low = np.fmin(ranked["low_us"], np.minimum(time, measured) / margin)
    high = np.fmax(ranked["high_us"], np.maximum(time, measured) * margin)

    # The others met the winner in no round, so whatever differs between rounds counts against telling them apart.
    rivals = np.maximum(np.bincount(shape_of)[shape_of] - 1, 1)
    error = np.sqrt(variance * (median_variance(runs) + median_variance(runs[winner])))
    near = np.log(time / time[winner]) <= t_quantile(1 - TAIL / rivals, freedom) * error
    contender = ranked["contender"].to_numpy() | near
    contender[finalists] = final["contender"].to_numpy() | (near & (runs == 1))[finalists]

    # Any finalist that contends could have won by luck, so the risk that the winner is slower is divided among them.
    lucky = np.bincount(shape_of, contender & finalist)[shape_of]
    own_freedom = np.where(runs > 1, runs - 1, np.where(freedom > 0, freedom, STUDY_WEIGHT))
    stretch = t_quantile(1 - TAIL / lucky, own_freedom) / t_quantile(1 - TAIL, own_freedom)
    high = np.where(winner == np.arange(len(time)), time * (high / time) ** stretch, high)
    return ranked.assign(low_us=low, high_us=high, contender=contender, winner=winner), counted


def median_tilings(times: pd.DataFrame, shape_of: Indices) -> Floats:
    """Each shape's median time over its random draws, as guided ones are mostly fast. NaN where it had too few."""
    drawn = times[times["random"]]
    each = (drawn["time_us"] / drawn["slowness"]).groupby(shape_of[drawn["tiling"]])
    return each.median().where(each.size() >= LEAST_RANDOM).reindex(range(shape_of.max() + 1)).to_numpy()


def _between_rounds(times: pd.DataFrame, shape_of: Indices) -> tuple[Floats, Floats]:
    """For each tiling, the variance of log times from round to round in its shape, and its degrees of freedom."""
    each = np.log(times["time_us"]).groupby(times["tiling"])
    repeats = each.size().to_numpy() - 1
    squares, freedom = np.bincount(shape_of, each.var().fillna(0) * repeats), np.bincount(shape_of, repeats)
    borrowed = np.minimum(freedom.sum() - freedom, STUDY_WEIGHT)
    with np.errstate(invalid="ignore"):
        variance = (squares + borrowed * squares.sum() / freedom.sum()) / (freedom + borrowed)
    return variance[shape_of], (freedom + borrowed)[shape_of]
