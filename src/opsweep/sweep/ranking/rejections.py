"""Which of a study's tilings may not win, once all its runs are seen together."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from opsweep.problems import Problem, plural
from opsweep.section import duration, named
from opsweep.sweep.run import judge
from opsweep.sweep.table.cut import CUT
from opsweep.sweep.table.roles import INVALID, TOO_FAST, WRONG
from opsweep.sweep.table.spelling import numbered
from opsweep.sweep.table.tilings import describe

VERDICT = ["time_us", "status", "reason"]


def without_rejected(
    tilings: pd.DataFrame, times: pd.DataFrame, shape: list[str], listed: Sequence[pd.DataFrame]
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The tilings that may win, their times with the tilings renumbered, and rejected.csv."""
    rejected, out = _failed(tilings, listed)
    if not out.all():
        # The median of two repeats would hide one that is impossible.
        each = times[["checked"]].assign(time_us=times["time_us"].mask(times["cycles"] == 2, times["fastest_us"]))
        each = each.groupby(times["tiling"]).min()[~out]
        rows = tilings[~out].assign(time_us=each["time_us"])
        reasons = _too_fast(rows, shape, each["checked"].to_numpy() > 0, rejected)
        if (fast := reasons != "").any():
            caught = rows[fast].assign(status=TOO_FAST, reason=reasons[fast])
            rejected = pd.concat([rejected, caught], ignore_index=True)
            out[caught.index] = True
    if out.any():
        times = times[~out[times["tiling"]]].reset_index(drop=True)
        times["tiling"] = (np.cumsum(~out) - 1)[times["tiling"]]
    return tilings[~out].reset_index(drop=True), times, rejected


def _failed(tilings: pd.DataFrame, listed: Sequence[pd.DataFrame]) -> tuple[pd.DataFrame, NDArray[np.bool_]]:
    """A row for each listed candidate that may not win, and which of the tilings are among them.

    A tiling that failed in one run is out in all. One that a run merely has no time for is judged by the others.
    """
    columns = list(tilings.columns)
    rejected = pd.DataFrame(columns=[*columns, *VERDICT]).astype({"time_us": float})
    if not any(map(len, listed)):
        return rejected, np.zeros(len(tilings), bool)
    rejected = pd.concat([rejected, *listed], ignore_index=True)[rejected.columns]
    rejected[columns] = rejected[columns].astype(object).fillna("")
    own, theirs = np.split(numbered(pd.concat([tilings, rejected[columns]])), [len(tilings)])
    failed = (rejected["status"] != INVALID).to_numpy()
    counted = failed | ~np.isin(theirs, np.append(own, theirs[failed]))
    return rejected[counted].drop_duplicates(columns), np.isin(own, theirs[failed])


def rejection_warnings(rejected: pd.DataFrame, winners: pd.DataFrame) -> Iterator[Problem]:
    """On the rows that would otherwise pass for a result. `winners` has the shape columns of those that have one."""
    if rejected.empty:
        return
    for rows, finding in (
        (rejected[rejected["status"] == WRONG], "gave a wrong result"),
        (rejected[rejected["status"] == TOO_FAST], "had an impossible time"),
        (rejected[rejected["reason"].astype(str).str.endswith(CUT)], "had no whole row"),
    ):
        if len(rows):
            first = f"{named(describe(rows.drop(columns=VERDICT)[:1]).iloc[0])}: {rows['reason'].iloc[0].rstrip('.')}"
            count = plural(len(rows), "candidate")
            yield Problem("warning", f"{count} {finding} and may not win, such as {first}. rejected.csv has them all.")
    if len(winners) and not winners.columns.empty:
        shapes = pd.concat([winners, rejected[winners.columns][rejected["status"] != INVALID]]).drop_duplicates()
        if len(lost := shapes[len(winners) :]):
            first = named(describe(lost).iloc[0])
            yield Problem("warning", f"no tiling may win {plural(len(lost), 'shape')}, such as {first}.")


def _too_fast(rows: pd.DataFrame, shape: list[str], checked: NDArray[np.bool_], rejected: pd.DataFrame) -> judge.Texts:
    """For each of the rows, which have their `time_us`, why it cannot have done the work, or nothing."""
    time_us, known = rows["time_us"].to_numpy(), rejected["status"] == TOO_FAST
    reasons = np.where(checked, "", judge.too_fast(rows, shape, time_us))
    if not (known.any() or (reasons != "").any()):
        return reasons
    # Skipped work takes the same time for any shape, and for a small one that time is not impossible by itself.
    caught, parameters = pd.concat([rows[reasons != ""], rejected[known]]), rows.columns.difference([*shape, "time_us"])
    own, theirs = np.split(numbered(pd.concat([rows[parameters], caught[parameters]])), [len(rows)])
    idle = time_us <= judge.ALIKE * caught["time_us"].groupby(theirs).max().reindex(own).to_numpy(float)
    fellows = pd.Series(np.where(idle, np.nan, time_us)).groupby(numbered(rows[shape])).transform("min").to_numpy()
    why = "is far below the rest, and it cannot have done its work for another shape"
    for row in np.flatnonzero(idle & (judge.ALIKE * time_us < fellows) & ~checked & (reasons == "")):
        reasons[row] = f"{duration(time_us[row])} {why}"
    return reasons
