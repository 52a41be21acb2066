"""What a selector picks, and what it says of itself."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.tuning import split_and_score
from opsweep.config.study import Study
from opsweep.problems import ConfigError
from opsweep.sweep.kind import KIND
from opsweep.sweep.selector.build import write_selector
from opsweep.sweep.selector.planning import FIGURES, check_against
from opsweep.sweep.selector.section import plot_study
from opsweep.sweep.selector.tree import Cut, tidied
from opsweep.tables.write import write_csv
from tests.support.selectors import learn, sweep
from tests.support.sweeps import write

pytestmark = pytest.mark.usefixtures("small_forests")
TILES = [{"tile": tile} for tile in (16, 64, 256)]
SHAPES = [{"M": 2**power, "K": k} for power in range(4, 13) for k in (64, 512, 4096)]


def right_tile(m):
    return 16 if m <= 64 else 64 if m <= 512 else 256


def by_m(shape, tiling):
    return shape["K"] * (1 if tiling["tile"] == right_tile(shape["M"]) else 1.5)


def section_of(folder, timings, select=None, figures=(), **others):
    tables = {"timings": timings, "best": timings.loc[timings.groupby(["M", "K"])["time_us"].idxmin()], **others}
    tables["best"] = tables["best"].assign(speedup=1.0)
    for name, frame in tables.items():
        write_csv(frame, folder / name)
    outputs = {name: str(folder / name) for name in ("selector", "selector_json", "selector_py", "selector_h")}
    study = Study("s", "sweep", {"select": select or {}})
    write_selector(study, {name: folder / name for name in tables}, outputs)
    return plot_study(study, outputs, {name: str(folder / f"{name}.png") for name in figures})


def test_the_rule_is_as_small_as_the_data_allows_and_says_what_it_has_seen():
    selector, table = learn(sweep(SHAPES, TILES, by_m))
    assert (selector.rule.tested, len(selector.rule.regions())) == (["M"], 3)
    assert [selector.rule.select({"M": m})["tile"] for m in (1, 70, 120, 600, 1000, 10**6)] == [
        16,
        16,
        64,
        64,
        256,
        256,
    ]
    assert table["regret"].eq(0).all()
    assert {name: str(seen) for name, seen in selector.rule.shape.items()} == {"M": "16 to 4,096", "K": "64 to 4,096"}
    assert selector.quality.curve[0].measured.regret == pytest.approx(1.5 ** (2 / 3) - 1)


def test_cuts_on_one_size_are_written_in_rising_order_and_needless_ones_are_dropped():
    other = Cut(1, 5, 8, 9)
    assert tidied(Cut(0, 80, Cut(0, 40, other, 2), Cut(0, 124, 2, 3))) == Cut(0, 40, other, Cut(0, 124, 2, 3))


def test_held_out_regret_does_not_credit_what_was_learnt_by_heart():
    random = np.random.default_rng(0)
    shapes = [{"M": m, "Transpose B": flag} for m in range(1, 41) for flag in (0, 1)]
    winners = random.choice([16, 64, 256], 41)
    selector, table = learn(sweep(shapes, TILES, lambda shape, t: 1 if t["tile"] == winners[shape["M"]] else 2))
    chosen = selector.quality.chosen
    assert chosen.measured.regret < 0.1 < 0.35 < chosen.held_out.regret
    assert chosen.held_out.regret == pytest.approx(np.expm1(np.log1p(table["held_out_regret"]).mean()))


@pytest.mark.parametrize("most", [1, 2])
def test_max_tilings_is_kept(most):
    assert len(learn(sweep(SHAPES, TILES, by_m), select={"max_tilings": most})[0].rule.tilings) == most


@pytest.mark.parametrize(("valid", "between"), [(range(513), 513), (range(4096, 10**6), 4095)], ids=["below", "above"])
def test_a_tiling_is_not_given_in_the_gap_towards_where_it_is_invalid(valid, between):
    timings = sweep(SHAPES, TILES[:2], lambda shape, t: 2 if t["tile"] == 16 else shape["K"] in valid and 1)
    rule = learn(timings)[0].rule
    assert rule.select({"K": 512 if 512 in valid else 4096}) == {"tile": 64}
    assert rule.select({"K": between}) == {"tile": 16}


def test_where_either_of_two_sizes_may_be_the_cause_the_rule_keeps_away_from_both():
    shapes = [{"M": m, "K": k, "N": n} for m in (1, 2, 3) for k, n in ((512, 64), (1024, 64), (4096, 256))]
    rule = learn(sweep(shapes, TILES[:2], lambda shape, t: 1.1 if t["tile"] == 16 else shape["K"] <= 1024 and 1))[
        0
    ].rule
    assert [rule.select({"M": 2, "K": k, "N": n})["tile"] for k, n in ((1024, 64), (1025, 64), (1024, 65))] == [
        64,
        16,
        16,
    ]


def test_a_limit_on_a_product_of_sizes_is_kept_on_new_shapes():
    def time_us(shape, tiling):
        return tiling["tile"] * shape["M"] * shape["K"] <= 2**25 and 1 + 16 / tiling["tile"]

    shapes = [{"M": m, "K": k} for m, k in (2 ** np.random.default_rng(0).uniform(5, 10.5, (1080, 2))).astype(int)]
    selector, table = learn(sweep(shapes[:80], TILES, time_us))
    assert set(table["status"]) == {"measured"}
    assert np.mean([not time_us(shape, selector.rule.select(shape)) for shape in shapes[80:]]) <= 0.02


def test_too_few_tilings_for_all_shapes_is_said_first(tmp_path):
    timings = sweep(SHAPES, TILES, lambda shape, t: t["tile"] == right_tile(shape["M"]) and 1)
    section = section_of(tmp_path, timings, {"max_tilings": 2})
    assert section.headline == "the selector is invalid for 9 shapes"
    assert "no valid tiling for 9 measured shapes" in section.answer.partition(". ")[0]
    assert ["def select(" in section.listings[0].text, "Tiling select(" in section.listings[1].text] == [True, True]


def test_one_tiling_that_is_nearly_as_good_is_named(tmp_path):
    section = section_of(
        tmp_path, sweep(SHAPES, TILES, lambda shape, t: by_m(shape, t) ** 0.001 + (t["tile"] != 64) / 1e4)
    )
    assert "One tiling, `tile=64`, is nearly as good" in section.answer


def test_the_gain_over_what_is_shipped_is_that_of_held_out_picks(tmp_path):
    def time_us(shape, tiling):
        return 100 if (tiling["tile"] == 16) == (shape["K"] == 64) else 150

    shipped = sweep([*SHAPES[:6], {"M": 7, "K": 7}], TILES[:1], lambda shape, t: 90 if shape == SHAPES[0] else 200)
    section = section_of(tmp_path, sweep(SHAPES, TILES[:2], time_us), {"against": "old"}, FIGURES, against=shipped)
    speedup = (0.9 * 2**5) ** (1 / 6)
    assert f"{speedup:.2f} times as fast as `old` (on the 6 shapes that both have a time for)" in section.answer
    assert "over 3% slower on 1 shape" in section.answer
    assert pd.read_csv(tmp_path / "selector")["speedup"].dropna().tolist() == [0.9, 2, 2, 2, 2, 2]
    assert len(section.pictures) == 2


def test_in_a_search_what_was_not_tried_is_not_invalid_and_has_no_measured_regret():
    every = sweep(SHAPES, TILES, by_m)
    skipped = (every["K"] == "512") & (every["time_us"] == 512) & every["M"].isin(["32", "256", "2048"])
    unmeasured = every[skipped].drop(columns="time_us").assign(status="not tried")
    timings = every[~skipped].assign(
        time_us=lambda rows: rows["time_us"].mask(rows["M"].isin(["32", "256", "2048"]) & (rows["K"] == "512"), 513)
    )
    selector, table = learn(timings, unmeasured=unmeasured)
    assert selector.quality.chosen.measured.invalid == 0
    assert table[table["status"] == "not tried"]["regret"].isna().all()
    assert "not tried" in set(table["held_out_status"])
    assert set(learn(timings, unmeasured=unmeasured.assign(status="invalid"))[1]["status"]) == {"measured"}


def test_a_lucky_single_time_of_a_search_is_not_the_best():
    timings = sweep(SHAPES[:1], TILES, lambda shape, t: {16: 99, 64: 100, 256: 120}[t["tile"]])
    assert learn(timings, best=timings[1:2].assign(speedup=1.0))[0].rule.tilings == ({"tile": 64},)


def test_one_shape_gets_its_winner_and_no_claim_about_others():
    selector, _ = learn(sweep([{}], TILES, lambda shape, t: 1000 - t["tile"]))
    assert (selector.rule.select({}), selector.quality.chosen.held_out) == ({"tile": 256}, None)


def test_nothing_to_learn_from_gives_files_that_say_so(tmp_path):
    section = section_of(tmp_path, pd.DataFrame(columns=["M", "K", "time_us"]))
    assert section.answer == "There is no selector: the study has no usable runs, or no tiling that may win."
    assert "#error" in (tmp_path / "selector_h").read_text()
    with pytest.raises(ImportError, match="no usable runs"):
        exec((tmp_path / "selector_py").read_text())


def test_against_must_name_another_sweep():
    studies = {"s": Study("s", "sweep", {"select": {"against": "c"}}), "c": Study("c", "capture", {})}
    with pytest.raises(ConfigError, match=r"studies\.s\.select\.against"):
        check_against(studies["s"], studies)


@pytest.mark.parametrize(("column", "declared"), [("tile", False), ("commInterval", True)])
def test_the_table_for_catccos_is_declared_for_its_columns(tmp_path, column, declared):
    study = Study("s", "sweep", {"select": {}, "runs": str(write(tmp_path / "a.csv", f"M,{column},time_us\n1,2,3\n"))})
    assert ("catccos_table.cpp" in KIND.optional(study)) == declared


def test_on_real_matmuls_a_few_shapes_give_a_rule_that_serves_the_rest(reference, monkeypatch):
    """The benchmarks give the figures for 300 shapes, at the forests' full size."""
    monkeypatch.setattr("opsweep.sweep.selector.learn.FOLDS", 2)
    table = pd.read_csv(reference / "corpus/tuning/matmul_mixed_a100.csv.gz")
    split = split_and_score(table, 60, seed=0)
    assert split.regret <= 0.08
    assert split.invalid <= 0.03
