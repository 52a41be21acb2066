"""How runs are dealt out to jobs."""

from opsweep.config.study import Study
from opsweep.runs.model import Measurement, Run, StudyPlan
from opsweep.workflow.cache import RunCache
from opsweep.workflow.shards import deal

MIB = 2**20


def shard_sizes(runs):
    shards = deal(StudyPlan(Study("s", "sweep", {})), runs, RunCache("s", {"step": "a", "merge": "b"}))
    assert sorted(key for shard in shards for key in shard.runs) == sorted(run.key for run in runs)
    assert len({shard.key for shard in shards}) == len(shards)
    return [len(shard.runs) for shard in shards]


def sized(*sizes):
    return [Run(f"r{number}", f"k{number}", ("x",), size_bytes=size) for number, size in enumerate(sizes)]


def test_a_thousand_small_runs_are_a_few_even_jobs():
    assert shard_sizes(sized(*[50_000] * 1000)) == [250] * 4
    assert shard_sizes([]) == []


def test_a_large_run_is_a_job_of_its_own():
    assert shard_sizes(sized(1000, 500 * MIB, 1000, 40 * MIB)) == [1, 1, 2]


def test_the_number_of_jobs_stops_growing_with_the_campaign():
    assert len(shard_sizes(sized(*[10 * MIB] * 5000))) == 64


def test_runs_that_are_still_to_be_measured_go_by_their_measuring_job():
    owed = [Run(f"m{n}", f"m{n}", ("nowhere",), Measurement("t", f"job{n // 3}", {}, {}, {})) for n in range(6)]
    assert shard_sizes([*owed, *sized(1000)]) == [1, 3, 3]
