"""Read and check one side's samples.parquet."""

import os
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from opsweep.compare.planning import Source
from opsweep.problems import InputError, Problem
from opsweep.runs.outcome import attempt

LEVELS = ("total", "part")
SCHEMA = pa.schema({"item": pa.string(), "level": pa.string(), "run": pa.string(), "time_us": pa.float64()})
ADVICE = "Copy results/STUDY/samples.parquet of a sweep, capture or tflite study there."


@dataclass(frozen=True)
class Side:
    """`samples` has the columns of SCHEMA. It is empty if there is a `fault`, which says why."""

    source: Source
    samples: pd.DataFrame
    runs: tuple[str, ...] = ()
    label: str = ""
    fault: str = ""


def read_side(source: Source) -> Side:
    """A side that cannot be used stops nothing: the report names its fault."""
    side = attempt(lambda: _read(source), source.path)
    if isinstance(side, Problem):
        return Side(source, SCHEMA.empty_table().to_pandas(), label=source.label, fault=side.message)
    return side


def _read(source: Source) -> Side:
    table, label = _read_table(source.path)
    for name in ("item", "level", "run"):
        if table[name].null_count:
            raise InputError(f'has rows without "{name}".')
    samples = table.to_pandas().dropna(subset="time_us")
    if samples.empty:
        raise InputError("has no usable runs.")
    if unknown := sorted(set(samples["level"].unique()) - set(LEVELS)):
        raise InputError(f'has the level "{unknown[0][:40]}", where total or part is expected.')
    impossible = samples[~samples["time_us"].between(0, np.inf, inclusive="left")]
    if not impossible.empty:
        item, _, run, time_us = impossible.iloc[0]
        raise InputError(f'has an impossible time, {time_us:g}, for "{item[:80]}" in run "{run[:80]}".')
    return Side(source, samples, tuple(samples["run"].unique()), source.label or label)


def _read_table(path: str) -> tuple[pa.Table, str]:
    """The four columns, and the `label` in the file's metadata."""
    if not os.path.isfile(path):
        raise InputError(f"{'is not a file' if os.path.exists(path) else 'does not exist'}. {ADVICE}")
    with open(path, "rb") as file:
        try:
            parquet = pq.ParquetFile(file)
            if missing := [name for name in SCHEMA.names if name not in parquet.schema_arrow.names]:
                raise InputError(f"should have the columns {', '.join(SCHEMA.names)}; it lacks {', '.join(missing)}.")
            table = parquet.read(SCHEMA.names)
        except (pa.ArrowInvalid, OSError) as error:
            print(error)
            raise InputError(f"is not a Parquet file, or is damaged. {ADVICE}") from error
    columns = []
    for field in SCHEMA:
        try:
            columns.append(table[field.name].cast(field.type))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            expected = "numbers" if field.name == "time_us" else "text"
            raise InputError(f'should have {expected} in "{field.name}"; found {table[field.name].type}.') from error
    label = (parquet.metadata.metadata or {}).get(b"label", b"")
    return pa.table(columns, SCHEMA), label.decode(errors="replace")
