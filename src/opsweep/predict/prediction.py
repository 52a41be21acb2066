"""What a schedule amounts to: the total, each pipe's load, the critical path and the findings."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from opsweep.predict import findings
from opsweep.predict.findings import Finding
from opsweep.predict.hardware import Hardware
from opsweep.predict.program import Operation, Pipe, Program

CRITICAL_STEPS_SHOWN = 8


@dataclass(frozen=True)
class Load:
    """The work of a pipe, or of all instructions with one name. Flags are not work."""

    name: str
    cycles: int
    size_bytes: int | None  # None without moves
    ops: int | None  # None without computations


@dataclass(frozen=True)
class PipeLoad(Load):
    kind: str  # the name without the core
    engines: tuple[str, ...]  # cube, vector or both


@dataclass(frozen=True)
class Step:
    """The instructions of one name and source line that lie on the critical path."""

    source: str
    instruction: str
    count: int
    cycles: int


@dataclass(frozen=True)
class Prediction:
    hardware: Hardware
    instruction_count: int
    total_cycles: int
    pipes: tuple[PipeLoad, ...]  # in the order in which they first finish an instruction
    instructions: tuple[Load, ...]
    critical_path: tuple[Step, ...]  # longest first; their cycles add up to the total
    peak_bytes: dict[str, int]  # by memory, on the core that needs the most
    findings: tuple[Finding, ...]

    def us(self, cycles: int) -> float:
        """Rounded as in mskpp's tables."""
        return round(cycles / self.hardware.clock_mhz, 4)

    @property
    def total_us(self) -> float:
        return self.us(self.total_cycles)

    @property
    def bound(self) -> PipeLoad | None:
        """The busiest pipe."""
        return max(self.pipes, key=lambda pipe: pipe.cycles, default=None)

    @property
    def fits(self) -> bool:
        return all(finding.kind not in (findings.OVER_CAPACITY, findings.TOO_MANY_CORES) for finding in self.findings)

    def __str__(self) -> str:
        lines = [f"Predicted on {self.hardware.name}: {self.total_us} us for {self.instruction_count:,} instructions"]
        if self.bound:
            lines.append(f"Bound by {self.bound.name}, busy {self.bound.cycles / self.total_cycles:.0%} of the time")
        if self.critical_path:
            lines.append("Critical path:")
        lines += [
            f"  {step.cycles / self.total_cycles:4.0%} {self.us(step.cycles):12.4f} us  "
            f"{step.source}  {step.count:,} x {step.instruction}"
            for step in self.critical_path[:CRITICAL_STEPS_SHOWN]
        ]
        if rest := self.critical_path[CRITICAL_STEPS_SHOWN:]:
            cycles = sum(step.cycles for step in rest)
            lines.append(f"  {cycles / self.total_cycles:4.0%} {self.us(cycles):12.4f} us  the rest")
        return "\n".join([*lines, *(f"Warning, {finding}" for finding in self.findings)])


def summarise(program: Program, ends: list[int], hardware: Hardware) -> Prediction:
    counts = Counter(program.operations)
    engines_by_core: dict[str, frozenset[str]] = defaultdict(frozenset)
    by_pipe: dict[Pipe, list[Operation]] = defaultdict(list)
    for operation in counts:
        if not operation.flag:
            by_pipe[operation.pipe].append(operation)
    for pipe in dict.fromkeys(operation.pipe for operation in counts):
        engines_by_core[pipe.core] |= {operation.engine for operation in by_pipe.get(pipe, ())}

    def first_finish(pipe: Pipe) -> tuple[int, int]:
        return next((ends[index], index) for index in pipe.queue if not program.operations[index].flag)

    def work(operations: Iterable[Operation]) -> tuple[int, int | None, int | None]:
        sizes = [op.size_bytes * counts[op] for op in operations if op.size_bytes is not None]
        ops = [op.ops * counts[op] for op in operations if op.ops is not None]
        cycles = sum(op.reported_cycles * counts[op] for op in operations)
        return cycles, sum(sizes) if sizes else None, sum(ops) if ops else None

    pipes = sorted(by_pipe, key=first_finish)
    by_name: dict[str, list[Operation]] = defaultdict(list)
    for pipe in pipes:
        for operation in by_pipe[pipe]:
            by_name[operation.name].append(operation)
    peaks = [peak for core in program.cores.values() for peak in findings.peaks(core)]

    return Prediction(
        hardware=hardware,
        instruction_count=len(ends),
        total_cycles=max(ends, default=0),
        pipes=tuple(
            PipeLoad(pipe.name, *work(by_pipe[pipe]), pipe.kind, tuple(sorted({op.engine for op in by_pipe[pipe]})))
            for pipe in pipes
        ),
        instructions=tuple(Load(name, *work(operations)) for name, operations in by_name.items()),
        critical_path=_critical_path(program, ends),
        peak_bytes={
            memory: max(sizes)
            for memory in hardware.capacity_bytes
            if (sizes := [peak.size_bytes for peak in peaks if peak.memory == memory])
        },
        findings=(
            *findings.over_capacity(program, hardware, peaks),
            *findings.too_many_cores(hardware, engines_by_core),
            *findings.overwritten(program, ends),
            *findings.bad_shapes(program),
            *findings.spare_sets(program),
        ),
    )


def _critical_path(program: Program, ends: list[int]) -> tuple[Step, ...]:
    """Walk back from the last instruction, each time to the one whose end let it start."""
    operations, waits, codes, offsets = program.operations, program.waits, program.codes, program.offsets
    # Code objects are slow to hash, so places are told apart by their id.
    places: dict[tuple[int, int, str, int], list[int]] = defaultdict(list)
    cycle = max(ends, default=0)
    index = ends.index(cycle) if ends else 0
    while cycle:
        operation = operations[index]
        places[id(codes[index]), offsets[index], operation.name, operation.cycles].append(index)
        cycle -= operation.cycles
        for wait in waits[index]:
            if ends[wait] == cycle:
                index = wait
                break
        else:
            queue = operation.pipe.queue
            index = queue[bisect_left(queue, index) - 1]

    counts: Counter[tuple[str, str]] = Counter()
    cycles: Counter[tuple[str, str]] = Counter()
    for (_, _, name, each), indices in places.items():
        step = (program.source(indices[0]), name)
        counts[step] += len(indices)
        cycles[step] += len(indices) * each
    return tuple(Step(*step, counts[step], total) for step, total in cycles.most_common())
