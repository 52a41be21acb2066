"""One run's analysis: its outcome and any number of named tables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import pandas as pd
import pyarrow as pa

from opsweep.runs.model import Run
from opsweep.runs.outcome import RunOutcome
from opsweep.runs.results import load_result, result_of, save_result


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
    """Save what `work` returns, or, if it raises, the exclusion of the run."""
    save_result(output, result_of(run, Analysis, work))


def read_analysis(run: Run, path: str) -> Analysis:
    return load_result(Analysis, run, path)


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
