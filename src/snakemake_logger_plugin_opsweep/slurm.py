"""Why Slurm ended a job, and what to do about it.

Snakemake drops the executor's message when the job is a group, as most of opsweep's are. So Slurm is asked again.
"""

import re
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

QUERIES = (
    ("squeue", "--states=all", "--noheader", "--format=%T", "--jobs"),
    ("sacct", "--allocations", "--noheader", "--parsable2", "--format=State", "--jobs"),
)
QUERY_TIMEOUT_S = 10
# A state's meaning, and the resource that was too small.
STATES = {
    "TIMEOUT": ("it reached its time limit", "runtime"),
    "OUT_OF_MEMORY": ("it ran out of memory", "mem_mb"),
    "DEADLINE": ("it could not finish before its deadline", ""),
    "CANCELLED": ("it was cancelled", ""),
    "PREEMPTED": ("it had to make way for another job", ""),
    "NODE_FAIL": ("its node failed", ""),
    "BOOT_FAIL": ("its node did not start", ""),
}
# When only a step of the job is killed, its state is FAILED, and its log has the reason.
IN_THE_LOG = {"TIMEOUT": rb"DUE TO TIME LIMIT", "OUT_OF_MEMORY": rb"oom[-_]kill|[Ee]xceeded (job |step )?memory limit"}


def why_ended(job_id: str, logs: Sequence[str], jobs: Sequence[Mapping[str, Any]]) -> str:
    """Empty if the job failed by itself. `jobs` has the `job_info` fields of each of Snakemake's jobs in it."""
    state = _state(job_id)
    state = state if state in STATES else _state_in(logs)
    if not state:
        return ""
    meaning, resource = STATES[state]
    advice = _raise(resource, jobs) if resource else "`opsweep run` tries it again."
    rules = ", ".join(dict.fromkeys(job["rule_name"] for job in jobs))
    studies = ", ".join(dict.fromkeys(filter(None, (job["wildcards"].get("study") for job in jobs))))
    return f"Slurm ended job {job_id} ({rules}{f' of {studies}' if studies else ''}) with {state}: {meaning}. {advice}"


def _state(job_id: str) -> str:
    for query in QUERIES:
        with suppress(OSError, subprocess.SubprocessError):
            done = subprocess.run([*query, job_id], capture_output=True, text=True, timeout=QUERY_TIMEOUT_S, check=True)
            if words := done.stdout.split():
                return words[0]
    return ""


def _state_in(logs: Sequence[str]) -> str:
    for log in logs:
        with suppress(OSError):
            text = Path(log).read_bytes()
            if found := [state for state, pattern in IN_THE_LOG.items() if re.search(pattern, text)]:
                return found[0]
    return ""


def _raise(resource: str, jobs: Sequence[Mapping[str, Any]]) -> str:
    """Twice what each rule asked for. A measurement's resources are keys of its study."""
    unit = " (in minutes)" if resource == "runtime" else ""
    asked = {job["rule_name"]: job["resources"].get(resource) for job in jobs}
    doubled = {rule: 2 * value if isinstance(value, int) else "N" for rule, value in asked.items()}
    if (rule := jobs[0]["rule_name"]).startswith("run_profiling"):
        key = f"studies.{jobs[0]['wildcards']['study']}.profile.resources.{resource}"
        return f"Raise {key}{unit}, say to {doubled[rule]}. The runs that were stored are kept."
    flags = shlex.join(f"{rule}:{resource}={value}" for rule, value in doubled.items())
    return f"Raise {resource}{unit}, say with --set-resources {flags}"
