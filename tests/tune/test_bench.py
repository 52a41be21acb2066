"""A script's candidates in a real worker: what is rejected, and that it costs the others nothing."""

import shutil
import sys
import textwrap
from pathlib import Path

import pytest

from opsweep.launch.processes import children
from opsweep.problems import InputError
from opsweep.sweep.tune.bench import Bench, Setup

INPUTS = """
import ctypes, os, time
import numpy as np
from opsweep.sweep.tune import compile_kernel
def inputs(n): return np.random.default_rng().random(n) + 1, np.zeros(n)
"""
REFERENCE = "def reference(a): return 2 * a\n"


@pytest.fixture
def tried(tmp_path):
    """Measures a script's `way`s for each size `n`, or each size's own, and gives the bench with its `times`."""

    def run(script, ways, sizes=(1000,), timeout_s=20, **setup):
        (tmp_path / "kernel.py").write_text(INPUTS + textwrap.dedent(script))
        env = {"OPSWEEP_BUILDS": str(tmp_path / "builds"), "OPENBLAS_NUM_THREADS": "1", **setup.pop("env", {})}
        rows = [(str(n), str(way)) for n in sizes for way in (ways[n] if isinstance(ways, dict) else ways)]
        with children() as family:
            setup = Setup(str(tmp_path / "kernel.py"), sys.executable, timeout_s, env=env, **setup)
            bench = Bench(setup, family, tmp_path / "log")
            bench.set_columns(["n"], ["way"])
            bench.times = bench.measure(rows, lambda shape: [row for row in rows if row[:1] == shape], 1, 4, 0)
        bench.timed = {way for (_, way), _ in bench.times}
        bench.why = {way: ": ".join(why) for (_, way), why in bench.rejected.items()}
        return bench

    return run


def test_a_candidate_that_fails_costs_only_itself(tried):
    script = """
def build(way):
    if way == "unbuilt": raise ValueError("no such tile")
    if way == "build dies": os.abort()
    calls = time.sleep(600) if way == "build hangs" else []
    def kernel(a, out):
        calls.append(1)
        if way == "segfault": ctypes.string_at(0)
        if way == "raises": [][0]
        if way == "hangs": time.sleep(600)
        if way == "tires" and len(calls) > 2 or way == "wrong once" and len(calls) == 4: return out
        if way == "dies later" and len(calls) > 2: os.abort()
        if way == "overruns": ctypes.memset(out.ctypes.data + out.nbytes, 0, 8)
        if way == "slow": time.sleep(0.003)
        out[:] = 2 * a
        if way == "spoils": a[:] = 0
        if way == "one off": out[7] *= 1.000001
        return {"short": out[:-1], "none": None}.get(way, out)
    return kernel
"""
    why = {
        "unbuilt": "build failed: ValueError: no such tile (kernel.py, line 9)",
        "build dies": "build failed: the process was killed by SIGABRT",
        "build hangs": "timed out: its build took over 1 s",
        "segfault": "crashed: the process was killed by SIGSEGV",
        "raises": "crashed: IndexError: list index out of range (kernel.py, line 15)",
        "hangs": "timed out: it did not end within 1 s",
        "tires": "wrong: 1,000 of 1,000 values are off: [0] is 0, expected",
        "wrong once": "wrong: 1,000 of 1,000 values are off",
        "dies later": "crashed: the process was killed by SIGABRT",
        "overruns": "wrong: it wrote outside its arrays",
        "one off": "wrong: 1 of 1,000 values are off: [7] is",
        "short": "wrong: the result has the shape (999,), expected (1000,)",
        "none": "wrong: it returned nothing",
    }
    bench = tried(REFERENCE + script, ["plain", "spoils", "slow", *why], timeout_s=1)
    assert bench.timed == {"plain", "spoils", "slow"}
    assert {way: said[: len(why[way])] for way, said in bench.why.items()} == why
    assert min(time for (_, way), time in bench.times if way == "slow") >= 3000
    cycles = [[way for (_, way), _ in bench.times[start : start + 3]] for start in range(0, 12, 3)]
    assert all(set(cycle) == bench.timed for cycle in cycles)
    assert len(set(map(tuple, cycles))) > 1


def test_a_candidate_that_writes_nothing_finds_no_result_to_borrow(tried):
    script = """
SHARED = {n: np.zeros(n) for n in (16, 1000, 100_000)}
def kernel(a, out, way, n):
    out = {"given": out, "shared": SHARED[n], "empty": None}[way.split()[0]]
    out = np.empty(n) if out is None else out
    if "works" in way: out[:] = 2 * a
    return out
"""
    ways = [f"{memory} {work}" for memory in ("given", "shared", "empty") for work in ("works", "idles")]
    assert tried(REFERENCE + script, ways, (16, 1000, 100_000)).timed == set(ways[::2])


@pytest.mark.parametrize(
    "script",
    [
        REFERENCE + "def inputs(n): return np.random.default_rng(7).random(n),",
        "def inputs(n): np.random.seed(7); return np.random.rand(n),",
    ],
    ids=["reference", "vote"],
)
def test_a_candidate_that_keeps_a_result_is_wrong_even_where_the_script_seeds_its_inputs(tried, script):
    script += """
kept = {}
def kernel(a, way, n):
    key = n if way == "by size" else a.ctypes.data if way == "by address" else a.tobytes()
    if key not in kept or "by" not in way:
        time.sleep(0.001)
        kept[key] = 2 * a
    return kept[key].copy()
"""
    ways = ["by size", "one", "two", "by value", "by value too", "by address"]
    bench = tried(script, ways, (16, 1000))
    assert bench.timed == {"one", "two"} and len(bench.rejected) == 8
    assert all(bench.why[way].endswith("it gave the result of earlier inputs") for way in ("by size", "by address"))
    assert all("it keeps its results: new inputs take" in bench.why[way] for way in ("by value", "by value too"))


def test_one_that_saves_no_more_than_a_branch_predictor_could_is_right(tried):
    script = """
seen = set()
def kernel(a, way):
    until = time.perf_counter() + (0 if a[0] in seen else 1e-4)
    seen.add(a[0])
    while time.perf_counter() < until: pass
    return 2 * a
"""
    assert tried(REFERENCE + script, ["learns"], (16,)).timed == {"learns"}


def test_one_that_hangs_on_a_further_draw_is_timed_out(tried):
    script = """
seen = set()
def kernel(a, way):
    seen.add(a[0])
    time.sleep(0.002 if way == "sound" else 600 * (len(seen) > 2))
    return 2 * a
"""
    bench = tried(REFERENCE + script, ["hangs", "sound"], timeout_s=0.5)
    assert bench.timed == {"sound"} and bench.why["hangs"].startswith("timed out")


def test_a_script_with_only_two_draws_loses_no_candidate(tried):
    script = (
        "draws = [np.arange(9.0), np.ones(9)]\ndef inputs(n): return draws.pop(),\ndef kernel(a, way): return 2 * a"
    )
    assert tried(REFERENCE + script, "ab").timed == {"a", "b"}


def test_a_candidate_is_not_blamed_for_the_damage_that_another_did(tried):
    script = """
def kernel(a, out, way, state=[]):
    if state and way != "vandal": os.abort()
    state.append(1) if way == "vandal" else None
    return a if way == "vandal" else 2 * a
"""
    assert set(tried(REFERENCE + script, ["one", "vandal", "two", "three"]).why) == {"vandal"}


def test_without_a_reference_only_a_clear_majority_of_real_results_is_right(tried):
    votes = {
        999: ("crash 2 2.0 2e0 3", "2 2.0 2e0", "unlike the other candidates, 999 of 999 values are off"),
        998: ("2 2.0 0 0.0 0e0 idle idles", "2 2.0", "unlike the other candidates"),
        997: ("2 2.0 2e0 3 3.0", "", "the candidates do not agree: 5 gave 2 different results"),
        996: ("0 0.0 idle", "", "none wrote anything but zeros, NaN or its input"),
        995: ("2", "", "no two gave a result"),
    }
    script = 'def kernel(a, way): return os.abort() if way == "crash" else a if "idle" in str(way) else way * a'
    bench = tried(script, {n: ways.split() for n, (ways, _, _) in votes.items()}, votes)
    for n, (ways, right, reason) in votes.items():
        assert {way for (size, way), _ in bench.times if size == str(n)} == set(right.split())
        assert all(reason in bench.rejected[str(n), way][1] for way in set(ways.split()) - {"crash", *right.split()})


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("import no_such_module", r"ModuleNotFoundError: .* \(kernel.py, line 6\)"),
        ("", "should define kernel"),
        (REFERENCE + "def kernel(a, b, c): ...", r'kernel\(\) takes "c"'),
        ("def inputs(n, way): ...\ndef kernel(): ...", r'inputs\(\) takes "way"'),
        ("def reference(a): pass\ndef kernel(a): return a", "should return the right result"),
        (REFERENCE + "def kernel(a): 1 / 0", "the first 64 candidates all failed, as ZeroDivisionError"),
    ],
)
def test_a_script_that_cannot_work_is_refused_with_its_cause(tried, script, cause):
    with pytest.raises(InputError, match=cause):
        tried(script, range(100))


def test_a_device_is_waited_for_and_timed_by_its_events(tried):
    script = REFERENCE + "import torch\ndef kernel(a, way): return torch.launch(lambda: way * a.values, a, 7 * way)\n"
    script += "def inputs(n): return torch.Tensor(np.arange(1.0, n))\ndef reference(a): return 2 * a.values"
    bench = tried(script, [2, 3], env={"PYTHONPATH": str(Path(__file__).with_name("stand_in"))})
    assert bench.times == [(("1000", "2"), pytest.approx(14))] * 4
    assert list(bench.why) == ["3"]


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_builds_run_side_by_side_once_each_and_never_beside_a_launch(tried, tmp_path):
    (tmp_path / "factor.h").write_text("#define FACTOR 2\n")
    source = "void twice(double *a, double *out, long n) { while (n--) out[n] = FACTOR * a[n]; }"
    (tmp_path / "twice.c").write_text(f'#include "factor.h"\n#if WAY == 3\n#error too wide\n#endif\n{source}\n')
    (tmp_path / "cc").write_text(f'#!/bin/sh\n[ "$1" = --version ] || echo built >> {tmp_path}/events\nexec cc "$@"\n')
    (tmp_path / "cc").chmod(0o755)
    script = """
import threading
together = threading.Barrier(min(2, len(os.sched_getaffinity(0))))
def build(way):
    together.wait(10)
    twice = compile_kernel("twice.c", "twice", {"way": way})
    return lambda a, out, n: print("ran", file=open("events", "a")) or twice(a, out, n)
"""

    def builds(**options):
        bench = tried(REFERENCE + script, [1, 3], (5, 50), env={"CC": str(tmp_path / "cc")})
        events = (tmp_path / "events").read_text().split()
        (tmp_path / "events").unlink()
        assert events == sorted(events)
        return bench, events.count("built")

    bench, count = builds()
    assert (count, bench.timed, bench.why) == (2, {"1"}, {"3": "build failed: twice.c:3:2: error: #error too wide"})
    assert {Path(path).name for path in bench.sources} == {"twice.c", "factor.h"}
    assert builds()[1] == 1  # only the one that fails
    next((tmp_path / "builds").glob("*.so")).write_bytes(b"damaged")
    assert builds()[0].timed == {"1"}
    (tmp_path / "factor.h").write_text("#define FACTOR 3\n")
    assert builds()[0].why["1"].startswith("wrong")
