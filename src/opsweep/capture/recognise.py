"""Find captures among existing files, for `init --from`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from opsweep.msprof.locate import Capture
from opsweep.msprof.ops import UNKNOWN_DEVICE, read_launches
from opsweep.msprof.survey import captures_in
from opsweep.problems import Problem
from opsweep.runs.outcome import attempt
from opsweep.runs.recognition import Found, Listing, by_folder

HINT = "Runs are pooled as repeats of one job; give other jobs a study each"


def recognise(listing: Listing) -> list[Found]:
    captures = [capture for capture in captures_in(listing.source) if listing.is_free(capture.folder)]
    return by_folder("capture", _capture_runs(listing.source, captures), HINT)


def _capture_runs(source: Path, captures: Sequence[Capture]) -> Iterable[Path]:
    """Captures side by side are one job's ranks if each has its own devices, and otherwise a run each."""
    siblings: dict[Path, list[Capture]] = defaultdict(list)
    for capture in captures:
        siblings[Path(capture.folder).parent].append(capture)
    for parent, together in siblings.items():
        devices = [device for capture in together for device in _devices(capture)] if len(together) > 1 else []
        elsewhere = any(other != parent and other.is_relative_to(parent) for other in siblings)
        if devices and len(set(devices)) == len(devices) and parent.is_relative_to(source) and not elsewhere:
            yield parent
        else:
            for capture in together:
                # A folder that holds other captures too would count them twice, so its own files stand for it.
                nested = any(other.is_relative_to(capture.folder) for other in siblings)
                yield Path(capture.files[0] if nested and capture.files else capture.folder)


def _devices(capture: Capture) -> list[int]:
    read = attempt(lambda: read_launches(capture, text=()), capture.folder) if capture.ops else None
    return [UNKNOWN_DEVICE] if read is None or isinstance(read, Problem) else read.frame["device"].unique().tolist()
