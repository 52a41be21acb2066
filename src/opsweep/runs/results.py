"""The one form of a per-run result: a frozen dataclass with an `outcome`, whose other fields have defaults.

It is stored as a zip file of JSON. If it has Arrow `tables`, they lie beside the JSON.
"""

import json
import zipfile
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol, TypeVar

from opsweep import records
from opsweep.problems import Problem
from opsweep.runs.model import Run
from opsweep.runs.outcome import RunOutcome, attempt

FIELDS = "fields.json"


class RunResult(Protocol):
    @property
    def outcome(self) -> RunOutcome: ...


R = TypeVar("R", bound=RunResult)


def result_of(run: Run, form: Callable[..., R], work: Callable[[], R]) -> R:
    """What `work` returns or, if it raises, a result of this form that excludes the run."""
    result = attempt(work, run.path)
    return form(outcome=RunOutcome((result,))) if isinstance(result, Problem) else result


def save_result(path: str, result: RunResult) -> None:
    fields = dict(vars(result))
    tables = {name: table for name, table in fields.get("tables", {}).items() if hasattr(table, "schema")}
    if tables:
        del fields["tables"]
    with records.replacing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        archive.writestr(zipfile.ZipInfo(FIELDS), records.to_json(fields))
        for name, table in tables.items():
            archive.writestr(zipfile.ZipInfo(name), _to_bytes(table))


def load_result(form: type[R], run: Run, path: str) -> R:
    """The outcome gets the run's name here, since that can change when another run arrives."""
    with zipfile.ZipFile(path) as archive:
        result: Any = records.convert(json.loads(archive.read(FIELDS)), form)
        tables = {name: _from_bytes(archive.read(name)) for name in archive.namelist() if name != FIELDS}
    outcome = replace(result.outcome, run=run.name, path=run.path)
    return replace(result, outcome=outcome, **({"tables": tables} if tables else {}))


def _to_bytes(table: Any) -> memoryview:
    import pyarrow as pa  # steps without tables don't have it

    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return memoryview(sink.getvalue()).cast("B")


def _from_bytes(data: bytes) -> Any:
    import pyarrow as pa

    return pa.ipc.open_stream(data).read_all()
