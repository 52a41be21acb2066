"""Deal the runs that have no cached result out to jobs: many small runs share one, and a large run has its own."""

import math
import os
from collections.abc import Iterator, Sequence

from opsweep.records import digest
from opsweep.runs.imported import run_key
from opsweep.runs.model import Run, Shard, StudyPlan
from opsweep.workflow.cache import RunCache

LARGE_RUN_BYTES = 32 * 2**20
SHARD_BYTES = 128 * 2**20
# What a run costs beside its bytes, so that a shard has at most 256 of them.
RUN_BYTES = 512 * 2**10
# Past about this many, shards grow instead: each job costs a second, and a place in the cluster's queue.
MANY_SHARDS = 64


def needed_runs(planned: StudyPlan, cache: RunCache, all_tags: bool) -> list[Run]:
    """The runs whose results the merge reads, as far as they are known before measuring."""
    others = cache.other_tags(planned) if all_tags else ()
    return [
        *planned.runs,
        *(run for series in planned.series for run in series.rounds),
        *(run for alone, samples in others if not os.path.exists(samples) for run in alone.runs),
    ]


def deal(planned: StudyPlan, runs: Sequence[Run], cache: RunCache) -> tuple[Shard, ...]:
    """Runs that are still to be measured wait for their measuring job, in a shard of its own."""
    waiting: dict[str, list[Run]] = {series.measurement.job: [] for series in planned.series if not series.finished}
    there = []
    for run in runs:
        if run.measurement and not os.path.lexists(run.path):
            waiting.setdefault(run.measurement.job, []).append(run)
        else:
            there.append(run)
    groups = [*(("", group) for group in _by_size(there)), *waiting.items()]
    return tuple(_shard(group, job, cache) for job, group in groups)


def _by_size(runs: Sequence[Run]) -> Iterator[list[Run]]:
    """Groups of about equal size, so that the cores finish together."""
    yield from ([run] for run in runs if run.size_bytes >= LARGE_RUN_BYTES)
    small = [(run, max(run.size_bytes, RUN_BYTES)) for run in runs if run.size_bytes < LARGE_RUN_BYTES]
    total = sum(size for _, size in small)
    groups: list[list[Run]] = [[] for _ in range(min(MANY_SHARDS, math.ceil(total / SHARD_BYTES)))]
    dealt = 0
    for run, size in small:
        groups[dealt * len(groups) // total].append(run)
        dealt += size
    yield from filter(None, groups)


def _shard(runs: Sequence[Run], job: str, cache: RunCache) -> Shard:
    keys = tuple(run.key for run in runs)
    name = runs[0].name if len(runs) == 1 else f"{len(runs)}_runs" if runs else "rounds"
    return Shard(run_key(name, digest(keys), job, [cache.code[step] for step in cache.steps]), keys, job)
