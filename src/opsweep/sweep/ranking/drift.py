"""Times that had not settled, and single launches that wreck a mean. docs/methods/sweep.md gives the method."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from opsweep.problems import Problem, plural
from opsweep.section import duration, shorten
from opsweep.sweep.ranking.rank import own_gaps
from opsweep.sweep.run.cycles import CERTAIN, has_trend, persistence
from opsweep.sweep.table.tilings import describe

# So many more tilings must move one way than the other, as a share of them all.
MARGIN = 0.06
# Among fewer tilings, a pattern counts only if they typically moved by this much.
MANY_TILINGS, LARGE = 50, 0.02
# The mean `persistence` from which neighbouring times are too alike for an interval.
PERSISTENT = 0.02
# Under drift, a tiling contends within this many times its own and the winner's movement.
MOVES = 3.0
# A trend that all tilings share moves no ranking until it is about this large, from one cycle or run to the last.
COMMON_SIZE = 0.005
# How far above a tiling's time its mean must be to count as wrecked: any tiling's, a winner's, and one with a launch
# that is WILD_LAUNCH times the time.
WRECKED, WRECKED_WINNER, WRECKED_BY_WILD, WILD_LAUNCH = 2.0, 1.25, 1.1, 9.0
ADVICE = (
    "No interval would hold the settled time, so none is given, and more tilings contend. "
    "Warm up for longer, or fix the device's clock, and measure again."
)


def allow_for_drift(
    ranked: pd.DataFrame, times: pd.DataFrame, shape_of: NDArray[np.intp]
) -> tuple[pd.DataFrame, list[Problem]]:
    """`rank_tilings`'s table, without intervals and with wider contenders if the times drifted, and the warning.

    `times` has the `cycles.FIGURES` of each `tiling` and `run`, sorted by these numbers. Runs are in order.
    """
    gaps = own_gaps(times, ranked["time_us"].to_numpy(), shape_of)
    if not (evidence := next(_trends(times, gaps), "")):
        return ranked, []
    # Drift does not average out, and a tiling that has been still so far may move as the others did.
    tiling = times["tiling"].to_numpy()
    own = gaps.groupby(tiling).var().fillna(times.groupby("tiling")["cycle_variance"].mean()).fillna(0)
    moved = np.maximum(own.to_numpy(), own.groupby(shape_of).transform("quantile", 0.9).to_numpy())
    time_us, winner = ranked["time_us"].to_numpy(), ranked["winner"].to_numpy()
    near = np.log(time_us / time_us[winner]) <= MOVES * np.sqrt(moved + moved[winner])
    ranked = ranked.assign(low_us=np.nan, high_us=np.nan, contender=ranked["contender"] | near)
    return ranked, [Problem("warning", f"the times were still drifting: {evidence}. {ADVICE}")]


def wild_warnings(times: pd.DataFrame, described: pd.DataFrame, winners: Sequence[int] = ()) -> list[Problem]:
    """`times` has `mean_us`, `time_us` and `longest_us` for each `tiling`, a row of `described`, in each run."""
    each = times.groupby("tiling").agg({"mean_us": "mean", "time_us": "median", "longest_us": "max"})
    excess, wild = each["mean_us"] / each["time_us"], each["longest_us"] >= WILD_LAUNCH * each["time_us"]
    limit = np.where(wild, WRECKED_BY_WILD, np.where(each.index.isin(winners), WRECKED_WINNER, WRECKED))
    wrecked = excess[excess >= limit]
    if wrecked.empty:
        return []
    worst = each.loc[[wrecked.idxmax()]]
    mean_us, time_us, longest_us = worst.iloc[0]
    name = shorten(describe(described.iloc[worst.index]).iloc[0], 160)
    message = (
        f"a wild launch spoils the mean in result.csv for {plural(len(wrecked), 'tiling')}. One launch of {name} took "
        f"{duration(longest_us)}, which makes its mean {duration(mean_us)} against a median of {duration(time_us)}. "
        "Go by a sweep study's best.csv and timings.csv, which hold medians."
    )
    return [Problem("warning", message)]


def _trends(times: pd.DataFrame, own: "pd.Series[float]") -> Iterator[str]:
    """Runs may differ as they like, since intervals allow for that. They don't allow for a direction."""
    logs = np.log(times["time_us"].to_numpy())
    each = times[["tiling", "cycle_trend"]].assign(log=logs).groupby("tiling")
    sizes = each["log"].transform("size").to_numpy()
    gaps = pd.Series(logs - each["log"].transform("median").to_numpy())[sizes > 1]
    levels = gaps.groupby(times["run"].to_numpy()[gaps.index]).median().to_numpy()
    if has_trend(levels):
        third = len(levels) // 3
        if abs(change := np.median(levels[-third:]) - np.median(levels[:third])) >= COMMON_SIZE:
            how = f"{abs(np.expm1(change)):.1%} {'slower' if change > 0 else 'faster'}"
            yield f"the last runs are {how} than the first, and those between follow suit"
    over_cycles, over_runs = each["cycle_trend"].mean(), each["log"].last() - each["log"].first()
    if len(over_runs) < MANY_TILINGS and np.median(np.fmax(over_cycles.abs(), over_runs.abs())) < LARGE:
        return
    repeated = (each.size() > 1) & over_cycles.notna()
    agree = np.sign(over_cycles[repeated] * over_runs[repeated]).to_numpy()
    if _leans(agree) > 0:
        yield (
            f"{(agree > 0).sum() / np.count_nonzero(agree):.0%} of the tilings moved the same way within their runs as "
            "from the first run to the last, where chance gives 50%. A tenth of them moved by "
            f"{np.expm1(over_runs[repeated].abs().quantile(0.9)):.1%} or more"
        )
    # A single run's interval rests on its cycles alone, so there no trend is too small to spoil it.
    within = over_cycles.dropna().to_numpy()
    if (lean := _leans(np.sign(within))) and (not repeated.any() or abs(np.median(within)) >= COMMON_SIZE):
        share = np.mean(within[within != 0] * lean > 0)
        yield f"the last cycle is {'slower' if lean > 0 else 'faster'} than earlier ones for {share:.0%} of the tilings"
    over_time = [persistence(own.to_numpy()[sizes == size].reshape(-1, size)) for size in np.unique(sizes[sizes > 2])]
    for orders, evidence in (
        (times["cycle_order"].to_numpy(), "a tiling's neighbouring launches are more alike than those further apart"),
        (np.concatenate([[], *over_time]), "tilings move against each other, and keep their direction from run to run"),
    ):
        if np.nansum(orders) > max(CERTAIN * np.sqrt(np.nansum(orders**2)), PERSISTENT * np.isfinite(orders).sum()):
            yield evidence


def _leans(signs: NDArray[np.float64]) -> int:
    """A sign test: 1 or -1 if clearly more are positive or negative, else 0."""
    lead = abs(signs.sum())
    clear = lead > max(CERTAIN * np.count_nonzero(signs) ** 0.5, MARGIN * len(signs))
    return int(np.sign(signs.sum())) if clear else 0
