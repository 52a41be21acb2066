"""The files of a prediction, with mskpp's names and modes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from opsweep.predict.model.measured import Measurement
from opsweep.predict.model.schedule import Schedule, Scheduler
from opsweep.predict.outputs.metrics import instruction_statistic, pipe_statistic
from opsweep.predict.outputs.pie import pie_page
from opsweep.predict.outputs.trace import write_trace
from opsweep.predict.prediction import Prediction


@dataclass(frozen=True)
class Outcome:
    """A scheduled program."""

    schedule: Schedule
    prediction: Prediction
    measurements: Sequence[Measurement]
    folder: Path  # the Chip's own
    scheduler: Scheduler

    def write_metrics(self) -> None:
        self._create("Pipe_statistic.csv").write_bytes(pipe_statistic(self.prediction, self.measurements).encode())
        self._create("Instruction_statistic.csv").write_bytes(instruction_statistic(self.prediction).encode())
        self._create("instruction_cycle_consumption.html").write_bytes(pie_page(self.prediction).encode())

    def write_trace(self) -> None:
        write_trace(self._create("trace.json"), self.schedule)

    def _create(self, name: str) -> Path:
        (path := self.folder / name).touch(0o600)
        return path


def make_output_folder(parent: Path) -> Path:
    """MSKPP and the time in UTC. Further folders of the same second end in _002, _003 and so on."""
    name = datetime.now(UTC).strftime("MSKPP%Y%m%d%H%M%S")
    for number in count(1):
        folder = parent.absolute() / (name if number == 1 else f"{name}_{number:03}")
        with suppress(FileExistsError):
            folder.mkdir(0o750, parents=True)
            break
    folder.chmod(0o750)
    return folder
