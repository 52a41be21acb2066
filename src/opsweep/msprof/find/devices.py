"""Tell a run's devices apart. A Device_id is unique on one host only, and old tables have none."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

from opsweep.msprof.context import host_of
from opsweep.msprof.find.names import is_profilers
from opsweep.msprof.locate import Capture
from opsweep.msprof.tables.columns import UNKNOWN_DEVICE

UNKNOWN = "unknown"


@dataclass(frozen=True)
class Sighting:
    """A device as one capture saw it. `span_ns` runs from the first thing it saw to the end of the last."""

    capture: Capture
    device: int
    host: str
    span_ns: tuple[int, int] | None

    @classmethod
    def of(cls, capture: Capture, device: int, span_ns: tuple[int, int] | None) -> "Sighting":
        return cls(capture, device, host_of(capture), span_ns)

    @property
    def home(self) -> PurePath:
        """The nearest name that the user chose. What they put in different places may be from different hosts."""
        folder = PurePath(self.capture.folder)
        return folder.parent if is_profilers(folder.name) else folder

    def may_be(self, other: "Sighting") -> bool:
        """Whether nothing that both state says that they are different devices."""
        facts = (
            (self.device, other.device, UNKNOWN_DEVICE),
            (self.capture.rank, other.capture.rank, None),
            (self.host, other.host, ""),
        )
        return all(own == theirs or unstated in (own, theirs) for own, theirs, unstated in facts)

    def takes_turns_with(self, other: "Sighting") -> bool:
        """Whether these are one device captured twice. A device allows only one capture at a time."""
        own, theirs = self.span_ns, other.span_ns
        at_once = own and theirs and own[0] <= theirs[1] and theirs[0] <= own[1]
        side_by_side = self.home.is_relative_to(other.home) or other.home.is_relative_to(self.home)
        return self.device != UNKNOWN_DEVICE and self.may_be(other) and side_by_side and not at_once


def name_devices(sightings: Sequence[Sighting]) -> list[str]:
    """The name of each one's device: its number, and in brackets what sets it apart from others with that number."""
    by_number: dict[int, list[list[int]]] = defaultdict(list)
    for place, sighting in enumerate(sightings):
        devices = by_number[sighting.device]
        for device in devices:
            if all(sighting.takes_turns_with(sightings[other]) for other in device):
                device.append(place)
                break
        else:
            devices.append([place])
    names: dict[int, str] = {}
    for number, devices in by_number.items():
        plain = UNKNOWN if number == UNKNOWN_DEVICE else str(number)
        marks = _marks([sightings[device[0]] for device in devices])
        for device, mark in zip(devices, marks, strict=True):
            names |= dict.fromkeys(device, f"{plain} ({mark})" if len(devices) > 1 else plain)
    return [names[place] for place in range(len(sightings))]


def _marks(sightings: Sequence[Sighting]) -> Sequence[str]:
    """The first of host, rank, a folder's name and the whole path that differs between all of them."""
    paths = [sighting.capture.folder for sighting in sightings]
    choices: list[Sequence[str]] = [
        [sighting.host for sighting in sightings],
        ["" if sighting.capture.rank is None else f"rank {sighting.capture.rank}" for sighting in sightings],
        *zip(*(PurePath(path).parts for path in paths), strict=False),
    ]
    return next((marks for marks in choices if all(marks) and len(set(marks)) == len(marks)), paths)
