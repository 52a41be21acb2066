"""samples.parquet, which is all that comparisons and histories know of a study: a time per item and run."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from opsweep.problems import InputError
from opsweep.records import StrPath, from_json, replacing
from opsweep.runs.outcome import StudyOutcome

LEVELS = ("total", "part")
REQUIRED = pa.schema({"item": pa.string(), "level": pa.string(), "run": pa.string(), "time_us": pa.float64()})
# Text, and empty where unknown. `taken_at` is ISO 8601, without a zone if the profiler's files name none.
OF_THE_RUN = ("tag", "taken_at", "host")
SCHEMA = pa.schema([*REQUIRED, *((name, pa.string()) for name in OF_THE_RUN)])
ADVICE = "Copy results/STUDY/samples.parquet of a sweep, capture or tflite study there."


@dataclass(frozen=True)
class Samples:
    """`table` has the columns of SCHEMA, and then any that the kind adds. The rest is in the file's metadata.

    `conditions` is what the runs were taken under, by name: the host, each tool's version, each input's hash.
    """

    table: pa.Table
    label: str = ""
    tag: str = ""
    kind: str = ""
    conditions: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, frame: pd.DataFrame, outcome: StudyOutcome, label: str = "", kind: str = "") -> "Samples":
        """From a merge's samples, which need only the REQUIRED columns."""
        table = pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()
        if not len(table):
            table = REQUIRED.empty_table()
        origins = {own.run: own.origin for own in outcome.outcomes}
        codes, runs = pd.factorize(frame["run"])
        for place, name in enumerate(OF_THE_RUN, start=len(REQUIRED)):
            known = [origins[run].sample_cells(outcome.tag)[name] if run in origins else "" for run in runs]
            distinct = pa.array(known, pa.string()).dictionary_encode()
            table = table.add_column(place, name, distinct.take(pa.array(codes)))
        return cls(table, label, outcome.tag, kind, outcome.conditions())


def write_samples(samples: Samples, path: StrPath) -> None:
    notes = {"label": samples.label, "tag": samples.tag, "kind": samples.kind}
    notes["conditions"] = json.dumps(samples.conditions) if samples.conditions else ""
    # Without Arrow's own schema in the file, categories read back as plain text.
    with (
        replacing(path) as partial,
        partial.open("wb") as file,
        pq.ParquetWriter(file, samples.table.schema, store_schema=False) as writer,
    ):
        writer.write_table(samples.table)
        writer.add_key_value_metadata({name: note for name, note in notes.items() if note})


def read_samples(path: str) -> Samples:
    """Any file with the REQUIRED columns serves. Raises InputError for one that does not."""
    if not os.path.isfile(path):
        raise InputError(f"{'is not a file' if os.path.exists(path) else 'does not exist'}. {ADVICE}", path)
    with open(path, "rb") as file:
        try:
            parquet = pq.ParquetFile(file)
            table = parquet.read()
        except (pa.ArrowInvalid, OSError) as error:
            raise InputError(f"is not a Parquet file, or is damaged. {ADVICE}", path) from error
    if missing := [name for name in REQUIRED.names if name not in table.column_names]:
        raise InputError(f"should have the columns {', '.join(REQUIRED.names)}; it lacks {', '.join(missing)}.", path)
    columns = {field.name: _column(table, field, path) for field in SCHEMA}
    columns |= {name: table[name] for name in table.column_names if name not in columns}
    notes: Mapping[bytes, bytes] = parquet.metadata.metadata or {}
    label, tag, kind = (notes.get(name, b"").decode(errors="replace") for name in (b"label", b"tag", b"kind"))
    return Samples(pa.table(columns), label, tag, kind, _conditions(notes.get(b"conditions", b"{}"), path))


def _conditions(note: bytes, path: str) -> dict[str, str]:
    try:
        return {name: str(value) for name, value in from_json(dict, note).items()}
    except ValueError as error:
        raise InputError(f'should have a JSON object as the "conditions" in its metadata ({error}).', path) from error


def _column(table: pa.Table, field: pa.Field, path: str) -> pa.ChunkedArray:
    if field.name not in table.column_names:
        return pa.repeat("", len(table))
    try:
        return table[field.name].cast(field.type)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        expected = "numbers" if field.name == "time_us" else "text"
        raise InputError(f'should have {expected} in "{field.name}"; found {table[field.name].type}.', path) from error
