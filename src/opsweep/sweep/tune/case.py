"""Launch kernels on one shape's inputs, and judge their results."""

import gc
import random
import secrets
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from opsweep.sweep.tune.arrays import Inputs, dirty_memory, is_tensor, leaves, on_host, outline_of, spoil
from opsweep.sweep.tune.check import Expected, is_blank, is_numeric
from opsweep.sweep.tune.script import Call, Rejection, Script, ScriptError, bound, described, named

Kernel = Callable[[Sequence[Any]], Call]
"""Gives the call for some arguments."""
# A cycle of a short kernel is the fastest of a few launches, as the first finds the caches filled by another.
SHORT_US, SHORT_LAUNCHES = 250, 3
# How Triton names what it raises when it compiles a kernel at its first launch.
BUILD_ERRORS = ("Compil", "OutOfResources", "BuildError")
# A kernel seems to remember its results if new values take so many times as long as known ones, and so much longer.
# Less may be the work of the CPU's branch predictor, which learns a short input by heart.
RECALL_GAIN, RECALL_US = 2, 250


class Case:
    """The inputs are drawn twice, and lie at the same addresses, so that a kernel that keeps a result is found out.

    `expected` has the right result of each draw. `results` are the distinct pairs so far, while the candidates vote.
    """

    def __init__(self, script: Script, shape: dict[str, Any], tolerance: Mapping[str, float]) -> None:
        self._script, self._shape, self._tolerance = script, shape, tolerance
        self.draws: list[Inputs] = []
        self.expected: list[Expected] = []
        self.results: list[list[Expected]] = []
        self._references: list[Any] = []  # kept, so that no candidate is handed their memory
        self._like: list[Any] = []
        self._memory: dict[Any, np.ndarray] = {}
        for seed in (0, 1):
            self.draws.append(inputs := self._draw(seed))
            if script.reference:
                values = named(script.reference, shape, shape)
                arguments = Inputs(inputs.originals).fresh()
                self._like = right = leaves(bound(script.reference, values, arguments, "reference")())
                if not (right and all(map(is_numeric, right))) or all(np.isnan(on_host(one)).all() for one in right):
                    raise ScriptError("reference() should return the right result, as arrays, tensors or numbers")
                self._references.append(right)
                self.expected.append(Expected(right, inputs.arrays, tolerance))
        self._device = _device_of(inputs.arrays)

    @property
    def nbytes(self) -> int:
        return 4 * sum(one.nbytes for one in (*self.draws[0].arrays, *self.expected))

    def launch(self, kernel: Kernel, first: bool) -> float:
        """The time of a cycle, whose every result was right. The `first` has the other draw, and dirty memory."""
        times: list[float] = []
        while not times or (not first and len(times) < SHORT_LAUNCHES and sum(times) < SHORT_US):
            result, time_us, _ = self._run(kernel, self.draws[first], first)
            if (fault := self.expected[first].fault(result)) and not self.expected[not first].fault(result):
                fault = "it gave the result of earlier inputs"
            spoil(result)
            if fault:
                raise Rejection("wrong", fault)
            times.append(time_us)
        return min(times)

    def vote(self, kernel: Kernel) -> int:
        """The number of the kernel's results among the distinct ones, or -1 if they look like no work at all."""
        own, alike, blank = [], list(range(len(self.results))), True
        for draw, inputs in enumerate(self.draws):
            result, _, arguments = self._run(kernel, inputs, True)
            if not all(map(is_numeric, result)):
                return -1
            blank &= is_blank(result) or inputs.untouched(result, arguments)
            alike = [place for place in alike if not self.results[place][draw].fault(result)]
            own.append(Expected(result, inputs.arrays, self._tolerance))
            spoil(result)
        if not (blank or alike):
            self.results.append(own)
        return -1 if blank else alike[0] if alike else len(self.results) - 1

    def probe(self, kernel: Kernel) -> str:
        """Any sign that a kernel looks its results up by its inputs' values. They are right, so only its time tells."""
        try:
            known, new, times = self.draws[0], self._draw(secrets.randbits(31)), []
        except Exception:  # a script may have no further inputs, which is no candidate's fault
            return ""
        for inputs in (known, known, new, new):  # the first only warms the caches
            result, time_us, _ = self._run(kernel, inputs, False)
            spoil(result)
            times.append(time_us)
        _, known_us, new_us, again_us = times
        if new_us < max(RECALL_GAIN * (recalled_us := max(known_us, again_us)), recalled_us + RECALL_US):
            return ""
        return f"it keeps its results: new inputs take {new_us:,.1f} µs, and then {again_us:,.1f} µs"

    def _draw(self, seed: int) -> Inputs:
        inputs = self._script.inputs
        assert inputs
        with _seeded(seed), dirty_memory():
            made = inputs(**named(inputs, self._shape, self._shape))
        return Inputs(made if isinstance(made, tuple | list) else () if made is None else (made,), self._memory)

    def _run(self, kernel: Kernel, inputs: Inputs, dirty: bool) -> tuple[list[Any], float, list[Any]]:
        call = kernel(arguments := inputs.fresh())
        gc.disable()
        try:
            with dirty_memory(self._like) if dirty else nullcontext():
                returned, time_us = _timed(call, self._device)
            result = leaves(returned)
        except BaseException as error:
            unbuilt = any(word in type(error).__name__ for word in BUILD_ERRORS)
            damaged = bool(self._device) and not unbuilt  # after a fault, a device fails every launch
            raise Rejection("build failed" if unbuilt else "crashed", described(error), damaged) from None
        finally:
            gc.enable()
        if inputs.overrun():
            raise Rejection("wrong", "it wrote outside its arrays", True)
        if dirty and result:
            self._like, self._device = list(map(outline_of, result)), self._device or _device_of(result)
        return result, time_us, arguments


def _device_of(arrays: Sequence[Any]) -> Any:
    """torch's module for the device that holds any of these, such as torch.npu. None on the host."""
    kinds = [array.device.type for array in arrays if is_tensor(array) and array.device.type != "cpu"]
    return getattr(sys.modules["torch"], kinds[0]) if kinds else None


def _timed(call: Call, device: Any) -> tuple[Any, float]:
    """The call's result, and its time in microseconds. A launch on a device returns before its kernel ends."""
    if device is None:
        began = time.perf_counter_ns()
        result = call()
        return result, max(time.perf_counter_ns() - began, 1) / 1000
    start, end = device.Event(enable_timing=True), device.Event(enable_timing=True)
    device.synchronize()
    start.record()
    result = call()
    end.record()
    device.synchronize()
    return result, max(start.elapsed_time(end) * 1000, 0.001)


@contextmanager
def _seeded(draw: int) -> Iterator[None]:
    """The seeds that a script gives meanwhile vary with `draw` too, or its two draws would be one."""
    owners = [(random, "seed"), (np.random, "seed"), (sys.modules.get("torch"), "manual_seed")]
    seeders = [(owner, name, getattr(owner, name)) for owner, name in (*owners, (np.random, "default_rng")) if owner]
    for owner, name, own in seeders:
        own(draw)
        setattr(owner, name, lambda seed=None, own=own: own(seed ^ draw if isinstance(seed, int) else seed))
    try:
        yield
    finally:
        for seeder in seeders:
            setattr(*seeder)
