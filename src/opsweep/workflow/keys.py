"""Bring the files that reruns rest on up to date, before Snakemake looks at them.

Snakemake's own record of what changed is lost with .snakemake/, so reruns rest on files alone. A run's results have its
key in their names. Other jobs have key files as inputs, which are rewritten only when the job has to run again.
"""

import os
import secrets
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from opsweep import records
from opsweep.home import workflow_folder
from opsweep.runs.attempts import FailedAttempts
from opsweep.runs.model import Campaign, Shard, StudyPlan
from opsweep.workflow import paths
from opsweep.workflow.cache import RunCache
from opsweep.workflow.codehash import code_hash
from opsweep.workflow.kind import kind_of
from opsweep.workflow.shards import deal, needed_runs


def prepare(studies: dict[str, StudyPlan], strict: bool, forced: Collection[str] | None) -> Campaign:
    """Deal out the shards, renew the keys and save the plan. `forced` names rules to run again; None means all."""
    followed = followed_studies(studies)
    code = {name: _code_of(planned.study.kind) for name, planned in studies.items()}
    shards = {}
    for name, planned in studies.items():
        cache = RunCache(name, code[name])
        redo = forced is None or any(step in forced for step in cache.steps)
        _note_stored_runs(planned)
        shards[name] = _shards_of(planned, cache, name in followed, redo)
    campaign = Campaign(strict, studies, shards, code)
    renew(paths.PLAN, records.to_json(campaign))
    renew(paths.CAMPAIGN_KEY, records.digest(strict, list(studies)))
    return campaign


def followed_studies(studies: Mapping[str, StudyPlan]) -> set[str]:
    return {name for planned in studies.values() for name in planned.follows}


def script_hash(rule: str, function: str = "") -> str:
    """Covers the rule's script, if it has one of its own, and the step's `function`."""
    return code_hash(workflow_folder() / "scripts" / f"{rule}.py", function.partition(":")[0])


def renew(path: str, content: str) -> None:
    if not os.path.exists(path) or _read(path) != content:
        records.write_text(path, content)


def _read(path: str) -> str:
    return Path(path).read_text(encoding="utf-8", errors="replace") if os.path.exists(path) else ""


def _code_of(name: str) -> dict[str, str]:
    kind = kind_of(name)
    hashes, so_far = {}, ""
    for step in (*kind.steps, kind.merge):
        hashes[step.rule] = so_far = records.digest(so_far, script_hash(step.rule, step.function))[:10]
    return hashes


def _shards_of(planned: StudyPlan, cache: RunCache, all_tags: bool, redo: bool) -> tuple[Shard, ...]:
    key_file, shard_file = (paths.cached(name, cache.study) for name in ("plan.key", "shards.json"))
    key, needed = _key_of(planned, all_tags), needed_runs(planned, cache, all_tags)
    shards = deal(planned, [run for run in needed if not cache.has(run, cache.steps[-1])], cache)
    lacks_a_tag = all_tags and not all(os.path.exists(samples) for _, samples in cache.other_tags(planned))
    if shards or lacks_a_tag or not _read(key_file).startswith(key) or (kept := _last(shard_file)) is None:
        # Snakemake knows a small input by its checksum, so the same key written again would start nothing.
        records.write_text(key_file, f"{key} {secrets.token_hex(8)}")
        records.save(shard_file, shards)
    elif not redo:
        return _kept(kept, cache)
    if redo:
        shards = deal(planned, needed, cache)
    runs = {run.key: run for run in needed}
    for shard in shards:
        for step in cache.steps:
            done = not shard.job and all(cache.has(runs[run], step) for run in shard.runs)
            _mark(paths.per_shard(f"{step}.done", cache.study, shard.key), done)
    return shards


def _last(shard_file: str) -> tuple[Shard, ...] | None:
    with suppress(OSError, ValueError):
        return records.load(tuple[Shard, ...], shard_file)
    return None


def _kept(shards: tuple[Shard, ...], cache: RunCache) -> tuple[Shard, ...]:
    """The last shards, all done. Snakemake would run the merge again if the list of its inputs changed."""
    for shard in shards:
        for step in cache.steps:
            _mark(paths.per_shard(f"{step}.done", cache.study, shard.key), done=True)
    return shards


def _mark(marker: str, done: bool) -> None:
    if done:
        renew(marker, "")
    else:
        with suppress(FileNotFoundError):
            os.unlink(marker)


def _key_of(planned: StudyPlan, all_tags: bool) -> str:
    """Only what is the same before and after measuring, so that the next invocation has nothing to do."""
    runs = [(run.name, run.key, run.tag) for run in (*planned.runs, *(planned.other_tags if all_tags else ()))]
    series = [(series.measurement.token, series.analysis) for series in planned.series]
    study, tags = planned.study, (planned.tag, all_tags and planned.tags)
    return records.digest(
        study.kind, study.written, runs, series, tags, planned.problems, planned.reads, planned.extra, planned.stale
    )


def _note_stored_runs(planned: StudyPlan) -> None:
    """Stored runs need no job to say so: on a cluster, that job would wait for a whole node."""
    stored = {series.measurement.job: series.finished for series in planned.series}
    for run in planned.runs:
        if run.measurement and run.measurement.job:
            stored[run.measurement.job] = stored.get(run.measurement.job, True) and os.path.lexists(run.path)
    for job in filter(stored.get, stored):
        renew(paths.per_run(paths.ATTEMPTS, planned.study.name, job), records.to_json(FailedAttempts()))
