"""Python, C++, JSON and catccos's table give the same tiling for every shape."""

import itertools
import json
import shutil
import subprocess

import numpy as np
import pytest

from opsweep import records
from opsweep.sweep.selector.catccos import as_table
from opsweep.sweep.selector.code import as_cpp, as_python
from opsweep.sweep.selector.model import Selector
from opsweep.sweep.selector.program import build_program
from tests.support.selectors import SIZES, learn, sweep

FIELDS = ("M0", "commInterval", "commTileM", "commBlockM", "commNpuSplit", "commDataSplit")
TILINGS = [
    dict(zip(FIELDS, (m0, interval, tile, tile, *split), strict=True))
    for m0, interval, (tile, split) in itertools.product((128, 256), (1, 4, 12), ((4, (1, 16)), (64, (2, 10))))
]
# The lookup as catccos documents it: each field on its own, the smallest value with a matching box, else the default.
LUT_HEADER = """
#pragma once
#include <map>
#include <vector>
using Boxes = std::map<int, std::vector<std::vector<int>>>;
struct LUTGroup { int d0, d1, d2, d3, d4; Boxes b0, b1, b2, b3, b4; };
inline int field(const Boxes& boxes, int fallback, const long* size) {
    for (const auto& entry : boxes)
        for (const auto& box : entry.second) {
            bool inside = box.size() == 6;
            for (int d = 0; d < 3; ++d)
                inside &= (box[2 * d] == -1 || size[d] >= box[2 * d]) &&
                          (box[2 * d + 1] == -1 || size[d] <= box[2 * d + 1]);
            if (inside) return entry.first;
        }
    return fallback;
}
"""
CATCCOS_MAIN = r"""
#include <cstdio>
#define M 1
#define M0 128
#include "plain.h"
#include "turned.h"
#include "turned.h"
#include "plain.cpp"
#include "turned.cpp"
template <class Tiling> void show(Tiling t, bool in_range, const LUTGroup& g, const long* s) {
    std::printf("%ld %ld %ld %ld %ld %ld %d ", t.m0, t.commInterval, t.commTileM, t.commBlockM, t.commNpuSplit,
                t.commDataSplit, in_range);
    int tile = 2 * field(g.b2, g.d2, s);
    std::printf("%d %d %d %d %d %d\n", field(g.b0, g.d0, s), field(g.b1, g.d1, s), tile, tile, field(g.b3, g.d3, s),
                field(g.b4, g.d4, s));
}
int main() {
    using namespace opsweep;
    long s[4];
    while (std::scanf("%ld %ld %ld %ld", s, s + 1, s + 2, s + 3) == 4) {
        plain::Shape one = {s[0], s[1], s[2], s[3]};
        turned::Shape other = {s[0], s[1], s[2], s[3]};
        show(plain::select(one), plain::in_range(one), opsweep_plain, s);
        const LUTGroup& group = s[3] ? opsweep_turned_transpose_b_1 : opsweep_turned_transpose_b_0;
        show(turned::select(other), turned::in_range(other), group, s);
    }
}
"""
HOSTILE = 'x"); */ \\ ??/ \N{SNOWMAN}\n{0} %s\\'


@pytest.fixture(autouse=True)
def few_folds(small_forests, monkeypatch):
    monkeypatch.setattr("opsweep.sweep.selector.learn.FOLDS", 2)


def compiled(folder, main, text="", **files):
    if not shutil.which("g++"):
        pytest.skip("there is no g++ on PATH")
    for name, content in {"main.cpp": main, **files}.items():
        (folder / name).write_text(content, encoding="utf-8")
    subprocess.run(["g++", "-std=c++11", "-Wall", "-Wextra", "-Werror", "main.cpp"], cwd=folder, check=True)
    return subprocess.run([folder / "a.out"], input=text, capture_output=True, encoding="utf-8", check=True).stdout


def python_form(selector):
    exec(as_python(selector).encode(), names := {})  # as bytes, which are decoded as a file is
    return names


def by_json(plain, shape):
    """As the manual describes the file."""
    node = plain["rule"]["tree"]
    while "tiling" not in node:
        value = shape[node["column"]]
        node = node[
            "then" if (value <= node["at_most"] if "at_most" in node else value == node["equals"]) else "otherwise"
        ]
    return plain["rule"]["tilings"][node["tiling"]]


def catccos_selector(transposes_matter=False, tilings=TILINGS, count=16):
    def time_us(shape, tiling):
        wide = shape["M"] > 1500 or (transposes_matter and shape["Transpose B"])
        misses = [(tiling["M0"] == 256) != wide, (tiling["commTileM"] == 64) != (shape["N"] > shape["M"])]
        return tiling["commInterval"] * shape["K"] < 20_000 and 1 + sum(misses) + 1 / tiling["commInterval"]

    sizes = (2 ** np.random.default_rng(0).uniform(6, 14, (count, 3))).astype(int)
    shapes = [
        {"Op": "AllGather", **dict(zip(SIZES, size, strict=True)), "Transpose B": b} for size in sizes for b in (0, 1)
    ]
    return learn(sweep(shapes, tilings, time_us), "turned" if transposes_matter else "plain", {"max_tilings": 8})[0]


def test_all_forms_agree_on_thousands_of_shapes_and_on_every_edge(tmp_path):
    """For a rule that ignores the transposes and one that does not. One program has both, as <map> is slow to build."""
    selectors, files = [catccos_selector(), catccos_selector(transposes_matter=True)], {"coc_tiling_lut.h": LUT_HEADER}
    sizes = np.random.default_rng(1).integers(1, 20_000, (500, 3)).tolist()
    for selector in selectors:
        cuts = list(map(selector.rule.borders, SIZES))
        assert all(cuts)
        sizes += itertools.product(
            *({0, 2**31 - 1, *(cut + step for cut in own for step in (-1, 0, 1))} for own in cuts)
        )
        files |= {f"{selector.study}.h": as_cpp(selector), f"{selector.study}.cpp": as_table(selector)}
    shapes = [dict(zip([*SIZES, "Transpose B"], (*size, flag), strict=True)) for size in sizes for flag in (0, 1)]

    text = "\n".join(" ".join(map(str, shape.values())) for shape in shapes)
    lines = compiled(tmp_path, CATCCOS_MAIN, text, **files).splitlines()
    for place, selector in enumerate(selectors):
        python, plain = python_form(selector), json.loads(selector.to_json())
        for shape, line in zip(shapes, lines[place::2], strict=True):
            tiling = python["select"](shape)
            assert tiling == by_json(plain, shape) == selector.rule.select(shape)
            assert tiling in TILINGS
            assert list(map(int, line.split())) == [*tiling.values(), python["in_range"](shape), *tiling.values()]
        assert records.from_json(Selector, selector.to_json()) == selector


def test_where_only_the_transposes_differ_each_has_its_group():
    shapes = [{"M": 64, "K": 64, "N": 64, "Transpose A": a, "Transpose B": b} for a in (0, 1) for b in (0, 1)]
    timings = sweep(shapes, TILINGS[::6], lambda shape, tiling: 1 + ((tiling["M0"] == 256) != shape["Transpose B"]))
    assert as_table(learn(timings)[0]).count("extern const LUTGroup") == 2


def test_users_text_stays_text_and_fractions_stay_fractions(tmp_path):
    shapes = [{HOSTILE: kind, "class": share} for kind in (HOSTILE, "plain") for share in (0.25, 0.5, 1)]
    tilings = [{"a b": text, "a-b": scale, "2": "007"} for text in (HOSTILE, "plain") for scale in (1, 1.5)]

    def time_us(shape, tiling):
        return 1 + (tiling["a b"] != shape[HOSTILE]) + ((tiling["a-b"] == 1) != (shape["class"] < 1))

    settings = {"shape": [HOSTILE, "class"], "label": f"coding=utf-7 {HOSTILE}"}
    selector, _ = learn(sweep(shapes, tilings, time_us), "1-coding: x", settings=settings)
    python = python_form(selector)
    assert python["select"]({HOSTILE: HOSTILE, "class": "1"}) == {"a b": HOSTILE, "a-b": 1.5, "2": "007"}
    assert [python["in_range"]({HOSTILE: kind, "class": 0.3}) for kind in ("plain", "other")] == [True, False]
    main = """
    #include <cstdio>
    #include "selector.h"
    int main() {
        char text[99] = {};
        auto tiling = opsweep::x1_coding_x::select({text, std::fread(text, 1, 98, stdin) ? 1 : 0.5});
        std::printf("%s|%g|%s", tiling.a_b, tiling.a_b_2, tiling.x2);
    }"""
    assert compiled(tmp_path, main, HOSTILE, **{"selector.h": as_cpp(selector)}) == f"{HOSTILE}|1.5|007"


@pytest.mark.parametrize(
    ("change", "reason"), [({"commTileM": 5, "commBlockM": 5}, "an even commTileM"), ({"commBlockM": 2}, "commBlockM")]
)
def test_a_table_that_would_give_another_tiling_is_not_written(change, reason):
    table = as_table(catccos_selector(tilings=[TILINGS[0] | change], count=2))
    assert reason in table
    assert all(line.startswith("//") for line in table.splitlines())


def built(folder, selector, header=None, compiler="g++"):
    if compiler == "g++" and not shutil.which("g++"):
        pytest.skip("there is no g++ on PATH")
    (folder / "selector.h").write_text(header or as_cpp(selector), encoding="utf-8")
    finding = build_program(selector, str(folder / "selector.h"), str(folder / "select"), compiler)
    return finding, lambda *words: subprocess.run([folder / "select", *words], capture_output=True, text=True)


@pytest.fixture(scope="module")
def small():
    shapes = [{"Op": op, "M": m} for op in ("add", "mul") for m in (16, 256)]
    tilings = [{"tile": 16, "share": 0.25, "order": "m n"}, {"tile": 256, "share": 1, "order": "%s"}]
    return learn(sweep(shapes, tilings, lambda shape, tiling: 1 + (tiling["tile"] != shape["M"])))[0]


def test_the_program_gives_a_shapes_tiling_and_refuses_what_is_no_shape(tmp_path, small):
    finding, run = built(tmp_path, small)
    assert "agrees with the rule on 8 shapes" in finding
    done = run("add", "20", "mul", "999")
    assert done.stdout == "tile=16 share=0.25 order=m n\ntile=256 share=1 order=%s\n"
    assert done.stderr.count("outside the measured range") == 1
    assert [run(*words).returncode for words in ([], ["add"], ["add", "2x"])] == [2, 2, 2]


@pytest.mark.parametrize(
    ("compiler", "reason"), [("", "no C++ compiler"), ("./absent", "No such file"), ("g++", "other tilings")]
)
def test_a_program_that_cannot_be_built_or_is_wrong_says_so_and_fails(tmp_path, small, compiler, reason):
    finding, run = built(tmp_path, small, as_cpp(small).replace("if (shape.m <=", "if (shape.m <"), compiler)
    assert reason in finding
    assert (run("add", "20").returncode, run().stderr) == (1, finding + "\n")
