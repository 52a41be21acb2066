"""One run's time for each tiling, from the captures of all its devices."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa

from opsweep.msprof.devices import Sighting
from opsweep.msprof.locate import Capture
from opsweep.msprof.ops import UNKNOWN_DEVICE, read_launches
from opsweep.msprof.run_files import RunFiles
from opsweep.problems import InputError, Problem, plural
from opsweep.sweep.align import align, keep_kernel
from opsweep.sweep.protocol import Protocol
from opsweep.sweep.series import Series, by_device, check_same_sweep
from opsweep.sweep.tilings import TIME, Tilings, read_tilings

MAX_READERS = 4


@dataclass(frozen=True)
class Averaged:
    """`times` has a row per tiling: `mean_us` (the plain mean), `time_us` (see docs/sweep.md) and `cycle_variance`,
    the variance of the log durations over the slowest device's cycles."""

    tilings: Tilings
    times: pd.DataFrame
    devices: tuple[str, ...]
    problems: tuple[Problem, ...]

    @property
    def result(self) -> pd.DataFrame:
        """The tiling file with its time column filled in."""
        return self.tilings.frame.assign(**{TIME: self.times["mean_us"].to_numpy()})


def average_run(located: RunFiles, protocol: Protocol, threads: int = 1) -> Averaged:
    """Raises InputError unless every device of every capture lines up with the tiling file."""
    tilings = read_tilings(located.tiling, protocol.shape)
    with ThreadPoolExecutor(min(threads, MAX_READERS, os.cpu_count() or 1)) as pool:
        read = pool.map(lambda capture: _read_series(capture, tilings, protocol), located.captures)
        series = [one for capture in read for one in capture]
    devices = by_device(series)
    if protocol.ranks and len(devices) != protocol.ranks:
        raise InputError(f'{plural(len(devices), "device")} ({", ".join(devices)}), but "ranks" is {protocol.ranks}.')
    warnings = check_same_sweep(devices, tilings.path)

    times = _over_devices(list(devices.values()), protocol.rank_by)
    return Averaged(tilings, times, tuple(devices), tuple(warnings))


def _over_devices(devices: Sequence[Sequence[Series]], rank_by: str) -> pd.DataFrame:
    """One device at a time, which spares a stacked copy of them all. Each has a series per repeat."""
    mean_sum, median_sum, slowest, variance = np.zeros((4, len(devices[0][0].mean_us)))
    for repeats in devices:
        median = np.median([one.median_us for one in repeats], axis=0) if repeats[1:] else repeats[0].median_us
        mean_sum += np.mean([one.mean_us for one in repeats], axis=0)
        median_sum += median
        variance = np.where(median > slowest, np.mean([one.variance for one in repeats], axis=0), variance)
        slowest = np.maximum(slowest, median)
    time_us = median_sum / len(devices) if rank_by == "mean" else slowest
    return pd.DataFrame({"mean_us": mean_sum / len(devices), "time_us": time_us, "cycle_variance": variance})


def _read_series(capture: Capture, tilings: Tilings, protocol: Protocol) -> list[Series]:
    pa.default_memory_pool().release_unused()  # what the last capture left would otherwise add to the peak
    launches = read_launches(capture)
    file = capture.ops[0].files[0]
    if launches.frame.empty:
        raise InputError(f"0 launches, expected {tilings.launches(protocol):,}. The table has only its header.", file)
    numbers = launches.frame["device"].to_numpy()
    series = []
    for start, stop in pairwise([0, *(np.flatnonzero(np.diff(numbers)) + 1), len(numbers)]):
        device = int(numbers[start])
        try:
            own = keep_kernel(launches.frame.iloc[start:stop], protocol.kernel)
            if launches.clock == "rounded" and not own["start_ns"].is_unique:
                raise InputError(
                    "a spreadsheet has rounded the start time stamps, so the order of the launches is unknown. "
                    "Use the file as msprof exported it."
                )
            durations = align(own, tilings, protocol)
        except InputError as error:
            prefix = "" if device == UNKNOWN_DEVICE else f"device {device}: "
            raise InputError(prefix + error.message, file) from None
        variance = np.log(durations).var(axis=1, ddof=1) if protocol.cycles > 1 else np.full(len(durations), np.nan)
        kernels = frozenset(own["op_name"].unique())
        series.append(
            Series(
                Sighting.of(capture, device, None),
                kernels,
                durations.mean(axis=1),
                np.median(durations, axis=1),
                variance,
            )
        )
    return series
