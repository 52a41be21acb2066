"""The recording of a kernel: its instructions in script order, and what each has to wait for.

An instruction is an index into a few parallel lists, not an object, and instructions that cost the same share an
Operation. That is what keeps a million of them fast and small.
"""

from __future__ import annotations

import os
import sys
from collections import defaultdict, deque
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import lru_cache
from math import prod
from types import CodeType
from typing import TYPE_CHECKING, Any, NamedTuple

from opsweep.predict.buffers import NOBODY, WHOLE, Box, Buffer, Epoch, Home, Life, overlap
from opsweep.predict.errors import KernelError, LimitError
from opsweep.predict.vocabulary import DTYPE_BYTES

if TYPE_CHECKING:
    from opsweep.predict.tensor import Tensor

MAX_INSTRUCTIONS = 2_000_000
UNTAGGED = -1


@dataclass(eq=False, slots=True)
class Pipe:
    """One in-order queue of one core."""

    core: str  # empty outside any Core block
    kind: str
    queue: list[int] = field(default_factory=list)

    @property
    def name(self) -> str:
        return f"{self.core}-{self.kind}" if self.core else self.kind


@dataclass(eq=False, slots=True)  # not frozen, which would triple the cost of making one for each flag id
class Operation:
    """A move has `size_bytes`, a computation has `ops` and a flag has `flag`."""

    name: str
    pipe: Pipe
    cycles: int  # for which it holds the pipe
    reported_cycles: int
    engine: str = ""  # cube or vector: the kind of core that can run it
    size_bytes: int | None = None
    ops: int | None = None
    flag: Flag | None = None


class Flag(NamedTuple):
    core: str  # empty for a flag between cores
    source: str
    destination: str
    event_id: int

    def __str__(self) -> str:
        return f"flag {self.event_id} from {self.source} to {self.destination}"


@dataclass(eq=False, slots=True)
class CoreLog:
    """What one core does. Accesses are flat runs of (index, buffer, box), which cost the garbage collector nothing."""

    name: str
    home: Home
    pipes: dict[str, Pipe] = field(default_factory=dict)
    operations: dict[Hashable, Operation] = field(default_factory=dict)  # a cache, keyed by what decides the cost
    lives: list[Life] = field(default_factory=list)  # in the order in which they begin
    guests: dict[Buffer, Life] = field(default_factory=dict)  # buffers that another core used first
    reads: list[Any] = field(default_factory=list)
    rewrites: list[Any] = field(default_factory=list)  # the writes that may have something to replace

    def life(self, buffer: Buffer, index: int) -> Life:
        """It begins at `index` if this core has not used the buffer yet."""
        life = buffer if buffer.home is self.home else self.guests.setdefault(buffer, Life(buffer.memory, 0, NOBODY, 0))
        life.size_bytes = buffer.size_bytes
        if life.first == NOBODY:
            life.first = life.last = index
            self.lives.append(life)
        return life

    def pipe(self, kind: str) -> Pipe:
        if kind not in self.pipes:
            self.pipes[kind] = Pipe(self.name, kind)
        return self.pipes[kind]


@dataclass(eq=False, slots=True)
class Scope:
    """A VecScope: the indices that it spans, and how many instructions each pair of pipes has taken."""

    core: str
    start: int
    stop: int | None = None
    turns: dict[str, int] = field(default_factory=lambda: defaultdict(int))


class Program:
    def __init__(self, cache_hit_ratio: float = 0) -> None:
        self.cache_hit_ratio = cache_hit_ratio
        self.core = CoreLog("", Home(Epoch()))
        self.scope: Scope | None = None
        self.clear()

    def clear(self) -> None:
        """Forget every instruction, but stay in the same Core and VecScope."""
        self.epoch = Epoch()
        self.operations: list[Operation] = []
        self.waits: list[tuple[int, ...]] = []  # the instructions that must end first; NOBODY never ends
        self.codes: list[CodeType] = []  # with `offsets`, the place in the script; far cheaper than a line number
        self.offsets: list[int] = []
        self.core = CoreLog(self.core.name, Home(self.epoch))
        self.cores = {self.core.name: self.core}
        self.scope = self.scope and Scope(self.core.name, 0)
        self.scopes = [self.scope] if self.scope else []
        self.spare_sets: dict[Flag, deque[int]] = defaultdict(deque)
        self.early_waits: dict[Flag, deque[int]] = defaultdict(deque)
        self.early_reads: list[tuple[int, Tensor, Buffer, Box]] = []
        self.late_fills: set[int] = set()  # the writes that early reads wait for
        self.tagged: set[Tensor] = set()
        self.tag_sets: dict[int, tuple[Tensor, int]] = {}
        self.tag_waits: dict[int, tuple[Tensor, int]] = {}
        self.never_written: dict[int, Tensor] = {}
        self.bad_shapes: dict[int, str] = {}

    def enter_core(self, name: str) -> None:
        if name not in self.cores:
            self.cores[name] = CoreLog(name, Home(self.epoch))
        self.core = self.cores[name]

    def set_cache_hit_ratio(self, ratio: float) -> None:
        self.cache_hit_ratio = ratio
        for core in self.cores.values():
            core.operations.clear()

    def register_pipe(self, kind: str, what: str) -> Pipe:
        """The pipe for the next instruction of a VecScope, where loads and computations each alternate between two."""
        if self.scope is None:
            raise KernelError(f"{what} only runs inside `with VecScope(name)`")
        self.scope.turns[kind] += 1
        return self.core.pipe(kind if kind == "RVECST" else f"{kind}{(self.scope.turns[kind] - 1) % 2}")

    def queue(self, operation: Operation, inputs: tuple[Tensor, ...], output: Tensor | None) -> int:
        """Add an instruction and return its index. The caller must have been called by the script itself."""
        index = len(self.waits)
        if index >= MAX_INSTRUCTIONS:
            raise LimitError(
                f"the kernel has more than {MAX_INSTRUCTIONS:,} instructions, which is the limit; "
                "look for an endless loop, or predict one core's share of the work"
            )
        core = self.core
        waits: tuple[int, ...] = ()
        # Most tensors are written whole, once, and read on the same core. Those cases are spelt out for speed.
        for tensor in inputs:
            buffer = tensor._buffer
            if buffer is not None and buffer.home is core.home and buffer.parts is None and buffer.writer != NOBODY:
                buffer.last = index
                core.reads.extend((index, buffer, WHOLE))
                waits += (buffer.writer,)
            elif not tensor._valid or tensor.mem_type != "GM":
                waits += self._read(tensor, index)
        if output is not None and (not output._valid or output.mem_type != "GM"):
            if output._buffer is None and output._view is None:
                size_bytes = prod(output.size) * DTYPE_BYTES[output.dtype]  # type: ignore[arg-type, index]
                output._buffer = buffer = Buffer(core.home, output.mem_type, size_bytes, index)
                core.lives.append(buffer)
            else:
                self._write(output, index, inputs)
        script = sys._getframe(2)
        self.codes.append(script.f_code)
        self.offsets.append(script.f_lasti)
        self.operations.append(operation)
        self.waits.append(waits)
        operation.pipe.queue.append(index)
        return index

    def _read(self, tensor: Tensor, index: int) -> tuple[int, ...]:
        buffer, box = self.locate(tensor)
        self.core.life(buffer, index).last = index
        self.core.reads += (index, buffer, box)
        filler, later = buffer.last_writers(box)
        if len(later) > 1:  # a pipe ends its writes in order, so its last stands for them all
            later = list({self.operations[write].pipe: write for write in sorted(later)}.values())
        if filler != NOBODY:
            return (filler, *later)
        if not tensor._declared_valid():
            self.early_reads.append((index, tensor, buffer, box))
        return tuple(later)

    def _write(self, tensor: Tensor, index: int, inputs: tuple[Tensor, ...]) -> None:
        buffer, box = self.locate(tensor)
        self.core.life(buffer, index)
        self.core.rewrites += (index, buffer, box)
        in_place = bool(self.early_reads) and any(
            read._root._buffer is buffer and overlap(box, read._box) for read in inputs
        )
        buffer.write(box, index, in_place)

    def hand_over(self, accumulator: Tensor, index: int) -> None:
        """mmad accumulates in place: from that instruction on, its output stands for the accumulator's space."""
        buffer = accumulator._buffer
        if buffer is None or buffer.home is not self.core.home:
            buffer = self.locate(accumulator)[0]
        life = buffer if buffer.home is self.core.home else self.core.guests[buffer]
        life.last = index - 1 if buffer.writer != NOBODY or buffer.parts else NOBODY

    def locate(self, tensor: Tensor) -> tuple[Buffer, Box]:
        root, box = (tensor._view.root, tensor._view.box) if tensor._view else (tensor, WHOLE)
        buffer = root._buffer
        if buffer is None or buffer.home.epoch is not self.epoch:
            root._filled_earlier = root._was_filled()
            root._buffer = buffer = Buffer(self.core.home, root.mem_type, 0, NOBODY)
        width = DTYPE_BYTES[root.dtype or tensor.dtype or ""]
        buffer.size_bytes = max(buffer.size_bytes, prod(root.size or ()) * width)
        return buffer, box

    def link_early_reads(self) -> None:
        """Once the script has ended: a read that no write precedes waits for the first one after it."""
        for index, tensor, buffer, box in self.early_reads:
            if tensor._declared_valid():
                continue
            filler = buffer.first_filler(box)
            if filler == NOBODY:
                if tensor._root._filled_earlier:
                    continue
                self.never_written[index] = tensor
            self.waits[index] += (filler,)
            self.late_fills.add(filler)
        self.early_reads.clear()

    def source(self, index: int) -> str:
        return source_line(self.codes[index], self.offsets[index])

    def describe(self, index: int) -> str:
        operation = self.operations[index]
        return f"{operation.name} on {operation.pipe.name} ({self.source(index)})"


def source_line(code: CodeType, offset: int) -> str:
    """Such as `gemm.py:17`."""
    return f"{os.path.basename(code.co_filename)}:{_line_number(code, offset)}"


@lru_cache(maxsize=4096)
def _line_number(code: CodeType, offset: int) -> int | None:
    return next(line for start, end, line in code.co_lines() if start <= offset < end)


class Recorder:
    """Holds the program that instructions go to. Outside any Chip, that is one which no Chip inherits."""

    __slots__ = ("program",)

    def __init__(self) -> None:
        self.program = Program()


recorder = Recorder()
