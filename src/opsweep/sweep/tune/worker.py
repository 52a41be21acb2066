"""The process in which a kernel script runs. It answers the requests of a `Session`, one at a time."""

import gc
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from opsweep.sweep.tune import sources
from opsweep.sweep.tune.case import Case, Kernel
from opsweep.sweep.tune.compiler import Compiled
from opsweep.sweep.tune.script import Rejection, Row, Script, ScriptError, bound, described, named

# The shapes whose inputs and right results are kept from round to round may take this much memory.
KEPT_BYTES = 256 << 20


class Worker:
    """A candidate is a row of text: its shape's values, and then its tiling's."""

    def __init__(self) -> None:
        self._kernels: dict[Row, Callable[..., Any]] = {}
        self._cases: dict[Row, Case] = {}
        self._failed: dict[Row, Rejection] = {}

    def load(self, path: str, device: int, tolerance: Mapping[str, float]) -> Any:
        self.tolerance = tolerance
        os.chdir(os.path.dirname(path))
        sys.addaudithook(sources.watch)
        self.script = Script(path)
        if device and "torch_npu" in sys.modules:
            sys.modules["torch"].npu.set_device(device)
        gc.freeze()
        return self.script.shapes, self.script.params, bool(self.script.reference)

    def columns(self, shape: list[str], tiling: list[str]) -> list[int] | None:
        """The places of the columns that a build depends on. None for a script without builds."""
        self.shape, self.tiling, self.names = shape, tiling, [*shape, *tiling]
        every = dict.fromkeys(self.names)
        for what, values in (("inputs", dict.fromkeys(shape)), ("valid", every), ("build", every)):
            if function := getattr(self.script, what):
                bound(function, named(function, values, ()), (), what)
        built_from = named(self.script.build, every, tiling) if self.script.build else {}
        self._built_from = [self.names.index(name) for name in built_from]
        return self._built_from if self.script.build else None

    def valid(self, rows: Sequence[Row]) -> list[bool]:
        if not (valid := self.script.valid):
            return [True] * len(rows)
        names = list(named(valid, dict.fromkeys(self.names), self.names))
        places = list(map(self.names.index, names))
        cells = [tuple(row[place] for place in places) for row in rows]
        answers = {own: bool(valid(**self.script.values(names, own))) for own in dict.fromkeys(cells)}
        return [answers[own] for own in cells]

    def build(self, rows: Sequence[Row], together: bool) -> Iterator[str]:
        """Why each failed, if it did. They are told of in order, so one that hangs is the first that is still owed."""
        with ThreadPoolExecutor(len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()) as pool:
            yield from pool.map(self._build, rows) if together else map(self._build, rows)

    def prepare(self, shape: Row) -> bool:
        """Make this the shape of the launches to come. Returns whether its right result is known."""
        if shape not in self._cases:
            if sum(case.nbytes for case in self._cases.values()) > KEPT_BYTES:
                self._cases.clear()
            self._cases[shape] = Case(self.script, self.script.values(self.shape, shape), self.tolerance)
        self.case = self._cases[shape]
        return bool(self.case.expected)

    def launch_all(self, rows: Sequence[Row]) -> list[float]:
        """A cycle of each, up to the first that fails. Its next launch fails alike."""
        times = []
        for row in rows:
            try:
                times.append(self.launch(row, False))
            except Rejection as rejection:
                self._failed[row] = rejection
                break
        return times

    def launch(self, row: Row, first: bool) -> float:
        if row in self._failed:
            raise self._failed.pop(row)
        return self.case.launch(self._kernel(row), first)

    def vote(self, row: Row) -> int:
        return self.case.vote(self._kernel(row))

    def probe(self, row: Row) -> str:
        return self.case.probe(self._kernel(row))

    def agree(self, place: int) -> None:
        self.case.expected, self.case.results = self.case.results[place], []

    def sources(self, since: float) -> dict[str, str]:
        return sources.used_by(self.script.path, since)

    def _build(self, row: Row) -> str:
        assert self.script.build
        try:
            kernel = self.script.build(**named(self.script.build, self.script.values(self.names, row), self.tiling))
        except BaseException as error:
            return described(error)
        self._kernels[self._key(row)] = kernel
        return "" if callable(kernel) else f"build() should return the kernel; found {type(kernel).__name__}"

    def _kernel(self, row: Row) -> Kernel:
        kernel = self._kernels[self._key(row)] if self.script.build else self.script.kernel
        assert kernel
        values = named(kernel, self.script.values(self.names, row), self.tiling)
        return kernel.bound if isinstance(kernel, Compiled) else partial(bound, kernel, values, what="kernel")

    def _key(self, row: Row) -> Row:
        return tuple(row[place] for place in self._built_from)


def main(descriptor: int) -> None:
    os.set_inheritable(descriptor, False)
    connection, worker = Connection(descriptor), Worker()
    with suppress(EOFError):
        while True:
            request, *arguments = connection.recv()
            try:
                answer = getattr(worker, request)(*arguments)
                for one in answer if isinstance(answer, Iterator) else [answer]:
                    connection.send(one)
            except (Rejection, ScriptError) as error:
                connection.send(error)
            except BaseException as error:
                connection.send(Rejection("raised", described(error)))
