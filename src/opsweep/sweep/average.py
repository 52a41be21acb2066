"""One run's time for each tiling, from the captures of all its devices."""

import os
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from opsweep.msprof.locate import Capture
from opsweep.msprof.located import Located
from opsweep.msprof.ops import UNKNOWN_DEVICE, read_launches
from opsweep.problems import InputError, Problem, plural
from opsweep.sweep.align import align, keep_kernel
from opsweep.sweep.locate import stamp_of
from opsweep.sweep.protocol import Protocol
from opsweep.sweep.tilings import TIME, Tilings, read_tilings

MAX_READERS = 4
# Captures that differ by more than these factors are not taken for the same sweep.
OTHER_PATTERN, OTHER_LEVEL = 1.5, 1.25
TOGETHER = timedelta(seconds=60)


@dataclass(frozen=True)
class Averaged:
    """`times` has a row per tiling: `mean_us` (the plain mean), `time_us` (see docs/sweep.md) and `cycle_variance`,
    the variance of the log durations over the slowest device's cycles."""

    tilings: Tilings
    times: pd.DataFrame
    devices: int
    problems: tuple[Problem, ...]

    @property
    def result(self) -> pd.DataFrame:
        """The tiling file with its time column filled in."""
        return self.tilings.frame.assign(**{TIME: self.times["mean_us"].to_numpy()})


@dataclass(frozen=True)
class _Series:
    """One device in one capture, reduced to a few values per tiling so that the launches need not be kept."""

    capture: Capture
    device: str
    kernels: frozenset[str]
    mean_us: NDArray[np.float64]
    median_us: NDArray[np.float64]
    variance: NDArray[np.float64]


def average_run(located: Located, protocol: Protocol, threads: int = 1) -> Averaged:
    """Raises InputError unless every device of every capture lines up with the tiling file."""
    tilings = read_tilings(located.tiling, protocol.shape)
    with ThreadPoolExecutor(min(threads, MAX_READERS, os.cpu_count() or 1)) as pool:
        read = pool.map(lambda capture: _read_series(capture, tilings, protocol), located.captures)
        series = [one for capture in read for one in capture]
    devices: dict[str, list[_Series]] = defaultdict(list)
    for one in series:
        devices[one.device].append(one)
    if protocol.ranks and len(devices) != protocol.ranks:
        raise InputError(f'{plural(len(devices), "device")} ({", ".join(devices)}), but "ranks" is {protocol.ranks}.')
    _check_same_sweep(series, devices, tilings)

    medians = np.array([np.median([one.median_us for one in same], axis=0) for same in devices.values()])
    variances = np.array([np.mean([one.variance for one in same], axis=0) for same in devices.values()])
    times = pd.DataFrame(
        {
            "mean_us": np.mean([np.mean([one.mean_us for one in same], axis=0) for same in devices.values()], axis=0),
            "time_us": medians.mean(axis=0) if protocol.rank_by == "mean" else medians.max(axis=0),
            "cycle_variance": np.take_along_axis(variances, medians.argmax(axis=0)[None], axis=0)[0],
        }
    )
    repeated = [f"{device} has {len(same)}" for device, same in devices.items() if len(same) > 1]
    message = (
        f"several whole captures for one tiling file ({', '.join(repeated)}) were pooled as repeats. "
        "Remove any that is left over from another sweep."
    )
    return Averaged(tilings, times, len(devices), (Problem("warning", message, tilings.path),) if repeated else ())


def _read_series(capture: Capture, tilings: Tilings, protocol: Protocol) -> list[_Series]:
    launches = read_launches(capture)
    file = capture.ops[0].files[0]
    if launches.frame.empty:
        raise InputError(f"0 launches, expected {tilings.launches(protocol):,}. The table has only its header.", file)
    numbers = launches.frame["device"].to_numpy()
    series = []
    for start, stop in pairwise([0, *(np.flatnonzero(np.diff(numbers)) + 1), len(numbers)]):
        device = capture.folder if numbers[start] == UNKNOWN_DEVICE else f"device {numbers[start]}"
        try:
            own = keep_kernel(launches.frame.iloc[start:stop], protocol.kernel)
            if launches.clock == "rounded" and not own["start_ns"].is_unique:
                raise InputError(
                    "a spreadsheet has rounded the start time stamps, so the order of the launches is unknown. "
                    "Use the file as msprof exported it."
                )
            durations = align(own, tilings, protocol)
        except InputError as error:
            prefix = "" if numbers[start] == UNKNOWN_DEVICE else f"{device}: "
            raise InputError(prefix + error.message, file) from None
        variance = np.log(durations).var(axis=1, ddof=1) if protocol.cycles > 1 else np.full(len(durations), np.nan)
        kernels = frozenset(own["op_name"].unique())
        series.append(_Series(capture, device, kernels, durations.mean(axis=1), np.median(durations, axis=1), variance))
    return series


def _check_same_sweep(series: Sequence[_Series], devices: dict[str, list[_Series]], tilings: Tilings) -> None:
    """A stale capture can have the right count. Its kernels, or its times and its date, give it away."""
    stamp = stamp_of(tilings.path)
    timely = [one for one in series if one.capture.started and one.capture.started <= stamp <= one.capture.exported]
    for one in series:
        first = devices[one.device][0]
        ratios = np.log(one.median_us / first.median_us)
        if one.kernels != first.kernels:
            evidence = f"ran other kernels on {one.device} than {first.capture.folder}"
        elif one is not first and np.median(np.abs(ratios - np.median(ratios))) > np.log(OTHER_PATTERN):
            evidence = f"ranks the tilings quite differently on {one.device} than {first.capture.folder}"
        elif timely and _apart(one.capture, timely[0].capture) and all(_differ(one, other) for other in timely):
            evidence = f"is of another date than {os.path.basename(tilings.path)} and has other times than the rest"
        else:
            continue
        raise InputError(
            f"this capture {evidence}, so the folder seems to hold different sweeps. Remove the stale PROF folder.",
            one.capture.folder,
        )


def _differ(one: _Series, other: _Series) -> bool:
    return bool(np.median(np.abs(np.log(one.median_us / other.median_us))) > np.log(OTHER_LEVEL))


def _apart(one: Capture, other: Capture) -> bool:
    """Whether one capture had long been exported when the other started."""
    try:
        starts = [datetime.strptime(capture.started, "%Y%m%d%H%M%S") for capture in (one, other)]
        ends = [datetime.strptime(capture.exported, "%Y%m%d%H%M%S") for capture in (one, other)]
    except ValueError:
        return False
    return max(starts) - min(ends) > TOGETHER
