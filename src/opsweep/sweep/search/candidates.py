"""Make a study's space from its files, its script, its workload and its prior, and keep it beside the rounds."""

import math
import os
from collections.abc import Sequence
from functools import reduce

import pandas as pd

from opsweep import records
from opsweep.config.shapes import DEFAULT_SHAPE
from opsweep.config.study import Study
from opsweep.problems import InputError
from opsweep.runs.series import journal_file
from opsweep.sweep.config import Grid, SweepSettings
from opsweep.sweep.search.planning import CAPTURE_SHAPE, MAX_CANDIDATES, capture_ops, column_names, grid_rows
from opsweep.sweep.search.space import Space
from opsweep.sweep.selector.planning import workload_of
from opsweep.sweep.table.spelling import named_like
from opsweep.sweep.table.tilings import DERIVED, RESERVED, read_tilings, read_timed
from opsweep.sweep.table.timed import microseconds_per_unit
from opsweep.sweep.workload import read_workload, workload_on
from opsweep.tables.read import column_key, read_columns, read_header

DECIMAL = r"-?[0-9]+(\.[0-9]+)?"


def read_space(study: Study, shapes: pd.DataFrame | None = None, params: Sequence[pd.DataFrame] = ()) -> Space:
    """`shapes` and `params` are a script's, and serve where the study gives none."""
    settings = study.typed(SweepSettings)
    assert settings.search and settings.profile
    given, script = settings.search.space or Grid(), settings.profile.script or ""
    if isinstance(given, Grid):
        if ops := capture_ops(study):
            shapes = read_workload(ops)[list(CAPTURE_SHAPE)]
        elif given.shapes:
            shapes = named_like(read_rows(given.shapes), ["calls"]).drop(columns="calls", errors="ignore")
        elif shapes is not None and (unknown := [name for name in shapes if name not in settings.shape]):
            advice = 'Write its keys out, or list them in the study\'s "shape"'
            raise InputError(f'the text does not show that SHAPES has "{unknown[0]}". {advice}.', script)
        params = [pd.DataFrame(rows, columns=names) for names, rows in grid_rows(given)] or params
        if not params:
            raise InputError('should define PARAMS, as in PARAMS = {"tile_m": [16, 32]}.', script)
        sizes = set(map(column_key, DEFAULT_SHAPE if script and not settings.shape else ()))
        if taken := [name for part in params for name in part if column_key(name) in sizes]:
            raise InputError(
                f'without SHAPES, the parameter "{taken[0]}" would be taken for a size. Rename it.', script
            )
        parts = [*([] if shapes is None or shapes.columns.empty else [shapes]), *params]
        _check_size(math.prod(map(len, parts)), given.shapes or script)
        names = [column_key(name) for part in parts for name in part]
        if twice := [name for part in parts for name in part if names.count(column_key(name)) > 1]:
            raise InputError(f'the space has the column "{twice[-1]}" twice; case and "_" do not count.', script)
        frame = reduce(lambda left, right: left.merge(right, how="cross"), parts)
    else:
        frame = read_rows(given)
        _check_size(len(frame), given)
    if clash := [name for name in frame.columns if name in (*RESERVED, *DERIVED, "status", "reason")]:
        raise InputError(f'the space\'s column "{clash[0]}" has the name of a result column. Rename it.')
    return Space(frame, settings.shape or DEFAULT_SHAPE)


def with_guidance(space: Space, study: Study, python: str) -> Space:
    """With the prior's times, less the candidates that it finds too large for the chip, and the workload's calls."""
    search = study.typed(SweepSettings).search
    assert search
    if search.prior:
        from opsweep.sweep.search.prior import with_prior

        space = with_prior(space, search.prior, search.chip, python)
    if (path := workload_of(study)) and space.shape:
        space.calls = workload_on(space.shapes, path).calls
    return space


def save_space(space: Space, stem: str) -> None:
    """For the analysis, which runs no script."""
    rows = pd.concat([space.frame.assign(reason=""), space.dropped], ignore_index=True).astype("category")
    with records.replacing(_space_file(stem)) as partial:
        rows.to_parquet(partial)


def stored_space(study: Study, stem: str) -> Space | None:
    """The space of the search's last job. None if that cannot be told; the measuring job has then named the fault."""
    settings = study.typed(SweepSettings)
    try:
        if not os.path.exists(_space_file(stem)):
            return None if settings.profile and settings.profile.script else read_space(study)
        rows = pd.read_parquet(_space_file(stem))
        space = Space(rows[rows["reason"] == ""].drop(columns="reason"), settings.shape or DEFAULT_SHAPE)
        space.dropped = rows[rows["reason"] != ""].astype("str")
        return space
    except (InputError, OSError, ValueError):
        return None


def read_rows(path: str) -> pd.DataFrame:
    """A table of shapes or candidates, without any results that it has.

    A harness may look names and values up as text, so they keep their spelling. Only what a spreadsheet makes of
    numbers is undone: 1,024 and 0,5, and 16.0 in a column of whole numbers.
    """
    names = column_names(path)
    if any(map(microseconds_per_unit, names)):
        names = [name for name in names if not (microseconds_per_unit(name) or name in (*RESERVED, *DERIVED))]
        rows = read_timed(path, names)[0].frame[names]
    else:
        rows = read_tilings(path, names).frame[names]
    if fractions := [name for name in names if rows[name].str.contains(".", regex=False).any()]:
        header = read_header(path, names)
        columns = read_columns(header, names, may_lack=int(header.names[-1] not in names))
        written = {name: columns[name].cells.to_pandas()[: len(rows)] for name in fractions}  # less a row of sums
        rows = rows.assign(**{name: cells for name, cells in written.items() if cells.str.fullmatch(DECIMAL).all()})
    return rows


def _space_file(stem: str) -> str:
    return f"{journal_file(stem).removesuffix('.json')}.space.parquet"


def _check_size(candidates: int, path: str) -> None:
    if candidates > MAX_CANDIDATES:
        raise InputError(f"the space has {candidates:,} candidates; the limit is {MAX_CANDIDATES:,}.", path)
