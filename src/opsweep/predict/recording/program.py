"""The recording of a kernel: its instructions in script order, and what each has to wait for.

An instruction is an index into a few parallel lists, not an object, and instructions that cost the same share an
Operation. That is what keeps a million of them fast and small.
"""

from __future__ import annotations

import os
from collections import defaultdict
from functools import lru_cache
from sys import _getframe
from types import CodeType
from typing import Any

from opsweep.predict.errors import KernelError, LimitError
from opsweep.predict.language.vocabulary import DTYPE_BYTES
from opsweep.predict.recording.boxes import NOBODY, WHOLE, Box, BoxIndex, covers, highest_mark, overlap
from opsweep.predict.recording.operand import LAST, SIZE_BYTES, Epoch, Home, Operand
from opsweep.predict.recording.operations import CoreLog, Flag, Operation, Pipe, Scope
from opsweep.predict.recording.parts import Parts

MAX_INSTRUCTIONS = 2_000_000
UNTAGGED = -1


class Program:
    def __init__(self, cache_hit_ratio: float | None = None) -> None:
        self.cache_hit_ratio = cache_hit_ratio  # None leaves it to the chip
        self.core = CoreLog("", (), Home(Epoch()))
        self.scope: Scope | None = None
        self.clear()

    def clear(self) -> None:
        """Forget every instruction, but stay in the same Core and VecScope."""
        self.epoch = Epoch()
        self.operations: list[Operation] = []
        self.waits: list[tuple[int, ...]] = []  # the instructions that must end first; NOBODY never ends
        self.codes: list[CodeType] = []  # with `offsets`, the place in the script; far cheaper than a line number
        self.offsets: list[int] = []
        self.factor: float = 1  # how many times the recorded work the kernel does
        self.in_script_order = True  # no instruction waits for a later one
        self.core = CoreLog(self.core.name, self.core.twins, Home(self.epoch))
        self.cores = {self.core.name: self.core}
        self.scope = self.scope and Scope(self.core.name, 0)
        self.scopes = [self.scope] if self.scope else []
        self.flags: dict[Flag, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))  # its sets and its waits
        self.left: dict[tuple[Operand, Home], Any] = {}  # the life and log of a tensor that another core has used since
        self.early_reads: dict[Operand, list[tuple[int, Operand]]] = defaultdict(list)  # that no write precedes
        self.first_writes: dict[Operand, dict[Box, int]] = defaultdict(dict)  # to the same tensors, from then on
        self.late_fills: set[int] = set()  # the writes that early reads wait for
        self.tagged: set[Operand] = set()
        self.tag_sets: dict[int, tuple[Operand, int]] = {}
        self.tag_waits: dict[int, tuple[Operand, int]] = {}
        self.never_written: dict[int, Operand] = {}
        self.bad_shapes: dict[int, str] = {}
        self.gm_writes: set[int] = set()
        self.shared_gm: dict[Operand, list[Any]] = {}  # the accesses of those that are cut or used more than once

    def pipes(self) -> list[Pipe]:
        """Those that have instructions."""
        return [pipe for core in self.cores.values() for pipe in core.pipes.values() if pipe.queue]

    def enter_core(self, name: str, twins: tuple[str, ...] = ()) -> None:
        if name not in self.cores:
            taken = {own for core in self.cores.values() for own in (core.name, *core.twins)}
            for own in (name, *twins):
                if own in taken:
                    raise KernelError(f"the core {own} is named twice; a twin cannot do work of its own")
                taken.add(own)
            self.cores[name] = CoreLog(name, twins, Home(self.epoch))
        elif twins and twins != self.cores[name].twins:
            raise KernelError(f"the core {name} was first entered with other twins")
        self.core = self.cores[name]

    def set_cache_hit_ratio(self, ratio: float) -> None:
        self.cache_hit_ratio = ratio
        for core in self.cores.values():
            core.plans.clear()

    def register_pipe(self, kind: str, what: str) -> Pipe:
        """The pipe for the next instruction of a VecScope, where loads and computations each alternate between two."""
        if self.scope is None:
            raise KernelError(f"{what} only runs inside `with VecScope(name)`")
        self.scope.turns[kind] += 1
        return self.core.pipe(kind if kind == "RVECST" else f"{kind}{(self.scope.turns[kind] - 1) % 2}")

    def queue(self, operation: Operation, inputs: tuple[Operand, ...], output: Operand | None) -> int:
        """Add an instruction and return its index. The caller must have been called by the script itself."""
        core, index = self.core, len(self.operations)
        if index >= MAX_INSTRUCTIONS:
            raise LimitError(
                f"the kernel has more than {MAX_INSTRUCTIONS:,} instructions, which is the limit; "
                "look for an endless loop, or record a part of the work on all its cores, and call Chip.multiply_by"
            )
        waits: tuple[int, ...] = ()
        # The first read and the first write of a new tensor are most of all accesses, and are spelt out for speed.
        for tensor in inputs:
            if tensor._layout.in_gm and tensor._valid:
                if tensor._accesses is None and tensor._root is None:
                    tensor._accesses = [self.epoch, index, WHOLE]
                else:
                    self._access_gm(tensor, index)
            elif tensor._home is core.home and tensor._log is None:
                tensor._log = [index, WHOLE]
                tensor._lives[tensor._life + LAST] = index
                waits += (tensor._writer,)
            else:
                waits += self._read(tensor, index)
        if output is None:
            pass
        elif (layout := output._layout).in_gm and output._valid:
            self.gm_writes.add(index)
            self._access_gm(output, index)
        elif output._home is None and output._root is None:
            output._home, output._writer = core.home, index
            output._parts, output._filled_earlier = None, False
            lives = core.lives[layout.memory]
            output._lives, output._life, output._log = lives, len(lives), None
            lives += (index, index, layout.size_bytes)
        else:
            self._write(output, index, inputs, operation.pipe)
        script = _getframe(2)
        self.codes.append(script.f_code)
        self.offsets.append(script.f_lasti)
        self.operations.append(operation)
        self.waits.append(waits)
        operation.pipe.queue.append(index)
        return index

    def _access_gm(self, tensor: Operand, index: int) -> None:
        """The log is the tensor's own, so that it goes when a tensor that was only used once does."""
        root = tensor._root or tensor
        log = root._accesses
        if log is None or log[0] is not self.epoch:
            log = root._accesses = [self.epoch]
        if tensor is not root or len(log) > 1:
            self.shared_gm[root] = log
        log += (index, tensor._box)

    def _read(self, tensor: Operand, index: int) -> tuple[int, ...]:
        root = tensor._root or tensor
        if root._home is self.core.home and root._log and root._parts is None and root._writer != NOBODY:
            root._log += (index, tensor._box)  # a buffer that is refilled whole and read again, as most are
            root._lives[root._life + LAST] = index
            return (root._writer,)
        self.house(tensor).extend((index, tensor._box))
        root._lives[root._life + LAST] = index
        filler, later, declared = root._writer, list[int](), tensor._declared_valid()
        if root._parts:
            pipe = None if filler == NOBODY else self.operations[filler].pipe
            filler, later = root._parts.last_writers(tensor._box, filler, pipe, declared or filler != NOBODY)
        if filler != NOBODY:
            return (filler, *later)
        if not declared:
            self.early_reads[root].append((index, tensor))
        return tuple(later)

    def _write(self, tensor: Operand, index: int, inputs: tuple[Operand, ...], pipe: Pipe) -> None:
        root, box = tensor._root or tensor, tensor._box
        self.core.rewritten[root] = log = self.house(tensor)
        log += (~index, box)
        if box:
            root._parts = root._parts or Parts()
            root._parts.mark(box, pipe, index)
        else:
            root._writer = index
        # A write in place needs what it replaces, so it cannot be the first.
        if root in self.early_reads and not any(
            (own._root or own) is root and overlap(box, own._box) for own in inputs
        ):
            self.first_writes[root].setdefault(box, index)

    def house(self, tensor: Operand) -> list[Any]:
        """Give the tensor's root its space on the current core, from the next instruction on. Returns its log."""
        root, home = tensor._root or tensor, self.core.home
        layout = root._layout.now()
        if root._home is not home:
            if root._home and root._home.epoch is self.epoch:
                self.left[root, root._home] = root._lives, root._life, root._log
            else:  # nothing else is carried over from an earlier program
                root._filled_earlier, root._writer, root._parts = root._was_filled(), NOBODY, None
            if (root, home) in self.left:
                root._lives, root._life, root._log = self.left[root, home]
            else:
                lives, index = self.core.lives[layout.memory], len(self.operations)
                root._lives, root._life, root._log = lives, len(lives), []
                lives += (index, index, 0)
            root._home = home
        size_bytes = layout.size_bytes or layout.elements * DTYPE_BYTES[tensor._layout.dtype or ""]
        if size_bytes > root._lives[root._life + SIZE_BYTES]:
            root._lives[root._life + SIZE_BYTES] = size_bytes
        root._log = root._log or []
        return root._log

    def link(self) -> None:
        """Once the script has ended, give the instructions the waits that may be for later ones."""
        for sets, waits in self.flags.values():
            for place, wait in enumerate(waits):
                setter = sets[place] if place < len(sets) else NOBODY
                self.waits[wait] = (setter,)
                if not 0 <= setter < wait:
                    self.in_script_order = False
        for root, reads in self.early_reads.items():
            self._link_early_reads(root, reads)
        if self.tag_waits:
            self.in_script_order = False

    def _link_early_reads(self, root: Operand, reads: list[tuple[int, Operand]]) -> None:
        """A read that no write precedes waits for the first one after it that covers it."""
        end, writes = len(self.operations), BoxIndex()
        for box, index in self.first_writes[root].items():
            writes.mark(box, None, end - index)  # so the first has the highest mark
        for index, tensor in reads:
            mark = highest_mark(writes.highest(tensor._box, covers).values())
            if tensor._declared_valid() or (mark == NOBODY and root._filled_earlier):
                continue
            if mark == NOBODY:
                self.never_written[index] = tensor
            filler = NOBODY if mark == NOBODY else end - mark
            self.waits[index] += (filler,)
            self.late_fills.add(filler)
            self.in_script_order = False

    def source(self, index: int) -> str:
        """Such as `gemm.py:17`."""
        code = self.codes[index]
        return f"{os.path.basename(code.co_filename)}:{_line_number(code, self.offsets[index])}"

    def describe(self, index: int) -> str:
        operation = self.operations[index]
        return f"{operation.name} on {operation.pipe.names[0]} ({self.source(index)})"


@lru_cache(maxsize=4096)
def _line_number(code: CodeType, offset: int) -> int | None:
    return next(line for start, end, line in code.co_lines() if start <= offset < end)


class Recorder:
    """Holds the program that instructions go to. Outside any Chip, that is one which no Chip inherits."""

    __slots__ = ("program",)

    def __init__(self) -> None:
        self.program = Program()


recorder = Recorder()
