"""Part one run's rows into the tilings that may win, with their times and notes, and those that may not."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from opsweep.config.shapes import shape_among
from opsweep.msprof.locate import Capture
from opsweep.problems import InputError, Problem, plural
from opsweep.sweep.protocol import Protocol
from opsweep.sweep.run import judge
from opsweep.sweep.run.average import Averaged
from opsweep.sweep.run.cycles import FIGURES, Floats, has_trend, over_cycles
from opsweep.sweep.table.roles import CHECKED, INVALID, TOO_FAST, Cells, alike, marked, parameters
from opsweep.sweep.table.tilings import TIME
from opsweep.text import column_key

Tables = dict[str, pa.Table]


def sift(averaged: Averaged, protocol: Protocol, captures: Sequence[Capture] = ()) -> tuple[Tables, list[Problem]]:
    """The tables are `tilings`, `times` and, if there are notes, the whole `noted` rows; and any `rejected`."""
    table, path = averaged.tilings.table, averaged.tilings.path
    cells = {name: table[name].combine_chunks() for name in table.column_names if name != TIME}
    shape = {name: cells[name] for name in shape_among(list(cells), protocol.shape)}
    kept = {*shape, *_parameters(cells, protocol, path)}
    described = {name: own for name, own in cells.items() if name in kept}
    notes = {name: own for name, own in cells.items() if name not in kept}
    if not described:
        raise InputError('no column describes a shape or a tiling. Name them with "shape" and "params".', path)

    status, reason = marked(notes, len(table))
    times = averaged.times | {"checked": (status == CHECKED).astype(float)}
    status[status == CHECKED] = ""
    for row, failure in averaged.tilings.failed.items():
        if not status[row]:
            status[row], reason[row] = failure
    untimed = np.isnan(times["time_us"]) & (status == "")
    if untimed.all():
        raise InputError("no row has a time above 0.", path)
    status[untimed], reason[untimed] = INVALID, "it has no time above 0"
    sizes = judge.sizes_of(shape, len(table))
    impossible = judge.beyond_peak(sizes, np.where(status == "", times["time_us"], np.nan), protocol, captures)
    status[impossible != ""], reason[impossible != ""] = TOO_FAST, impossible[impossible != ""]

    rows, failed, tables = np.flatnonzero(status == ""), np.flatnonzero(status != ""), {}
    tiling_of = alike(described.values(), len(table)) if len(failed) or not captures else rows
    if len(failed):
        verdicts = {"time_us": times["time_us"], "status": status, "reason": reason}
        tables["rejected"] = pa.table(described | verdicts).take(failed)
        # One bad repeat condemns a tiling, but one that merely has no time does not.
        rows = rows[~np.isin(tiling_of[rows], tiling_of[failed[status[failed] != INVALID]])]
    times = {name: own[rows] for name, own in times.items()}
    if not captures and len(rows) and np.bincount(tiling_of[rows]).max() > 1:
        first, times = _over_repeats(pd.factorize(tiling_of[rows])[0], alike(shape.values(), len(table))[rows], times)
        rows = rows[first]
    table = table if len(rows) == len(table) else table.take(rows)
    tables |= {"tilings": table.drop_columns(list(notes)), "times": pa.table(times)}
    if notes:
        tables["noted"] = table
    message = f"{plural(int(untimed.sum()), 'row')} without a time above 0, first data row {untimed.argmax() + 1:,}"
    return tables, [Problem("warning", f"{message}: taken for invalid tilings.", path)] if untimed.any() else []


def doubtful_rows(averaged: Averaged, protocol: Protocol, captures: Sequence[Capture]) -> Iterator[Problem]:
    """For a result.csv that has every row, and from which another program may pick the winners."""
    with suppress(InputError):  # the names of result columns are free there
        if rejected := sift(averaged, protocol, captures)[0].get("rejected"):
            message = f"{plural(len(rejected), 'row')} should not win, the first because {rejected['reason'][0]}."
            yield Problem("warning", f"{message} A sweep study leaves them out.", averaged.tilings.path)


def _parameters(cells: Cells, protocol: Protocol, path: str) -> list[str]:
    own = {column_key(name): name for name in cells}
    if missing := [name for name in protocol.params if column_key(name) not in own]:
        raise InputError(f'"params" names "{missing[0]}", but the header has {", ".join(list(cells)[:12])}.', path)
    searched = [own[key] for key in protocol.searched if key in own]
    names = [own[column_key(name)] for name in protocol.params] or parameters(cells, protocol.shape, searched)
    if clash := {"status", "reason"} & {*names, *protocol.shape}:
        raise InputError(f'the column "{min(clash)}" has the name of a result column. Rename it.', path)
    return names


def _over_repeats(
    tiling_of: NDArray[np.intp], shape_of: NDArray[np.intp], times: dict[str, Floats]
) -> tuple[NDArray[np.intp], dict[str, Floats]]:
    """Each tiling's first row, and the figures of its rows, which count as its cycles."""
    order, counts = np.argsort(tiling_of, kind="stable"), np.bincount(tiling_of)
    starts, time_us = np.cumsum(counts) - counts, times["time_us"]
    interleaved = np.count_nonzero(np.diff(tiling_of)) >= len(counts)
    levels = _levels(tiling_of, shape_of, time_us) if interleaved else np.zeros(len(time_us))
    figures = {name: np.empty(len(counts)) for name in FIGURES}
    for count in np.unique(counts):
        rows = order[starts[counts == count, None] + np.arange(count)]
        for name, values in over_cycles(time_us[rows], levels[rows]).items():
            figures[name][counts == count] = values
    return order[starts], figures | {"checked": times["checked"][order[starts]]}


def _levels(tiling_of: NDArray[np.intp], shape_of: NDArray[np.intp], time_us: Floats) -> Floats:
    """What slowed a whole pass over a shape's tilings. That is noise and no drift, unless it keeps to one direction."""
    logs = pd.Series(np.log(time_us))
    gaps, passes = logs - logs.groupby(tiling_of).transform("median"), logs.groupby(tiling_of).cumcount()
    if has_trend(gaps.groupby(passes).median().to_numpy()):
        return np.zeros(len(logs))
    return gaps.groupby([shape_of, passes]).transform("mean").to_numpy()
