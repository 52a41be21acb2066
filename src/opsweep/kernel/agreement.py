"""How well the predicted ranking agrees with a sweep's measured one."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from opsweep.config.shapes import shape_among
from opsweep.kernel.grid import name_point
from opsweep.kernel.kind import KIND
from opsweep.kernel.selection import canonical, matching
from opsweep.problems import InputError, Problem, plural
from opsweep.tables.read import column_key
from opsweep.tables.write import read_result

AGREEMENT_COLUMNS = KIND.columns("agreement.csv")
FEWEST_TO_CORRELATE = 3


def picked_timings(timings_csv: str, where: Mapping[str, Any]) -> tuple[pd.DataFrame, Callable[[str], str | None]]:
    """The rows that `where` picks, and a function that finds the column of a tiling that is named like a parameter."""
    names = list(read_result(timings_csv, rows=0).columns)
    described = names[: names.index("time_us")]
    timings = read_result(timings_csv, described).dropna(subset="time_us")[[*described, "time_us"]]
    if timings.empty:
        raise InputError("the sweep has no usable runs, so nothing is compared with the prediction.", timings_csv)
    by_key = {column_key(name): name for name in described} | {name: name for name in described}

    def column_of(name: str) -> str | None:
        return by_key.get(name) or by_key.get(column_key(name))

    if unknown := [key for key in where if not column_of(key)]:
        raise InputError(f'"where" names {unknown[0]}, which is not a column. {_has(timings)}', timings_csv)
    wanted = {column_of(key) or "": value for key, value in where.items()}
    return timings[matching(timings, wanted, timings_csv)], column_of


def _has(timings: pd.DataFrame) -> str:
    return f"The sweep's columns are {', '.join(timings.columns[:-1])}."


def join_sweep(
    params: pd.DataFrame, timings_csv: str, where: Mapping[str, Any], shape: Sequence[str]
) -> tuple["pd.Series[float]", list[Problem]]:
    """For each row of `params`, the fastest time among the tilings that have its values. NaN where none has."""
    timings, column_of = picked_timings(timings_csv, where)
    shared = {name: column for name in params.columns if (column := column_of(name))}
    if not shared:
        raise InputError(
            f"no column is named like a parameter ({', '.join(params.columns)}). {_has(timings)}", timings_csv
        )

    timings = timings.sort_values("time_us", ascending=False)  # so that the fastest of a key comes last
    keys = timings[list(shared.values())].map(canonical).itertuples(index=False, name=None)
    fastest = dict(zip(keys, timings["time_us"], strict=True))
    wanted = params[list(shared)].map(canonical).itertuples(index=False, name=None)
    measured = pd.Series([fastest.get(key, np.nan) for key in wanted], index=params.index, dtype=float)
    if measured.isna().all():
        raise InputError(f"no tiling has the values of any point in {', '.join(shared.values())}.", timings_csv)

    warnings = []
    if apart := [name for name in params.columns if name not in shared and params[name].map(str).nunique() > 1]:
        warnings.append(f"has no column for {', '.join(apart)}, so points that differ only there share a time.")
    shape = shape_among(list(timings.columns), shape)
    shapes = [name for name in map(column_of, shape) if name and name not in shared.values()]
    if shapes and (count := len(timings[shapes].drop_duplicates())) > 1:
        warnings.append(f'each point takes the fastest of {plural(count, "shape")}. Pick the kernel\'s with "where".')
    return measured, [Problem("warning", message, timings_csv) for message in warnings]


def held_out_us(
    ranking: pd.DataFrame, params: Collection[str], held_out: Sequence[tuple[Mapping[str, Any], float]]
) -> "pd.Series[float]":
    """Each measured point's time under a fit that did not see it. One that was in no fit keeps its prediction."""

    def ratio(row: Mapping[Any, Any]) -> float:
        for arguments, own in held_out:
            if all(canonical(row[name]) == canonical(arguments[name]) for name in params if name in arguments):
                return own
        return 1

    measured = ranking.dropna(subset="measured_us")
    return (measured["total_us"] * list(map(ratio, measured.to_dict("records")))).round(4)


def agreement(ranking: pd.DataFrame, params: Sequence[str]) -> pd.DataFrame:
    """One row, over the points that have both times. `slowdown` is 0.1 if the predicted winner measures 10% slower."""
    time = "held_out_us" if "held_out_us" in ranking else "total_us"
    both = ranking.dropna(subset=[time, "measured_us"]).sort_values(time, kind="stable")
    if both.empty:
        return pd.DataFrame(columns=AGREEMENT_COLUMNS)
    predicted = (both[both["fits"]] if both["fits"].any() else both).iloc[0]
    measured = both.iloc[int(both["measured_us"].to_numpy().argmin())]
    ranks = both[[time, "measured_us"]].rank()
    rankable = len(both) >= FEWEST_TO_CORRELATE and (ranks.nunique() > 1).all()
    row = [
        len(both),
        round(ranks[time].corr(ranks["measured_us"]), 4) if rankable else np.nan,  # Spearman's
        *(name_point(predicted, params), predicted["measured_us"]),
        *(name_point(measured, params), measured["measured_us"]),
        round(predicted["measured_us"] / measured["measured_us"] - 1, 4),
        time == "held_out_us",
    ]
    return pd.DataFrame([row], columns=AGREEMENT_COLUMNS)
