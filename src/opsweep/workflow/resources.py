"""What jobs ask of the machine or the cluster."""

import math
import os
import re
from collections.abc import Callable
from typing import Any

from opsweep.home import workflow_folder
from opsweep.workflow.plan import Plan, Wildcards

MARGIN_MIN = 10
# A series asks for the time of this many rounds. One that needs more goes on at the next invocation.
SERIES_ROUNDS = 12
MISQUOTED = re.compile(r"""\\|'.*[$`"]|[$`"].*'""")


def check_cluster_names(plan: Plan) -> None:
    """End the process on a name that a cluster job's shell would change, since Snakemake quotes it like Python."""
    names = {"the campaign's path": os.getcwd(), "opsweep's path": str(workflow_folder())}
    for what, name in (names | {f"studies.{study}": study for study in plan.studies}).items():
        if MISQUOTED.search(name) or (what not in names and "," in name):
            raise SystemExit(
                f"opsweep: {what}: Snakemake cannot pass {name} to cluster jobs. Avoid backslashes, an apostrophe "
                'together with $, ` or ", and commas in study names. Runs may be called anything.'
            )


def forced_rules(workflow: Any) -> list[str] | None:
    """What --forcerun names, or None for --forceall."""
    settings = workflow.dag_settings
    return [] if settings is None else None if settings.forceall else list(settings.forcerun)


def measuring_threads(plan: Plan, workflow: Any) -> Callable[[Wildcards], int]:
    """Locally all cores, so that no other job runs meanwhile. On a cluster the node is exclusive instead."""
    return lambda wildcards: (
        (workflow.is_main_process and workflow.local_exec and workflow.resource_settings.cores) or 1
    )


def measuring_resources(plan: Plan) -> dict[str, Callable[[Wildcards], Any]]:
    """A `resources` entry for everything that any study's profile asks for. Other studies leave it unset."""
    profiles = [planned.study.settings.get("profile", {}) for planned in plan.studies.values()]
    names = set(_request({}, 1)).union(*(profile.get("resources", {}) for profile in profiles))

    def resource(name: str) -> Callable[[Wildcards], Any]:
        def value(wildcards: Wildcards) -> Any:
            runs = SERIES_ROUNDS if plan.series_of_job(wildcards) else len(plan.runs_of_job(wildcards))
            return _request(plan.study(wildcards).settings["profile"], runs).get(name)

        return value

    return {name: resource(name) for name in sorted(names)}


def _request(profile: dict[str, Any], runs: int) -> dict[str, Any]:
    asked = profile.get("resources", {})
    return {
        "mem_mb": 8000,
        "cpus_per_task": -1,  # no number: a job that names one is bound to that many of its node's CPUs
        "runtime": math.ceil(runs * profile.get("timeout", 3600) / 60) + MARGIN_MIN,
        "slurm_partition": profile.get("partition"),
        **asked,
        "slurm_extra": f"--exclusive {asked.get('slurm_extra', '')}".strip(),
    }
