"""What the locate_op_summary step hands to a run's analysis."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from opsweep.campaign.model import Run
from opsweep.campaign.outcome import Origin, Outcome, attempt, stored_origin
from opsweep.campaign.receipt import check_receipt
from opsweep.msprof.locate import Capture, host_of, locate_captures
from opsweep.problems import InputError, Problem


@dataclass(frozen=True)
class Located:
    """A run's captures and, for a sweep, its tiling file. There are no captures if the outcome excludes the run."""

    captures: tuple[Capture, ...] = ()
    tiling: str = ""
    outcome: Outcome = field(default_factory=Outcome)

    @classmethod
    def of(cls, run: str, captures: Sequence[Capture], tiling: str = "", problems: Sequence[Problem] = ()) -> "Located":
        hosts = ", ".join(sorted(set(filter(None, map(host_of, captures)))))
        began = min(filter(None, (capture.started for capture in captures)), default="")
        taken = "{}{}{}{}-{}{}-{}{} {}{}:{}{}".format(*began) if began else ""
        found = (*(problem for capture in captures for problem in capture.problems), *problems)
        return cls(tuple(captures), tiling, Outcome(found, stored_origin(run) or Origin(hosts, taken=taken)))


def locate_any(run: str) -> Located:
    """All captures of a run that needs no tiling file."""
    captures = locate_captures(run)
    if not any(capture.files for capture in captures):
        raise InputError(
            "no op_summary, kernel_details, OpBasicInfo or memory table here. Run `msprof --export=on --output=DIR`.",
            run,
        )
    return Located.of(run, captures)


def locate_run(run: Run, receipts: Sequence[str], locate: Callable[[str], Located]) -> Located:
    """`locate(run.path)`, or the exclusion of a run that could not be measured or has nothing to read."""

    def work() -> Located:
        check_receipt(run, receipts)
        return locate(run.path)

    found = attempt(work, run.path)
    return Located(outcome=Outcome((found,))) if isinstance(found, Problem) else found
