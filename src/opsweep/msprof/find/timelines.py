"""What one capture saw of one device, and which of these are the same tasks saved twice."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from opsweep.msprof.find.devices import Sighting, name_devices
from opsweep.msprof.locate import Capture
from opsweep.msprof.ops import CLOCKS, Launches
from opsweep.msprof.tables.columns import PLACEHOLDER, UNKNOWN_DEVICE
from opsweep.msprof.tables.op_table import Clock
from opsweep.problems import InputError, Problem, plural

LONGEST_US = 1e12
# Exporting the same raw data again moves start times by a microsecond or so.
EXPORT_DRIFT_NS = 20_000
BARE = ["op_name", "start_ns", "duration_ns"]


@dataclass(frozen=True, eq=False)
class Timeline:
    """`frame` has at least one launch, in order of start, with `duration_ns` besides the columns of `Launches`."""

    seen: Sighting
    frame: pd.DataFrame
    clock: Clock

    @property
    def file(self) -> str:
        return self.seen.capture.ops[0].files[0]

    def bare(self) -> "Timeline":
        """Without the wide columns, so that many devices fit in memory together."""
        return replace(self, frame=self.frame[BARE].copy())


@dataclass(frozen=True)
class Devices:
    """A run's timelines, each with the name of its device. `copies` maps those that repeat another to that one."""

    names: dict[Timeline, str]
    copies: dict[Timeline, Timeline]

    @classmethod
    def of(cls, timelines: Sequence[Timeline]) -> "Devices":
        copies = _copies(timelines)
        kept = [timeline for timeline in timelines if timeline not in copies]
        return cls(dict(zip(kept, name_devices([timeline.seen for timeline in kept]), strict=True)), copies)


def split_launches(capture: Capture, launches: Launches) -> tuple[list[Timeline], list[Problem]]:
    """A timeline for each device that ran a kernel. `launches` has `op_name` and `engine`."""
    file, problems = capture.ops[0].files[0], []
    placeholder = launches.frame["engine"] == PLACEHOLDER
    kernels = launches.frame[~placeholder] if placeholder.any() else launches.frame
    timed = kernels["duration_us"].between(0, LONGEST_US)
    if not timed.all():
        if not timed.any():
            raise InputError("no launch has a duration. Export the capture again, with --task-time on.", file)
        message = (
            f"the duration is missing or impossible in {(~timed).sum():,} of {plural(len(timed), 'launch')}, first "
            f"in {kernels['op_name'][~timed].iloc[0]}. These are left out, so totals are too low."
        )
        problems.append(Problem("warning", message, file))
        kernels = kernels[timed]
    kernels = kernels.assign(duration_ns=(kernels["duration_us"] * 1000).round().astype(np.int64))
    timelines, devices = [], kernels["device"].to_numpy()
    for device in pd.unique(devices).tolist():
        frame = kernels.iloc[devices.searchsorted(device) : devices.searchsorted(device, "right")]
        start = frame["start_ns"].to_numpy()
        span = (int(start[0]), int((start + frame["duration_ns"]).max())) if launches.clock != "absent" else None
        timelines.append(Timeline(Sighting.of(capture, device, span), frame, launches.clock))
    return timelines, problems


def _copies(timelines: Sequence[Timeline]) -> dict[Timeline, Timeline]:
    kept: list[Timeline] = []
    copies = {}
    for timeline in sorted(timelines, key=_preference):
        if original := next((other for other in kept if _repeats(timeline, other)), None):
            copies[timeline] = original
        else:
            kept.append(timeline)
    return copies


def _preference(timeline: Timeline) -> tuple[int, int, bool, bool]:
    """Which of two copies counts: the fuller, then one with better stamps, a known device, or msprof's own folder."""
    seen = timeline.seen
    return -len(timeline.frame), CLOCKS.index(timeline.clock), seen.device == UNKNOWN_DEVICE, not seen.capture.started


def _repeats(part: Timeline, whole: Timeline) -> bool:
    """Whether every launch of `part` is in `whole`: the same name and duration, at the same time if that is known."""
    clocks = {part.clock, whole.clock}
    if "absent" in clocks or not part.seen.may_be(whole.seen):
        return False
    if not np.isin(part.frame["duration_ns"].iloc[:50], whole.frame["duration_ns"]).all():
        return False
    left, right = (timeline.frame[BARE].astype({"op_name": "str"}) for timeline in (part, whole))
    matched = pd.merge_asof(
        left,
        right.assign(found=True),
        on="start_ns",
        by=["op_name", "duration_ns"],
        direction="nearest",
        tolerance=None if "rounded" in clocks else EXPORT_DRIFT_NS,
    )
    return bool(matched["found"].notna().all())
