"""Recognise a run that is a table with times, such as an old result.csv. The plan calls this, so it loads no Arrow."""

import csv
import re
from collections.abc import Sequence
from os import PathLike

from opsweep.text import decode

MICROSECONDS_PER = {"ns": 1e-3, "us": 1.0, "ms": 1e3, "s": 1e6}
TIME_COLUMN = re.compile(r"time[\s_]*[(\[\uff08]?\s*(?P<unit>[nmu\N{MICRO SIGN}]?s)\s*[)\]\uff09]?", re.IGNORECASE)
TABLE_NAME = re.compile(r"(result|tilingData).*\.csv", re.IGNORECASE)
# msprof's api_statistic has a Time(us) too.
PROFILER_COLUMN = re.compile(r"device_id|api name|.*duration\(us\)", re.IGNORECASE)
HEAD_BYTES, HEAD_LINES = 1 << 16, 50


def microseconds_per_unit(column: str) -> float | None:
    """1 for `Time(us)` and 1,000 for `time_ms`. None if the column is not the time."""
    named = TIME_COLUMN.fullmatch(column.strip())
    return MICROSECONDS_PER.get(named["unit"].lower(), 1.0) if named else None


def has_times(path: str | PathLike[str]) -> bool:
    """Whether this is a table of tilings with a time column, which is filled in somewhere near the top."""
    with open(path, "rb") as file:
        lines = decode(file.read(HEAD_BYTES))[0].replace("\0", "").splitlines()
    for number, line in enumerate(lines[:HEAD_LINES]):
        for delimiter in ",;\t" if TIME_COLUMN.search(line) else "":
            names = [name.strip() for name in _cells(line, delimiter)]
            places = [place for place, name in enumerate(names) if microseconds_per_unit(name)]
            if places and len(names) > 1 and not any(map(PROFILER_COLUMN.fullmatch, names)):
                times = ("".join(_cells(row, delimiter)[places[0] :][:1]) for row in lines[number + 1 :])
                return any(re.search("[1-9]", time) for time in times)
    return False


def timed_tables(files: Sequence[str]) -> list[str]:
    """Those of a folder's files that may be its table: the ones with the usual names, else any."""
    tables = [file for file in files if file.lower().endswith(".csv") and has_times(file)]
    return [table for table in tables if TABLE_NAME.fullmatch(table.rpartition("/")[2])] or tables


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
