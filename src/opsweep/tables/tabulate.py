"""Turn the top of a frame into a table for the report."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from opsweep.section import Table, number

MAX_ROWS = 100
MAX_CELL = 300
UNITS = {"_us": " (\N{MICRO SIGN}s)", "_kb": " (KB)", "_mb": " (MB)", "_kib": " (KiB)", "_ns": " (ns)"}


def tabulate(
    title: str,
    frame: pd.DataFrame,
    file: str,
    percent: Collection[str] = ("share",),
    headings: Mapping[str, str] | None = None,
    rows: int = MAX_ROWS,
) -> Table:
    """`file` is the CSV with all rows. Columns that are empty throughout are left out; `percent` ones hold ratios."""
    top = frame.head(rows)
    top = top.loc[:, [bool((cells.notna() & (cells != "")).any()) for _, cells in top.items()]]
    names = [str(name) for name in top.columns]
    numeric = [
        pd.api.types.is_numeric_dtype(cells) and not pd.api.types.is_bool_dtype(cells) for _, cells in top.items()
    ]
    records = list(top.itertuples(index=False, name=None))
    return Table(
        title=title,
        file=file,
        headings=tuple((headings or {}).get(name) or _heading(name) for name in names),
        numeric=tuple(numeric),
        rows=tuple(
            tuple(_text(cell, name in percent) for name, cell in zip(names, row, strict=True)) for row in records
        ),
        values=tuple(
            tuple(_value(cell) if is_number else None for is_number, cell in zip(numeric, row, strict=True))
            for row in records
        ),
        total_rows=len(frame),
    )


def _heading(name: str) -> str:
    for suffix, unit in UNITS.items():
        if name.endswith(suffix):
            return name.removesuffix(suffix).replace("_", " ") + unit
    return name.replace("_", " ")


def _value(cell: Any) -> float | None:
    return None if pd.isna(cell) or not math.isfinite(cell) else float(cell)


def _text(cell: Any, is_ratio: bool) -> str:
    if pd.isna(cell):
        return ""
    if isinstance(cell, bool | np.bool_):
        return "yes" if cell else "no"
    if isinstance(cell, float):
        return f"{cell:.1%}" if is_ratio else number(cell)
    text = str(cell)
    return text if len(text) <= MAX_CELL else text[:MAX_CELL] + "\N{HORIZONTAL ELLIPSIS}"
