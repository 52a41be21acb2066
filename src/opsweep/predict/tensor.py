"""Tensors, their slices, and the moves between them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from opsweep.predict.buffers import NOBODY, WHOLE, Box, Buffer
from opsweep.predict.checks import check_bool, check_choice, check_int, check_shape, is_int
from opsweep.predict.errors import KernelError
from opsweep.predict.moves import plan_move
from opsweep.predict.program import UNTAGGED, Program, recorder
from opsweep.predict.vocabulary import DTYPES, FORMATS, MAX_ELEMENTS, MEMORIES

_ONCE = 1
_ALL = slice(None)


@dataclass(slots=True)
class View:
    """Where a slice lies in the tensor that was first cut."""

    parent: Tensor
    root: Tensor
    indices: list[range]  # along each of the root's dimensions
    kept: list[int]  # the dimensions that no int has dropped
    size: list[int]  # along those

    @property
    def box(self) -> Box:
        for indices in self.indices:
            if indices.step < 0:
                return tuple([indices if indices.step > 0 else indices[::-1] for indices in self.indices])
        return tuple(self.indices)


class Tensor:
    """Data in one memory. A tensor that lacks dtype, size or format takes them from the first thing put in it."""

    def __init__(
        self,
        mem_type: str,
        dtype: str | None = None,
        size: list[int] | None = None,
        format: str | None = None,
        is_inited: bool = False,
    ) -> None:
        # Scripts make a tensor or two for each instruction, so the checks that explain are called only on suspicion.
        if mem_type not in MEMORIES:
            check_choice("a Tensor's mem_type", mem_type, MEMORIES)
        if dtype is not None and dtype not in DTYPES:
            check_choice("a Tensor's dtype", dtype, DTYPES)
        if format is not None and format not in FORMATS:
            check_choice("a Tensor's format", format, FORMATS)
        if is_inited is not False:
            check_bool("a Tensor's is_inited", is_inited)
        if size is not None:
            if type(size) is not list or not size:
                check_shape("a Tensor's size", size)
            elements = 1
            for length in size:
                if type(length) is not int or length < 0:
                    check_shape("a Tensor's size", size)
                elements *= length
            if elements > MAX_ELEMENTS:
                check_shape("a Tensor's size", size)
            size = size.copy()
        self.mem_type = mem_type
        self.dtype = dtype
        self.size = size
        self.format = format
        self.is_inited = is_inited
        self._valid = is_inited or mem_type == "GM"
        self._buffer: Buffer | None = None
        self._view: View | None = None

    _filled_earlier = False  # by a Chip before the one that `_buffer` belongs to

    def __repr__(self) -> str:
        return f"Tensor({self.mem_type!r}, {self.dtype!r}, {self.size!r}, format={self.format!r})"

    def is_complete(self) -> bool:
        return self.dtype is not None and self.size is not None and self.format is not None

    def is_valid(self) -> bool:
        """Whether it holds data now, as the script runs. Queued writes count once their Chip has been left."""
        return self._declared_valid() or self._was_filled()

    def set_valid(self) -> None:
        self._valid = True

    def set_invalid(self) -> None:
        self._valid = self._filled_earlier = False
        if self._buffer and self._buffer.home.epoch.scheduled:
            self._buffer = None

    @property
    def _root(self) -> Tensor:
        return self._view.root if self._view else self

    @property
    def _box(self) -> Box:
        return self._view.box if self._view else WHOLE

    def _declared_valid(self) -> bool:
        tensor = self
        while not tensor._valid and tensor._view:
            tensor = tensor._view.parent
        return tensor._valid

    def _was_filled(self) -> bool:
        buffer = self._root._buffer
        return self._root._filled_earlier or bool(
            buffer and buffer.home.epoch.scheduled and buffer.first_filler(self._box) != NOBODY
        )

    def __getitem__(self, key: slice | tuple[slice | int, ...]) -> Tensor:
        keys = (key,) if isinstance(key, slice) else key
        if not isinstance(keys, tuple):
            raise TypeError(f"a Tensor is cut by a slice or a tuple, such as t[3:4] or t[3, :], not by {key!r}")
        if self.size is None:
            raise KernelError(f"{self!r} cannot be cut before it has a size")
        if len(keys) > len(self.size):
            raise KernelError(f"{len(keys)} indices for {self!r}, which has {len(self.size)} dimensions")

        view = self._view
        # A slice that an instruction has reshaped no longer maps onto its buffer; its own slices stand for all of it.
        axes: Sequence[int]
        if view and (mapped := view.size == self.size):
            indices, axes = view.indices.copy(), view.kept
        else:
            indices, axes = list(map(range, self.size)), range(len(self.size))
        kept, size = [], []
        for place, axis in enumerate(axes):
            along, cut = indices[axis], keys[place] if place < len(keys) else _ALL
            if type(cut) is slice:
                indices[axis] = along = along[cut]
                kept.append(axis)
                size.append(len(along))
            elif type(cut) is not int and not is_int(cut):
                raise TypeError(f"a Tensor's indices are slices and ints, not {cut!r}")
            elif 0 <= cut < len(along):
                indices[axis] = along[cut : cut + 1]
            else:
                raise KernelError(f"index {cut} is outside 0..{len(along) - 1} in {self!r}")
        if not kept:
            raise KernelError(f"{key!r} drops every dimension of {self!r}; a single element is a slice, such as 3:4")

        part = Tensor(self.mem_type, self.dtype, None, self.format, self.is_inited)
        part.size = size.copy()
        part._valid = self._valid and self.mem_type == "GM"
        if view and not mapped:
            indices, kept, size = view.indices, [], []
        part._view = View(self, view.root if view else self, indices, kept, size)
        return part

    def load(self, src: Tensor, repeat: int = 1, set_value: int = -1, expect_value: int = -1) -> None:
        """Queue a move from `src`. It starts while src's tag is `expect_value`, and tags this tensor `set_value`."""
        if not isinstance(src, Tensor) or src.size is None or src.dtype is None or src.format is None:
            raise incomplete("load: src", src)
        program = recorder.program
        # Small ints are singletons, so these three identity tests pass the defaults; anything else is looked at.
        unusual = repeat is not _ONCE or set_value is not UNTAGGED or expect_value is not UNTAGGED
        if unusual and not (type(repeat) is type(set_value) is type(expect_value) is int and repeat > 0):
            check_int("load: repeat", repeat, 1)
            check_int("load: set_value", set_value)
            check_int("load: expect_value", expect_value)
        elements, dtype, to_format = prod(src.size), src.dtype, self.format or src.format
        if self.dtype is not None and self.dtype != dtype:
            raise KernelError(f"load: a move cannot turn {dtype} into {self.dtype}; vconv can")
        if self.size is not None and prod(self.size) < elements:
            raise KernelError(f"load: {src!r} has more elements than its destination, {self!r}")

        move = (src.mem_type, self.mem_type, src.format, to_format, dtype, elements, repeat)
        operation = program.core.operations.get(move)
        if operation is None:
            operation = plan_move(program, *move)
            if "VEC" not in move:  # those take turns on their pipes
                program.core.operations[move] = operation
        self.dtype, self.format = dtype, to_format
        if self.size is None:
            self.size = src.size.copy()
        index = program.queue(operation, (src,), self)
        if unusual or program.tagged:
            self._record_tags(program, index, src, set_value, expect_value)

    def _record_tags(self, program: Program, index: int, src: Tensor, set_value: int, expect_value: int) -> None:
        if expect_value != UNTAGGED or src in program.tagged:
            program.tag_waits[index] = (src, expect_value)
        if set_value != UNTAGGED or self in program.tagged:
            program.tagged.add(self)
            program.tag_sets[index] = (self, set_value)


def incomplete(what: str, value: object) -> KernelError:
    """The error for an input that is not a complete Tensor."""
    if not isinstance(value, Tensor):
        hint = "; an instruction returns a tuple, so take its [0]" if isinstance(value, tuple) else ""
        return KernelError(f"{what} should be a Tensor, not {value!r}{hint}")
    missing = " or ".join(name for name in ("dtype", "size", "format") if getattr(value, name) is None)
    return KernelError(f"{what} is a {value.mem_type} tensor with no {missing}; give that, or write to it first")


def check_inputs(instruction: str, names: str, values: tuple[object, ...]) -> None:
    for value in values:
        if not isinstance(value, Tensor) or value.size is None or value.dtype is None or value.format is None:
            name = next(name for name, other in zip(names, values, strict=False) if other is value)
            raise incomplete(f"{instruction}: {name}", value)
