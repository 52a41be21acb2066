"""Which of a run's captures are ranks, which are repeats, and which belong to another sweep."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
from numpy.typing import NDArray

from opsweep.msprof.find.devices import Sighting
from opsweep.msprof.locate import Capture
from opsweep.msprof.tables.columns import UNKNOWN_DEVICE
from opsweep.problems import InputError, Problem

# Repeats may be slower as a whole, but not rank the tilings differently by this factor.
OTHER_PATTERN = 2.0
# Devices that were captured at different times may differ by this factor.
OTHER_LEVEL = 1.25
TOGETHER = timedelta(minutes=10)


@dataclass(frozen=True)
class Series:
    """One device in one capture, reduced to a few values per tiling so that the launches need not be kept."""

    seen: Sighting
    kernels: frozenset[str]
    figures: dict[str, NDArray[np.float64]]
    warnings: tuple[str, ...]

    @property
    def folder(self) -> str:
        return self.seen.capture.folder


def by_device(series: Sequence[Series]) -> dict[str, list[Series]]:
    """Each device's series, by its name. One Device_id on two hosts or ranks is two devices."""
    devices: dict[str, list[Series]] = {}
    for one in series:
        name = one.folder if one.seen.device == UNKNOWN_DEVICE else f"device {one.seen.device}"
        same = (known for known, own in devices.items() if own[0].seen.device == one.seen.device != UNKNOWN_DEVICE)
        known = next((known for known in same if devices[known][0].seen.may_be(one.seen)), None)
        devices.setdefault(known or (f"{name} in {one.folder}" if name in devices else name), []).append(one)
    return devices


def check_same_sweep(devices: dict[str, list[Series]], tiling: str) -> list[Problem]:
    """A stale capture can have the right count. Raise if its kernels, or its times and its date, give it away."""
    warnings = []
    lead_name, lead = next(iter(devices.items()))
    for name, (first, *repeats) in devices.items():
        for one in repeats:
            ratios = np.log(one.figures["time_us"] / first.figures["time_us"])
            if one.kernels != first.kernels:
                raise _stale(one, f"ran other kernels on {name} than {first.folder}")
            if np.median(np.abs(ratios - np.median(ratios))) > np.log(OTHER_PATTERN):
                raise _stale(one, f"ranks the tilings quite differently on {name} than {first.folder}")
        if all(_apart(one.seen.capture, other.seen.capture) for one in (first, *repeats) for other in lead):
            evidence = f"of {name} was not taken together with that of {lead_name} ({lead[0].folder})"
            if np.median(np.abs(np.log(first.figures["time_us"] / lead[0].figures["time_us"]))) > np.log(OTHER_LEVEL):
                raise _stale(first, f"{evidence} and has other times")
            warnings.append(Problem("warning", f"this capture {evidence}. Remove either if it is stale.", first.folder))
    if repeated := [f"{name} has {len(own)}" for name, own in devices.items() if len(own) > 1]:
        message = f"several whole captures for one tiling file ({', '.join(repeated)}) were pooled as repeats."
        warnings.append(Problem("warning", f"{message} Remove any that is left over from another sweep.", tiling))
    return warnings


def _stale(one: Series, evidence: str) -> InputError:
    advice = "so the folder seems to hold different sweeps. Remove the stale PROF folder."
    return InputError(f"this capture {evidence}, {advice}", one.folder)


def _apart(one: Capture, other: Capture) -> bool:
    """Whether one capture had long been exported when the other started."""
    if one is other:
        return False
    try:
        starts = [datetime.strptime(capture.started, "%Y%m%d%H%M%S") for capture in (one, other)]
        ends = [datetime.strptime(capture.exported, "%Y%m%d%H%M%S") for capture in (one, other)]
    except ValueError:
        return False
    return max(starts) - min(ends) > TOGETHER
