"""samples.parquet, which is all that a gate knows of a study: a value per item and run."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from opsweep.problems import InputError
from opsweep.records import StrPath, from_json
from opsweep.runs.outcome import StudyOutcome
from opsweep.tables.cells import numbers
from opsweep.tables.read import read_columns, read_header
from opsweep.tables.write import write_parquet

# A total answers the question. The others show where its change comes from: an op type, a module, or anything finer.
LEVELS = ("total", "type", "module", "part")
# Joins a total's name to that of what lies below it. Where a study has one total of a metric, that may be left out.
BAR = " | "
TIME, MICROSECONDS = "time", "us"
OF_THE_RUN = ("tag", "taken_at", "host")
# Each column, with what it holds where a file lacks it or a cell is empty.
COLUMNS: dict[str, Any] = {
    "item": "",
    "level": "total",
    "run": "",
    "time_us": float("nan"),
    **dict.fromkeys(OF_THE_RUN, ""),
    "metric": "",  # "time" for `time_us`
    "value": float("nan"),
    "unit": "",
    "better": "",  # "higher" for what is named like a RATE, and else "lower"
    "per": "run",
    "statistic": "",
    "whole": True,
    "parent": "",  # the `item` that this one lies within, if that is not its total
    "note": "",  # a few words to go with the item if it is to blame
}
# A kind's own column: the row as the releases before `per` and `statistic` measured it, to compare with their files.
# The second is for the first of those releases, where that differs again.
FORMER, EARLIEST = "former_us", "earliest_us"
SEARCHED = "searched"  # a column that only a search's samples have: two of those may well have timed different tilings
RATE = (
    r"(?i)(/ ?|per[ _-]?)(s|secs?|second|min|minute|h|hour)(\b|_)|(through|good)put|bandwidth|speed_?up|accuracy"
    r"|(\b|_)([fiqrst]ps|[kmgt]bps|mfu|[kmgtp]?flops|[gt]ops)(\b|_)|^ops$"
)
TEXT = (".csv", ".tsv")
ADVICE = "Copy results/STUDY/samples.parquet of a sweep, capture or tflite study there."


@dataclass(frozen=True)
class Samples:
    """`table` has all COLUMNS, and then any that the kind adds. The rest is in the file's metadata.

    `conditions` is what the runs were taken under, by name: the host, each tool's version, each input's hash.
    `plain` is true of a file that states neither `per` nor `statistic`, as none did before those columns came.
    """

    table: pa.Table
    label: str = ""
    tag: str = ""
    kind: str = ""
    conditions: dict[str, str] = field(default_factory=dict)
    plain: bool = False

    @classmethod
    def of(cls, frame: pd.DataFrame, outcome: StudyOutcome, label: str = "", kind: str = "") -> "Samples":
        """From a merge's samples, which need only `item`, `level`, `run`, and `time_us` or `value`."""
        table = pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()
        origins = {own.run: own.origin for own in outcome.outcomes}
        codes, runs = pd.factorize(frame["run"])
        for name in OF_THE_RUN:
            known = [origins[run].sample_cells(outcome.tag)[name] if run in origins else "" for run in runs]
            table = table.append_column(name, pa.array(known, pa.string()).dictionary_encode().take(pa.array(codes)))
        return cls(completed(table), label, outcome.tag, kind, outcome.conditions())


def completed(table: pa.Table, path: str = "") -> pa.Table:
    """With all COLUMNS in their types. A time is both in `time_us` and in `value`."""
    own = {name: _column(table, name, path) for name in COLUMNS}
    timed = pc.is_nan(own["value"])
    own["value"] = pc.if_else(timed, own["time_us"], own["value"])
    own["unit"] = pc.if_else(pc.or_(timed, pc.equal(own["unit"], "\N{MICRO SIGN}s")), MICROSECONDS, own["unit"])
    own["metric"] = _or(own["metric"], pc.if_else(pc.equal(own["unit"], MICROSECONDS), TIME, own["unit"]))
    own["item"] = _or(own["item"], own["metric"])
    is_rate = pc.or_(*map(_is_rate, (_or(own["metric"], own["item"]), own["unit"])))
    own["better"] = _or(pc.utf8_lower(own["better"]), pc.if_else(is_rate, "higher", "lower"))
    if "run" not in table.column_names:
        rows = pa.table(own).select(["item", "level", "metric"]).to_pandas()
        own["run"] = pa.array(rows.groupby(list(rows)).cumcount() + 1).cast(pa.string())
    return pa.table(own | {name: table[name] for name in table.column_names if name not in own})


def write_samples(samples: Samples, path: StrPath) -> None:
    conditions = json.dumps(samples.conditions) if samples.conditions else ""
    write_parquet(samples.table, path, label=samples.label, tag=samples.tag, kind=samples.kind, conditions=conditions)


def read_samples(path: str) -> Samples:
    """From a Parquet or CSV file that has `time_us` or `value`. Raises InputError for any other."""
    if not os.path.isfile(path):
        raise InputError(f"{'is not a file' if os.path.exists(path) else 'does not exist'}. {ADVICE}", path)
    try:
        table, notes = (_read_csv(path), {}) if path.lower().endswith(TEXT) else _read_parquet(path)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror or error}.", path) from error
    names = set(table.column_names)
    if not names & {"time_us", "value"} or not names & {"item", "metric"}:
        wanted, found = '"item" and "time_us", or "metric" and "value"', ", ".join(table.column_names[:12])
        raise InputError(f"should have the columns {wanted}; it has {found}.", path)
    label, tag, kind = (notes.get(name, b"").decode(errors="replace") for name in (b"label", b"tag", b"kind"))
    conditions = _conditions(notes.get(b"conditions", b"{}"), path)
    return Samples(completed(table, path), label, tag, kind, conditions, not names & {"per", "statistic"})


def is_samples(path: str) -> bool:
    """Whether a file holds samples, and not a profiler's table or a sweep's."""
    if not path.lower().endswith(TEXT):
        return path.lower().endswith(".parquet")
    try:
        header = read_header(path, COLUMNS)
    except (InputError, OSError):
        return False
    return bool(header.find("item", "metric") and header.find("time_us", "value"))


def _read_parquet(path: str) -> tuple[pa.Table, Mapping[bytes, bytes]]:
    with open(path, "rb") as file:
        try:
            parquet = pq.ParquetFile(file)
            return parquet.read(use_threads=False), parquet.metadata.metadata or {}
        except (pa.ArrowInvalid, OSError) as error:
            raise InputError(f"is not a Parquet file, or is damaged. {ADVICE}", path) from error


def _read_csv(path: str) -> pa.Table:
    header = read_header(path, COLUMNS)
    found = {name: own for name in COLUMNS if (own := header.find(name))}
    read = read_columns(header, found.values())
    cells = {name: pc.if_else(pc.equal(read[own].cells, ""), None, read[own].cells) for name, own in found.items()}
    return pa.table(cells | {name: numbers(read[found[name]]) for name in ("time_us", "value") if name in found})


def _is_rate(names: pa.ChunkedArray) -> pa.ChunkedArray:
    distinct = pc.unique(names)
    return pc.is_in(names, distinct.filter(pc.match_substring_regex(distinct, RATE)))


def _or(cells: pa.ChunkedArray, other: pa.ChunkedArray | str) -> pa.ChunkedArray:
    return pc.if_else(pc.equal(cells, ""), other, cells)


def _conditions(note: bytes, path: str) -> dict[str, str]:
    try:
        return {name: str(value) for name, value in from_json(dict, note).items()}
    except ValueError as error:
        raise InputError(f'should have a JSON object as the "conditions" in its metadata ({error}).', path) from error


def _column(table: pa.Table, name: str, path: str) -> pa.ChunkedArray:
    default = pa.scalar(COLUMNS[name])
    if name not in table.column_names or not len(table):
        return pa.repeat(default, len(table))
    try:
        cells = table[name].cast(default.type)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        expected = {pa.float64(): "numbers", pa.bool_(): "true or false"}.get(default.type, "text")
        raise InputError(f'should have {expected} in "{name}"; found {table[name].type}.', path) from error
    if name in ("item", "run") and cells.null_count:
        raise InputError(f'has rows without "{name}".', path)
    return cells.fill_null(default)
