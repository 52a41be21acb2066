"""Find a sweep run's captures, and the tiling file that belongs to them."""

import bisect
import glob
import os
import re
from collections.abc import Sequence
from functools import cache
from typing import Literal

from opsweep.config.study import Study, as_list
from opsweep.msprof.find.names import STAMP
from opsweep.msprof.find.run_files import RunFiles
from opsweep.msprof.locate import Capture, entries_of, files_of, locate_captures
from opsweep.problems import InputError, Problem, plural
from opsweep.runs.files import expand
from opsweep.runs.model import Task
from opsweep.runs.store import RECORD
from opsweep.sweep.config import SweepSettings
from opsweep.sweep.table.timed import TABLE_NAME, has_times, time_column, time_header, timed_tables

TILING_FILE = re.compile(r"tilingData.*\.csv", re.IGNORECASE)
ADVICE = 'Put the right one in the run\'s folder, or name it with "tiling".'


class Locator:
    """Locates the runs of one study, listing shared folders once.

    `patterns` and `time` are its `tiling` and `time` keys. Without patterns, `fallback` folders are tried last.
    """

    def __init__(self, patterns: Sequence[str] = (), fallback: Sequence[str] = (), time: str = "") -> None:
        self.patterns, self.time = tuple(patterns), time
        self.fallback = tuple(fallback)
        self._shared = cache(lambda globs: sorted(expand(globs, "tiling"), key=stamp_of))

    def locate(self, run: str) -> RunFiles:
        captures, tiling, problems = self.find(run)
        return RunFiles.of(run, captures, tiling, problems)

    @classmethod
    def of(cls, study: Study) -> "Locator":
        settings = study.typed(SweepSettings)
        return cls(as_list(settings.tiling), time=settings.time or "")

    def reads(self, paths: Sequence[str]) -> list[str]:
        """Only the run's own tiling file counts, so that a new batch in a shared folder leaves the others alone."""
        captures, tiling, doubts = self.find(paths[0])
        # The doubt about a file that was found among others' ends once "tiling" names it, though the file is the same.
        return [*files_of(captures), tiling, *([os.path.dirname(tiling)] if doubts else [])]

    def find(self, run: str) -> tuple[list[Capture], str, list[Problem]]:
        """A run that is a table with times has no captures, and is its own tiling file."""
        run = os.path.normpath(run)
        if os.path.isfile(run) and has_times(run, self.time):
            return [], run, []
        if os.path.isfile(run) and (self.time or TABLE_NAME.fullmatch(os.path.basename(run))):
            if self.time:
                time_column(time_header(run, [self.time]), self.time)
            raise InputError('has no filled Time(us) column. Point "runs" at the folder with its captures.', run)
        entries = entries_of(run)
        captures = locate_captures(run, entries)
        if not captures and (tables := timed_tables([entry.path for entry in entries if entry.is_file()], self.time)):
            if len(tables) > 1:
                names = ", ".join(os.path.relpath(table, run) for table in tables[:3])
                raise InputError(f'holds several tables with times ({names}). Point "runs" at the tables.', run)
            return [], tables[0], []
        if not any(capture.ops for capture in captures):
            raise InputError(
                "no op_summary or kernel_details CSV here, no database, and no table with a filled Time(us) column. "
                "Run `msprof --export=on --output=DIR`.",
                run,
            )
        for capture in captures:
            if not capture.ops:
                raise InputError(
                    "this rank has no op_summary CSV, and the others alone would give a wrong time. "
                    "Export it with `msprof --export=on --output=DIR`, or measure again.",
                    capture.folder,
                )
        candidates, shared = self.candidates(run, [e.path for e in entries if TILING_FILE.fullmatch(e.name)])
        if not candidates:
            where = " or ".join(self.patterns) or "tilingData*.csv in the run, in ../../tiling or in ../tiling"
            raise InputError(f"no tiling file: nothing matches {where}. {ADVICE}", run)
        if len(candidates) > 1:
            return captures, _paired(run, captures, candidates), []
        tiling, problems = candidates[0], []
        if shared and all(timing(capture, tiling) in ("before", "after") for capture in captures):
            message = f"is not stamped within this run's captures, so it may be another batch's. {ADVICE}"
            problems.append(Problem("warning", message, tiling))
        return captures, tiling, problems

    def candidates(self, run: str, inside: list[str]) -> tuple[list[str], bool]:
        """The tiling files to choose from, by stamp, and whether they lie among other batches' and none was named."""
        folder = os.path.dirname(run) if os.path.isfile(run) else run
        if self.patterns and not (inside and os.path.exists(os.path.join(run, RECORD))):
            relative = [os.path.join(glob.escape(folder), p) for p in self.patterns if not os.path.isabs(p)]
            own = sorted(expand(relative, "tiling"), key=stamp_of)
            return own or self._shared(self.patterns), not own and not all(map(os.path.exists, self.patterns))
        if inside:
            return sorted(inside, key=stamp_of), False
        beside = [folder] if folder != run else []
        above = [
            os.path.normpath(f"{path}/{up}/tiling") for up in ("../..", "..") for path in (run, os.path.realpath(run))
        ]
        for place in (*beside, *above, *self.fallback):
            if found := self._shared((os.path.join(glob.escape(place), "tilingData*.csv"),)):
                return found, True
        return [], False


def locate_sweep(task: Task) -> RunFiles:
    if "locator" not in task.shared:
        task.shared["locator"] = Locator.of(task.study)
    return task.shared["locator"].locate(task.run.path)


def stamp_of(tiling: str) -> str:
    stamp = STAMP.search(os.path.basename(tiling))
    return stamp[1] if stamp else ""


def timing(capture: Capture, tiling: str) -> Literal["before", "during", "after", "unknown"]:
    """When a tiling file was stamped, as against a capture's start and first export."""
    stamp = stamp_of(tiling)
    if not (stamp and capture.started and capture.exported):
        return "unknown"
    return "before" if stamp < capture.started else "after" if stamp > capture.exported else "during"


def _during(capture: Capture, candidates: Sequence[str]) -> Sequence[str]:
    """The tiling files stamped between the capture's start and its first export."""
    if not capture.started:
        return []
    first = bisect.bisect_left(candidates, capture.started, key=stamp_of)
    return candidates[first : bisect.bisect_right(candidates, capture.exported or "9", key=stamp_of)]


def _paired(run: str, captures: Sequence[Capture], candidates: Sequence[str]) -> str:
    chosen: dict[str, Capture] = {}
    for capture in captures:
        during = _during(capture, candidates)
        if not capture.started:
            raise InputError(
                f"there are several tiling files, and no PROF folder name with a time to choose by. {ADVICE}",
                capture.folder,
            )
        if len(during) != 1:
            names = "".join(f" ({os.path.basename(path)})" for path in during[:3])
            raise InputError(
                f"{plural(len(during), 'tiling file')}{names} stamped between this capture's start ({capture.started}) "
                f"and its export ({capture.exported or 'unknown'}), expected 1. "
                f"If the capture is stale, remove it. {ADVICE}",
                capture.folder,
            )
        chosen.setdefault(during[0], capture)
    if len(chosen) > 1:
        pairs = "; ".join(
            f"{os.path.basename(c.folder)} with {os.path.basename(t)}" for t, c in list(chosen.items())[:3]
        )
        raise InputError(
            f"its captures pair with different tiling files ({pairs}), so they may be different sweeps. "
            "Remove the stale PROF folders, or give each sweep its own folder.",
            run,
        )
    return next(iter(chosen))
