"""Tell from what they ran, where and when, which captures are ranks of one job and which are of one program."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import combinations

import pandas as pd

from opsweep.capture.device.collectives import classify
from opsweep.msprof.find.devices import Sighting
from opsweep.msprof.find.timelines import Devices, Timeline, split_launches
from opsweep.msprof.locate import Capture
from opsweep.msprof.ops import read_launches
from opsweep.msprof.tables.columns import NOT_STATED, UNKNOWN_DEVICE
from opsweep.problems import Problem
from opsweep.runs.outcome import attempt

SERIAL = re.compile(r"(_+\d+)+$")
# Repeats share this much of their launches by op, and by op and shapes, some of which may depend on the data.
SAME_OPS, SAME_SHAPES = 0.8, 0.5
# Where no shapes were recorded, only the times show that the sizes differ.
OTHER_SIZE = 2.0
# How far apart a job's ranks may be. Those whose names say that they are ranks may be on hosts whose clocks differ.
TOGETHER_S, NAMED_TOGETHER_S = 10, 600


@dataclass(frozen=True)
class Program:
    """How often each op was launched with each input shapes, less the collectives, and how long a launch takes."""

    launches: Counter[tuple[str, str]] = field(default_factory=Counter)
    typical_us: float = 0.0
    main_op: str = ""

    @classmethod
    def of_ranks(cls, ranks: Sequence["Program"]) -> "Program":
        busiest = max(ranks, key=lambda rank: rank.launches.total())
        return cls(sum((rank.launches for rank in ranks), Counter()), busiest.typical_us, busiest.main_op)

    def is_like(self, other: "Program") -> bool:
        if not (self.launches and other.launches):
            return self.launches == other.launches
        shaped = any(shapes != NOT_STATED for _, shapes in self.launches)
        slow, fast = sorted((self.typical_us, other.typical_us), reverse=True)
        return (shaped or slow <= OTHER_SIZE * fast) and self._is_in(other) and other._is_in(self)

    def _is_in(self, other: "Program") -> bool:
        ops, total = {op for op, _ in other.launches}, self.launches.total()
        by_op = sum(count for (op, _), count in self.launches.items() if op in ops)
        by_shapes = sum(count for key, count in self.launches.items() if key in other.launches)
        return by_op >= SAME_OPS * total and by_shapes >= SAME_SHAPES * total


@dataclass(frozen=True, eq=False)
class Process:
    """What is kept of a capture. `program` is None if its op table is missing or was not read."""

    capture: Capture
    devices: tuple[Sighting, ...]
    program: Program | None = None
    communicates: bool = False

    @classmethod
    def of(cls, capture: Capture, read: bool) -> "Process":
        device = UNKNOWN_DEVICE if capture.device is None else capture.device
        unseen = (Sighting.of(capture, device, None),)
        timelines = _timelines(capture) if read else None
        if timelines is None:
            return cls(capture, unseen, Program() if capture.others and not capture.is_process else None)
        programs, communicates = [], False
        for timeline in timelines:
            collective, fused, _ = classify(timeline)
            programs.append(_program(timeline.frame if collective.all() else timeline.frame[~collective]))
            communicates |= bool(collective.any() or fused.any())
        seen = tuple(timeline.seen for timeline in timelines) or unseen
        return cls(capture, seen, Program.of_ranks(programs or [Program()]), communicates)

    def is_fellow_rank(self, other: "Process") -> bool:
        named = None not in (self.capture.rank, other.capture.rank)
        apart_s = self._apart_s(other)
        pairs = [(own, theirs) for own in self.devices for theirs in other.devices if own.may_be(theirs)]
        # Two processes that say nothing of their devices still can't have had the same one at once.
        unstated = all(UNKNOWN_DEVICE in (own.device, theirs.device) for own, theirs in pairs)
        distinct = not pairs or (unstated and not named and bool(self.capture.started and other.capture.started))
        related = self.program is None or other.program is None or (self.communicates and other.communicates)
        related = named or related or bool(self.program and other.program and self.program.is_like(other.program))
        return distinct and related and apart_s <= (NAMED_TOGETHER_S if named else TOGETHER_S)

    def repeats(self, other: "Process") -> bool:
        """Whether this is only another form of the other's tasks, such as the kernel_details.csv of a PROF folder."""
        if not (self.program and other.program) or self.capture.ops[:1] == other.capture.ops[:1] == ():
            return False
        if {s.table for s in self.capture.ops} == {s.table for s in other.capture.ops} or self._apart_s(other) > 0:
            return False
        own, theirs = _timelines(self.capture) or [], _timelines(other.capture) or []
        order = sorted((own, theirs), key=lambda timelines: timelines[0].file if timelines else "")
        copies = Devices.of([*order[0], *order[1]]).copies
        return bool(own) and all(timeline in copies for timeline in own)

    def _apart_s(self, other: "Process") -> float:
        """By the launches or by the folders' names, whichever puts them nearer. 0 if neither is known."""
        spans = [(own.span_ns, theirs.span_ns) for own in self.devices for theirs in other.devices]
        gaps = [max(0, max(a[0], b[0]) - min(a[1], b[1])) / 1e9 for a, b in spans if a and b]
        with suppress(ValueError):
            first, second = (datetime.strptime(one.capture.started, "%Y%m%d%H%M%S") for one in (self, other))
            gaps.append(abs((first - second).total_seconds()))
        return min(gaps, default=0)


def is_one_job(processes: Sequence[Process]) -> bool:
    return all(one.is_fellow_rank(other) for one, other in combinations(processes, 2))


def _timelines(capture: Capture) -> list[Timeline] | None:
    def read() -> list[Timeline]:
        return split_launches(capture, read_launches(capture, ("op_name", "op_type", "engine", "input_shapes")))[0]

    timelines = attempt(read, capture.folder) if capture.ops else None
    return None if isinstance(timelines, Problem) else timelines


def _program(frame: pd.DataFrame) -> Program:
    """Ops go by their type where there is one, as some names hold a serial number."""
    sums = frame.groupby(["op_name", "op_type", "input_shapes"], observed=True)["duration_us"].agg(["size", "sum"])
    launches: Counter[tuple[str, str]] = Counter()
    times: Counter[str] = Counter()
    for (name, kind, shapes), count, time_us in sums.itertuples(name=None):
        op = SERIAL.sub("", name) if kind in (NOT_STATED, "") else kind
        launches[op, shapes or NOT_STATED] += count
        times[op] += time_us
    return Program(launches, float(frame["duration_us"].median()), times.most_common(1)[0][0])
