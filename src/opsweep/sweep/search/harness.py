"""Have a study's command launch one round of its search."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from opsweep.config.study import Study
from opsweep.msprof.measure.command import uses_placeholder
from opsweep.msprof.measure.ranks import ProfilerError
from opsweep.problems import InputError, plural
from opsweep.runs.model import Run
from opsweep.runs.take import RunDetails
from opsweep.sweep.config import SweepSettings
from opsweep.sweep.locate import TILING_FILE
from opsweep.sweep.measure import check_whole, launch
from opsweep.sweep.protocol import protocol_of
from opsweep.sweep.run.unlaunched import unlaunched
from opsweep.sweep.search.candidates import read_rows, read_space
from opsweep.sweep.search.history import CRASH, NOTHING_LAUNCHED, NOTHING_TIMED, analysis_of, answered_rows
from opsweep.sweep.search.space import Indices, Space, to_lines
from opsweep.sweep.search.strategy import Search
from opsweep.sweep.table.spelling import named_like
from opsweep.sweep.table.tilings import describe, read_tilings, read_timed
from opsweep.sweep.table.timed import has_times
from opsweep.text import read_text


class HarnessRounds:
    """`fault` says why the search must end at once."""

    def __init__(self, study: Study, python: str) -> None:
        profile = study.typed(SweepSettings).profile
        assert profile
        self.study, self.python, self.profile, self.fault = study, python, profile, ""
        self._writes_times = self._writes_as_it_goes = False

    def space(self) -> Space:
        return read_space(self.study)

    def batches(self, space: Space) -> Indices | None:
        """Each shape's batch."""
        if not (batches := self.profile.batches):
            return None
        lines, shapes = named_like(read_rows(batches.file), space.shape), space.shapes
        if not (shared := [name for name in space.shape if name in lines.columns]):
            raise InputError("has none of the search space's shape columns.", batches.file)
        listed = Space(lines[shared])
        if ((found := listed.find(shapes)) < 0).any():
            raise InputError(f"lacks the search space's shape `{describe(shapes[found < 0]).iloc[0]}`.", batches.file)
        return np.unique(listed.find(lines), return_index=True)[1][found] // batches.rows

    def measure(self, search: Search, run: Run, rows: pd.DataFrame, folder: Path) -> RunDetails:
        space = search.space
        asked, shapes = space.find(rows), rows[space.shape].drop_duplicates()
        values: dict[str, Any] = {"start": 0, "rows": len(shapes) if space.shape else 1}
        if (batches := self.profile.batches) and not uses_placeholder(self.profile, "shapes"):
            start = search.batch_of[space.shape_of[asked[0]]] * batches.rows
            values = {"start": start, "rows": min(batches.rows, len(read_rows(batches.file)) - start)}
        for name, table in (("tilings", rows), ("shapes", shapes)):
            values[name] = folder.absolute() / f"{name}.csv"
            values[name].write_text("\n".join([*to_lines(table), ""]), encoding="utf-8")
        try:
            taken = launch(self.study, folder, self.python, values)
        except ProfilerError:
            _check_listed(folder)
            if (files := _tiling_files(folder)) and unlaunched(read_tilings(str(files[0]))).all():
                raise InputError(NOTHING_LAUNCHED) from None
            raise
        except InputError as crash:
            return self._salvage(crash, run, space, asked, folder)
        _check_listed(folder)
        self._check_timed(run, folder)
        self._check_asked(space, check_whole(self.study, folder).frame, asked)
        return taken

    def _salvage(self, crash: InputError, run: Run, space: Space, asked: Indices, folder: Path) -> RunDetails:
        """Keep what a harness had timed when it crashed.

        If that is all it was asked for, the crash may be its verdict on them, and nothing is kept.
        """
        if self.profile.profiler != "none" and self.profile.devices[1:]:
            raise crash  # the other ranks were ended before their export
        for path in (files := _tiling_files(folder)):
            whole, newline, unfinished = (data := path.read_bytes()).rpartition(b"\n")
            if unfinished.strip(b"\0"):
                path.with_suffix(".cut").write_bytes(data)
                path.write_bytes(whole + newline)
        lines = [len(read_text(path).strip().splitlines()) for path in files]
        untimed = max(lines, default=0) == 1 or (self._writes_as_it_goes and not any(lines))
        if untimed and self.profile.profiler == "none":
            raise InputError(f"{NOTHING_TIMED}, {crash}")
        answered = answered_rows(analysis_of(self.study, run, str(folder)))
        if not 0 < len(answered) < len(asked):
            raise crash
        self._check_asked(space, answered, asked)
        self._writes_as_it_goes = True
        return RunDetails(details={CRASH: str(crash)})

    def _check_timed(self, run: Run, folder: Path) -> None:
        """A harness that fills in the times may list invalid candidates without one, even a whole round."""
        protocol = protocol_of(self.study)
        for path in map(str, _tiling_files(folder) if self.profile.profiler == "none" else ()):
            self._writes_times |= has_times(path, protocol.time)
            untimed = self._writes_times and not (read_timed(path, protocol.shape, protocol.time)[1] > 0).any()
            if untimed and answered_rows(analysis_of(self.study, run, str(folder))).empty:
                raise InputError(NOTHING_LAUNCHED)

    def _check_asked(self, space: Space, rows: pd.DataFrame, asked: Indices) -> None:
        """A harness that launches more than it is asked for would pass any budget, so the search ends at once."""
        try:
            listed = space.find(rows)
        except InputError as error:
            self.fault = f"the harness's tiling file {error.message}"
            raise
        extra = ~np.isin(listed, asked)
        extra[np.setdiff1d(np.arange(len(listed)), np.unique(listed, return_index=True)[1])] = True
        if extra.any():
            first = describe(rows[extra].head(1).dropna(axis=1)).iloc[0]
            self.fault = (
                f"the harness launched {plural(int(extra.sum()), 'tiling')} beyond those of {{tilings}}, such as "
                f"`{first}`. It must launch each row at most once, and the space needs every column that varies."
            )
            raise InputError(self.fault)


def _tiling_files(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*.csv") if TILING_FILE.fullmatch(path.name)]


def _check_listed(folder: Path) -> None:
    files = _tiling_files(folder)
    if files and all(len(read_text(path).strip().splitlines()) <= 1 for path in files):
        raise InputError(NOTHING_LAUNCHED)
