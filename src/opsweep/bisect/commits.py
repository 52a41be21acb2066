"""A commit's samples: from its stored runs, or else after building and measuring it."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from opsweep.bisect.checkout import Checkout
from opsweep.config.study import Study
from opsweep.launch.processes import children, describe_exit, last_words
from opsweep.problems import ConfigError, InputError
from opsweep.runs.measured import stored_run
from opsweep.runs.model import StudyPlan
from opsweep.runs.store import stored_runs
from opsweep.runs.tags import by_tag
from opsweep.samples import Samples
from opsweep.workflow import direct, paths
from opsweep.workflow.kind import plan_study
from opsweep.workflow.merge import samples_of

SHORTEST_HASH = 7


class Unmeasurable(InputError):
    """The commit does not build, or its program fails."""


class Commits:
    """`built` is the commit whose program is in the checkout, if that is known."""

    def __init__(self, study: Study, checkout: Checkout, build: str | None) -> None:
        self._study, self._checkout, self._build = replace(study, aside=True), checkout, build
        self.built: str | None = None
        self._has_built, self._leftovers = False, set[str]()

    def samples(self, commit: str, repeats: int) -> Samples:
        """Of at least this many repeats."""
        stored = by_tag(stored_runs(self._study.name))
        tag = next((tag for tag in stored if len(tag) >= SHORTEST_HASH and commit.startswith(tag)), commit)
        study = self._study.but_profile(tag=tag, repeats=repeats)
        runs = tuple(stored_run(run, lambda folders: ()) for run in stored.get(tag, ()))
        counts = [run.measurement.point.get("repeat", 0) for run in runs if run.measurement]
        is_whole = all(counts.count(repeat) == counts.count(1) > 0 for repeat in range(1, repeats + 1))
        planned = StudyPlan(study, runs, tag=tag) if is_whole else self._planned(study, commit)
        merged = direct.merged(replace(planned, samples_only=True))
        if merged.ledger.failures or not merged.ledger.outcomes:
            raise self._fault(commit, next((problem.message for problem in merged.ledger.problems), "it left no run."))
        return samples_of(merged, study)

    @contextmanager
    def tidied(self, home: str) -> Iterator[None]:
        """At the end, build `home`, lest another commit's program pass for it. What builds added is moved away."""
        try:
            yield
        except KeyboardInterrupt:
            print("Stopped. The same command goes on from here. Build again before you measure.", file=sys.stderr)
            raise
        finally:
            try:
                if self._has_built and not isinstance(sys.exception(), KeyboardInterrupt):
                    self.build(home)
            except Unmeasurable as error:
                print(f"The checkout's own commit could not be built again. {error}", file=sys.stderr)
            finally:
                for name in self._leftovers & self._checkout.untracked():
                    kept = Path(paths.CACHE, "bisect/built", name)
                    kept.parent.mkdir(parents=True, exist_ok=True)
                    shutil.move(self._checkout.top / name, kept)

    def build(self, commit: str) -> None:
        if self.built == commit:
            return
        self.built, log = None, Path(paths.campaign_log(f"bisect/{commit}"))
        self._checkout.switch(commit)
        if self._build:
            log.parent.mkdir(parents=True, exist_ok=True)
            before, self._has_built = self._checkout.untracked(), True
            try:
                with children() as family, log.open("wb") as output:
                    options: dict[str, Any] = {"cwd": self._checkout.top, "stdout": output, "stderr": subprocess.STDOUT}
                    status = family.start(["sh", "-c", self._build], None, **options).wait()
            finally:
                self._leftovers |= self._checkout.untracked() - before
            if status:
                said = last_words(log) or "no output"
                raise self._fault(commit, f"the build {describe_exit(status)}: {said} ({log})")
        self.built = commit

    def _planned(self, study: Study, commit: str) -> StudyPlan:
        print(f"      measuring {self._checkout.describe(commit)}", file=sys.stderr)
        self.build(commit)
        try:
            planned = plan_study(study, {study.name: study})
            # A build that is not the same twice cannot add to the runs of an earlier one.
            planned = planned if planned.jobs("") else plan_study(replace(study, remeasure=True), {study.name: study})
        except ConfigError as error:  # such as an input that this commit lacks
            raise self._fault(commit, str(error)) from error
        return replace(planned, runs=tuple(run for run in planned.runs if run.measurement))

    def _fault(self, commit: str, message: str) -> Unmeasurable:
        return Unmeasurable(message, self._checkout.describe(commit))
