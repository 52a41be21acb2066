"""Find the captures in a run, and the files that hold each one's tables. Only a renamed database is opened for this."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from opsweep.msprof.database.connect import LOG, is_database, opened
from opsweep.msprof.find import names
from opsweep.msprof.find.exports import Files, Source, companions, newest_sources, op_exports
from opsweep.msprof.find.names import DATABASE, OP_TABLES, OUTPUTS, STARTED, TORCH_ENDING, folder_name, stamp_in
from opsweep.msprof.find.unread import renamed_table
from opsweep.problems import InputError, Problem
from opsweep.runs.files import natural, walk


@dataclass(frozen=True)
class Capture:
    """What one profiled process left.

    `ops` is empty if no op table was exported, and is the `database` if no CSV was. `others` holds the memory and pipe
    tables, and npu_mem.db as a table of that name; `companions` the profiler's own totals and analyses. `device` and
    `rank` come from the folders, for tables without a device column. `started` and `exported` (the first export) are
    local times as YYYYMMDDhhmmss, or empty. `seen` are all further paths that any of this hangs on.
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
    database: str = ""
    companions: tuple[Source, ...] = ()
    seen: tuple[str, ...] = ()

    @property
    def files(self) -> list[str]:
        return [file for source in self.ops + self.others for file in source.files]

    @property
    def is_process(self) -> bool:
        """Whether a profiler made this folder, so that it should have an op table."""
        return bool(self.started or self.companions or self.folder.endswith(TORCH_ENDING))

    def companions_of(self, table: str) -> list[str]:
        return [file for source in self.companions if source.table == table for file in source.files]


def entries_of(run: str) -> list[os.DirEntry[str]]:
    """The files and folders of a run, without msprof's raw data."""
    return list(walk(run, lambda folder: bool(names.RAW_FOLDER.fullmatch(folder)))) if os.path.isdir(run) else []


def capture_files(paths: Sequence[str]) -> list[str]:
    """Everything on which a run's captures depend, for its fingerprint."""
    return files_of(locate_captures(paths[0])) or [entry.path for entry in entries_of(paths[0]) if entry.is_file()]


def files_of(captures: Iterable[Capture]) -> list[str]:
    return [path for capture in captures for path in (capture.folder, *capture.files, *capture.seen)]


def locate_captures(run: str, entries: Sequence[os.DirEntry[str]] | None = None) -> list[Capture]:
    """The captures below a folder, in natural order; or the one in a file, whatever that is called."""
    run = os.path.normpath(run)
    if os.path.isfile(run):
        return [_bare_file(run)]
    if not os.path.exists(run):
        raise InputError("does not exist, or is a link to nothing.", run)
    found, unread = _gather(run, entries_of(run) if entries is None else entries)
    if not found and names.CAPTURE_FOLDER.fullmatch(os.path.basename(run)):
        found[run] = {}
    captures = [capture for folder in sorted(found, key=natural) for capture in _captures(folder, found[folder], run)]
    if captures and unread:
        seen = (*captures[0].seen, *(problem.file for problem in unread))
        captures[0] = replace(captures[0], problems=(*captures[0].problems, *unread), seen=seen)
    return captures


def unread_files(run: str) -> list[Problem]:
    """The files below a folder that look like a profiler's but can't be used."""
    return _gather(os.path.normpath(run), entries_of(os.path.normpath(run)))[1]


def _gather(run: str, entries: Sequence[os.DirEntry[str]]) -> tuple[dict[str, dict[str, list[str]]], list[Problem]]:
    """The paths in each capture's folder by what they hold, and a warning for each file that can't be used."""
    found: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    strays, unread = [], []
    for entry in entries:
        parent = os.path.dirname(entry.path)
        if not entry.is_file() and (STARTED.match(entry.name) or entry.name.endswith(TORCH_ENDING)):
            found.setdefault(_capture_folder(entry.path, run), defaultdict(list))
        elif entry.is_dir():
            if names.DEVICE_FOLDER.fullmatch(entry.name):
                folder = _capture_folder(parent, run)
                if folder in found or names.CAPTURE_FOLDER.fullmatch(os.path.basename(folder)):
                    found[folder][names.DEVICE].append(entry.path)
        else:
            try:
                table = names.table_of(entry.name) or renamed_table(entry.path)
            except InputError as error:
                unread.append(Problem("warning", error.message, entry.path))
                continue
            if table in names.COMPANIONS and folder_name(entry.path) not in OUTPUTS:
                strays.append((_capture_folder(parent, run), table, entry.path))
            elif table:
                found[_capture_folder(parent, run)][table].append(entry.path)
    for folder, table, path in strays:
        if folder in found:
            found[folder][table].append(path)
    # MindSpore makes its table of means from the launches, which it may keep beside or below it.
    launches = [folder + os.sep for folder, files in found.items() if files.keys() & {DATABASE, *OP_TABLES[:2]}]
    for folder, files in list(found.items()):
        if names.MEANS in files and any(other.startswith(folder + os.sep) for other in launches):
            del files[names.MEANS]
            if files.keys() <= set(names.NOTES):
                del found[folder]
    return found, unread


def _bare_file(path: str) -> Capture:
    named = names.TABLE_FILE.search(os.path.basename(path))
    table, logs = names.TABLES[named[1].lower()] if named else "op_summary", []
    if is_database(path):
        table, logs = names.MEMORY_DB if _is_memory_db(path) else DATABASE, [path + LOG]
    sources = (Source(table, (path,), names.device_in(path)),)
    if table in (*names.OTHER_TABLES, names.MEMORY_DB):
        return Capture(path, others=sources, rank=names.rank_in(path), seen=tuple(logs))
    totals = companions(_beside(path), sources, alone=True) if "_slice_" not in os.path.basename(path) else ()
    seen = (*logs, *(file for total in totals for file in total.files))
    database = path if table == DATABASE else ""
    return Capture(path, sources, rank=names.rank_in(path), database=database, companions=totals, seen=seen)


def _beside(path: str) -> Files:
    """A table that is still in the profiler's folder has its totals beside it. Elsewhere, only their name tells."""
    folder, own = os.path.split(path)
    listed = os.listdir(folder) if folder_name(path) in OUTPUTS else []
    if not listed and (named := names.TABLE_FILE.search(own)):
        listed = [f"{total}{named[2]}.csv" for total in (names.STATISTIC, names.STEP_TRACE)]
    files = defaultdict(list)
    for name in listed:
        same_export = stamp_in(name) == stamp_in(own) or name.startswith("msprof_slice_")  # each has its own stamp
        if same_export and os.path.isfile(os.path.join(folder, name)):
            files[names.table_of(name)].append(os.path.join(folder, name))
    return files


def _is_memory_db(path: str) -> bool:
    with suppress(InputError, OSError), opened(path) as database:
        if database.has("NpuMem"):
            return True
    return "npu_mem" in os.path.basename(path)


def _capture_folder(folder: str, run: str) -> str:
    """The torch_npu folder that this one lies in, else the msprof one, else the first that isn't an inner folder."""
    chain = [folder]
    while chain[-1] != run and len(chain[-1]) > len(run):
        chain.append(os.path.dirname(chain[-1]))
    for place in chain:
        if place.endswith(TORCH_ENDING):
            return place
        if names.CAPTURE_FOLDER.fullmatch(os.path.basename(place)):
            parent = os.path.dirname(place)
            if place != run and (parent.endswith(TORCH_ENDING) or os.path.isdir(os.path.join(parent, names.TORCH))):
                return parent
            return place
    return next((place for place in chain if not names.INNER_FOLDER.fullmatch(os.path.basename(place))), chain[-1])


def _captures(folder: str, files: Files, run: str) -> Iterator[Capture]:
    problems: list[Problem] = []
    exports = op_exports(folder, files, problems) or [((), "")]
    others = [
        s for table in filter(files.get, names.OTHER_TABLES) for s in newest_sources(table, files[table], problems)
    ]
    for source in (*(source for ops, _ in exports for source in ops if source.table != DATABASE), *others):
        source.require_slices()
    others += [Source(names.MEMORY_DB, (path,), names.device_in(path)) for path in files.get(names.MEMORY_DB, ())]
    name = os.path.basename(os.path.abspath(folder))
    started = names.STAMP.search(name) if name.endswith(TORCH_ENDING) else STARTED.match(name)
    exported = [path for table in OP_TABLES for path in files.get(table, ())] or files.get(DATABASE, [])
    devices, ranks = _numbers(files.get(names.DEVICE, ())), _numbers(files.get(names.RANK_INFO, ()))
    paths = [path for own in files.values() for path in own]
    for number, (ops, database) in enumerate(exports):
        home = ops[0].files[0] if len(exports) > 1 else folder
        rank = min(ranks) if len(ranks) == 1 else names.rank_in(database)
        capture = Capture(
            folder=home,
            ops=ops,
            device=min(devices) if len(devices) == 1 else None,
            rank=names.rank_in(home, run) if rank is None else rank,
            started=started[1] if started else "",
            exported=min(filter(None, map(stamp_in, exported)), default=""),
            info=files.get(names.DEVICE_INFO, [""])[-1],
            database=database,
            companions=companions(files, ops, alone=len(exports) == 1),
        )
        if number == 0:  # which stands for the folder as well
            seen = (*paths, *(path + LOG for path in paths if is_database(path)))
            capture = replace(capture, others=tuple(others), problems=tuple(problems), seen=seen)
        yield capture
    # Where each device has its own table, one without a table is a rank that was not exported.
    with_table = {source.device for ops, _ in exports for source in ops}
    if with_table and None not in with_table:
        for device in sorted(devices - with_table):
            yield Capture(os.path.join(folder, f"device_{device}"), device=device)


def _numbers(paths: Iterable[str]) -> set[int]:
    """Those in names such as device_0 and profiler_info_3.json."""
    return {int(re.sub(r"\D", "", os.path.basename(path))) for path in paths}
