"""Find the captures in a run, and the files that hold each one's tables. Only names are looked at."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from opsweep.problems import InputError, Problem
from opsweep.runs.files import natural, walk

OP_TABLES = ("kernel_details", "op_summary", "OpBasicInfo")
OTHER_TABLES = ("npu_mem", "npu_module_mem", "PipeUtilization")
TABLES = {table.lower(): table for table in OP_TABLES + OTHER_TABLES}
MEMORY_DB = "npu_mem.db"
TABLE_FILE = re.compile(rf"({'|'.join(TABLES)})(?![a-z])(.*)\.csv", re.IGNORECASE)
SLICE, STAMP = re.compile(r"_slice_(\d+)"), re.compile(r"_(\d{14})\d{0,3}(?!\d)")
INFO_FILE = re.compile(r"info\.json\.(\d+)|profiler_info_(\d+)\.json")
CAPTURE_FOLDER = re.compile(r"(OP)?PROF_.*|JOB[0-9A-Z_]*")
STARTED = re.compile(r"(?:PROF_\d{6}|OPPROF)_(\d{14})")
DEVICE_FOLDER = re.compile(r"device_?(\d+)")
RANK = re.compile(r"(?<![a-z])rank[_-]?(\d+)", re.IGNORECASE)
TORCH_FOLDER = re.compile(r"(.+)_\d+_\d{14,17}_ascend_pt")
MERGED, TORCH = "mindstudio_profiler_output", "ASCEND_PROFILER_OUTPUT"
INNER_FOLDER = re.compile(rf"{MERGED}|{TORCH}|summary|sqlite|device_\d+")
RAW_FOLDER = re.compile(r"(.*/)?((host|device_\d+)/data|mindstudio_profiler_log|FRAMEWORK)")


@dataclass(frozen=True)
class Source:
    """One export of one table: its slices in order, and the device if the path says which."""

    table: str
    files: tuple[str, ...]
    device: int | None = None


@dataclass(frozen=True)
class Capture:
    """What one profiled process left.

    `ops` is empty if no op table was exported. `others` holds the memory and pipe tables, and npu_mem.db as a table
    of that name. `device` and `rank` come from the folders, for tables without a device column. `started` and
    `exported` (the first export) are local times as YYYYMMDDhhmmss, or empty.
    """

    folder: str
    ops: tuple[Source, ...] = ()
    others: tuple[Source, ...] = ()
    device: int | None = None
    rank: int | None = None
    started: str = ""
    exported: str = ""
    info: str = ""
    problems: tuple[Problem, ...] = ()

    @property
    def files(self) -> list[str]:
        return [file for source in self.ops + self.others for file in source.files]


@dataclass
class _Found:
    files: list[str] = field(default_factory=list)
    devices: set[int] = field(default_factory=set)
    ranks: set[int] = field(default_factory=set)
    info: str = ""


def entries_of(run: str) -> list[os.DirEntry[str]]:
    """The files and folders of a run, without msprof's raw data."""
    return list(walk(run, lambda folder: bool(RAW_FOLDER.fullmatch(folder)))) if os.path.isdir(run) else []


def capture_files(paths: Sequence[str]) -> list[str]:
    """Everything on which a run's captures depend, for its fingerprint."""
    return files_of(locate_captures(paths[0]))


def files_of(captures: Iterable[Capture]) -> list[str]:
    return [path for capture in captures for path in (capture.folder, *capture.files)]


def locate_captures(run: str, entries: Sequence[os.DirEntry[str]] | None = None) -> list[Capture]:
    """The captures below a folder, in natural order; or the one in a file, whatever that is called."""
    run = os.path.normpath(run)
    if os.path.isfile(run):
        return [_bare_file(run)]
    if not os.path.exists(run):
        raise InputError("does not exist, or is a link to nothing.", run)
    found: dict[str, _Found] = defaultdict(_Found)
    for entry in entries_of(run) if entries is None else entries:
        if not entry.is_file() and (STARTED.match(entry.name) or entry.name.endswith("_ascend_pt")):
            found.setdefault(_capture_folder(entry.path, run), _Found())
        elif entry.is_dir():
            if device := DEVICE_FOLDER.fullmatch(entry.name):
                folder = _capture_folder(os.path.dirname(entry.path), run)
                if folder in found or CAPTURE_FOLDER.fullmatch(os.path.basename(folder)):
                    found[folder].devices.add(int(device[1]))
        elif TABLE_FILE.fullmatch(entry.name) or entry.name == MEMORY_DB:
            found[_capture_folder(os.path.dirname(entry.path), run)].files.append(entry.path)
        elif info := INFO_FILE.fullmatch(entry.name):
            place = found[_capture_folder(os.path.dirname(entry.path), run)]
            place.info = entry.path if info[1] else place.info
            place.ranks.update([int(info[2])] if info[2] else [])
    if not found and CAPTURE_FOLDER.fullmatch(os.path.basename(run)):
        found[run] = _Found()
    return [capture for folder in sorted(found, key=natural) for capture in _captures(folder, found[folder], run)]


def host_of(capture: Capture) -> str:
    """The host name in msprof's info.json, else the one in the name of torch_npu's folder, else nothing."""
    with suppress(OSError, ValueError, AttributeError, StopIteration):
        info = json.loads(Path(capture.info).read_bytes()) if capture.info else {}
        return next(str(value) for key, value in info.items() if key.lower().replace("_", "") == "hostname")
    named = TORCH_FOLDER.fullmatch(os.path.basename(capture.folder))
    return named[1] if named and not RANK.search(named[1]) else ""


def rank_in(path: str, run: str = "") -> int | None:
    """The rank in the path's name or, if `run` is given, in the nearest folder between the two."""
    parts = Path(path).parts[len(Path(run).parts) :] if run else ()
    ranks = map(RANK.search, (os.path.basename(path), *reversed(parts)))
    return next((int(rank[1]) for rank in ranks if rank), None)


def _bare_file(path: str) -> Capture:
    named = TABLE_FILE.search(os.path.basename(path))
    table = MEMORY_DB if path.endswith(".db") else TABLES[named[1].lower()] if named else "op_summary"
    sources = (Source(table, (path,), _device_in(path)),)
    ops, others = (sources, ()) if table in OP_TABLES else ((), sources)
    return Capture(path, ops, others, rank=rank_in(path))


def _capture_folder(folder: str, run: str) -> str:
    """The torch_npu folder that this one lies in, else the msprof one, else the first that isn't an inner folder."""
    chain = [folder]
    while chain[-1] != run and len(chain[-1]) > len(run):
        chain.append(os.path.dirname(chain[-1]))
    for place in chain:
        is_profile = CAPTURE_FOLDER.fullmatch(os.path.basename(place))
        if place.endswith("_ascend_pt"):
            return place
        if is_profile:
            parent = os.path.dirname(place)
            in_torch = place != run and (parent.endswith("_ascend_pt") or os.path.isdir(os.path.join(parent, TORCH)))
            return parent if in_torch else place
    return next((place for place in chain if not INNER_FOLDER.fullmatch(os.path.basename(place))), chain[-1])


def _captures(folder: str, found: _Found, run: str) -> list[Capture]:
    problems: list[Problem] = []
    by_table: dict[str, list[str]] = defaultdict(list)
    for path in found.files:
        named = TABLE_FILE.fullmatch(os.path.basename(path))
        by_table[TABLES[named[1].lower()] if named else MEMORY_DB].append(path)
    # torch_npu's own table repeats the PROF folder beside it. One that lies elsewhere may be of another capture.
    by_torch = any(os.path.dirname(path).endswith((TORCH, "_ascend_pt")) for path in by_table["kernel_details"])
    tables = ["kernel_details"] if by_torch else OP_TABLES
    ops = [source for table in tables for source in _sources(table, by_table[table], problems)]
    others = [source for other in OTHER_TABLES for source in _sources(other, by_table[other], problems)]
    others += [Source(MEMORY_DB, (path,), _device_in(path)) for path in by_table[MEMORY_DB]]
    name = os.path.basename(os.path.abspath(folder))
    started = STAMP.search(name) if name.endswith("_ascend_pt") else STARTED.match(name)
    stamps = [stamp[1] for table in OP_TABLES for path in by_table[table] if (stamp := STAMP.search(Path(path).name))]
    # Renamed tables side by side, such as op_summary_rank0.csv and op_summary_rank1.csv, are a capture each.
    renamed = len(ops) > 1 and (
        len({source.table for source in ops}) > 1
        or all(source.device is None and source.table != "OpBasicInfo" for source in ops)
    )
    # Where each device has its own table, one without a table is a rank that was not exported.
    own_tables = {source.device for source in ops}
    unexported = sorted(found.devices - own_tables) if ops and None not in own_tables else []
    return [
        Capture(
            folder=sources[0].files[0] if renamed else folder,
            ops=tuple(sources),
            others=() if place else tuple(others),
            device=min(found.devices) if len(found.devices) == 1 else None,
            rank=min(found.ranks)
            if len(found.ranks) == 1
            else rank_in(sources[0].files[0] if renamed else folder, run),
            started=started[1] if started else "",
            exported=min(stamps, default=""),
            info=found.info,
            problems=() if place else tuple(problems),
        )
        for place, sources in enumerate([[source] for source in ops] if renamed else [ops])
    ] + [Capture(os.path.join(folder, f"device_{device}"), device=device) for device in unexported]


def _sources(table: str, paths: Sequence[str], problems: list[Problem]) -> list[Source]:
    """The newest export of each series of files. Merged files replace the ones staged per device."""
    for best in (TORCH, MERGED):
        if preferred := [path for path in paths if os.path.basename(os.path.dirname(path)) == best]:
            # What has another name in the tool's own folder is somebody's copy.
            paths = [path for path in preferred if not _series(path)] or preferred
            break
    series: dict[tuple[str, str], list[str]] = defaultdict(list)
    for path in paths:
        series[os.path.dirname(path), _series(path)].append(path)
    sources = []
    for (folder, name), files in sorted(series.items(), key=lambda item: natural("/".join(item[0]))):
        newest = _newest_export(files)
        if len(newest) < len(files) and not INNER_FOLDER.fullmatch(os.path.basename(folder)):
            advice = "If they are different captures, give each its own folder."
            problems.append(
                Problem(
                    "warning",
                    f"older {table} files beside it were taken for earlier exports and left out. {advice}",
                    newest[0],
                )
            )
        old_name = re.fullmatch(r"_(\d+)(_\d+){1,2}", name)
        device = _device_in(newest[0])
        sources.append(Source(table, newest, int(old_name[1]) if device is None and old_name else device))
    return sources


def _series(path: str) -> str:
    """What is left of a table's name without the table, the slice number and the export stamp."""
    named = TABLE_FILE.fullmatch(os.path.basename(path))
    return STAMP.sub("", SLICE.sub("", named[2])) if named else ""


def _newest_export(paths: Sequence[str]) -> tuple[str, ...]:
    """The newest first slice, and the later slices that are not older than it."""
    slices: dict[int, list[tuple[str, str]]] = defaultdict(list)
    for path in paths:
        number, stamp = SLICE.search(os.path.basename(path)), STAMP.search(os.path.basename(path))
        slices[int(number[1]) if number else 0].append((stamp[1] if stamp else "", path))
    since, first = max(slices.pop(0, [("", "")]))
    later = {number: min(new) for number, files in slices.items() if (new := [f for f in files if f[0] >= since])}
    missing = [number for number in range(1, max(later, default=0))[: len(later) + 1] if number not in later]
    if not first or missing:
        raise InputError(
            f"slice {missing[0] if first else 0} of this table is missing. Copy or export it again.",
            later[max(later)][1],
        )
    return (first, *(later[number][1] for number in sorted(later)))


def _device_in(path: str) -> int | None:
    devices = [DEVICE_FOLDER.fullmatch(part) for part in Path(path).parts[-3:-1]]
    return next((int(device[1]) for device in reversed(devices) if device), None)
