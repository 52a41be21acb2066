"""On-chip buffers, the parts of them that slices name, and which writes a read of either depends on."""

from __future__ import annotations

from bisect import bisect_left, insort
from dataclasses import dataclass
from math import gcd

NOBODY = -1  # in place of an instruction's index

Box = tuple[range, ...]  # the ascending indices that a slice takes along each dimension of its buffer
WHOLE: Box = ()


def overlap(a: Box, b: Box) -> bool:
    for p, q in zip(a, b, strict=False):
        if p.stop <= q.start or q.stop <= p.start:  # the usual answer, and the quickest
            return False
        if not (p and q and p[0] <= q[-1] and q[0] <= p[-1]) or (p[0] - q[0]) % gcd(p.step, q.step):
            return False
    return True


def covers(outer: Box, inner: Box) -> bool:
    if not outer or outer == inner:
        return True
    if not inner:
        return False
    return all(
        not q or (q[0] in p and q[-1] in p and (len(q) == 1 or q.step % p.step == 0))
        for p, q in zip(outer, inner, strict=False)
    )


@dataclass(eq=False, slots=True)
class Home:
    """One core of one program. It marks the buffers that began there, so that none is carried into the next program."""

    epoch: Epoch


class Epoch:
    """One program, without its instructions, which a tensor should not keep alive."""

    scheduled = False


@dataclass(eq=False, slots=True)
class Life:
    """The space that a buffer takes on one core, from the instruction `first` to the instruction `last`."""

    memory: str
    size_bytes: int
    first: int
    last: int


class Buffer(Life):
    """A tensor's storage during one program, and its life on its home core. `writer` wrote all of it."""

    __slots__ = ("first_writer", "home", "parts", "writer")

    def __init__(self, home: Home, memory: str, size_bytes: int, writer: int) -> None:
        self.home = home
        self.memory = memory
        self.size_bytes = size_bytes
        self.writer = self.first_writer = self.first = self.last = writer
        self.parts: Parts | None = None  # only once a slice is written

    def write(self, box: Box, index: int, in_place: bool) -> None:
        """A write `in_place` needs what it replaces, so it cannot be the first."""
        if box:
            self.parts = self.parts or Parts()
            self.parts.write(box, index, in_place)
        else:
            self.writer = index
            if self.first_writer == NOBODY and not in_place:
                self.first_writer = index

    def last_writers(self, box: Box) -> tuple[int, list[int]]:
        """The last write that filled the whole box (or NOBODY), and the later writes to parts of it."""
        if not self.parts:
            return self.writer, []
        writes, filler = self.parts.last_writes(box), self.writer
        for part, index in writes:
            if index > filler and covers(part, box):
                filler = index
        return filler, [index for _, index in writes if index > filler]

    def first_filler(self, box: Box) -> int:
        """The first write that filled the whole box, or NOBODY."""
        writes = self.parts.first_writes(box) if self.parts else []
        fillers = [self.first_writer, *(index for part, index in writes if covers(part, box))]
        return min((index for index in fillers if index != NOBODY), default=NOBODY)


class BoxIndex:
    """A set of boxes that finds those overlapping another without looking at them all."""

    def __init__(self) -> None:
        self._overlapping: dict[Box, list[Box]] = {}
        self._by_start: list[list[tuple[int, int, Box]]] = []  # for each dimension
        self._longest: list[int] = []

    def overlapping(self, box: Box) -> list[Box]:
        """Adds the box if it is new. The result includes it."""
        if box not in self._overlapping:
            others = [other for other in self._candidates(box) if overlap(box, other)]
            for other in others:
                self._overlapping[other].append(box)
            self._overlapping[box] = [box, *others]
            for dimension, indices in enumerate(box):
                if dimension == len(self._longest):
                    self._by_start.append([])
                    self._longest.append(0)
                insort(self._by_start[dimension], (indices.start, len(self._overlapping), box))
                self._longest[dimension] = max(self._longest[dimension], indices.stop - indices.start)
        return self._overlapping[box]

    def _candidates(self, box: Box) -> list[Box]:
        """The boxes that are near along the dimension that rules out the most."""
        whole = [WHOLE] if WHOLE in self._overlapping else []
        spans = [
            (bisect_left(starts, (indices.start - longest + 1,)), bisect_left(starts, (indices.stop,)), starts)
            for indices, starts, longest in zip(box, self._by_start, self._longest, strict=False)
            if len(starts) + len(whole) == len(self._overlapping)
        ]
        if not spans:
            return list(self._overlapping)
        low, high, starts = min(spans, key=lambda span: span[1] - span[0])
        return whole + [other for _, _, other in starts[low:high]]


class Parts:
    """The first and the last write to each slice of a buffer."""

    def __init__(self) -> None:
        self._boxes = BoxIndex()
        self._first: dict[Box, int] = {}
        self._last: dict[Box, int] = {}

    def write(self, box: Box, index: int, in_place: bool) -> None:
        for other in self._boxes.overlapping(box):
            if other in self._last and covers(box, other):
                del self._last[other]
        if not in_place:
            self._first.setdefault(box, index)
        self._last[box] = index

    def first_writes(self, box: Box) -> list[tuple[Box, int]]:
        return [(part, self._first[part]) for part in self._boxes.overlapping(box) if part in self._first]

    def last_writes(self, box: Box) -> list[tuple[Box, int]]:
        return [(part, self._last[part]) for part in self._boxes.overlapping(box) if part in self._last]
