"""What measuring jobs ask of the machine or the cluster."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from opsweep.campaign.model import as_list
from opsweep.campaign.plan import Plan, Wildcards

MARGIN_MIN = 10


def measuring_threads(plan: Plan, workflow: Any) -> Callable[[Wildcards], int]:
    """Locally all cores, so that no other job runs meanwhile. On a cluster the node is exclusive instead."""

    def threads(wildcards: Wildcards) -> int:
        if workflow.is_main_process and not workflow.non_local_exec:
            return workflow.resource_settings.cores or 1
        profile = plan.study(wildcards).settings["profile"]
        return max([len(profile.get("devices", [0])), *as_list(profile.get("threads"))])

    return threads


def measuring_resources(plan: Plan) -> dict[str, Callable[[Wildcards], Any]]:
    """A `resources` entry for everything that any study's profile asks for. Other studies leave it unset."""
    profiles = [planned.study.settings.get("profile", {}) for planned in plan.studies.values()]
    names = {"mem_mb", "runtime", "slurm_partition", "slurm_extra"}.union(*(p.get("resources", {}) for p in profiles))

    def value(name: str, wildcards: Wildcards) -> Any:
        return _request(plan.study(wildcards).settings["profile"], len(plan.runs_of_job(wildcards))).get(name)

    return {name: _of_wildcards(partial(value, name)) for name in sorted(names)}


def _of_wildcards(function: Callable[[Wildcards], Any]) -> Callable[[Wildcards], Any]:
    return lambda wildcards: function(wildcards)  # Snakemake inspects the signature, and only takes plain functions


def _request(profile: dict[str, Any], runs: int) -> dict[str, Any]:
    asked = profile.get("resources", {})
    return {
        "mem_mb": 8000,
        "runtime": math.ceil(runs * profile.get("timeout", 3600) / 60) + MARGIN_MIN,
        "slurm_partition": profile.get("partition"),
        **asked,
        "slurm_extra": f"--exclusive {asked.get('slurm_extra', '')}".strip(),
    }
