"""Have a study's kernel script measure one round of its search, and store that as a table with times."""

import csv
import os
import tempfile
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd

from opsweep.config.model import as_written
from opsweep.config.study import Study
from opsweep.launch.processes import children
from opsweep.msprof.measure.versions import ascend_versions
from opsweep.problems import InputError
from opsweep.runs.model import Run
from opsweep.runs.take import RunDetails
from opsweep.sweep.config import SweepSettings
from opsweep.sweep.protocol import protocol_of
from opsweep.sweep.search.candidates import read_space
from opsweep.sweep.search.history import NOTHING_RAN
from opsweep.sweep.search.planning import SOURCES
from opsweep.sweep.search.space import Space
from opsweep.sweep.search.strategy import Search
from opsweep.sweep.table.tilings import TIME
from opsweep.sweep.tune.bench import Bench, Setup
from opsweep.sweep.tune.script import Row
from opsweep.sweep.tune.sources import CACHE_VARIABLE, hash_of

CHECKED_AGAINST = "checked_against"
BUILDS = "results/.cache/builds"
# A round keeps the end of what its kernels printed.
LOG_BYTES = 1 << 20


class ScriptRounds:
    """One worker serves round after round, until `stack` closes. Any other failure than a candidate's ends it."""

    def __init__(self, study: Study, python: str, stack: ExitStack) -> None:
        profile = study.typed(SweepSettings).profile
        assert profile and profile.script
        self.study, self.protocol, self.devices = study, protocol_of(study), profile.devices
        env = {CACHE_VARIABLE: os.getenv(CACHE_VARIABLE) or os.path.abspath(BUILDS)}
        env |= {name: str(value) for name, value in profile.env.items()}
        timeouts, tolerance = (profile.candidate_timeout, profile.timeout), as_written(profile.tolerance) or {}
        self._log = stack.enter_context(tempfile.NamedTemporaryFile(prefix="opsweep-worker-", buffering=0))  # noqa: SIM115
        setup = Setup(profile.script, python, *timeouts, profile.devices[0], tolerance, env)
        self.bench = Bench(setup, stack.enter_context(children()), Path(self._log.name))
        stack.callback(self.bench.end)
        self._told: set[Row] = set()

    def space(self) -> Space:
        """The study's space, or else the script's, less what `valid` drops."""
        bench, script = self.bench, self.bench.setup.script
        shapes = pd.DataFrame(bench.shapes[1], columns=bench.shapes[0]) if bench.shapes else None
        space = read_space(self.study, shapes, [pd.DataFrame(rows, columns=names) for names, rows in bench.params])
        self._columns = [*space.shape, *space.parameters]
        bench.set_columns(space.shape, space.parameters)
        try:
            return space.without(["" if fine else "valid() is false" for fine in bench.valid(self._rows(space.frame))])
        except InputError as error:
            raise InputError(error.message, script) from None

    def batches(self, space: Space) -> None:
        return None

    def measure(self, search: Search, run: Run, rows: pd.DataFrame, folder: Path) -> RunDetails:
        bench, space, progress = self.bench, search.space, search.progress
        proven = np.flatnonzero(progress.visits > 0)
        for row in self._rows(space.frame.iloc[space.leading(proven, np.ones_like(space.sizes))]):
            bench.witnesses.setdefault(row[: len(space.shape)], row)
        bench.has_run |= bool(len(proven) or progress.rejected)
        counts = (self.protocol.warmup, self.protocol.cycles)
        try:
            times = bench.measure(self._rows(rows), partial(self._voters, search), *counts, len(progress.rounds))
            if bench.failing > 1 and proven[1:].size and not bench.still_runs(self._rows(space.frame.iloc[proven[:2]])):
                raise InputError(f"candidates that ran before fail too: {list(bench.rejected.values())[-1][1]}")
            if changed := [path for path, content in bench.sources.items() if hash_of(path) != content]:
                raise InputError("changed during the search", changed[0])
        finally:
            (folder / "logs").mkdir()
            self._log.seek(max(self._log.seek(0, os.SEEK_END) - LOG_BYTES, 0))
            (folder / "logs" / "worker.log").write_bytes(self._log.read())
            self._log.truncate(0)
        if not bench.has_run:  # stored, these would stay rejected after the machine was mended
            raise InputError(f"{NOTHING_RAN}, as the first {': '.join(next(iter(bench.rejected.values())))}")
        told = self._told.difference(self._rows(rows))
        rejected = [(*row, "", *why) for row, why in bench.rejected.items() if row not in told]
        self._told.update(bench.rejected)
        with (folder / "tilingData.csv").open("w", encoding="utf-8", errors="replace", newline="") as file:
            timed = [(*row, f"{time_us:.3f}", "checked", "") for row, time_us in times]
            header = (*self._columns, TIME, "status", "reason")
            csv.writer(file, lineterminator="\n").writerows([header, *timed, *rejected])
        against = "reference()" if bench.has_reference else "what the candidates agree on"
        return RunDetails(self._tools, {SOURCES: bench.sources, CHECKED_AGAINST: against})

    @cached_property
    def _tools(self) -> dict[str, str]:
        return ascend_versions(self.devices)

    def _voters(self, search: Search, shape: Row) -> list[Row]:
        """Drawn regardless of speed, since the fastest may be those that skip their work. Shapes share their builds."""
        space = search.space
        own = np.flatnonzero((space.frame[space.shape] == shape).all(axis=1) & ~search.progress.invalid)
        luck = np.random.default_rng(search.seed).random(space.tiling_of.max() + 1)
        return self._rows(space.frame.iloc[own[np.argsort(luck[space.tiling_of[own]])]])

    def _rows(self, frame: pd.DataFrame) -> list[Row]:
        return list(map(tuple, frame[self._columns].to_numpy().tolist()))
