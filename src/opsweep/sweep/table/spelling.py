"""A space, a harness and a result table may each spell a column or a value in their own way."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from opsweep.text import column_key


def named_like(rows: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """The rows, with each column that is one of `names` spelled as it is there."""
    own = {column_key(name): name for name in names if name not in rows}  # a parameter `Status` is not `status`
    return rows.rename(columns=lambda name: own.get(column_key(name), name))


def lined_up(known: pd.DataFrame, rows: pd.DataFrame) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """A number for each row of both tables, equal where they agree in the columns that they share.

    Those of `known` count up from 0. One of the `rows` that is like none of them gets -1.
    """
    rows, columns = named_like(rows, known.columns), []
    for name in known.columns.intersection(rows.columns):
        codes, texts = pd.factorize(known[name])
        columns.append(np.concatenate([codes, places_among(texts, rows[name].astype(str))]))
    own, theirs = np.split(numbered_codes(columns, len(known) + len(rows)), [len(known)])
    return own, np.where(theirs <= own.max(), theirs, -1)


def places_among(known: "pd.Index[str]", cells: "pd.Series[str]") -> NDArray[np.intp]:
    """Each cell's place, or -1. Unless it is known as it stands, 0.50 is 0.5 and `True` is `true`."""
    places, texts = pd.factorize(cells.to_numpy())
    exact = {text: code for code, text in enumerate(known.tolist())}
    alike = {value_of(text): code for text, code in exact.items()}
    return np.array([exact.get(text, alike.get(value_of(text), -1)) for text in texts], np.intp)[places]


def value_of(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text.casefold()


def numbered(frame: pd.DataFrame) -> NDArray[np.intp]:
    """Equal rows get equal numbers, counting up in order of appearance."""
    coded = (own.cat.codes.to_numpy() if own.dtype == "category" else pd.factorize(own)[0] for _, own in frame.items())
    return numbered_codes(coded, len(frame))


def distinct(frame: pd.DataFrame) -> tuple[NDArray[np.intp], pd.DataFrame]:
    """Each row's place among the different rows, and those in order of appearance."""
    number = numbered(frame)
    return number, frame.iloc[np.unique(number, return_index=True)[1]].reset_index(drop=True)


def numbered_codes(columns: Iterable[NDArray[np.integer]], rows: int) -> NDArray[np.intp]:
    """As `numbered`, for columns of codes from -1 up. It packs them into one number for as long as that fits."""
    packed, size = np.zeros(rows, np.int64), 1
    for codes in columns:
        count = int(codes.max(initial=0)) + 2
        if size * count >= 2**62:
            packed, size = pd.factorize(packed)[0], rows
        packed, size = packed * count + codes + 1, size * count
    return pd.factorize(packed)[0]
