"""What would go wrong on a real chip although the kernel can be scheduled."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from heapq import heappop, heappush
from typing import Any, NamedTuple

from opsweep.predict.model.hardware import Hardware
from opsweep.predict.model.schedule import Schedule
from opsweep.predict.recording import hazards
from opsweep.predict.recording.boxes import NOBODY
from opsweep.predict.recording.program import Program

# A kernel with one of these findings does not fit the chip.
OVER_CAPACITY = "over capacity"
TOO_MANY_CORES = "too many cores"


@dataclass(frozen=True)
class Finding:
    kind: str
    message: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


class Peak(NamedTuple):
    """The most bytes that are live at once in one memory of one core, first reached at the instruction `at`."""

    size_bytes: int
    at: int
    cores: int  # with its twins


def peaks(program: Program, memory: str) -> list[Peak]:
    """One for each core that uses it. A tensor is live from its first write to its last read, in script order."""
    cores = [core for core in program.cores.values() if core.lives[memory]]
    return [Peak(*_most_live(core.lives[memory]), 1 + len(core.twins)) for core in cores]


def _most_live(lives: list[int]) -> tuple[int, int]:
    ending: list[tuple[int, int]] = []  # a heap of what is live, but for the life that ends last
    total = most = at = longest_bytes = 0
    horizon = NOBODY
    items = iter(lives)
    for first, last, size_bytes in zip(items, items, items, strict=True):
        if last < first:
            continue
        if first > horizon:
            total = longest_bytes = size_bytes
            horizon = last
            if ending:
                ending.clear()
        else:
            while ending and ending[0][0] < first:
                total -= heappop(ending)[1]
            total += size_bytes
            if last > horizon:
                (horizon, longest_bytes), (last, size_bytes) = (last, size_bytes), (horizon, longest_bytes)
            heappush(ending, (last, size_bytes))
        if total > most:
            most, at = total, first
    return most, at


def over_capacity(program: Program, hardware: Hardware, by_memory: Mapping[str, list[Peak]]) -> Iterator[Finding]:
    for memory, capacity in hardware.capacity_bytes.items():
        if over := [peak for peak in by_memory[memory] if peak.size_bytes > capacity]:
            worst = max(over, key=lambda peak: peak.size_bytes)
            count = sum(peak.cores for peak in over)
            others = f" (over on {count} cores)" if count > 1 else ""
            yield Finding(
                OVER_CAPACITY,
                f"{memory} needs {_kib(worst.size_bytes)} at {program.describe(worst.at)}, "
                f"but {hardware.name} has {_kib(capacity)}{others}; use smaller tiles or fewer buffers",
            )


def _kib(size_bytes: int) -> str:
    return f"{size_bytes // 1024:,} KiB" if size_bytes % 1024 == 0 else f"{size_bytes:,} bytes"


def misuses(schedule: Schedule) -> Iterator[Finding]:
    """Each is told once for its source lines, by the first instructions that show it."""
    program, ends = schedule.program, schedule.ends
    describe, source = program.describe, program.source
    refills = (
        (write, read, memory)
        for core in program.cores.values()
        for write, read, memory in hazards.writes_after_reads(program, core)
        if ends[write] - schedule.cycles[write] < ends[read] and write not in program.late_fills
    )
    for (write, read, memory), times in _by_lines(program, refills):
        yield Finding(
            "overwritten while being read",
            f"{describe(write)} refills its {memory} buffer before {describe(read)} has read it{times}; "
            "guard it with a flag or use another buffer, or the prediction is too fast",
        )
    for (read, write), times in _by_lines(program, hazards.gm_races(program, ends)):
        yield Finding(
            "race in GM",
            f"{describe(read)} reads what {describe(write)} writes, and neither waits for the other{times}; "
            "order them with a flag, or with set_value and expect_value",
        )
    for (index, problem), times in _by_lines(program, program.bad_shapes.items()):
        yield Finding("mismatched mmad shapes", f"at {source(index)}{times}, {problem}")
    spare = [(index,) for sets, waits in program.flags.values() for index in sets[len(waits) :]]
    for (index,), times in _by_lines(program, spare):
        yield Finding("spare flag", f"nothing waits for the flag that is set at {source(index)}{times}")


def _by_lines(program: Program, cases: Iterable[tuple[Any, ...]]) -> Iterator[tuple[Any, str]]:
    """A case is made of instructions and words. Gives the first of each kind, and how often that occurs."""
    kinds: dict[tuple[str, ...], list[Any]] = {}
    for case in cases:
        kind = tuple([part if isinstance(part, str) else program.source(part) for part in case])
        kinds.setdefault(kind, [case, 0])[1] += 1
    return ((case, f" ({count:,} times)" if count > 1 else "") for case, count in kinds.values())


def too_many_cores(schedule: Schedule) -> Iterator[Finding]:
    """Names mean nothing, so a core counts as cube or vector by what it runs."""
    hardware, named = schedule.hardware, {core for pipe in schedule.program.pipes() for core in pipe.cores if core}
    work = {(operation.engine, operation.pipe.cores) for operation in schedule.counts}
    used = {engine: sum(len(cores) for own, cores in work if own == engine and cores[0]) for engine in hardware.cores}
    over = {f"{engine} ": (used[engine], limit) for engine, limit in hardware.cores.items() if used[engine] > limit}
    for kind, (count, limit) in (over or {"": (len(named), sum(hardware.cores.values()))}).items():
        if count > limit:
            yield Finding(TOO_MANY_CORES, f"the kernel uses {count} {kind}cores, but {hardware.name} has {limit}")
