"""What a schedule amounts to: the total, each pipe's load, the critical path and the findings."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from opsweep.predict.model import findings
from opsweep.predict.model.findings import Finding
from opsweep.predict.model.hardware import Hardware
from opsweep.predict.model.schedule import Schedule
from opsweep.predict.recording.operations import Operation, Pipe

CRITICAL_STEPS_SHOWN = 8
LAUNCH = ("calibration", "LAUNCH")  # in place of a source line and an instruction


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
    assumptions: tuple[str, ...] = ()  # the costs that rest on no measurement
    l2_hit_ratio: float | None = None  # of the bytes loaded from GM, or the ratio that was set; None without loads
    bus_utilisation: float | None = None  # this and the next only where the cache is modelled
    warm_cycles: int | None = None  # the total if all data is in L2 from the start, and stays there

    def us(self, cycles: float) -> float:
        """Rounded as in mskpp's tables."""
        return round(cycles / self.hardware.clock_mhz, 4)

    @property
    def total_us(self) -> float:
        return self.us(self.total_cycles)

    @property
    def warm_us(self) -> float | None:
        return None if self.warm_cycles is None else self.us(self.warm_cycles)

    @property
    def bound(self) -> PipeLoad | None:
        """The busiest pipe."""
        return max(self.pipes, key=lambda pipe: pipe.cycles, default=None)

    @property
    def fits(self) -> bool:
        return all(finding.kind not in (findings.OVER_CAPACITY, findings.TOO_MANY_CORES) for finding in self.findings)

    @property
    def memory_note(self) -> str:
        if self.l2_hit_ratio is None:
            return ""
        if self.bus_utilisation is None:
            return f"The L2 hit ratio is set to {self.l2_hit_ratio:g}."
        return f"L2 serves {self.l2_hit_ratio:.0%} of the loads, and the bus is {self.bus_utilisation:.0%} busy."

    def __str__(self) -> str:
        lines = [f"Predicted on {self.hardware.name}: {self.total_us} us for {self.instruction_count:,} instructions"]
        if self.hardware.calibrated:
            lines.append(f"Calibrated to {self.hardware.calibrated}")
        if self.bound:
            lines.append(f"Bound by {self.bound.name}, busy {self.bound.cycles / self.total_cycles:.0%} of the time")
        if self.memory_note:
            lines.append(self.memory_note)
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
        lines += [f"Assumed: {assumption}" for assumption in self.assumptions]
        return "\n".join([*lines, *(f"Warning, {finding}" for finding in self.findings)])


def summarise(schedule: Schedule) -> Prediction:
    program, hardware, ends, counts = schedule.program, schedule.hardware, schedule.ends, schedule.counts
    factor, total_cycles = program.factor, schedule.total_cycles
    by_pipe: dict[Pipe, list[Operation]] = defaultdict(list)
    for operation in counts:
        by_pipe[operation.pipe].append(operation)

    def first_finish(pipe: Pipe) -> tuple[int, int]:
        return next((ends[index], index) for index in pipe.queue if not program.operations[index].flag)

    def work(operations: list[Operation]) -> tuple[int, int | None, int | None]:
        sizes = [op.size_bytes * counts[op] for op in operations if op.size_bytes is not None]
        ops = [op.ops * counts[op] for op in operations if op.ops is not None]
        cycles = sum(schedule.busy_cycles[op] for op in operations)
        return (
            round(cycles * factor),
            round(sum(sizes) * factor) if sizes else None,
            round(sum(ops) * factor) if ops else None,
        )

    pipes: list[PipeLoad] = []
    by_name: dict[str, list[Operation]] = defaultdict(list)
    for pipe in sorted(by_pipe, key=first_finish):
        operations = by_pipe[pipe]
        load, engines = work(operations), tuple(sorted({op.engine for op in operations}))
        pipes += [PipeLoad(name, *load, pipe.kind, engines) for name in pipe.names]
        for operation in operations * len(pipe.cores):
            by_name[operation.name].append(operation)
    peaks = {memory: findings.peaks(program, memory) for memory in hardware.capacity_bytes}
    fixed_ratio = hardware.cache_hit_ratio if program.cache_hit_ratio is None else program.cache_hit_ratio
    part = f"the recorded {100 / factor:.3g}% of the work, which is all that the trace shows, stands for the whole"
    assumptions = [hardware.assumed, *(op.assumption for op in counts), part if factor != 1 else ""]
    return Prediction(
        hardware=hardware,
        instruction_count=round(factor * sum(len(pipe.queue) * len(pipe.cores) for pipe in program.pipes())),
        total_cycles=total_cycles,
        pipes=tuple(pipes),
        instructions=tuple(Load(name, *work(operations)) for name, operations in by_name.items()),
        critical_path=_steps(schedule),
        peak_bytes={memory: max(own).size_bytes for memory, own in peaks.items() if own},
        findings=(
            *findings.over_capacity(program, hardware, peaks),
            *findings.too_many_cores(schedule),
            *findings.misuses(schedule),
        ),
        assumptions=tuple(filter(None, dict.fromkeys(assumptions))),
        l2_hit_ratio=fixed_ratio if schedule.l2_hit_ratio is None else schedule.l2_hit_ratio,
        bus_utilisation=None if schedule.bus_cycles is None else round(schedule.bus_cycles * factor / total_cycles, 4),
    )


def _steps(schedule: Schedule) -> tuple[Step, ...]:
    program, launch_cycles = schedule.program, schedule.hardware.launch_cycles
    codes, offsets, operations = program.codes, program.offsets, program.operations
    alike = defaultdict(list)
    for index in schedule.critical_path():
        alike[id(codes[index]), offsets[index], operations[index]].append(index)  # code objects are slow to hash
    counts: Counter[tuple[str, str]] = Counter()
    cycles: Counter[tuple[str, str]] = Counter()
    for (_, _, operation), indices in alike.items():
        step = (program.source(indices[0]), operation.name)
        counts[step] += round(len(indices) * program.factor)
        cycles[step] += round(sum(map(schedule.cycles.__getitem__, indices)) * program.factor)
    if launch_cycles and alike:
        counts[LAUNCH], cycles[LAUNCH] = 1, launch_cycles
    return tuple(Step(*step, counts[step], total) for step, total in cycles.most_common())
