"""What would go wrong on a real chip although the kernel can be scheduled."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from heapq import heappop, heappush, merge
from itertools import repeat

from opsweep.predict.buffers import Box, BoxIndex, Buffer, Life, covers
from opsweep.predict.hardware import Hardware
from opsweep.predict.program import CoreLog, Pipe, Program

# A kernel with one of these findings does not fit the chip.
OVER_CAPACITY = "over capacity"
TOO_MANY_CORES = "too many cores"


@dataclass(frozen=True)
class Finding:
    kind: str
    message: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


@dataclass(frozen=True)
class Peak:
    """The most bytes that are live at once in one memory of one core, first reached at instruction `index`."""

    core: str
    memory: str
    size_bytes: int
    index: int


def peaks(core: CoreLog) -> list[Peak]:
    """A buffer is live from its first write to its last read, in script order."""
    by_memory: dict[str, list[Life]] = defaultdict(list)
    for life in core.lives:
        by_memory[life.memory].append(life)
    found = []
    for memory, lives in by_memory.items():
        ending: list[tuple[int, int]] = []
        total = most = at = 0
        for life in lives:
            first = life.first
            while ending and ending[0][0] < first:
                total -= heappop(ending)[1]
            if life.last >= first:
                heappush(ending, (life.last, life.size_bytes))
                total += life.size_bytes
                if total > most:
                    most, at = total, first
        found.append(Peak(core.name, memory, most, at))
    return found


def over_capacity(program: Program, hardware: Hardware, all_peaks: list[Peak]) -> Iterator[Finding]:
    for memory, capacity in hardware.capacity_bytes.items():
        if over := [peak for peak in all_peaks if peak.memory == memory and peak.size_bytes > capacity]:
            worst = max(over, key=lambda peak: peak.size_bytes)
            others = f" (over on {len(over)} cores)" if len(over) > 1 else ""
            yield Finding(
                OVER_CAPACITY,
                f"{memory} needs {_kib(worst.size_bytes)} at {program.describe(worst.index)}, "
                f"but {hardware.name} has {_kib(capacity)}{others}; use smaller tiles or fewer buffers",
            )


def _kib(size_bytes: int) -> str:
    return f"{size_bytes // 1024:,} KiB" if size_bytes % 1024 == 0 else f"{size_bytes:,} bytes"


def overwritten(program: Program, ends: list[int]) -> Iterator[Finding]:
    """One finding for each pair of source lines."""
    counts: Counter[tuple[str, str, str]] = Counter()
    examples: dict[tuple[str, str, str], tuple[int, int]] = {}
    for core in program.cores.values():
        for buffer, write, read in _writes_after_reads(program, core):
            if ends[write] - program.operations[write].cycles < ends[read] and write not in program.late_fills:
                lines = (buffer.memory, program.source(write), program.source(read))
                counts[lines] += 1
                examples.setdefault(lines, (write, read))
    for lines, (write, read) in examples.items():
        yield Finding(
            "overwritten while being read",
            f"{program.describe(write)} refills its {lines[0]} buffer before {program.describe(read)} has read it"
            f"{_times(counts[lines])}; guard it with a flag or use another buffer, or the prediction is too fast",
        )


def _writes_after_reads(program: Program, core: CoreLog) -> Iterator[tuple[Buffer, int, int]]:
    """Each write, with the last read on each pipe of what it replaces."""
    if not core.rewrites:
        return
    boxes: dict[Buffer, BoxIndex] = defaultdict(BoxIndex)
    readers: dict[Buffer, dict[Box, dict[Pipe, int]]] = {buffer: {} for buffer in core.rewrites[1::3]}
    reads = zip(core.reads[0::3], repeat(False), core.reads[1::3], core.reads[2::3])
    writes = zip(core.rewrites[0::3], repeat(True), core.rewrites[1::3], core.rewrites[2::3])
    for index, is_write, buffer, box in merge(reads, writes, key=lambda access: access[0]):
        unreplaced = readers.get(buffer)
        if unreplaced is None:
            continue
        if not is_write:
            if box not in unreplaced:
                unreplaced[box] = {}
                if buffer.parts:
                    boxes[buffer].overlapping(box)
            unreplaced[box][program.operations[index].pipe] = index
            continue
        for other in boxes[buffer].overlapping(box) if buffer.parts else list(unreplaced):
            for read in unreplaced.get(other, {}).values():
                if read != index:
                    yield buffer, index, read
            if other in unreplaced and covers(box, other):
                del unreplaced[other]


def bad_shapes(program: Program) -> Iterator[Finding]:
    counts = Counter((program.source(index), problem) for index, problem in program.bad_shapes.items())
    for (source, problem), count in counts.items():
        yield Finding("mismatched mmad shapes", f"at {source}{_times(count)}, {problem}")


def too_many_cores(hardware: Hardware, engines_by_core: Mapping[str, frozenset[str]]) -> Iterator[Finding]:
    """Names mean nothing, so a core counts as cube or vector by what it runs."""
    named = [engines for core, engines in engines_by_core.items() if core]
    used = {engine: sum(engine in engines for engines in named) for engine in hardware.cores}
    over = {f"{engine} ": (used[engine], limit) for engine, limit in hardware.cores.items() if used[engine] > limit}
    for kind, (count, limit) in (over or {"": (len(named), sum(hardware.cores.values()))}).items():
        if count > limit:
            yield Finding(TOO_MANY_CORES, f"the kernel uses {count} {kind}cores, but {hardware.name} has {limit}")


def spare_sets(program: Program) -> Iterator[Finding]:
    counts = Counter(program.source(index) for sets in program.spare_sets.values() for index in sets)
    for source, count in counts.items():
        yield Finding("spare flag", f"nothing waits for the flag that is set at {source}{_times(count)}")


def _times(count: int) -> str:
    return f" ({count:,} times)" if count > 1 else ""
