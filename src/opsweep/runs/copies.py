"""Runs that are no repeats: a copy of another run, or another rank of the same job.

Counted as repeats, they agree far better than repeats do, and any difference from them then looks certain.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from opsweep.runs.analysis import Analysis

# Two runs don't agree by chance on this many different noisy times.
COPY_TIMES = 20


@dataclass(frozen=True)
class Evidence:
    """What a kind knows of a run that sets it apart from a true repeat. Whatever is not known stays empty.

    `times` are measured values in a fixed order, and `enough` different ones among them rule out chance. `span_ns` runs
    from the first launch to the end of the last, by the machine's clock. `devices` names the devices or ranks. `job` is
    something that only the ranks of one job share, such as the tiling file that was written while they ran.
    """

    times: ArrayLike = ()
    span_ns: tuple[int, int] | None = None
    devices: frozenset[str] = frozenset()
    job: str = ""
    enough: int = COPY_TIMES


def independent(
    analyses: Sequence[Analysis], evidence_of: Callable[[Analysis], Evidence], keep_a_rank: bool = True
) -> list[Analysis]:
    """The analyses, with copies and further ranks excluded. `evidence_of` sees only runs that are not excluded yet."""
    evidence = {one.outcome.run: evidence_of(one) for one in analyses if not one.outcome.excluded}
    reasons = dependent(evidence, keep_a_rank)
    return [one.exclude(reasons[one.outcome.run]) if one.outcome.run in reasons else one for one in analyses]


def dependent(evidence: Mapping[str, Evidence], keep_a_rank: bool = True) -> dict[str, str]:
    """Why each run that must not count is left out, by its name.

    The first rank of a job stands for it, unless `keep_a_rank` is off because one rank alone would give wrong times.
    """
    reasons = {
        copy: f"has exactly the times of {original}, so it is a copy and not a repeat. Remove it."
        for copy, original in copies(evidence)
    }
    for first, *others in _jobs({run: own for run, own in evidence.items() if run not in reasons}):
        pairs = [(other, first) for other in others] + ([] if keep_a_rank else [(first, others[0])])
        for run, other in pairs:
            reasons[run] = (
                f"it ran at the same time as {other}, on other devices, so these are ranks of one run and not repeats. "
                'Point "runs" at the folder that holds them all.'
            )
    return reasons


def copies(evidence: Mapping[str, Evidence]) -> Iterator[tuple[str, str]]:
    """Each copy and its original, which has the shorter name: `r1.csv`, and not `r1 - Copy.csv`."""
    originals: dict[tuple[int, tuple[int, int] | None], str] = {}
    for run in sorted(evidence, key=len):
        own = evidence[run]
        times = np.asarray(own.times, dtype=float)
        # Enough times tell even a copy whose stamps a spreadsheet has rounded. A few need the stamps as well.
        telling = len(np.unique(times)) >= own.enough
        if telling or (own.span_ns and len(times)):
            original = originals.setdefault((hash(times.tobytes()), None if telling else own.span_ns), run)
            if original != run:
                yield run, original


def _jobs(evidence: Mapping[str, Evidence]) -> Iterator[list[str]]:
    """The groups of runs that were under way together, each on devices of its own."""
    placed = {run: own for run, own in evidence.items() if own.devices}
    groups: dict[str | int, list[str]] = {}
    for run, own in placed.items():
        if own.job:
            groups.setdefault(own.job, []).append(run)
    group, end = 0, None
    for span, run in sorted((own.span_ns, run) for run, own in placed.items() if own.span_ns and not own.job):
        if end is None or span[0] >= end:
            group, end = group + 1, span[1]
        end = max(end, span[1])
        groups.setdefault(group, []).append(run)
    for runs in groups.values():
        devices = [device for run in runs for device in placed[run].devices]
        if len(runs) > 1 and len(set(devices)) == len(devices):
            yield sorted(runs, key=lambda run: sorted((len(device), device) for device in placed[run].devices))
