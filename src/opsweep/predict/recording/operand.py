"""What a recording knows of a tensor: where it lies and what has written it. Scripts use its subclass, Tensor."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from opsweep.predict.language.layouts import Layout
from opsweep.predict.recording.boxes import NOBODY, Box
from opsweep.predict.recording.parts import Parts

# A life is the space that a tensor takes on one core: its first and last instruction, and its bytes. Most instructions
# begin one, so it is no object, but three items of a flat list.
LAST, SIZE_BYTES = 1, 2


class Epoch:
    """One program, without its instructions, which a tensor should not keep alive."""

    scheduled = False


@dataclass(eq=False, slots=True)
class Home:
    """One core of one program."""

    epoch: Epoch


@dataclass(init=False, repr=False, eq=False, slots=True)
class Operand:
    _layout: Layout
    _valid: bool  # by declaration, as GM is
    _root: Operand | None  # for a slice, the tensor that was first cut
    _box: Box  # where it lies in that one
    _parent: Operand  # for a slice, what it was cut from

    # A tensor that is no slice keeps what happens to it and to all its slices.
    _accesses: list[Any] | None  # in GM: an epoch, and then an index and a box for each read or write in it
    _home: Home | None  # on the chip: where it was last used. The rest is set only with this
    _lives: list[int]  # of that core and memory
    _life: int  # where its own begins among them
    _log: list[Any] | None  # an index and a box for each access on that core since a first write; a write has ~index
    _writer: int  # the last instruction that wrote all of it
    _parts: Parts | None  # only once a slice is written
    _filled_earlier: bool  # by an earlier Chip

    def _declared_valid(self) -> bool:
        tensor = self
        while not tensor._valid and tensor._root:
            tensor = tensor._parent
        return tensor._valid

    def _was_filled(self) -> bool:
        root = self._root or self
        if not root._home:
            return False
        if root._filled_earlier or not root._home.epoch.scheduled:
            return root._filled_earlier
        return root._writer != NOBODY or bool(root._parts and root._parts.last_filler(self._box) != NOBODY)
