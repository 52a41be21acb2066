"""One run's analysis in one cache file: its outcome and any number of named tables."""

import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd
import pyarrow as pa

from opsweep import records
from opsweep.problems import Problem
from opsweep.runs.model import Run
from opsweep.runs.outcome import RunOutcome, attempt

OUTCOME = "outcome.json"


@dataclass(frozen=True)
class Analysis:
    """Tables stay in Arrow, so that a thousand runs are read and stacked without a frame for each."""

    outcome: RunOutcome
    tables: dict[str, pa.Table] = field(default_factory=dict)

    @classmethod
    def of(cls, outcome: RunOutcome, **frames: pd.DataFrame) -> "Analysis":
        tables = {name: pa.Table.from_pandas(frame, preserve_index=False) for name, frame in frames.items()}
        return cls(outcome, {name: table.replace_schema_metadata() for name, table in tables.items()})

    def frame(self, name: str) -> pd.DataFrame:
        return self.tables[name].to_pandas()

    def exclude(self, message: str) -> "Analysis":
        return Analysis(self.outcome.exclude(message))


def analyse(run: Run, work: Callable[[], Analysis], output: str) -> None:
    """Cache what `work` returns, or, if it raises, the exclusion of the run."""
    result = attempt(work, run.path)
    analysis = Analysis(RunOutcome((result,))) if isinstance(result, Problem) else result
    for problem in analysis.outcome.problems:
        print(f"{problem.severity}: {problem}")
    with records.replacing(output) as partial, zipfile.ZipFile(partial, "w") as archive:
        archive.writestr(zipfile.ZipInfo(OUTCOME), records.to_json(analysis.outcome))
        for name, table in analysis.tables.items():
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, table.schema) as writer:
                writer.write_table(table)
            archive.writestr(zipfile.ZipInfo(name), memoryview(sink.getvalue()).cast("B"))


def read_analysis(run: Run, path: str) -> Analysis:
    with zipfile.ZipFile(path) as archive:
        outcome = records.from_json(RunOutcome, archive.read(OUTCOME))
        names = [name for name in archive.namelist() if name != OUTCOME]
        tables = {name: pa.ipc.open_stream(archive.read(name)).read_all() for name in names}
    return Analysis(replace(outcome, run=run.name, path=run.path), tables)


def read_analyses(runs: Sequence[Run], paths: Sequence[str]) -> list[Analysis]:
    return [read_analysis(run, path) for run, path in zip(runs, paths, strict=True)]


def stack(analyses: Sequence[Analysis], name: str, columns: Sequence[str] = ()) -> pd.DataFrame:
    """One table of all runs that are not excluded, behind a `run` column. If none has it: an empty one of `columns`."""
    tables = [
        table.add_column(0, "run", pa.repeat(analysis.outcome.run, len(table)))
        for analysis in analyses
        if not analysis.outcome.excluded and (table := analysis.tables.get(name)) is not None and len(table)
    ]
    if not tables:
        return pd.DataFrame(columns=["run", *columns])
    return pa.concat_tables(tables, promote_options="permissive").to_pandas()
