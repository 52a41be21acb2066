"""When a device did nothing: its idle gaps."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from opsweep.capture.device.tasks import Tasks
from opsweep.msprof.database.scan import NULL
from opsweep.msprof.intervals import Times, gaps_ns, stamp_text

# A task that is already in the device's queue usually starts within this time of the end of the one before.
QUEUED_NS = 2_000
# No host takes this long to launch an op, so it was doing something else.
PAUSE_NS = 1_000_000
MAX_GAPS = 100

Steps = Mapping[float, tuple[int, int]]
"""When each step began and ended on the host. An end that is not known is 0."""


class Gaps(NamedTuple):
    """A device's idle stretches, in order. `task` ends each, or is NULL where it ends with the last step that counts.

    `beside` is that task, or else the last before the gap.
    """

    begin: Times
    end: Times
    task: Times
    beside: Times

    @property
    def length(self) -> Times:
        return self.end - self.begin


def find_gaps(tasks: Tasks, steps: Steps) -> Gaps:
    """Between tasks, and where a stretch of chosen steps begins before its first task or ends after its last."""
    if not tasks.placed:
        return Gaps(*np.zeros((4, 0), np.int64))
    stamps, lengths = tasks.column("start_ns"), gaps_ns(tasks.start, tasks.duration)
    # Tasks of the steps that are left out keep the device busy too.
    starts = tasks.timeline.frame["start_ns"].to_numpy()
    reach = np.maximum.accumulate(starts + tasks.timeline.frame["duration_ns"].to_numpy())
    firsts, tails = sorted({0, *tasks.resumes.tolist()}), []
    for first, after in zip(firsts, [*firsts[1:], len(stamps)], strict=True):
        if bounds := steps.get(tasks.step[first]):
            since = reach[tasks.rows[first] - 1] if first or not tasks.from_start else bounds[0]
            lengths[first] = max(0, stamps[first] - max(bounds[0], since))
        row = tasks.rows[after - 1]
        end = starts[row + 1 : row + 2].min(initial=steps.get(tasks.step[after - 1], (0, 0))[1])
        if end > reach[row]:
            tails.append((reach[row], end, NULL, after - 1))
    found = np.flatnonzero(lengths)
    gaps = Gaps(stamps[found] - lengths[found], stamps[found], found, found)
    if not tails:
        return gaps
    ends = np.array(tails).T
    return Gaps(*np.insert(gaps, np.searchsorted(gaps.begin, ends[0]), ends, 1))


def idle_counts(gaps: Gaps) -> dict[str, float]:
    """The number and the time of the gaps that a slow host leaves, and of the pauses."""
    lengths = gaps.length
    short, pauses = lengths[(lengths > QUEUED_NS) & (lengths < PAUSE_NS)], lengths[lengths >= PAUSE_NS]
    counts = {"short_gaps": len(short), "pauses": len(pauses)}
    return counts | {"short_gaps_us": short.sum() / 1000, "pauses_us": pauses.sum() / 1000}


def largest_gaps(tasks: Tasks, gaps: Gaps) -> pd.DataFrame:
    """The longest first, indexed by their place among `gaps`. `start_us` is text, as a float would lose digits."""
    found = np.flatnonzero(gaps.length > QUEUED_NS)
    found = found[np.argsort(-gaps.length[found], kind="stable")[:MAX_GAPS]]
    begin, end, task, beside = (values[found] for values in gaps)
    stamps = tasks.column("start_ns")
    # The task that ended last need not be the one that started last.
    reach = np.maximum.accumulate(stamps + tasks.duration)
    last = np.searchsorted(reach, begin)
    columns = {
        "start_us": list(map(stamp_text, begin)),
        "idle_us": (end - begin) / 1000,
        "after_op": np.where(reach[last] == begin, tasks.names(last), ""),
        "before_op": np.where(task != NULL, tasks.names(task), ""),
        "offset_us": (begin - gaps.begin.min(initial=stamps[0])) / 1000,
        "step": tasks.step[beside],
    }
    return pd.DataFrame(columns, found)
