"""What a recording is made of: pipes, the operations that run on them, and each core's log."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from opsweep.predict.language.vocabulary import MEMORIES
from opsweep.predict.recording.operand import Home, Operand

LOADS = "PIPE-MTE2"  # the one pipe that reads global memory


@dataclass(eq=False, slots=True)
class Pipe:
    """One in-order queue of one core, and of each of its twins."""

    cores: tuple[str, ...]  # the core's name, which is empty outside any Core block, and then its twins'
    kind: str
    queue: list[int] = field(default_factory=list)
    # How far it has come, while a program is being timed.
    position: int = 0
    cycle: int = 0

    @property
    def names(self) -> list[str]:
        return [f"{core}-{self.kind}" if core else self.kind for core in self.cores]


@dataclass(eq=False, slots=True)  # not frozen, which would triple the cost of making one for each flag id
class Operation:
    """What instructions that cost the same share. A move has `size_bytes`, a computation `ops` and a flag `flag`."""

    name: str
    pipe: Pipe
    cost: float  # in cycles by the cost curves, before a chip's calibration applies
    engine: str = ""  # cube or vector: the kind of core that can run it
    size_bytes: int | None = None
    ops: int | None = None
    flag: Flag | None = None
    unreported_cycles: int = 0  # for which it holds the pipe, but which mskpp's figures leave out
    gm_path: str = ""  # such as GM>L1, for a move to or from GM for which the script has set no hit ratio
    follows_ratio: bool = False  # mskpp applies a hit ratio to that path
    assumption: str = ""  # why the cost is not a measured one
    # On the chip that the program is being timed on.
    cycles: int = 1
    hit_cycles: int = 0  # only where the modelled cache decides the time; `cycles` is then that of a lone miss


class Flag(NamedTuple):
    core: str  # empty for a flag between cores
    source: str
    destination: str
    event_id: int

    def __str__(self) -> str:
        return f"flag {self.event_id} from {self.source} to {self.destination}"


@dataclass(eq=False, slots=True)
class CoreLog:
    """What one core does."""

    name: str
    twins: tuple[str, ...]  # other cores that do just the same
    home: Home
    pipes: dict[str, Pipe] = field(default_factory=dict)
    plans: dict[Hashable, Any] = field(default_factory=dict)  # a cache of operations, by their operands' layouts
    lives: dict[str, list[int]] = field(default_factory=lambda: {own: [] for own in MEMORIES})  # in script order
    rewritten: dict[Operand, list[Any]] = field(default_factory=dict)  # the logs that may hold a write after a read

    def pipe(self, kind: str) -> Pipe:
        if kind not in self.pipes:
            self.pipes[kind] = Pipe((self.name, *self.twins), kind)
        return self.pipes[kind]


@dataclass(eq=False, slots=True)
class Scope:
    """A VecScope: the indices that it spans, and how many instructions each pair of pipes has taken."""

    core: str
    start: int
    stop: int | None = None
    turns: dict[str, int] = field(default_factory=lambda: defaultdict(int))
