"""Reads and writes of the same data that nothing keeps apart."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain
from operator import itemgetter
from typing import Any

from opsweep.predict.recording.boxes import NOBODY, Box, BoxIndex
from opsweep.predict.recording.operations import CoreLog, Pipe
from opsweep.predict.recording.program import Program

Clock = dict[Pipe, int]  # for each pipe, its last instruction that is sure to have ended


def writes_after_reads(program: Program, core: CoreLog) -> list[tuple[int, int, str]]:
    """Each write to an on-chip tensor, in script order, with the last read on each pipe of what it replaces."""
    found = [
        (write, read, tensor._layout.memory)
        for tensor, log in core.rewritten.items()
        for write, read in _replaced_reads(program, log)
        if write != read
    ]
    return sorted(found, key=itemgetter(0))


def _replaced_reads(program: Program, log: list[Any]) -> Iterator[tuple[int, int]]:
    operations, accesses = program.operations, list(zip(log[::2], log[1::2], strict=True))
    if any(box for index, box in accesses if index < 0):
        parts = BoxIndex()
        for index, box in accesses:
            if index >= 0:
                parts.mark(box, operations[index].pipe, index)
            else:
                yield from ((~index, read) for _, read in parts.highest(box).values())
    else:  # each write replaces all of it
        reads: dict[Pipe, int] = {}
        for index, _ in accesses:
            if index >= 0:
                reads[operations[index].pipe] = index
            else:
                for read in reads.values():
                    yield ~index, read
                if ~index not in program.late_fills:  # the reads wait for such a write, so they are still to come
                    reads.clear()


def gm_races(program: Program, ends: list[int]) -> Iterator[tuple[int, int]]:
    """Pairs of a read and a write of the same GM, of which neither waits for the other, however indirectly.

    That they happen to take turns in this schedule is no excuse, since the chip's timing will differ.
    """
    operations = program.operations
    accesses: dict[int, tuple[Box, BoxIndex, BoxIndex]] = {}  # the box, the accesses of its kind, and their opposites
    for log in program.shared_gm.values():
        indices = log[1::2]
        if not (program.gm_writes.isdisjoint(indices) or program.gm_writes.issuperset(indices)):
            reads, writes = BoxIndex(), BoxIndex()
            for index, box in zip(indices, log[2::2], strict=True):
                accesses[index] = (box, writes, reads) if index in program.gm_writes else (box, reads, writes)
    for index, clock in _clocks(program, ends, {operations[index].pipe for index in accesses}):
        if index in accesses:
            box, alike, opposite = accesses[index]
            for _, other in opposite.highest(box, above=clock).values():
                yield (other, index) if index in program.gm_writes else (index, other)
            alike.mark(box, operations[index].pipe, index)


def _clocks(program: Program, ends: list[int], watched: set[Pipe]) -> Iterator[tuple[int, Clock]]:
    """Each instruction in the order of their ends, with how far the watched pipes must have come by then."""
    if not watched:
        return
    of_pipe: dict[Pipe, Clock] = defaultdict(dict)
    waiting = Counter(chain.from_iterable(program.waits))
    awaited: dict[int, Clock] = {}
    for index in sorted(range(len(ends)), key=ends.__getitem__):
        pipe = program.operations[index].pipe
        clock = of_pipe[pipe]
        for wait in program.waits[index]:
            waiting[wait] -= 1
            for other, reached in (awaited[wait] if waiting[wait] else awaited.pop(wait)).items():
                if reached > clock.get(other, NOBODY):
                    clock[other] = reached
        if pipe in watched:
            clock[pipe] = index
        if index in waiting:
            awaited[index] = clock.copy()
        yield index, clock
