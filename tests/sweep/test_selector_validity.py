"""A selector's types, its range, the validity of its picks, and its workload."""

import itertools

import numpy as np
import pytest

from opsweep import records
from opsweep.config.study import Study
from opsweep.problems import ConfigError
from opsweep.sweep.selector.code import as_cpp, as_python
from opsweep.sweep.selector.conditions import UnsupportedError, holds, in_cpp
from opsweep.sweep.selector.cover import valid_for_all
from opsweep.sweep.selector.model import Selector
from opsweep.sweep.selector.planning import check_workload, workload_of
from opsweep.sweep.selector.script import Valid
from opsweep.sweep.selector.tree import INVALID
from opsweep.sweep.workload import Workload
from tests.support.selectors import learn, sweep
from tests.support.sweeps import write
from tests.sweep.test_selector_forms import built, compiled, python_form

pytestmark = pytest.mark.usefixtures("small_forests")
TILES = [{"tile": tile} for tile in (8, 16, 32, 64, 128)]


def test_numbers_in_any_spelling_stay_numbers_and_truth_values_are_such(tmp_path):
    shapes = [{"eps": eps, "causal": flag} for eps in ("1e-07", "1e-05", 0.001, 0.1) for flag in ("True", "False")]
    tilings = [
        {"scale": scale, "fuse": fuse, "split": "auto" if fuse == "true" else 4}
        for scale in ("1e-05", 2)
        for fuse in ("true", "false")
    ]

    def time_us(shape, tiling):
        return (
            1 + ((float(shape["eps"]) < 1e-4) != (tiling["scale"] == 2)) + (shape["causal"].lower() != tiling["fuse"])
        )

    selector, _ = learn(sweep(shapes, tilings, time_us), settings={"shape": ["eps", "causal"]})
    python = python_form(selector)
    for yes in (True, "true", "True", 1, np.True_):
        assert repr(python["select"]({"eps": 1e-6, "causal": yes})) == "{'scale': 2.0, 'fuse': True, 'split': 'auto'}"
    assert repr(python["select"]({"eps": 0.01, "causal": False})) == "{'scale': 1e-05, 'fuse': False, 'split': 4}"
    assert [python["in_range"]({"eps": 1e-6, "causal": flag}) for flag in (True, "perhaps")] == [True, False]
    with pytest.raises(ValueError, match="true or false"):
        python["select"]({"eps": 1e-6, "causal": "perhaps"})
    finding, run = built(tmp_path, selector)
    assert "agrees" in finding
    assert run("0.01", "false").stdout == "scale=1e-05 fuse=false split=4\n"
    assert records.from_json(Selector, selector.to_json()) == selector


def test_a_shape_that_lacks_a_column_is_not_in_range():
    shapes = [{"Op": "mm", "M": m, "K": 64, "Transpose A": 0} for m in (16, 64)]
    in_range = python_form(learn(sweep(shapes, TILES[:1], lambda *_: 1))[0])["in_range"]
    assert in_range({"M": 20, "K": 64})
    assert in_range(shapes[0] | {"unused": 1})
    for shape in ({}, {"M": 20}, {"m": 20, "K": 64}, {"M": 20, "K": 64, "transpose_a": 1}, {"M": None, "K": 64}):
        assert not in_range(shape)


def test_a_tile_that_had_to_divide_a_size_does_so_in_every_pick(tmp_path):
    shapes = [{"M": m} for m in (64, 96, 128, 160, 192, 256, 272, 384, 512, 640)]
    selector, table = learn(sweep(shapes, TILES, lambda s, t: s["M"] % t["tile"] == 0 and 1 + 32 / t["tile"]))
    python, sizes = python_form(selector), range(64, 641)
    best = {m: max(tile for tile in (8, 16, 32, 64, 128) if m % tile == 0) for m in sizes if m % 8 == 0}
    assert {m: python["select"]({"M": m})["tile"] for m in sizes if python["in_range"]({"M": m})} == best
    assert set(table["held_out_status"]) == {"measured"}
    main = """#include <cstdio>
    #include "selector.h"
    using namespace opsweep::gemm;
    int main() { for (int m = 64; m <= 640; ++m)
        if (in_range({m})) std::printf("%d ", int(opsweep::gemm::select({m}).tile)); }"""
    assert compiled(tmp_path, main, **{"selector.h": as_cpp(selector)}).split() == list(map(str, best.values()))


def test_a_tile_that_merely_never_exceeds_the_size_need_not_divide_it():
    shapes = [{"M": m} for m in (16, 32, 64, 128, 256)]
    selector, _ = learn(sweep(shapes, TILES, lambda s, t: t["tile"] <= s["M"] and 1 + 32 / t["tile"]))
    assert python_form(selector)["in_range"]({"M": 100})


@pytest.mark.parametrize(("wrong", "trusted"), [([512], [128, 256, 384, 640]), ([96, 160], list(range(128, 641, 128)))])
def test_a_tiling_that_was_wrong_somewhere_is_picked_only_where_it_is_known_to_be_right(wrong, trusted):
    """Unless its remainder explains the fault."""
    every = sweep([{"M": m} for m in {128, 256, 384, 640, *wrong}], TILES[::4], lambda s, t: 1 + 32 / t["tile"])
    failed = (every["tile"] == "128") & every["M"].astype(int).isin(wrong)
    rule = learn(every[~failed], rejected=every[failed].assign(status="wrong"))[0].rule
    assert [m for m in range(1, 641) if rule.select({"M": m})["tile"] == 128 and m % 8 == 0] == trusted


def test_a_wrong_version_does_not_condemn_one_that_reads_as_the_same_number():
    every = sweep(
        [{"M": 8}, {"M": 16}], [{"version": v} for v in ("1.1", "1.10", "1.20")], lambda s, t: float(t["version"])
    )
    failed = every["version"] == "1.10"
    selector, table = learn(every[~failed], rejected=every[failed].assign(status="wrong"))
    assert (selector.rule.tilings, set(table["status"])) == (({"version": "1.1"},), {"measured"})


SCRIPTS = {
    "divides": "def valid(M, tile): return M % tile == 0",
    "lambda": "LIMIT = 1 << 12\nvalid = lambda tile, M, K: tile * K <= LIMIT and not M & (tile - 1)",
    "steps": '''
import math
BYTES = {"fp16": 2, "fp32": 4}
def blocks(size, tile): return -(-size // tile)
def valid(M, K, dtype, tile, unused=3):
    """Why."""
    used = tile * min(K, 100, M) * BYTES[dtype]
    used += 16
    if used > 2**13 or dtype not in ("fp16", "fp32"):
        return False
    elif tile == 8:
        return True
    return all([1 < blocks(M, tile) <= 12, math.ceil(K / tile) % 2 == 0])
''',
    "keywords": "def valid(**v): return v['tile'] < v['M'] // 2",
}
GRID = [{"M": m, "K": k, "dtype": d} for m in (8, 48, 64, 100, 384) for k in (30, 64, 500) for d in ("fp16", "fp32")]


def test_a_scripts_valid_means_the_same_as_a_condition_in_python_and_in_cpp(tmp_path):
    expected, lines = [], []
    for (name, script), tile in itertools.product(SCRIPTS.items(), (8, 32)):
        exec(script, own := {})
        taken = (
            ["M", "K", "dtype", "tile"]
            if name == "keywords"
            else own["valid"].__code__.co_varnames[: own["valid"].__code__.co_argcount]
        )
        truth = [bool(own["valid"](**{n: v for n, v in (s | {"tile": tile}).items() if n in taken})) for s in GRID]
        condition = Valid(write(tmp_path / "k.py", script)).condition(
            {"M": "m", "K": "k", "dtype": "dtype"}, {"tile": tile}
        )
        assert [holds(condition, {n.lower(): v for n, v in shape.items()}) for shape in GRID] == truth
        expected += truth
        lines += [
            f'for (auto shape : all) std::printf("%d", {in_cpp(condition, {"m": False, "k": False, "dtype": True})});'
        ]
    shapes = ", ".join(f'{{{s["M"]}, {s["K"]}, "{s["dtype"]}"}}' for s in GRID)
    main = f"""#include <cmath>\n#include <cstdint>\n#include <cstdio>\n#include <cstring>
    double modulo(double a, double b) {{ return a - b * std::floor(a / b); }}
    struct Shape {{ long m, k; const char* dtype; }} all[] = {{{shapes}}};
    int main() {{ {" ".join(lines)} }}"""
    assert 0.2 < np.mean(expected) < 0.8
    assert compiled(tmp_path, main) == "".join(str(int(one)) for one in expected)


@pytest.mark.parametrize(
    "script",
    [
        "import os\ndef valid(M): return os.getpid() > M",
        "def valid(M):\n    for i in range(3): M //= 2\n    return M",
        "LIMIT = 1\nLIMIT *= 2\ndef valid(M): return M < LIMIT",
        "from helpers import valid",
        "def valid(**values): return values['N'] > 1",
        "def valid(M): return valid(M)",
        "def valid(M): return M.bit_count() == 1",
    ],
)
def test_what_only_running_the_script_could_tell_is_not_guessed(tmp_path, script):
    with pytest.raises(UnsupportedError):
        in_cpp(Valid(write(tmp_path / "k.py", script)).condition({"M": "m"}, {}), {"m": False})


def scripted(folder, script):
    """All measured shapes suit every tile, so only the script knows better."""
    timings = sweep([{"M": m} for m in (128, 256, 512, 1024)], TILES, lambda s, t: 1 + 32 / t["tile"])
    return learn(timings, settings={"profile": {"script": str(write(folder / "k.py", script))}})[0]


def test_a_scripts_valid_holds_for_shapes_that_were_never_measured(tmp_path):
    selector = scripted(tmp_path, SCRIPTS["divides"])
    python = python_form(selector)
    assert [m for m in range(128, 1025) if python["in_range"]({"M": m})] == list(range(128, 1025, 8))
    assert all(m % python["select"]({"M": m})["tile"] == 0 for m in range(8, 4096, 8))
    assert [python["select"]({"M": m})["tile"] for m in (640, 192, 160)] == [128, 64, 32]
    assert "agrees" in built(tmp_path, selector)[0]


def test_a_valid_that_divides_by_a_small_size_is_compiled(tmp_path):
    timings = sweep([{"M": m} for m in (16, 32, 128)], TILES[:2], lambda s, t: 1 + 32 / t["tile"])
    timings = timings.query("tile == '8' or M != '128'")
    script = write(tmp_path / "k.py", "def valid(M, tile): return tile == 8 or 256 // M >= 4")
    assert "agrees" in built(tmp_path, learn(timings, settings={"profile": {"script": str(script)}})[0])[0]


def test_a_valid_that_cannot_be_carried_leaves_only_measured_shapes_in_range(tmp_path):
    selector = scripted(tmp_path, "def valid(M): return M.bit_count() == 1")
    in_range = python_form(selector)["in_range"]
    assert [m for m in range(2000) if in_range({"M": m})] == [128, 256, 512, 1024]
    assert "bit_count" in as_python(selector)


def test_two_tilings_that_serve_all_shapes_are_found_though_a_third_serves_more():
    valid = {8: {1, 2, 3}, 16: {4, 5, 6}, 32: {1, 2, 4, 5}, 64: {2, 3, 5, 6}, 128: {1, 3, 4, 6}}
    timings = sweep(
        [{"M": m} for m in range(1, 7)], TILES, lambda s, t: s["M"] in valid[t["tile"]] and 1 + 16 / t["tile"]
    )
    selector, table = learn(timings.query("tile != '128'").query("tile != '64' or M != '3'"), select={"max_tilings": 2})
    assert (len(selector.rule.tilings), set(table["status"])) == (2, {"measured"})


@pytest.mark.parametrize("size", [2, 3])
def test_a_valid_set_is_found_whenever_there_is_one(size):
    for seed in range(60):
        random = np.random.default_rng(seed)
        costs = np.where(random.random((12, 14)) < 1.05 / size, random.random((12, 14)), INVALID)
        exists = any(costs[:, own].min(axis=1).max() < INVALID for own in itertools.combinations(range(14), size))
        found = valid_for_all(costs, size)
        assert bool(found) == exists
        assert not found or (len(found) <= size and costs[:, found].min(axis=1).max() < INVALID)


def test_shapes_count_by_calls_times_time(tmp_path):
    shapes = [{"M": m, "K": 64} for m in range(64, 769, 64)]
    timings = sweep(shapes, TILES[:2], lambda s, t: s["M"] * (1 + ((s["M"] == 64) != (t["tile"] == 8))))
    assert learn(timings, select={"max_tilings": 1})[0].rule.tilings == ({"tile": 16},)
    # The other shapes take 77 times as long as the first, so its calls outweigh them from 78 on.
    for calls, tile in ((70, 16), (90, 8)):
        path = write(tmp_path / "calls.csv", f"M,calls\n64,{calls}\n" + "".join(f"{s['M']},1\n" for s in shapes[1:]))
        selector, table = learn(timings, select={"max_tilings": 1}, workload=str(path))
        assert selector.rule.tilings == ({"tile": tile},)
    assert table[["calls", "saved_us"]].to_numpy()[:2].tolist() == [[90, 90 * 32], [1, -64]]
    assert selector.quality.saved_share == pytest.approx((90 - 77) * 0.5 / (167 * 1.5))
    assert selector.quality.workload_regret == pytest.approx(77 / 167)


def test_a_shape_without_calls_saves_a_plain_zero():
    saving = Workload(np.array([0.0]), np.array([np.nan]), 0).saving(np.array([2.0]), np.array([1.0]))
    assert str(saving.saved_us[0]) == "0.0"


def test_another_studys_shapes_are_found_however_it_spells_them():
    timings = sweep([{"M": 8, "causal": flag} for flag in ("True", "False")], TILES[:1], lambda *_: 10)
    shipped = sweep([{"m": 8, "causal": "true"}], TILES[:1], lambda *_: 30)
    table = learn(timings, select={"against": "old"}, settings={"shape": ["M", "causal"]}, against=shipped)[1]
    assert table["speedup"].fillna(0).tolist() == [3, 0]


def test_a_workload_is_a_file_with_calls_or_a_capture_study(tmp_path):
    def study(workload):
        return Study("s", "sweep", {"select": {"workload": str(workload)}})

    studies = {"step": Study("step", "capture", {}), "s": study("step")}
    check_workload(study("step"), studies)
    assert workload_of(study("step")) == "results/step/ops.csv"
    for workload, cause in (
        ("stpe", "Capture studies: step"),
        ("absent.csv", "cannot read"),
        (write(tmp_path / "a.csv", "M,count\n1,2\n"), 'expected a column "calls"'),
    ):
        with pytest.raises(ConfigError, match=cause):
            check_workload(study(workload), studies)


def test_a_searchs_leaders_keep_the_divisor_that_only_a_slow_tiling_shows():
    def time_us(shape, tiling):
        pace = {16: 1.5, 32: 1.2, 64: 1, 128: 3}[tiling["tile"]] + tiling["unroll"] / 1000
        return None if shape["M"] % tiling["tile"] else shape["M"] * pace

    tilings = [{"tile": tile, "unroll": unroll} for tile in (16, 32, 64, 128) for unroll in range(1, 41)]
    full = sweep([{"M": m} for m in range(64, 321, 64)], tilings, time_us)
    untried = full[(full["M"] == "64") & (full["tile"] == "16")][6:]
    selector, _ = learn(full.drop(untried.index), unmeasured=untried.drop(columns="time_us").assign(status="not tried"))
    assert [python_form(selector)["in_range"]({"M": m}) for m in (192, 200)] == [True, False]
