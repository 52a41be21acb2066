"""Turn a frame into a table for the report. A column has one format, whatever its values happen to be."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from opsweep.section import Table, are_amounts

MAX_ROWS = 20_000
MAX_CELL = 1000
UNITS = {"_us": "\N{MICRO SIGN}s", "_kb": "KB", "_mb": "MB", "_kib": "KiB", "_ns": "ns", "_mhz": "MHz"}
HEADINGS = {"tflops": "TFLOPS", "gb_per_s": "GB/s", "gmac_per_s": "GMAC/s"}
# Other whole numbers are names, like a shape's M or a node's number, and are printed as the user wrote them.
COUNTS = re.compile(r"(.*_)?(calls|launches|count|runs|contenders|params|macs|bytes|samples|cycles)")
INTERVAL = ("time_us", "low_us", "high_us")
# Differences, which show a plus too.
SIGNED = re.compile(r"change|slowdown|added_us|(.*_)?(error|regret)")


def tabulate(
    title: str,
    frame: pd.DataFrame,
    file: str,
    percent: Collection[str] = ("share",),
    headings: Mapping[str, str] | None = None,
    own: Collection[str] = (),
    rows: int | None = MAX_ROWS,
) -> Table:
    """`file` is the CSV that holds these rows. `percent` columns hold ratios, and `own` ones are named by the user.

    Columns that are empty throughout are left out, and those that never vary go into the caption. With `rows=None`
    the table is whole: every row can be found on the page.
    """
    filled = {str(name): cells for name, cells in frame.items() if (cells.notna() & (cells != "")).any()}
    titles = {name: name if name in own else (headings or {}).get(name) or _heading(name) for name in filled}
    texts = {name: _texts(name, frame, rows, name in percent) for name in filled}
    times = [name for name in filled if name.endswith("_us")]
    time = "time_us" if "time_us" in times else next(iter(times), "")
    fixed = [name for name, cells in filled.items() if name != time and cells.nunique(dropna=False) == 1]
    fixed = fixed if len(frame) > 1 and len(fixed) < len(filled) else []
    names = [name for name in filled if name not in fixed]
    return Table(
        title=title,
        file=file,
        headings=tuple(titles[name] for name in names),
        numeric=tuple(_is_numeric(filled[name]) or are_amounts(texts[name]) for name in names),
        rows=tuple(zip(*(texts[name] for name in names), strict=True)),
        total_rows=len(frame),
        constants={titles[name]: texts[name][0] for name in fixed if texts[name]},
        time_column=names.index(time) if time else None,
        whole=rows is None,
    )


def _heading(name: str) -> str:
    for suffix, unit in UNITS.items():
        if name.endswith(suffix):
            return f"{name.removesuffix(suffix).replace('_', ' ')} ({unit})"
    return HEADINGS.get(name, name.replace("_", " "))


def _is_numeric(cells: "pd.Series[Any]") -> bool:
    return pd.api.types.is_numeric_dtype(cells) and not pd.api.types.is_bool_dtype(cells)


def _texts(name: str, frame: pd.DataFrame, rows: int | None, is_ratio: bool) -> list[str]:
    """A column of a sweep has few distinct cells, so each is worked on once."""
    places, distinct = pd.factorize(frame[name].iloc[:rows])
    text_of = _number_format(name, frame, is_ratio) if _is_numeric(frame[name]) else _text
    texts = [*map(text_of, distinct.tolist()), ""]  # the place of a missing value is -1
    return [texts[place] for place in places.tolist()]


def _number_format(name: str, frame: pd.DataFrame, is_ratio: bool) -> Callable[[float], str]:
    # A time and the ends of its interval get the same decimals.
    alike = frame.filter(INTERVAL if name in INTERVAL else [name])
    scale, unit, decimals = (100, "%", 1) if is_ratio else (1, "", _decimals(alike.to_numpy(float, na_value=np.nan)))
    is_amount = decimals or name.endswith(tuple(UNITS)) or name in HEADINGS or COUNTS.fullmatch(name)
    sign = "+" if SIGNED.fullmatch(name) and (is_ratio or name.endswith("_us")) else ""
    form, least = f"{sign}z{',' if is_amount else ''}.{decimals}f", 10.0**-decimals

    def text_of(value: float) -> str:
        too_small = not sign and 0 < scale * value < least / 2
        return f"<{least:{form}}{unit}" if too_small else f"{scale * value:{form}}{unit}"

    return text_of


def _decimals(numbers: "np.ndarray[Any, Any]") -> int:
    """Enough for three digits of the column's small values and four of its usual ones, but no zeros that all end in."""
    sizes = np.abs(numbers[np.isfinite(numbers) & (numbers != 0)])
    if not len(sizes):
        return 0
    small, usual = np.floor(np.log10(np.quantile(sizes, [0.1, 0.5])))
    wanted = int(min(6, max(0, 2 - small, 3 - usual)))
    return next(n for n in range(wanted + 1) if n == wanted or np.allclose(sizes, sizes.round(n), rtol=1e-12, atol=0))


def _text(cell: Any) -> str:
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    text = str(cell)
    return text if len(text) <= MAX_CELL else text[:MAX_CELL] + "\N{HORIZONTAL ELLIPSIS}"
