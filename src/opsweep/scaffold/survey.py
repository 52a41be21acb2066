"""Look at existing profiler output, and propose the studies for it."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from opsweep.msprof.locate import CAPTURE_FOLDER, RANK, STARTED, Capture, entries_of, locate_captures
from opsweep.msprof.ops import UNKNOWN_DEVICE, op_header, read_launches
from opsweep.problems import InputError, Problem
from opsweep.runs.files import natural
from opsweep.runs.outcome import attempt
from opsweep.scaffold.write import Found
from opsweep.sweep.locate import TILING_FILE, Locator
from opsweep.tflite.logs.detect import is_profile

# Folder names that say nothing about a study, which is named after the next one up.
GENERIC = frozenset({"runs", "msprof", "output", "out", "logs", "prof"})


def survey(sources: Sequence[Path]) -> tuple[list[Found], list[Problem]]:
    """A study for each kind and folder of runs, and what could not be looked at."""
    runs: dict[tuple[str, Path], dict[Path, None]] = defaultdict(dict)
    skipped = []
    for source in (Path(os.path.abspath(source)) for source in sources):
        if not source.exists():
            raise InputError("does not exist.", source)
        found = attempt(partial(_runs_in, source), str(source))
        if isinstance(found, Problem) or not found:
            nothing = Problem("warning", "holds no msprof or TFLite profiler output.", str(source))
            skipped.append(found if isinstance(found, Problem) else nothing)
            continue
        for kind, run in found:
            runs[kind, run.parent][run] = None
    if not runs:
        raise InputError("\n".join(map(str, skipped)))
    studies: list[Found] = []
    for (kind, _), paths in runs.items():
        ordered = tuple(sorted(paths, key=lambda path: natural(str(path))))
        studies.append(Found(_name(ordered, {study.name for study in studies}), kind, ordered))
    return studies, skipped


def _runs_in(source: Path) -> list[tuple[str, Path]]:
    files = [source] if source.is_file() else [Path(e.path) for e in entries_of(str(source)) if e.is_file()]
    captures = _captures_in(source)
    if source.is_file() and captures[0].ops and isinstance(attempt(lambda: op_header(str(source)), ""), Problem):
        captures = []
    tilings = [file for file in files if TILING_FILE.fullmatch(file.name)]
    taken = {Path(file) for capture in captures for file in capture.files}
    sweeps = _sweep_runs(source, captures, tilings)
    rest = [capture for capture in captures if not any(Path(capture.folder).is_relative_to(run) for run in sweeps)]
    return [
        *(("sweep", run) for run in sweeps),
        *(("capture", run) for run in _capture_runs(source, rest)),
        *(("tflite", file) for file in files if file not in taken and is_profile(file)),
    ]


def _captures_in(source: Path) -> list[Capture]:
    """One that is damaged or not exported yet still counts, so that the campaign names it and picks it up later."""
    try:
        return locate_captures(str(source))
    except InputError:
        if CAPTURE_FOLDER.fullmatch(source.name):
            return [Capture(str(source))]
        inner = [path for path in sorted(source.iterdir()) if path.is_dir() and not path.name.startswith(".")]
        return [capture for folder in inner for capture in _captures_in(folder)]


def _sweep_runs(source: Path, captures: Sequence[Capture], tilings: Sequence[Path]) -> list[Path]:
    """The innermost folders that hold both captures and a tiling file, or that have a shared tiling folder."""
    locator = Locator()
    runs: list[Path] = []
    folders = {folder for capture in captures for folder in (Path(capture.folder), *Path(capture.folder).parents)}
    for folder in sorted(folders, key=lambda folder: (-len(folder.parts), str(folder))):
        if folder.is_relative_to(source) and not any(run.is_relative_to(folder) for run in runs):
            inside = [str(tiling) for tiling in tilings if tiling.is_relative_to(folder)]
            is_one_rank = folder != source and (RANK.match(folder.name) or (STARTED.match(folder.name) and not inside))
            if not is_one_rank and locator.candidates(str(folder), inside)[0]:
                runs.append(folder)
    return runs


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


def _name(runs: Sequence[Path], used: set[str]) -> str:
    parts = [part for part in reversed(runs[0].parent.parts[1:]) if part.lower() not in GENERIC]
    stem = re.sub(r"[^\w-]+", "_", parts[0] if parts else "").strip("_")[:40] or "study"
    return next(
        name for number in range(1, len(used) + 2) if (name := f"{stem}_{number}" if number > 1 else stem) not in used
    )
