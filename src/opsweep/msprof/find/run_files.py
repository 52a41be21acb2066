"""What the locate_op_summary step hands to a run's analysis."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from opsweep.msprof.context import host_of, versions_of
from opsweep.msprof.locate import Capture, locate_captures, unread_files
from opsweep.problems import InputError, Problem
from opsweep.runs.model import Task
from opsweep.runs.outcome import Origin, RunOutcome, stored_origin

NO_TABLES = (
    "no op_summary, kernel_details, OpBasicInfo, memory table or exported database here. "
    "Run `msprof --export=on --output=DIR`."
)


@dataclass(frozen=True)
class RunFiles:
    """A run's captures and, for a sweep, its tiling file. There are no captures if the outcome excludes the run."""

    captures: tuple[Capture, ...] = ()
    tiling: str = ""
    outcome: RunOutcome = field(default_factory=RunOutcome)

    @classmethod
    def of(
        cls, run: str, captures: Sequence[Capture], tiling: str = "", problems: Sequence[Problem] = ()
    ) -> "RunFiles":
        hosts = ", ".join(sorted(set(filter(None, map(host_of, captures)))))
        began = min(filter(None, (capture.started for capture in captures)), default="")
        taken = "{}{}{}{}-{}{}-{}{}T{}{}:{}{}:{}{}".format(*began) if began else ""
        found = (*(problem for capture in captures for problem in capture.problems), *problems)
        origin = stored_origin(run) or Origin(hosts, versions_of(captures), taken)
        return cls(tuple(captures), tiling, RunOutcome(found, origin))


def locate_run(task: Task) -> RunFiles:
    """All captures of a run that needs no tiling file."""
    run = task.run.path
    captures = locate_captures(run)
    if not any(capture.files for capture in captures):
        for problem in unread_files(run):
            raise InputError(problem.message, problem.file)
        raise InputError(NO_TABLES, run)
    return RunFiles.of(run, captures)
