"""Write result tables, and read them back in later steps."""

import re
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from opsweep.records import StrPath, replacing
from opsweep.tables.formulas import FORMULA, SIGNED_NUMBER

ROWS_AT_ONCE = 50_000
GUARDED = f"^'({FORMULA})"


def write_csv(frame: pd.DataFrame, path: StrPath) -> None:
    """Write a frame whole or not at all. The same frame gives the same bytes, and text stays text."""
    with replacing(path) as partial, partial.open("w", encoding="utf-8") as file:
        file.writelines(csv_parts(frame))


def csv_parts(frame: pd.DataFrame) -> Iterator[str]:
    """Arrow joins the cells, several times as fast as `to_csv`. Its own CSV writer would quote every one of them."""
    yield ",".join(_cells(pd.Series(frame.columns, dtype="str")).to_pylist()) + "\n"
    for start in range(0, len(frame) if frame.size else 0, ROWS_AT_ONCE):
        columns = (_cells(column) for _, column in frame.iloc[start : start + ROWS_AT_ONCE].items())
        rows = pc.binary_join_element_wise(*columns, ",", null_handling="replace")
        yield "\n".join([*rows.to_numpy(zero_copy_only=False), ""])


def read_result(path: StrPath, text: Collection[str] | None = None, rows: int | None = None) -> pd.DataFrame:
    """Read a table from `write_csv`. The `text` columns stay text even if they look like numbers."""
    frame = pd.read_csv(path, dtype=dict.fromkeys(text or (), "str"), keep_default_na=False, na_values=[""], nrows=rows)
    for name, kind in frame.dtypes.items():
        if isinstance(kind, pd.StringDtype):
            cells = pa.array(frame[name].array)
            if cells.null_count or pc.any(pc.starts_with(cells, "'")).as_py():
                frame[name] = pd.array(pc.replace_substring_regex(cells.fill_null(""), GUARDED, r"\1"), kind)
    frame.columns = pd.Index([re.sub(GUARDED, r"\1", name) for name in frame.columns])
    return frame


def write_parquet(table: pd.DataFrame | pa.Table, path: StrPath, **notes: str) -> None:
    """`notes` go into the file's metadata, so that they stay with samples that are kept as a baseline."""
    from pyarrow import parquet  # a tenth of a second that most steps don't need

    if isinstance(table, pd.DataFrame):
        table = pa.Table.from_pandas(table, preserve_index=False)
    # Without Arrow's own schema in the file, categories read back as plain text.
    with (
        replacing(path) as partial,
        partial.open("wb") as file,
        parquet.ParquetWriter(file, table.schema, store_schema=False) as writer,
    ):
        writer.write_table(table)
        writer.add_key_value_metadata({name: note for name, note in notes.items() if note})


@np.errstate(all="ignore")
def _twelve_digits(values: np.ndarray) -> pa.Array:
    """As `%.12g` gives them. Arrow is far faster, and spells a rounded number alike unless it is extreme or a tie."""
    scale = 10 ** (11 - np.floor(np.log10(np.abs(values))))
    odd = ~((scale > 1e2) & (scale < 1e16) & (np.abs(values * scale % 1 - 0.5) > 0.001)) & ~np.isnan(values)
    text = pa.array(np.round(values * scale) / scale, from_pandas=True).cast(pa.string())
    return pc.replace_with_mask(text, odd, pa.array([f"{value:.12g}" for value in values[odd].tolist()], pa.string()))


def _cells(column: "pd.Series[Any]") -> pa.Array:
    """A column as the text of its CSV cells, with null for a missing value."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = column.cat.codes.to_numpy()
        return _cells(column.cat.categories.to_series()).take(pa.array(codes, mask=codes < 0))
    if pd.api.types.is_float_dtype(column):
        return _twelve_digits(column.to_numpy(float, na_value=np.nan))
    if pd.api.types.is_bool_dtype(column):
        return pc.if_else(pa.array(column), "True", "False")
    if pd.api.types.is_integer_dtype(column):
        return pa.array(column).cast(pa.string())
    text = pa.array(column.astype("str")).cast(pa.string())
    risky = pc.and_not(
        pc.match_substring_regex(text, f"^{FORMULA}"), pc.match_substring_regex(text, f"^{SIGNED_NUMBER}$")
    )
    text = pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, r'[",\r\n]'), quoted, text)
