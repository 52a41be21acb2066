from dataclasses import dataclass
from pathlib import Path

import pytest

from opsweep.capture.kind import KIND
from opsweep.memory.merge import write_memory
from opsweep.memory.plots import show_memory
from opsweep.memory.summarise import add_memory
from opsweep.msprof.locate import locate_captures
from opsweep.runs.analysis import Analysis, stack
from opsweep.runs.outcome import RunOutcome
from opsweep.study_page import Page
from opsweep.tables.write import read_result, write_csv


@dataclass
class Results:
    folder: Path
    messages: list

    def peaks(self, *columns):
        return self._rows("memory.csv", columns)

    def allocations(self, *columns):
        return self._rows("allocations.csv", columns)

    def _rows(self, name, columns):
        table = read_result(self.folder / name, ("peak_at_us", "device")).astype(object).fillna("")
        return list(table[list(columns)].itertuples(index=False, name=None))

    @property
    def answer(self):
        names = {"memory": "memory.csv", "memory_curves": "curves.parquet", "allocations": "allocations.csv"}
        files = {name: str(self.folder / file) for name, file in names.items()}
        show_memory(page := Page(files, {"memory_use": str(self.folder / "memory.png")}, "Synthetic"))
        return " ".join(page.sentences)

    @property
    def exported(self):
        return (self.folder / "npu_mem/night/r1.csv").read_text()


@pytest.fixture
def results(tmp_path, tmp_path_factory):
    """Analyses the run in `tmp_path`, as a kind does that has not read the launches itself."""

    def analyse(run=tmp_path):
        analysis = add_memory(Analysis(RunOutcome(run="night/r1")), locate_captures(str(run)))
        assert not analysis.outcome.excluded
        folder = tmp_path_factory.mktemp("results")
        write_memory([analysis], *(str(folder / name) for name in ("memory.csv", "npu_mem", "curves.parquet")))
        columns = KIND.columns("allocations.csv")
        write_csv(stack([analysis], "allocations", columns[1:])[columns], folder / "allocations.csv")
        return Results(folder, [problem.message for problem in analysis.outcome.problems])

    return analyse
