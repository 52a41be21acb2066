"""Write result tables, and read them back in later steps."""

import re
from collections.abc import Collection

import pandas as pd

from opsweep.records import StrPath, replacing

# A spreadsheet runs a cell that starts like a formula, unless an apostrophe stands before it. Signed numbers are safe.
FORMULA = r"'*[=+\-@\t\n]"
SIGNED_NUMBER = r"[+-](?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
FLOAT_FORMAT = "%.12g"


def write_csv(frame: pd.DataFrame, path: StrPath) -> None:
    """Write a frame whole or not at all. The same frame gives the same bytes, and text stays text."""
    safe = frame.reset_index(drop=True)
    for name, cells in safe.items():
        if not pd.api.types.is_numeric_dtype(cells):
            safe[name] = _as_text(cells)
    safe.columns = pd.Index(_as_text(pd.Series(safe.columns)))
    with replacing(path) as partial:
        safe.to_csv(partial, index=False, float_format=FLOAT_FORMAT, lineterminator="\n", compression=None)


def read_result(path: StrPath, text: Collection[str] | None = None, rows: int | None = None) -> pd.DataFrame:
    """Read a table from `write_csv`. The `text` columns stay text even if they look like numbers."""
    frame = pd.read_csv(path, dtype=dict.fromkeys(text or (), "str"), keep_default_na=False, na_values=[""], nrows=rows)
    guard = re.compile(rf"^'(?={FORMULA})")
    for name, cells in frame.items():
        if isinstance(cells.dtype, pd.StringDtype):
            cells = cells.fillna("")
            frame[name] = cells.str.replace(guard, "", regex=True) if cells.str.startswith("'").any() else cells
    return frame.rename(columns=lambda name: guard.sub("", name))


def write_parquet(frame: pd.DataFrame, path: StrPath) -> None:
    with replacing(path) as partial, partial.open("wb") as file:
        frame.to_parquet(file, index=False, store_schema=False)  # so categories read back as plain text


def _as_text(cells: "pd.Series[str]") -> "pd.Series[str]":
    text = cells.astype("str").str.replace("\r", "\n")  # the csv module would leave a lone CR unquoted
    risky = text.str.match(FORMULA)
    return text.mask(risky & ~text.str.fullmatch(SIGNED_NUMBER), "'" + text) if risky.any() else text
