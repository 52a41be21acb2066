"""Recognise a run that is a table with times, such as an old result.csv. The plan calls this, so it loads no Arrow."""

import re
from collections.abc import Sequence

from opsweep.config.shapes import DEFAULT_SHAPE
from opsweep.problems import InputError
from opsweep.records import StrPath
from opsweep.tables.header import HEAD_BYTES, Header, read_header

MICROSECONDS_PER = {"ns": 1e-3, "us": 1.0, "ms": 1e3, "s": 1e6}
_UNIT = r"[\s_]*(?:[(\[\uff08]\s*|(?<=[\s_])|(?<=time)|^)(?P<unit>[nmu\N{MICRO SIGN}]?s)(?:ec)?\s*[)\]\uff09]?"
_TIME_WORD = r"time(?!out)|duration|latency|elapsed|耗时|时间"
_STATISTIC = r"total|task|kernel|device|median|p\d\d|mean|avg|average|min|max|std|stdev|cost"
TIME_COLUMN = re.compile(rf"time{_UNIT}", re.IGNORECASE)
ANY_TIME = re.compile(rf"(?P<name>.*(?:{_TIME_WORD}).*?|(?:.*[\s_])?(?:{_STATISTIC})|){_UNIT}", re.IGNORECASE)
WITHOUT_UNIT = re.compile(r"(.*[\s_])?(time|duration|latency|elapsed)", re.IGNORECASE)
# Of several times, the first of these that only one is named like is that of a whole call.
WHOLE_CALL = [
    re.compile(name, re.IGNORECASE) for name in ("^time$", "total|task|e2e", "median|p50", "mean|avg|average")
]
NO_CALL = re.compile("compil|build|start|stamp|std|warm|wait|verif|baseline|ref", re.IGNORECASE)
TABLE_NAME = re.compile(r"(result|tilingData).*\.csv", re.IGNORECASE)
# A profiler's tables have times too.
PROFILER_COLUMN = re.compile(r"op name|op type|api name|task[ _]id|stream[ _]id|.*start time\(us\)|size\(kb\)", re.I)


def microseconds_per_unit(column: str) -> float | None:
    """1 for `Time(us)` and 1,000 for `time_ms`. None if the column is not the time."""
    return microseconds_in(column) if TIME_COLUMN.fullmatch(column.strip()) else None


def is_any_time(column: str) -> bool:
    return bool(ANY_TIME.fullmatch(column) or WITHOUT_UNIT.fullmatch(column))


def time_header(path: StrPath, known: Sequence[str] = ()) -> Header:
    return read_header(path, (*DEFAULT_SHAPE, *known), ANY_TIME)


def time_column(header: Header, setting: str = "") -> tuple[str, float | None]:
    """The column with a call's time, and the microseconds in its unit if that is stated.

    `setting` is the study's `time`. It may add a unit that the heading lacks, as in `latency (ms)`.
    """
    if setting:
        return header.require(setting, re.sub(f"{_UNIT}$", "", setting, flags=re.IGNORECASE)), microseconds_in(setting)
    times = {name: found["name"].strip(" _") for name in header.names if (found := ANY_TIME.fullmatch(name))}
    calls = [name for name in times if not NO_CALL.search(name)]
    for own in (calls, *([name for name in calls if pattern.search(times[name])] for pattern in WHOLE_CALL)):
        if len(own) == 1:
            return own[0], microseconds_in(own[0])
    listed = ", ".join(filter(is_any_time, header.names)) or "none"
    advice = 'Name it with "time", as in "time: latency (ms)".'
    raise InputError(f"expected one time column with its unit, such as Time(us); found {listed}. {advice}", header.path)


def has_times(path: StrPath, setting: str = "", sure: bool = False) -> bool:
    """Whether this is a table of tilings with a time column, which is filled in somewhere near the top.

    To be `sure` among other files, it must call its time `Time`, or have an M and an N.
    """
    try:
        header = time_header(path, [setting] if setting else [])
        names = [time_column(header, setting)[0]] if setting else list(filter(is_any_time, header.names))
        is_matmul, is_plain = header.find("M") and header.find("N"), any(map(microseconds_per_unit, names))
        is_profile = any(map(PROFILER_COLUMN.fullmatch, header.names)) or header.find("Device_id")
        if len(header.names) < 2 or not (setting or is_matmul or (not is_profile and (is_plain or not sure))):
            return False
        # A row that failed has its status in place of a time.
        places = [header.names.index(name) for name in names]
        status = [header.names.index("status")] if names and {"status", "reason"} <= set(header.names) else []
        return any(
            re.search("[1-9]", cell) if place in places else place in status and cell
            for _, row in header.rows(HEAD_BYTES)
            for place, cell in enumerate(row)
        )
    except InputError:
        return False


def timed_tables(files: Sequence[str], setting: str = "") -> list[str]:
    """Those of a folder's files that may be its table: the ones with the usual names, else any."""
    tables = [file for file in files if file.lower().endswith(".csv") and has_times(file, setting, sure=True)]
    return [table for table in tables if TABLE_NAME.fullmatch(table.rpartition("/")[2])] or tables


def microseconds_in(column: str) -> float | None:
    """Of the unit that a heading ends with, if any."""
    found = re.search(f"{_UNIT}$", column.strip(), re.IGNORECASE)
    return MICROSECONDS_PER.get(found["unit"].lower(), 1.0) if found else None
