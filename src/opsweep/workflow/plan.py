"""The plan of one invocation, and the functions through which rules read it.

Only the launcher looks at the runs. Cluster jobs parse the Snakefile again and read the plan that it saved.

Snakemake's own record of what changed is lost with .snakemake/, so reruns rest on files alone. A run's working files
have its key in their names. Other jobs have key files as inputs, which are rewritten only when their content changes.
"""

import gc
import importlib
import os
import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from opsweep import records
from opsweep.config.load import read_studies
from opsweep.config.study import Study
from opsweep.home import workflow_folder
from opsweep.problems import ConfigError
from opsweep.runs.attempts import FailedAttempts
from opsweep.runs.model import Campaign, Run, StudyPlan
from opsweep.workflow import lock, paths
from opsweep.workflow.codehash import code_hash

Wildcards = Any


class Plan:
    """Methods that take `wildcards` are input and params functions."""

    def __init__(self, campaign: Campaign, is_launcher: bool) -> None:
        self.strict = campaign.strict
        self.studies = campaign.studies
        self.kinds = sorted({planned.study.kind for planned in self.studies.values()})
        self._is_launcher = is_launcher
        self._runs: dict[tuple[str, str], Run] = {}
        self._jobs: dict[tuple[str, str], list[Run]] = {}
        for name, planned in self.studies.items():
            for run in planned.runs:
                self._runs[name, run.key] = run
                if run.measurement:
                    self._jobs.setdefault((name, run.measurement.job), []).append(run)

    @classmethod
    def open(cls, config: Mapping[str, Any], is_launcher: bool) -> "Plan":
        """Plan the campaign in the working folder. A bad config ends the process with a message and status 1."""
        gc.freeze()  # Snakemake's modules live to the end, and need not be searched for garbage again and again
        lock.offer_lifeline()
        if not is_launcher:
            return cls(records.load(Campaign, paths.PLAN), is_launcher)
        try:
            studies = read_studies(config)
            lock.claim(Path.cwd())
            planned = {name: plan_study(study, studies) for name, study in studies.items()}
            campaign = Campaign(config.get("strict", False), planned)
            plan = cls(campaign, is_launcher)
            plan._prepare(campaign)
        except (ConfigError, OSError) as error:
            raise SystemExit(f"opsweep: {error}") from None
        return plan

    def of_kind(self, *kinds: str) -> str:
        """A wildcard constraint that matches the studies of these kinds."""
        names = [re.escape(name) for name, planned in self.studies.items() if planned.study.kind in kinds]
        return "|".join(names) or "(?!)"

    def code(self, script: str) -> str:
        """An input that is renewed when scripts/<script>.py, or library code that it imports, is edited."""
        path = f"{paths.CACHE}/code/{script}.key"
        if self._is_launcher:
            _renew(path, code_hash(workflow_folder() / "scripts" / f"{script}.py"))
        return path

    @staticmethod
    def python(wildcards: Wildcards) -> str:
        """The interpreter that opsweep is installed in, which is not a job's own under conda."""
        return sys.executable

    def study(self, wildcards: Wildcards) -> Study:
        return self.studies[wildcards.study].study

    def study_plan(self, wildcards: Wildcards) -> StudyPlan:
        return self.studies[wildcards.study]

    def run(self, wildcards: Wildcards) -> Run:
        return self._runs[wildcards.study, wildcards.run]

    def runs_of_job(self, wildcards: Wildcards) -> list[Run]:
        """What a measuring job takes. Its `run` wildcard is the job's key."""
        return self._jobs[wildcards.study, wildcards.run]

    def receipt(self, wildcards: Wildcards) -> list[str]:
        """The receipt of the job that measures this run; none for an imported run."""
        measurement = self.run(wildcards).measurement
        return [paths.per_run("receipt.json", wildcards.study, measurement.job)] if measurement else []

    def each_run(self, pattern: str) -> Callable[[Wildcards], list[str]]:
        """A per-run output for every run of the study, in the order of `StudyPlan.runs`."""
        return lambda wildcards: [
            str(pattern).format(study=wildcards.study, run=run.key) for run in self.study_plan(wildcards).runs
        ]

    def each_study(self, pattern: str) -> list[str]:
        return [pattern.format(study=name) for name in self.studies]

    def _prepare(self, campaign: Campaign) -> None:
        """Save the plan, and bring the key files up to date."""
        _renew(paths.PLAN, records.to_json(campaign))
        _renew(paths.CAMPAIGN_KEY, records.digest(self.strict, list(self.studies)))
        for name, planned in self.studies.items():
            _renew(paths.cached("plan.key", name), records.digest(planned))
        # Stored runs need no job to say so: on a cluster, that job would wait for a whole node.
        for (name, job), runs in self._jobs.items():
            if all(os.path.lexists(run.path) for run in runs):
                _renew(paths.per_run("receipt.json", name, job), records.to_json(FailedAttempts()))


def plan_study(study: Study, studies: Mapping[str, Study]) -> StudyPlan:
    return importlib.import_module(f"opsweep.{study.kind}.planning").plan(study, studies)


def _renew(path: str, content: str) -> None:
    if not os.path.exists(path) or Path(path).read_text(encoding="utf-8") != content:
        records.write_text(path, content)
