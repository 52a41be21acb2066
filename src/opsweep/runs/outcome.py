"""What became of each run, and of a study as a whole. The report is written from these."""

import errno
import os
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import TypeVar

from opsweep.config.study import Study
from opsweep.problems import InputError, Problem
from opsweep.records import digest
from opsweep.runs.model import StudyPlan
from opsweep.runs.store import TAKE, read_record

T = TypeVar("T")
SETTINGS_AND_INPUTS = "settings and inputs"

# These pass, so they fail the job rather than being cached as the run's fault.
TRANSIENT = frozenset({errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.ENOMEM, errno.ESTALE, errno.EMFILE})


@dataclass(frozen=True)
class Origin:
    """Where a run's data came from, as far as is known."""

    host: str = ""
    tools: dict[str, str] = field(default_factory=dict)
    taken: str = ""
    label: str = ""
    settings: str = ""
    inputs: dict[str, str] = field(default_factory=dict)

    def sample_cells(self, tag: str) -> dict[str, str]:
        return {"tag": tag, "taken_at": self.taken, "host": self.host}


@dataclass(frozen=True)
class RunOutcome:
    """`run` and `path` are filled in at the merge, since a run's name can change when another arrives."""

    problems: tuple[Problem, ...] = ()
    origin: Origin = field(default_factory=Origin)
    run: str = ""
    path: str = ""

    @property
    def excluded(self) -> bool:
        return any(problem.severity == "excluded" for problem in self.problems)

    def exclude(self, message: str) -> "RunOutcome":
        return replace(self, problems=(*self.problems, Problem("excluded", message, self.path)))


@dataclass(frozen=True)
class StudyOutcome:
    """A study's runs and all its problems. Any `failures` make the invocation exit non-zero, after the report.

    `needs_runs` says that the study's gate wants more runs.
    """

    outcomes: tuple[RunOutcome, ...] = ()
    problems: tuple[Problem, ...] = ()
    failures: tuple[str, ...] = ()
    tag: str = ""
    needs_runs: bool = False

    def label(self, study: Study) -> str:
        """The study's label, and those that its runs were stored with."""
        labels = [study.label, *(outcome.origin.label for outcome in self.outcomes)]
        return "; ".join(dict.fromkeys(filter(None, labels)))

    def conditions(self) -> dict[str, str]:
        """What the used runs were taken under, by name. Where they differ, the values are joined by commas."""
        found: dict[str, set[str]] = {}
        for origin in (outcome.origin for outcome in self.outcomes if not outcome.excluded):
            inputs = {f"input {path}": sha256[:12] for path, sha256 in origin.inputs.items()}
            for name, value in {"host": origin.host, **origin.tools, "settings": origin.settings, **inputs}.items():
                if value and name != SETTINGS_AND_INPUTS:
                    found.setdefault(name, set()).add(value)
        return {name: ", ".join(sorted(values)) for name, values in found.items()}


def study_outcome(planned: StudyPlan, outcomes: Iterable[RunOutcome], findings: Iterable[Problem] = ()) -> StudyOutcome:
    """The problems of the plan, of each run, and the merge's own `findings`. Without a usable run, it fails."""
    outcomes = tuple(outcomes)
    of_runs = [replace(p, run=p.run or outcome.run) for outcome in outcomes for p in outcome.problems]
    problems = (*planned.problems, *of_runs, *findings)
    stored = [os.path.lexists(run.path) for run in planned.runs if run.measurement]
    failures = []
    if (stored or planned.series) and not any(stored):
        failures.append("every measurement failed.")
    elif all(one.excluded for one in outcomes) and any(problem.severity == "excluded" for problem in problems):
        failures.append("every run was left out.")
    return StudyOutcome(outcomes, problems, tuple(failures), planned.tag)


def stored_origin(folder: str) -> Origin | None:
    """The origin of a run that opsweep measured."""
    record = read_record(folder)
    if record is None:
        return None
    # Listed with the tools, so that pooling runs of different binaries or settings gets the same warning.
    tools = record.tools | {SETTINGS_AND_INPUTS: digest(record.settings, record.inputs)[:8]}
    settings = digest({key: value for key, value in record.settings.items() if key not in ("tag", TAKE)})[:8]
    return Origin(record.host, tools, record.started, record.label, settings, record.inputs)


def attempt(work: Callable[[], T], path: str) -> T | Problem:
    """The result of analysing the run at `path`, or the problem that excludes it. No run can stop the others."""
    try:
        return work()
    except InputError as error:
        return Problem("excluded", error.message, error.file or path)
    except MemoryError:
        raise
    except OSError as error:
        if error.errno in TRANSIENT:
            raise
        return Problem("excluded", f"cannot be read: {error.strerror or error}.", str(error.filename or path))
    except Exception as error:
        print(traceback.format_exc())
        return Problem("excluded", f"opsweep failed on this run ({error!r}). Its log has the traceback.", path)
