"""Turn a column's text into numbers and time stamps, with either decimal mark."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from opsweep.problems import InputError
from opsweep.tables.read import Column

MISSING = frozenset({"", "n/a", "#n/a", "na", "nan", "null", "none", "-"})
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?")
SPACING = re.compile(r"(?<=\d)[\s'\N{RIGHT SINGLE QUOTATION MARK}](?=\d{3})|^'")
GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ",."}
# A spreadsheet keeps 15 digits, and microseconds since 1970 have 16 before the point.
EPOCH_NS = 10**18
SPREADSHEET_STEP_NS = 10_000
SPREADSHEET_NUMBER = re.compile(r"\d([.,]\d{1,9})?E\+\d\d")


@dataclass(frozen=True)
class Stamps:
    """Time stamps in integer nanoseconds. `rounded` says that a spreadsheet has dropped their last digits."""

    ns: NDArray[np.int64]
    rounded: bool


def numbers(column: Column) -> NDArray[np.float64]:
    """The cells as floats, with NaN for N/A and blank ones."""
    if column.cells.type == pa.float64():
        return column.cells.to_numpy()
    if column.header.delimiter != ";":  # where a point is certainly the decimal mark
        with suppress(pa.ArrowInvalid):
            return pc.cast(pc.if_else(pc.equal(column.cells, "N/A"), "nan", column.cells), pa.float64()).to_numpy()
    return pc.cast(plain_numbers(column), pa.float64()).to_numpy()


def stamps(column: Column) -> Stamps:
    """Microsecond stamps as nanoseconds. They have 19 digits, so they never pass through a float."""
    cells = column.cells
    exact = pc.all(pc.equal(pc.binary_slice(cells.cast(pa.binary()), -4, -3), b"."), min_count=0).as_py()
    try:
        if exact:
            return Stamps(pc.cast(pc.binary_replace_slice(cells, -4, -3, ""), pa.int64()).to_numpy(), rounded=False)
    except pa.ArrowInvalid:
        pass
    texts = plain_numbers(column).to_pylist()
    if None in texts:
        raise InputError(f'data row {texts.index(None) + 1} has no "{column.name}".', column.header.path)
    try:
        ns = np.array([round(Decimal(text) * 1000) for text in texts], dtype=np.int64)
    except OverflowError:
        raise InputError(f'"{column.name}" is too large to be in microseconds.', column.header.path) from None
    coarse = bool(np.all((ns >= EPOCH_NS) & (ns % SPREADSHEET_STEP_NS == 0)))
    shortened = any(SPREADSHEET_NUMBER.fullmatch(text) for text in texts)
    return Stamps(ns, rounded=shortened or (coarse and not all(text[-4:-3] == "." for text in texts)))


def plain_numbers(column: Column) -> pa.ChunkedArray:
    """The cells as text with a decimal point and no grouping; null where a value is missing."""
    distinct = pc.unique(column.cells)
    texts = [SPACING.sub("", text).replace("\N{MINUS SIGN}", "-") for text in distinct.to_pylist()]
    decimal = _decimal_mark(column, texts)
    group = "." if decimal == "," else ","
    plain: list[str | None] = []
    for text in texts:
        whole, mark, fraction = text.partition(decimal)
        number = (whole.replace(group, "") if GROUPED[group].fullmatch(whole) else whole) + "." * len(mark) + fraction
        if text.casefold() not in MISSING and not NUMBER.fullmatch(number):
            row = pc.index(column.cells, distinct[len(plain)]).as_py() + 1
            raise InputError(f'data row {row}: "{column.name}" is "{text[:40]}", not a number.', column.header.path)
        plain.append(None if text.casefold() in MISSING else number)
    return pc.take(pa.array(plain, pa.string()), pc.index_in(column.cells, distinct))


def _decimal_mark(column: Column, texts: Sequence[str]) -> str:
    marked = [text for text in texts if "," in text or "." in text]
    if not any("," in text for text in marked):
        if any(text.count(".") > 1 for text in marked):
            return ","
        whole = any(text.isdecimal() and text != "0" for text in texts)
        if column.header.delimiter == ";" and marked and whole and all(map(GROUPED["."].fullmatch, marked)):
            raise _ambiguous(column, marked[0], "point")
        return "."
    for text in marked:
        last = text[max(text.rfind(","), text.rfind("."))]
        if text.count(last) > 1:
            return "." if last == "," else ","
        if not GROUPED[last].fullmatch(text):
            return last
    if column.header.delimiter == ";":
        return ","
    if any("." in text for text in marked):
        return "."
    raise _ambiguous(column, marked[0], "comma")


def _ambiguous(column: Column, example: str, mark: str) -> InputError:
    return InputError(
        f'"{column.name}" holds "{example}", where the {mark} may mark decimals or thousands. '
        "Save the file with commas between cells, decimal points and no thousands separator.",
        column.header.path,
    )
