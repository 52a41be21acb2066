"""Tensors, their slices, and the moves between them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opsweep.predict.errors import KernelError
from opsweep.predict.language.checks import check_bool, check_int, is_int
from opsweep.predict.language.layouts import BLANK, Layout, Lent, check_layout, layout_of
from opsweep.predict.model.moves import plan_move
from opsweep.predict.recording.boxes import WHOLE, ascending
from opsweep.predict.recording.operand import Operand
from opsweep.predict.recording.operations import Operation
from opsweep.predict.recording.program import UNTAGGED, Program, recorder

_ONCE = 1
_ALL = slice(None)
_new = object.__new__


def _trait(name: str) -> Any:
    """A property for one part of a tensor's layout."""

    def change(tensor: Tensor, value: Any) -> None:
        old = tensor._layout.now()
        traits: dict[str, Any] = {"memory": old.memory, "dtype": old.dtype, "format": old.format, name: value}
        tensor._adopt(layout_of(*traits.values(), *old.shape))

    return property(lambda tensor: getattr(tensor._layout, name), change)


class Tensor(Operand):
    """Data in one memory. A tensor that lacks dtype, size or format takes them from the first thing put in it."""

    # For a slice: its indices along each of the root's dimensions, those that no int has dropped, and its size then.
    _cut: tuple[list[range], list[int], tuple[int, ...]]

    def __init__(
        self,
        mem_type: str,
        dtype: str | None = None,
        size: list[int] | None = None,
        format: str | None = None,
        is_inited: bool = False,
    ) -> None:
        # Scripts make a tensor or two for each instruction, so the checks that explain are called only on suspicion.
        try:
            if size is None:
                self._layout = BLANK[mem_type] if dtype is format is None else layout_of(mem_type, dtype, format)
            else:
                if type(size) is not list or not size:
                    check_layout(mem_type, dtype, format, size)
                self._layout = layout_of(mem_type, dtype, format, *size)
        except (KeyError, TypeError):
            check_layout(mem_type, dtype, format, size)
            raise
        if is_inited is not False:
            check_bool("a Tensor's is_inited", is_inited)
        self.is_inited = is_inited
        self._valid = is_inited or mem_type == "GM"
        self._home = self._root = self._accesses = None
        self._box = WHOLE

    mem_type: str = _trait("memory")
    dtype: str | None = _trait("dtype")
    format: str | None = _trait("format")

    @property
    def size(self) -> list[int] | None:
        layout = self._layout
        if not isinstance(layout, Lent):
            if not layout.shape:
                return None
            layout = self._layout = Lent(layout, list(layout.shape))
        return layout.size

    @size.setter
    def size(self, size: list[int] | None) -> None:
        layout = layout_of(self.mem_type, self.dtype, self.format)
        self._layout = layout if size is None else Lent(layout, size)

    def _adopt(self, layout: Layout) -> None:
        """Take a layout of the same shape, and stay tied to a `size` that the script holds."""
        self._layout = Lent(layout, self._layout.size) if isinstance(self._layout, Lent) else layout

    def __repr__(self) -> str:
        size = list(self._layout.now().shape) or None
        return f"Tensor({self.mem_type!r}, {self.dtype!r}, {size!r}, format={self.format!r})"

    def is_complete(self) -> bool:
        return self._layout.complete

    def is_valid(self) -> bool:
        """Whether it holds data now, as the script runs. Queued writes count once their Chip has been left."""
        return self._declared_valid() or self._was_filled()

    def set_valid(self) -> None:
        self._valid = True

    def set_invalid(self) -> None:
        self._valid = self._filled_earlier = False
        if self._home and self._home.epoch.scheduled:
            self._home = None

    def __getitem__(self, key: slice | tuple[slice | int, ...]) -> Tensor:
        layout, root = self._layout.now(), self._root
        shape = layout.shape
        if type(key) is slice:
            keys: tuple[slice | int, ...] = (key,)
        elif isinstance(key, tuple):
            keys = key
        else:
            raise TypeError(f"a Tensor is cut by a slice or a tuple, such as t[3:4] or t[3, :], not by {key!r}")
        if len(keys) != len(shape) or not shape:
            if not shape:
                raise KernelError(f"{self!r} cannot be cut before it has a size")
            if len(keys) > len(shape):
                raise KernelError(f"{len(keys)} indices for {self!r}, which has {len(shape)} dimensions")
            keys += (_ALL,) * (len(shape) - len(keys))

        # A slice that an instruction has reshaped no longer maps onto its root; its own slices stand for all of it.
        axes: Sequence[int]
        if root and (mapped := self._cut[2] == shape):
            indices, axes, stepped = self._cut[0].copy(), self._cut[1], True
        else:
            indices, axes, stepped = [*layout.ranges], layout.axes, False
        kept, size = [], []
        for place, cut in enumerate(keys):
            axis = axes[place]
            along = indices[axis]
            if type(cut) is slice:
                indices[axis] = along = along[cut]
                kept.append(axis)
                size.append(len(along))
                if cut.step is not None:
                    stepped = True
            elif type(cut) is not int and not is_int(cut):
                raise TypeError(f"a Tensor's indices are slices and ints, not {cut!r}")
            elif 0 <= cut < len(along):
                indices[axis] = along[cut : cut + 1]
            else:
                raise KernelError(f"index {cut} is outside 0..{len(along) - 1} in {self!r}")
        if not kept:
            raise KernelError(f"{key!r} drops every dimension of {self!r}; a single element is a slice, such as 3:4")

        part = _new(Tensor)
        part._layout = own = layout_of(layout.memory, layout.dtype, layout.format, *size)
        part.is_inited, part._valid = self.is_inited, self._valid and layout.in_gm
        part._root, part._parent = root or self, self
        part._home = part._accesses = None
        if root and not mapped:
            part._box, part._cut = self._box, ([], [], ())
        else:
            part._box, part._cut = ascending(indices) if stepped else tuple(indices), (indices, kept, own.shape)
        return part

    def load(self, src: Tensor, repeat: int = 1, set_value: int = -1, expect_value: int = -1) -> None:
        """Queue a move from `src`. It starts while src's tag is `expect_value`, and tags this tensor `set_value`."""
        program = recorder.program
        # Small ints are singletons, so these three identity tests pass the defaults; anything else is looked at.
        if repeat is _ONCE and set_value is expect_value is UNTAGGED and not program.tagged:
            try:
                operation, self._layout = program.core.plans[src._layout, self._layout, 1]
            except (AttributeError, KeyError):
                pass
            else:
                program.queue(operation, (src,), self)
                return
        if not (type(repeat) is type(set_value) is type(expect_value) is int and repeat > 0):
            check_int("load: repeat", repeat, 1)
            check_int("load: set_value", set_value)
            check_int("load: expect_value", expect_value)
        index = program.queue(self._plan_move(program, src, repeat), (src,), self)
        if expect_value != UNTAGGED or src in program.tagged:
            program.tag_waits[index] = (src, expect_value)
        if set_value != UNTAGGED or self in program.tagged:
            program.tagged.add(self)
            program.tag_sets[index] = (self, set_value)

    def _plan_move(self, program: Program, src: Tensor, repeat: int) -> Operation:
        """Also give this tensor the layout that it has after the move."""
        if not isinstance(src, Tensor) or not src._layout.complete:
            raise incomplete("load: src", src)
        source, own = src._layout.now(), self._layout.now()
        plan: tuple[Operation, Layout] | None = program.core.plans.get((source, own, repeat))
        if plan is None:
            if own.shape and own.elements < source.elements:
                raise KernelError(f"load: {src!r} has more elements than its destination, {self!r}")
            shape = own.shape or source.shape
            after = layout_of(own.memory, own.dtype or source.dtype, own.format or source.format, *shape)
            plan = plan_move(program, source, after, repeat), after
            if "VEC" not in (source.memory, own.memory):  # those take turns on their pipes
                program.core.plans[source, own, repeat] = plan
        self._adopt(plan[1])
        return plan[0]


def incomplete(what: str, value: object) -> KernelError:
    """The error for an input that is not a complete Tensor."""
    if not isinstance(value, Tensor):
        hint = "; an instruction returns a tuple, so take its [0]" if isinstance(value, tuple) else ""
        return KernelError(f"{what} should be a Tensor, not {value!r}{hint}")
    missing = " or ".join(name for name in ("dtype", "size", "format") if getattr(value, name) is None)
    return KernelError(f"{what} is a {value.mem_type} tensor with no {missing}; give that, or write to it first")


def check_inputs(instruction: str, names: str, values: tuple[object, ...]) -> None:
    for value in values:
        if not isinstance(value, Tensor) or not value._layout.complete:
            name = next(name for name, other in zip(names, values, strict=False) if other is value)
            raise incomplete(f"{instruction}: {name}", value)
