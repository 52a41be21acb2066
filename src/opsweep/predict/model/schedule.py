"""When each instruction ends. A pipe runs its queue in order, each instruction as soon as its waits have ended."""

from __future__ import annotations

from bisect import bisect_left, bisect_right, insort
from collections import Counter, defaultdict
from dataclasses import dataclass
from heapq import heappop, heappush

from opsweep.predict.errors import DeadlockError
from opsweep.predict.model.hardware import Hardware
from opsweep.predict.model.lines import Cells, cells_of
from opsweep.predict.model.memory import Memory
from opsweep.predict.model.timing import price
from opsweep.predict.recording.boxes import NOBODY
from opsweep.predict.recording.operand import Operand
from opsweep.predict.recording.operations import Operation, Pipe
from opsweep.predict.recording.program import UNTAGGED, Program

MAX_STUCK_SHOWN = 24


@dataclass(frozen=True)
class Schedule:
    """A program as it runs on one chip. The lists have an item for each instruction."""

    program: Program
    hardware: Hardware
    total_cycles: int  # of the whole kernel, if only a part is recorded
    ends: list[int]
    cycles: list[int]  # for which it holds its pipe
    counts: Counter[Operation]  # this and the next leave flags out
    busy_cycles: dict[Operation, int]  # as they are reported
    l2_hit_ratio: float | None  # of the bytes loaded from GM; this and the next only where the cache is modelled
    bus_cycles: float | None

    def critical_path(self) -> list[int]:
        """Walk back from the last instruction, each time to the one whose end let it start."""
        ends, cycles, operations, waits = self.ends, self.cycles, self.program.operations, self.program.waits
        if not ends:
            return []
        index = min((pipe.queue[-1] for pipe in self.program.pipes()), key=lambda last: (-ends[last], last))
        path, cycle, start = list[int](), ends[index], self.hardware.launch_cycles
        place = 0  # the instruction's in its pipe's queue, or 0 if that is not known
        while True:  # Python 3.11 only specialises a running loop that has no condition
            if cycle <= start:
                return path
            path.append(index)
            cycle -= cycles[index]
            for wait in waits[index]:
                if ends[wait] == cycle:
                    index, place = wait, 0
                    break
            else:
                queue = operations[index].pipe.queue
                place = (place or bisect_left(queue, index)) - 1
                index = queue[place]


class _Tags:
    """The tags that tensors have had, as far as the moves that set them are scheduled."""

    def __init__(self) -> None:
        self._changes: dict[Operand, list[tuple[int, int, int]]] = defaultdict(list)  # (cycle, move, tag)
        self._by_tag: dict[tuple[Operand, int], list[tuple[int, int]]] = defaultdict(list)  # (cycle, move)

    def set(self, tensor: Operand, tag: int, cycle: int, move: int) -> None:
        insort(self._changes[tensor], (cycle, move, tag))
        insort(self._by_tag[tensor, tag], (cycle, move))

    def earliest(self, gated: dict[int, Pipe], wanted: dict[int, tuple[Operand, int]]) -> tuple[int, ...] | None:
        """Of the moves that expect a tag, the first that can start: the cycle, the tag's setter, and the move."""
        chances = ((self._first_chance(*wanted[index], pipe.cycle), index) for index, pipe in gated.items())
        return min(((*chance, index) for chance, index in chances if chance), default=None)

    def _first_chance(self, tensor: Operand, tag: int, cycle: int) -> tuple[int, int] | None:
        """The first cycle from `cycle` on at which the tensor has the tag, and the move that set it."""
        changes = self._changes[tensor]
        past = bisect_right(changes, cycle, key=lambda change: change[0])
        _, move, current = changes[past - 1] if past else (0, NOBODY, UNTAGGED)
        if current == tag:
            return cycle, move
        chances = self._by_tag[tensor, tag]
        following = bisect_right(chances, cycle, key=lambda chance: chance[0])
        return chances[following] if following < len(chances) else None


class Scheduler:
    """Times a program whose script has ended, on one chip or on many."""

    def __init__(self, program: Program) -> None:
        program.link()
        self._program = program
        self._counts = Counter({own: count for own, count in Counter(program.operations).items() if not own.flag})
        self._cells = cells_of(program) if any(own.gm_path for own in self._counts) else Cells()

    def schedule(self, hardware: Hardware) -> Schedule:
        """Raises DeadlockError if some instructions can never start."""
        program, counts = self._program, self._counts
        ends, memory = self._run(hardware, False)
        program.epoch.scheduled = True
        program.tag_waits.clear()  # they have become plain waits, so the moves keep this order on any other chip
        cycles = [operation.cycles for operation in program.operations]
        busy = {own: (own.cycles - own.unreported_cycles) * count for own, count in counts.items()}
        for index, taken in memory.cycles.items():
            busy[program.operations[index]] += taken - cycles[index]
            cycles[index] = taken
        return Schedule(
            program, hardware, self._total(hardware, ends), ends, cycles, counts, busy, *memory.figures(counts)
        )

    def total_cycles(self, hardware: Hardware, warm: bool = False) -> int:
        """The total under other conditions."""
        return self._total(hardware, self._run(hardware, warm)[0])

    def _total(self, hardware: Hardware, ends: list[int]) -> int:
        program, launch = self._program, hardware.launch_cycles
        recorded = [ends[pipe.queue[-1]] - launch for pipe in program.pipes()]
        return launch + round(max(recorded) * program.factor) if recorded else 0

    def _run(self, hardware: Hardware, warm: bool) -> tuple[list[int], Memory]:
        program, memory = self._program, Memory(self._cells, hardware)
        price(self._counts, hardware, warm)
        for pipe in program.pipes():
            pipe.position, pipe.cycle = 0, hardware.launch_cycles
        moves = [operation for operation in self._counts if operation.hit_cycles]
        if program.in_script_order and (not moves or memory.never_matters(moves)):
            return _run_in_script_order(program), memory
        return _run_pipes(program, memory), memory


def _run_in_script_order(program: Program) -> list[int]:
    """The quick way, if no instruction waits for a later one and each one's time is known beforehand."""
    ends: list[int] = []
    for operation, waits in zip(program.operations, program.waits, strict=True):
        pipe = operation.pipe
        cycle = pipe.cycle
        if waits:
            for wait in waits:
                if ends[wait] > cycle:
                    cycle = ends[wait]
        pipe.cycle = cycle = cycle + operation.cycles
        ends.append(cycle)
    return ends


def _run_pipes(program: Program, memory: Memory) -> list[int]:
    """Pipes are not stepped through time together: each runs as far as it can, and is taken up again when the
    instruction that stopped it has an end. Only moves through the cache and moves that expect a tag depend on the order
    of events. These are let through one at a time, the earliest first, when nothing else can run.
    """
    operations, waits, tag_sets = program.operations, program.waits, program.tag_sets
    ends = [0] * (len(operations) + 1)  # 0 until scheduled; the extra one is NOBODY's
    runnable = program.pipes()
    stopped_by: dict[int, list[Pipe]] = {}
    tags, tag_waits = _Tags(), program.tag_waits.copy()
    gated: dict[int, Pipe] = {}
    moves: list[tuple[int, int, Pipe]] = []  # a heap, by the cycle at which they start

    while True:
        if runnable:
            pipe = runnable.pop()
            position, cycle = pipe.position, pipe.cycle
        elif gated and (chance := tags.earliest(gated, tag_waits)) and not (moves and moves[0][0] < chance[0]):
            _, setter, index = chance
            if setter != NOBODY:
                waits[index] += (setter,)
            del tag_waits[index]
            runnable.append(gated.pop(index))
            continue
        elif moves:
            cycle, index, pipe = heappop(moves)
            ends[index] = cycle = memory.move(index, operations[index], cycle)
            position = pipe.position + 1
            if index in stopped_by:
                runnable += stopped_by.pop(index)
            if tag_sets and index in tag_sets:
                tags.set(*tag_sets[index], cycle, index)
        else:
            break
        queue = pipe.queue
        while position < len(queue):
            index = queue[position]
            for wait in waits[index]:
                end = ends[wait]
                if end > cycle:
                    cycle = end
                elif not end:
                    stopped_by.setdefault(wait, []).append(pipe)
                    break
            else:
                operation = operations[index]
                if tag_waits and index in tag_waits:
                    gated[index] = pipe
                elif operation.hit_cycles:
                    heappush(moves, (cycle, index, pipe))
                else:
                    ends[index] = cycle = cycle + operation.cycles
                    position += 1
                    if index in stopped_by:
                        runnable += stopped_by.pop(index)
                    if tag_sets and index in tag_sets:
                        tags.set(*tag_sets[index], cycle, index)
                    continue
            break
        pipe.position, pipe.cycle = position, cycle

    stuck = sorted(pipe.queue[pipe.position] for pipe in program.pipes() if pipe.position < len(pipe.queue))
    if stuck:
        raise _deadlock(program, stuck, ends)
    ends.pop()
    return ends


def _deadlock(program: Program, stuck: list[int], ends: list[int]) -> DeadlockError:
    # What waits for something that never comes is a cause; the rest only follow from it.
    stuck.sort(key=lambda index: NOBODY not in program.waits[index])
    lines = [f"  {program.describe(index)} waits for {_awaited(program, index, ends)}" for index in stuck]
    if len(lines) > MAX_STUCK_SHOWN:
        lines[MAX_STUCK_SHOWN:] = [f"  and {len(lines) - MAX_STUCK_SHOWN} more pipes are stuck"]
    count = ends.count(0) - 1
    heading = f"Task failed to run. Deadlock: {count:,} of {len(ends) - 1:,} instructions can never start."
    return DeadlockError("\n".join([heading, *lines]))


def _awaited(program: Program, index: int, ends: list[int]) -> str:
    unmet = [wait for wait in program.waits[index] if not ends[wait]]
    if flag := program.operations[index].flag:
        if unmet == [NOBODY]:
            return f"{flag}, which is waited for more often than it is set"
        return f"{flag}, to be set by {program.describe(unmet[0])}"
    if tensor := program.never_written.get(index):
        parts = (tensor._root or tensor)._parts
        sliced = parts and parts.last_writes(tensor._box)
        why = "is only written in slices, none of which covers it" if sliced else "is never written"
        return f"its input {tensor!r}, which {why}; load it, or declare it with is_inited=True"
    if unmet:
        return "its input, to be written by " + " and ".join(program.describe(wait) for wait in unmet)
    tensor, tag = program.tag_waits[index]
    setters = [(move, value) for move, (target, value) in program.tag_sets.items() if target is tensor]
    if to_come := [move for move, value in setters if value == tag and not ends[move]]:
        return f"{tensor!r} to get the tag {tag} (expect_value) from {program.describe(to_come[0])}"
    if done := [(ends[move], move, value) for move, value in setters if ends[move]]:
        _, move, value = max(done)
        return f"{tensor!r} to have the tag {tag} (expect_value), but {program.describe(move)} left it at {value}"
    return f"{tensor!r} to have the tag {tag} (expect_value), which no move gives it with set_value"
