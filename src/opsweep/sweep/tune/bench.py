"""Build, check and time a script's candidates, so that one that fails costs only itself."""

import os
import random
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Any

from opsweep.launch.processes import Children
from opsweep.problems import InputError
from opsweep.sweep.tune.script import Rejection, Row, Table
from opsweep.sweep.tune.session import Session

# Without a reference, a shape's first voters settle its result if they are unanimous. Otherwise more are heard.
FIRST_VOTERS, VOTERS = 12, 64
# With no launch yet that ran to its end, the script is at fault after so many failures, or after a few that took long.
FAILURES, SLOW_FAILURES, SLOW_S = 64, 5, 120
# A cycle is one request if its launches take less than this share of the time that one may.
QUICK_SHARE = 0.01
# A kernel keeps its results if so many trials in a row say so.
PROBE_TRIALS = 5
ADVICE = "Define reference() to say what is right"


@dataclass(frozen=True)
class Setup:
    """`timeout_s` is for a build or a launch, and `patience_s` for all else that the script does."""

    script: str
    python: str
    timeout_s: float = 60
    patience_s: float = 3600
    device: int = 0
    tolerance: dict[str, float] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)


class Bench:
    """A candidate is a row of text: its shape's values, and then its tiling's.

    `rejected` has the status and reason of each that may not win, and `witnesses` one of each shape that was right.
    `sources` has the hashes of the other files that the script used. `failing` counts those that did not run since the
    last that did.
    """

    def __init__(self, setup: Setup, family: Children, log: Path) -> None:
        self.setup, self._family, self._log, self._began = setup, family, log, time.time()
        self.rejected: dict[Row, tuple[str, str]] = {}
        self.witnesses: dict[Row, Row] = {}
        self.sources: dict[str, str] = {}
        self.has_run, self._steady = False, True
        self.failing = 0
        self._columns: tuple[list[str], list[str]] = ([], [])
        self._lost: dict[Row, tuple[str, str]] = {}
        self._unbuilt: dict[Row, tuple[str, str]] = {}
        self._doubted: set[Row] = set()
        self._probed: set[Row] = set()
        self._preparing_s = 0.0  # the longest that a shape's inputs and reference took
        self._failures: list[float] = []
        self._wanted: Sequence[Row] = ()
        self._start()

    def end(self) -> None:
        self._session.end()

    def set_columns(self, shape: list[str], tiling: list[str]) -> None:
        self._columns, self._width = (shape, tiling), len(shape)
        self._built_from: list[int] | None = self._ask_script("columns", shape, tiling)

    def valid(self, rows: Sequence[Row]) -> list[bool]:
        return self._ask_script("valid", rows)

    def measure(
        self, rows: Sequence[Row], voters: Callable[[Row], Sequence[Row]], warmup: int, cycles: int, seed: int
    ) -> list[tuple[Row, float]]:
        """The right candidates' times, in launch order. `voters` gives a shape's candidates in a random order.

        Everything is built first. Then a shape's candidates take turns, in a new order for each cycle, so that drift
        meets them all alike.
        """
        self._wanted, self._voters, order, times = rows, voters, random.Random(seed), list[tuple[Row, float]]()
        self._build(rows)
        shapes: dict[Row, list[Row]] = {}
        for row in rows:
            shapes.setdefault(row[: self._width], []).append(row)
        for own in shapes.values():
            first_us = {row: time_us for row in own if (time_us := self._launch(row, first=True))}
            for _ in range(warmup - 1):
                self._cycle(first_us, order)
            timed = [pair for _ in range(cycles) for pair in self._cycle(first_us, order)]
            self._probe_leader(timed)
            times += timed
        self._note_sources()
        return [(row, time_us) for row, time_us in times if row not in self.rejected]

    def still_runs(self, proven: Sequence[Row]) -> bool:
        """Whether a new worker can run any of these, which were right before."""
        self.end()
        other = Bench(self.setup, self._family, self._log)
        try:
            other.set_columns(*self._columns)
            other.witnesses = {row[: self._width]: row for row in proven}
            return bool(other.measure(proven, lambda shape: (), 1, 1, 0))
        finally:
            other.end()
            self._start()

    def _cycle(self, first_us: Mapping[Row, float], order: random.Random) -> Iterable[tuple[Row, float]]:
        sound = [row for row in first_us if row not in self.rejected]
        turns = order.sample(sound, len(sound))
        found = self._launch_quick(turns, first_us)
        found += [self._launch(row) for row in turns[len(found) :]]
        return zip(turns, found, strict=True)

    def _probe_leader(self, timed: Sequence[tuple[Row, float]]) -> None:
        """A kernel that keeps its results does harm only if it leads, so the others are spared the search for that."""
        for row, _ in sorted(timed, key=lambda pair: pair[1]):
            if row not in self._probed:
                self._probed.add(row)
                timeout_s = 4 * self.setup.timeout_s + self._preparing_s  # a trial is a draw and four launches
                trials = (self._attempt("probe", row, timeout_s=timeout_s) for _ in range(PROBE_TRIALS))
                if len(signs := list(takewhile(bool, trials))) == PROBE_TRIALS:
                    self._reject(row, "wrong", signs[-1])
            if row not in self.rejected:
                return

    def _launch(self, row: Row, first: bool = False) -> float:
        """0 for a candidate that is rejected."""
        if time_us := self._attempt("launch", row, first):
            self.witnesses[row[: self._width]] = row
        return time_us or 0

    def _launch_quick(self, rows: Sequence[Row], first_us: Mapping[Row, float]) -> list[float]:
        """The leading times of a cycle in one request, since a request each takes longer than a short kernel.

        That cannot tell whose fault a crash is, so it is not tried again after one.
        """
        quick = self._steady and sum(map(first_us.__getitem__, rows)) < 1e6 * QUICK_SHARE * self.setup.timeout_s
        try:
            if rows and quick and self._ran.issuperset(rows) and self._ready(rows[0], True):
                times = self._session.ask(self.setup.timeout_s, "launch_all", rows)
                if times:
                    self.failing = 0
                return times
        except Rejection:
            self._steady = False
            self._restart()
        return []

    def _start(self) -> None:
        setup = self.setup
        self._session = Session(self._family, setup.python, setup.env, self._log, setup.script)
        self._built: set[Row] = set()
        self._shape: Row | None = None
        self._ran: set[Row] = set()
        loaded = self._ask_script("load", os.path.abspath(setup.script), setup.device, setup.tolerance)
        self.shapes: Table | None = loaded[0]
        self.params: list[Table] = loaded[1]
        self.has_reference: bool = loaded[2]
        if any(self._columns):
            self.set_columns(*self._columns)

    def _restart(self) -> None:
        self.end()
        self._start()

    def _ask_script(self, *request: Any) -> Any:
        try:
            return self._session.ask(self.setup.patience_s, *request)
        except Rejection as failure:
            raise InputError(failure.reason, self.setup.script) from None

    def _note_sources(self) -> None:
        try:
            found = self._session.ask(self.setup.patience_s, "sources", self._began)
        except Rejection:  # an earlier candidate has damaged it
            return self._restart()
        self.sources = {os.path.relpath(path): content for path, content in found.items()} | self.sources

    def _attempt(self, request: str, row: Row, *more: Any, timeout_s: float = 0) -> Any:
        """The worker's answer, or None if the candidate is rejected.

        One that fails in a worker that others may have damaged gets one more chance, in a new worker.
        """
        while self._ready(row, request == "launch"):
            alone = self._ran <= {row}
            self._ran.add(row)
            try:
                answer = self._session.ask(timeout_s or self.setup.timeout_s, request, row, *more)
                self.has_run, self.failing = True, 0
                return answer
            except Rejection as failure:
                damaged = failure.damaged or (request == "launch" and not alone and not self._healthy(row))
                if damaged:
                    self._restart()
                if damaged and not alone and row not in self._doubted and failure.status != "timed out":
                    self._doubted.add(row)
                    continue
                differs = failure.status == "wrong" and not (self.has_reference or failure.damaged)
                reason = f"unlike the other candidates, {failure.reason}" if differs else failure.reason
                self._reject(row, "crashed" if failure.status == "raised" else failure.status, reason)
        return None

    def _healthy(self, failed: Row) -> bool:
        """Whether a candidate that was right in this worker still is."""
        witness = self.witnesses.get(failed[: self._width])
        try:
            if witness != failed and witness in self._ran and witness not in self.rejected:
                self._session.ask(self.setup.timeout_s, "launch", witness, True)
        except Rejection:
            return False
        return True

    def _reject(self, row: Row, status: str, reason: str) -> None:
        self.rejected[row] = status, reason
        self.has_run |= status == "wrong"
        self.failing += status != "wrong"
        self._failures.append(time.monotonic())
        slow = len(self._failures) >= SLOW_FAILURES and self._failures[-1] - self._failures[0] > SLOW_S
        if not self.has_run and (slow or len(self._failures) >= FAILURES):
            raise InputError(f"the first {len(self._failures)} candidates all failed, as {reason}", self.setup.script)

    def _ready(self, row: Row, checked: bool) -> bool:
        """See to the candidate's build, its shape's inputs and, if it is to be `checked`, the right result."""
        shape = row[: self._width]
        while row not in self.rejected:
            if failure := self._lost.get(shape) or self._unbuilt.get(self._key(row)):
                self._reject(row, *failure)
            elif self._built_from is not None and self._key(row) not in self._built:
                self._build([row, *self._wanted])
            elif self._shape != shape:
                self._prepare(shape)
            elif checked and not self._knows_result:
                self._settle(shape)
            else:
                return True
        return False

    def _prepare(self, shape: Row) -> None:
        began = time.monotonic()
        try:
            self._knows_result: bool = self._session.ask(self.setup.patience_s, "prepare", shape)
            self._shape, self._preparing_s = shape, max(self._preparing_s, time.monotonic() - began)
        except Rejection as failure:
            if not (failure.damaged and self._ran):
                self._lost[shape] = "crashed", f"the shape's inputs or reference failed: {failure.reason}"
            if failure.damaged:
                self._restart()

    def _key(self, row: Row) -> Row:
        return tuple(row[place] for place in self._built_from or ())

    def _build(self, rows: Iterable[Row]) -> None:
        """On all cores. Once the worker has died of one, they go one at a time, which shows whose fault it is."""
        waiting = {self._key(row): row for row in rows if row not in self.rejected and self._built_from is not None}
        limit_s, together = self.setup.timeout_s, True
        while keys := [key for key in waiting if key not in self._built and key not in self._unbuilt]:
            self._session.send("build", [waiting[key] for key in keys], together)
            try:
                for key in keys:
                    if reason := self._session.receive(limit_s):
                        self._unbuilt[key] = "build failed", reason
                    else:
                        self._built.add(key)
                self._note_sources()
            except Rejection as failure:
                if failure.status == "timed out":
                    self._unbuilt[key] = "timed out", f"its build took over {limit_s:g} s"
                elif not together:
                    self._unbuilt[key] = "build failed", failure.reason
                together = key in self._unbuilt
                self._restart()

    def _settle(self, shape: Row) -> None:
        """Find the right result without a reference. A vote that loses its worker is simply held again."""
        session, witness, votes = self._session, self.witnesses.get(shape), Counter[int]()
        settled = witness is not None and witness not in self.rejected
        voters = [witness] if witness and settled else self._voters(shape)[:VOTERS]
        for panel in (voters[:FIRST_VOTERS], voters[FIRST_VOTERS:]):
            self._build(panel)
            for row in panel:
                vote = self._attempt("vote", row)
                if self._session is not session:
                    return
                votes.update([] if vote is None else [vote])
            if len(votes) == 1 and votes.total() - votes[-1] > FIRST_VOTERS // 2:
                break
        blank = votes.pop(-1, 0)
        (leader, most), (_, next_most), *_ = [*votes.most_common(2), (0, 0), (0, 0)]
        if most >= (1 if settled else max(2, 2 * next_most, votes.total() / 2)):
            self._ask_script("agree", leader)
            self._knows_result = True
        elif settled:
            del self.witnesses[shape]
        elif votes.total() > 1:
            counts = f"{votes.total()} gave {len(votes)} different results"
            self._lost[shape] = "wrong", f"the candidates do not agree: {counts}. {ADVICE}"
        else:
            cause = "no two gave a result" if votes or not blank else "none wrote anything but zeros, NaN or its input"
            status = "wrong" if self.has_run else "crashed"
            self._lost[shape] = status, f"the candidates cannot check each other, as {cause}. {ADVICE}"
