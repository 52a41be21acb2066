"""Give up on a measurement that cannot work, instead of trying every repeat and batch of it.

The attempts of one trial are in separate jobs, perhaps on several nodes, so they meet in a file beside the runs.
"""

import json
import re
from pathlib import Path

from opsweep.runs.model import Run

PATIENCE = 2


def given_up(run: Run) -> bool:
    """Whether the trial's last attempts all failed alike and none has succeeded."""
    causes = _causes(run)
    alike = {re.sub(r"\d+", "", cause) for cause in causes[-PATIENCE:]}  # ranks, ports and times differ
    return len(causes) >= PATIENCE and all(causes) and len(alike) == 1


def note_attempt(run: Run, cause: str) -> None:
    """`cause` is empty for a success."""
    if run.measurement and run.measurement.trial:
        with _log(run).open("a" if _causes(run) else "w", encoding="ascii") as log:
            log.write(json.dumps([run.measurement.trial, cause]) + "\n")


def _causes(run: Run) -> list[str]:
    if not (run.measurement and run.measurement.trial and _log(run).exists()):
        return []
    lines = _log(run).read_text(encoding="ascii").split("\n")[:-1]
    return [cause for trial, cause in map(json.loads, lines) if trial == run.measurement.trial]


def _log(run: Run) -> Path:
    assert run.measurement is not None
    return Path(run.path).parent / ".partial" / f"{run.measurement.trial.partition('-')[0]}.trial"
