"""Choose among the files of one capture, which may hold several exports, in slices, and in two formats."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from opsweep.msprof.find import names
from opsweep.msprof.find.names import DATABASE, MERGED, OP_TABLES, OUTPUTS, TORCH, folder_name, slice_in, stamp_in
from opsweep.problems import InputError, Problem
from opsweep.runs.files import natural

OLD_NAME = re.compile(r"_(\d+)(?:(?:_\d+){1,2}|_detail)")

Files = Mapping[str, Sequence[str]]
"""Paths by the table that they hold."""


@dataclass(frozen=True)
class Source:
    """One export of one table: its slices in order, and the device if the path says which."""

    table: str
    files: tuple[str, ...]
    device: int | None = None

    def require_slices(self) -> None:
        """Raises InputError if one is missing before the last."""
        for number, path in enumerate(self.files):
            if slice_in(path) != number:
                raise InputError(f"slice {number} of this table is missing. Copy or export it again.", self.files[-1])


def op_exports(folder: str, files: Files, problems: list[Problem]) -> list[tuple[tuple[Source, ...], str]]:
    """The op table of each capture, and the database that holds the same launches. That may be the table itself.

    A folder has one capture, or one for each of several renamed tables, such as op_summary_rank0.csv and so on.
    """
    own, loose = _databases(folder, files)
    tables: Sequence[str] = OP_TABLES
    # torch_npu's own table repeats the PROF folder beside it. One that lies elsewhere may be of another capture.
    if any(folder_name(path).endswith((TORCH, names.TORCH_ENDING)) for path in files.get("kernel_details", ())):
        tables = ["kernel_details"]
    elif names.TORCH_DB.fullmatch(os.path.basename(own)):
        tables = []
    ops = [source for table in filter(files.get, tables) for source in newest_sources(table, files[table], problems)]
    renamed = len(ops) > 1 and (
        len({source.table for source in ops}) > 1
        or all(source.device is None and source.table != "OpBasicInfo" for source in ops)
    )
    exports = []
    for sources in filter(None, [(source,) for source in ops] if renamed else [tuple(ops)]):
        first = sources[0].files[0]
        # Files that were moved out of their folder still go together if they were exported in the same second.
        twins = [path for path in loose if stamp_in(path) == stamp_in(first) != ""]
        if own and (not renamed or folder_name(first) in OUTPUTS):
            exports.append((sources, own))
            own = ""
        else:
            exports.append((sources, loose.pop(loose.index(twins[0])) if len(twins) == 1 else ""))
    return exports + [((Source(DATABASE, (path,)),), path) for path in (own, *loose) if path]


def _databases(folder: str, files: Files) -> tuple[str, list[str]]:
    """The folder's own database if a profiler laid the folder out, and those that may be of other captures."""
    paths = sorted(files.get(DATABASE, ()), key=natural)
    inner = (folder_name(path) in OUTPUTS for table in (DATABASE, *OP_TABLES) for path in files.get(table, ()))
    if not paths or not (names.is_profilers(os.path.basename(os.path.abspath(folder))) or any(inner)):
        return "", paths
    of_torch = [path for path in paths if names.TORCH_DB.fullmatch(os.path.basename(path))]
    of_msprof = [path for path in paths if names.MSPROF_DB.fullmatch(os.path.basename(path))]
    own = of_torch[0] if of_torch else max(of_msprof or paths, key=lambda path: (stamp_in(path), -len(path)))
    return own, [path for path in paths if path != own and path not in of_msprof]


def companions(files: Files, ops: Sequence[Source], alone: bool) -> tuple[Source, ...]:
    """The totals and analyses that belong to an op table. `alone` says that its folder has no other."""
    found = []
    for table in filter(files.get, names.COMPANIONS):
        places = {_place(source.files[0]) for source in ops}
        sources = newest_sources(table, files[table], [])
        beside = [source for source in sources if _place(source.files[0]) in places]
        if alone:
            found += beside or (sources if len(sources) == 1 and not _series(sources[0].files[0]) else [])
        elif ops[0].table != DATABASE:
            found += [source for source in beside if stamp_in(source.files[0]) == stamp_in(ops[0].files[0])]
    return tuple(found)


def newest_sources(table: str, paths: Sequence[str], problems: list[Problem]) -> list[Source]:
    """The newest export of each series of files. Merged files replace the ones staged per device."""
    if len(paths) == 1:
        return [_source(table, tuple(paths))]
    for best in (TORCH, MERGED):
        if preferred := [path for path in paths if folder_name(path) == best]:
            # What has another name in the tool's own folder is somebody's copy.
            paths = [path for path in preferred if not _series(path)] or preferred
            break
    series: dict[str, list[str]] = defaultdict(list)
    for path in paths:
        series[_place(path)].append(path)
    sources = []
    for place in sorted(series, key=natural):
        newest = _newest_export(series[place])
        if len(newest) < len(series[place]) and not names.INNER_FOLDER.fullmatch(folder_name(place)):
            message = (
                f"older {table} files beside it were taken for earlier exports and left out. "
                "If they are different captures, give each its own folder."
            )
            problems.append(Problem("warning", message, newest[0]))
        sources.append(_source(table, newest))
    return sources


def _source(table: str, files: tuple[str, ...]) -> Source:
    """Old exports have the device in their folder's name, or first in their own."""
    device, old_name = names.device_in(files[0]), OLD_NAME.fullmatch(_series(files[0]))
    return Source(table, files, int(old_name[1]) if device is None and old_name else device)


def _place(path: str) -> str:
    return f"{os.path.dirname(path)}/{_series(path)}"


def _series(path: str) -> str:
    """What is left of a table's name without the table, the slice number and the export stamp."""
    named = names.TABLE_FILE.fullmatch(os.path.basename(path))
    return names.STAMP.sub("", names.SLICE.sub("", named[2])) if named else ""


def _newest_export(paths: Sequence[str]) -> tuple[str, ...]:
    """The newest first slice, and the later slices that are not older than it."""
    by_age = sorted(paths, key=lambda path: (stamp_in(path), path))
    first = [path for path in by_age if not slice_in(path)][-1:]
    since = stamp_in(first[0]) if first else ""
    later = {slice_in(path): path for path in reversed(by_age) if slice_in(path) and stamp_in(path) >= since}
    return (*first, *(later[number] for number in sorted(later)))
