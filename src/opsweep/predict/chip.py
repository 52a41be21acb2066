"""The `with Chip(...)` block: it records a kernel and, on leaving, schedules it and writes the files."""

from __future__ import annotations

import gc
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import MethodType
from typing import Any, Self

from opsweep.predict.errors import DeadlockError, KernelError, LimitError, MixedTraceError
from opsweep.predict.model.costs import CACHE_GAIN
from opsweep.predict.model.hardware import load_hardware
from opsweep.predict.model.measured import Measurement, read_measurements
from opsweep.predict.model.schedule import Scheduler
from opsweep.predict.outputs.files import Outcome, make_output_folder
from opsweep.predict.prediction import Prediction, summarise
from opsweep.predict.recording.program import Program, recorder

# A recording is many long-lived objects without cycles. Collecting as often as usual costs a tenth of the time.
OBJECTS_BETWEEN_COLLECTIONS = 2_000_000


def _print_summary(outcome: Outcome) -> None:
    print(outcome.prediction)


@dataclass(frozen=True)
class Host:
    """What the program that runs a script decides for the script's Chips."""

    chips_file: Path | None = None
    output_parent: Path = Path()
    cache_hit_ratio: float | None = None  # None leaves it to the chip
    measurements: Sequence[Measurement] = ()
    receive: Callable[[Outcome], None] = _print_summary


@dataclass
class _Context:
    host: Host = field(default_factory=Host)
    open_chips: list[Chip] = field(default_factory=list)
    for_next_chip: dict[str, Any] = field(default_factory=dict)  # as a Chip's `_settings`


_context = _Context()


def _open_chip() -> Chip | None:
    return _context.open_chips[-1] if _context.open_chips else None


@contextmanager
def hosted(host: Host) -> Iterator[None]:
    """Chips inside the block follow `host`, and nothing that the script sets outlasts it."""
    global _context
    outer = _context, recorder.program
    _context, recorder.program = _Context(host), Program(host.cache_hit_ratio)
    try:
        yield
    finally:
        _context, recorder.program = outer


class _also_on_class:
    """A method that, called on the class, applies to the open Chip. With none open it is given None."""

    def __init__(self, method: Callable[..., None]) -> None:
        self._method = method

    def __get__(self, chip: Chip | None, _: type) -> Callable[..., None]:
        if chip is not None:
            return MethodType(self._method, chip)
        return lambda *args, **kwargs: self._method(_open_chip(), *args, **kwargs)


class Chip:
    """After the block, `prediction` holds the result. `debug_mode` writes no files."""

    def __init__(self, name: str, debug_mode: bool = False) -> None:
        if not isinstance(debug_mode, bool):
            raise ValueError(f"debug_mode should be True or False, not {debug_mode!r}")
        self.name = name
        self.debug_mode = debug_mode
        self.hardware = load_hardware(name, _context.host.chips_file)
        self.output_dir = ""
        self.prediction: Prediction | None = None
        self._settings: dict[str, Any] = {}  # what the script has set, in place of the Host's fields of these names
        self._trace = self._metrics = False

    def enable_trace(self) -> None:
        self._trace = True

    def enable_metrics(self) -> None:
        self._metrics = True

    @staticmethod
    def disable_instr_log() -> None:
        """There is no log of instructions to turn off; the trace lists them."""

    @staticmethod
    def multiply_by(factor: float) -> None:
        """For a kernel that is too long to record: it does the recorded work so many times, one after another."""
        if not isinstance(factor, int | float) or not 1 <= factor < math.inf:
            raise KernelError(f"multiply_by takes a number of at least 1, not {factor!r}")
        recorder.program.factor = factor

    @_also_on_class
    def set_cache_hit_ratio(self: Chip | None, config: Mapping[str, Any]) -> None:
        """The share of L2 hits, for the moves queued from now on."""
        ratio = config.get("cache_hit_ratio") if isinstance(config, Mapping) else None
        if not isinstance(ratio, int | float) or not -1 / CACHE_GAIN < ratio < math.inf:
            raise KernelError(f'set_cache_hit_ratio takes {{"cache_hit_ratio": a number from 0 to 1}}, not {config!r}')
        (self._settings if self else _context.for_next_chip)["cache_hit_ratio"] = ratio
        if self is _open_chip():
            recorder.program.set_cache_hit_ratio(ratio)

    @_also_on_class
    def set_prof_summary_path(self: Chip | None, csv_path: str | os.PathLike[str]) -> None:
        """A profiler CSV, whose times Pipe_statistic.csv shows beside the predicted ones."""
        if not isinstance(csv_path, str | os.PathLike):
            raise KernelError(f"set_prof_summary_path takes the path of a profiler CSV, not {csv_path!r}")
        (self._settings if self else _context.for_next_chip)["measurements"] = read_measurements(Path(csv_path))

    def __enter__(self) -> Self:
        host = _context.host
        self.output_dir = str(make_output_folder(host.output_parent))
        self._settings, _context.for_next_chip = _context.for_next_chip | self._settings, {}
        self._outer = recorder.program if _context.open_chips else Program(host.cache_hit_ratio)
        recorder.program = Program(self._settings.get("cache_hit_ratio", host.cache_hit_ratio))
        _context.open_chips.append(self)
        self._gc_thresholds = gc.get_threshold()
        gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        program, recorder.program = recorder.program, self._outer
        _context.open_chips.pop()
        try:
            if error is None or (isinstance(error, SystemExit) and not error.code):
                _context.host.receive(self._finish(program))
            elif isinstance(error, Exception) and not isinstance(error, LimitError | MemoryError):
                # The files show how far the script came. That half a kernel stalls is no news beside its own error.
                with suppress(KernelError):
                    self._finish(program)
        finally:
            del program  # before the collector has a reason to look at all of it
            gc.set_threshold(*self._gc_thresholds)

    def _finish(self, program: Program) -> Outcome:
        scheduler = Scheduler(program)
        try:
            schedule = scheduler.schedule(self.hardware)
        except DeadlockError as deadlock:
            if self.debug_mode:
                print(deadlock)
            raise
        measurements = self._settings.get("measurements") or _context.host.measurements
        self.prediction = summarise(schedule)
        if self.prediction.bus_utilisation is not None:
            self.prediction = replace(self.prediction, warm_cycles=scheduler.total_cycles(self.hardware, warm=True))
        outcome = Outcome(schedule, self.prediction, measurements, Path(self.output_dir), scheduler)
        if self._metrics and not self.debug_mode:
            outcome.write_metrics()
        if self._trace and not self.debug_mode:
            _check_traceable(program)
            outcome.write_trace()
        return outcome


def _check_traceable(program: Program) -> None:
    firsts = {bool(pipe.cores[0]): pipe.queue[0] for pipe in reversed(program.pipes())}
    if len(firsts) == 2:
        raise MixedTraceError(
            f"Task failed to run. A trace cannot mix instructions inside Core blocks, such as "
            f"{program.describe(firsts[True])}, with ones outside, such as {program.describe(firsts[False])}"
        )
