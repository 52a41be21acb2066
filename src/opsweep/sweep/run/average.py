"""One run's time for each tiling, from the captures of all its devices or from a table that has the times."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa

from opsweep.msprof.find.devices import Sighting
from opsweep.msprof.find.run_files import RunFiles
from opsweep.msprof.locate import Capture
from opsweep.msprof.ops import read_launches
from opsweep.msprof.tables.columns import UNKNOWN_DEVICE
from opsweep.msprof.tables.totals import check_totals
from opsweep.problems import InputError, Problem, plural
from opsweep.sweep.protocol import Protocol
from opsweep.sweep.run.align import align, filter_warnings
from opsweep.sweep.run.calls import keep_kernels
from opsweep.sweep.run.cycles import FIGURES, Floats, over_cycles
from opsweep.sweep.run.series import Series, by_device, check_same_sweep
from opsweep.sweep.run.unlaunched import REASON, launched, shapes_at, unlaunched
from opsweep.sweep.table.tilings import TIME, Tilings, read_tilings, read_timed
from opsweep.sweep.table.timed import microseconds_in

MAX_READERS = 4
# Below this many launches a device, threads cost more than they save.
MANY_LAUNCHES = 10_000
NEVER_US = 1e12
POOLED: dict[str, Callable[..., Floats]] = {"time_us": np.median, "longest_us": np.max, "fastest_us": np.min}


@dataclass(frozen=True)
class Averaged:
    """`times` has the `cycles.FIGURES` for each row of the tiling file: of its slowest device, but for the plain
    mean and the longest launch of all. A table with times has no `devices`, and NaN for a row without a time."""

    tilings: Tilings
    times: dict[str, Floats]
    devices: tuple[str, ...]
    problems: tuple[Problem, ...]

    @property
    def result(self) -> pd.DataFrame:
        """The tiling file with its time column filled in."""
        return self.tilings.frame.assign(**{TIME: self.times["mean_us"]})


def average_run(located: RunFiles, protocol: Protocol, threads: int = 1) -> Averaged:
    """Raises InputError unless every device of every capture lines up with the tiling file."""
    if not located.captures:
        return _from_table(located.tiling, protocol)
    tilings = read_tilings(located.tiling, protocol.shape)
    if not (idle := unlaunched(tilings)).any():
        return _from_captures(located, tilings, protocol, threads)
    with suppress(InputError):  # a later catccos may launch them
        return _from_captures(located, tilings, protocol, threads)
    message = f"no time for {shapes_at(tilings, idle, protocol)}, as {REASON}."
    if idle.all():
        raise InputError(message, tilings.path)
    own = _from_captures(located, launched(tilings), protocol, threads)
    times = {name: np.where(idle, np.nan, values[np.cumsum(~idle) - 1]) for name, values in own.times.items()}
    tilings = replace(tilings, failed=dict.fromkeys(np.flatnonzero(idle).tolist(), ("invalid", REASON)))
    return Averaged(tilings, times, own.devices, (*own.problems, Problem("warning", message, tilings.path)))


def _from_captures(located: RunFiles, tilings: Tilings, protocol: Protocol, threads: int) -> Averaged:
    read = partial(_read_series, tilings=tilings, protocol=protocol)
    with ThreadPoolExecutor(min(threads, MAX_READERS, os.cpu_count() or 1)) as pool:
        each = pool.map if tilings.launches(protocol) >= MANY_LAUNCHES else map
        captures = list(each(read, located.captures))
    series = [one for own, _ in captures for one in own]
    devices = by_device(series)
    if protocol.ranks and len(devices) != protocol.ranks:
        raise InputError(f'{plural(len(devices), "device")} ({", ".join(devices)}), but "ranks" is {protocol.ranks}.')
    warnings = [problem for _, problems in captures for problem in problems] + check_same_sweep(devices, tilings.path)
    warnings += [Problem("warning", message, tilings.path) for message in series[0].warnings]
    times = _over_devices(list(devices.values()), protocol.rank_by)
    return Averaged(tilings, times, tuple(devices), tuple(warnings))


def _from_table(path: str, protocol: Protocol) -> Averaged:
    """Tuners leave the time of a tiling that failed blank, or write 0, -1 or a huge number."""
    tilings, time_us = read_timed(path, protocol.shape, protocol.time)
    figures = over_cycles(np.where((time_us > 0) & (time_us < NEVER_US), time_us, np.nan)[:, None])
    message = f'"{protocol.time}" is taken to be in microseconds. Give its unit, as in "time: {protocol.time} (ms)".'
    guessed = protocol.time and not microseconds_in(protocol.time)
    return Averaged(tilings, figures, (), (Problem("warning", message, path),) if guessed else ())


def _over_devices(devices: Sequence[Sequence[Series]], rank_by: str) -> dict[str, Floats]:
    """Each device has a series per repeat."""
    each = [_over_repeats(repeats) for repeats in devices]
    slowest = np.argmax([own["time_us"] for own in each], axis=0)
    rules: dict[str, Callable[..., Floats]] = {"mean_us": np.mean, "longest_us": np.max}
    rules |= dict.fromkeys(("time_us", "fastest_us"), np.mean if rank_by == "mean" else np.max)
    figures = {}
    for name in FIGURES:  # one at a time, as all would double the memory
        stacked = np.array([own[name] for own in each])
        figures[name] = rules[name](stacked, axis=0) if name in rules else stacked[slowest, np.arange(len(slowest))]
    return figures


def _over_repeats(repeats: Sequence[Series]) -> dict[str, Floats]:
    if len(repeats) == 1:
        return repeats[0].figures
    return {name: POOLED.get(name, np.mean)([one.figures[name] for one in repeats], axis=0) for name in FIGURES}


def _read_series(capture: Capture, tilings: Tilings, protocol: Protocol) -> tuple[list[Series], list[Problem]]:
    if tilings.launches(protocol) >= MANY_LAUNCHES:
        pa.default_memory_pool().release_unused()  # what the last capture left would otherwise add to the peak
    launches = read_launches(capture)
    file = capture.ops[0].files[0]
    if not len(launches.frame):
        raise InputError(f"0 launches, expected {tilings.launches(protocol):,}. The table has only its header.", file)
    numbers = launches.frame["device"].to_numpy()
    series = []
    for start, stop in pairwise([0, *(np.flatnonzero(np.diff(numbers)) + 1), len(numbers)]):
        device = int(numbers[start])
        every = launches.frame.iloc[start:stop]
        try:
            own = keep_kernels(every, "kernel", protocol.kernel) if protocol.kernel else every
            if launches.clock == "rounded" and not own["start_ns"].is_unique:
                raise InputError(
                    "a spreadsheet has rounded the start time stamps, so the order of the launches is unknown. "
                    "Use the file as msprof exported it."
                )
            durations = align(own, tilings, protocol)
        except InputError as error:
            prefix = "" if device == UNKNOWN_DEVICE else f"device {device}: "
            raise InputError(prefix + error.message, file) from None
        kernels, warnings = frozenset(own["op_name"].unique()), tuple(filter_warnings(every, tilings, protocol))
        series.append(Series(Sighting.of(capture, device, None), kernels, over_cycles(durations), warnings))
    return series, check_totals(capture, launches)
