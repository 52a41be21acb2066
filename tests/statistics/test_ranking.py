import numpy as np
import pytest

from opsweep.sweep.ranking.rank import rank_tilings
from tests.statistics.simulate import EVEN, PLATEAU, figures, launches, rank, samples


@pytest.mark.parametrize(
    ("runs", "noises"),
    [(1, {}), (3, {}), (3, {"cycles": 1}), (3, {"run_noise": 0.02, "drift": 0.05})],
    ids=["1 run", "3 runs", "3 runs of 1 cycle", "3 drifting runs"],
)
def test_of_672_tilings_a_few_contend_and_the_fastest_is_among_them(runs, noises):
    found = figures(EVEN, 60, runs, **noises)
    assert found["fastest kept"] >= 0.95
    assert found["contenders"] < 0.04
    assert 0.93 < found["covered"] < 0.98


@pytest.mark.parametrize(("runs", "drift"), [(1, 0), (3, 0), (3, 0.05)])
def test_the_fastest_tiling_contends_even_among_200_that_are_all_but_as_fast(runs, drift):
    found = figures(PLATEAU, 100, runs, drift=drift)
    assert found["fastest kept"] >= 0.95
    assert found["contenders"] <= 200 / 672


@pytest.mark.parametrize("tilings", [2, 3, 12])
@pytest.mark.parametrize("runs", [1, 2, 3])
def test_equal_tilings_are_rarely_told_apart_in_a_small_sweep(tilings, runs):
    found = figures(np.full(tilings, 100.0), 1000, runs, run_noise=0.03 * (runs > 1))
    assert found["fastest kept"] >= 0.95
    assert found["covered"] >= 0.93


def test_drift_between_runs_does_not_hide_a_clear_winner():
    ranked = rank(launches(np.array([105.0, 100, 110, 120]), 1, 3, noise=0.002, drift=0.2))
    assert ranked["contender"].tolist() == [False, True, False, False]
    assert ranked["low_us"][0] < ranked["high_us"][1]


def test_tilings_with_different_numbers_of_runs_are_ranked_together():
    durations = launches(np.array([100.0, 110, 120, 130]), 1, 3, noise=0.002) * np.reshape([1, 1, 1.5], (3, 1))
    measured = samples(durations).query("tiling != 1 or run == 2")
    ranked = rank_tilings(measured, np.zeros(4, int))
    assert ranked["runs"].tolist() == [3, 1, 3, 3]
    assert ranked["contender"].tolist() == [True, False, False, False]


def test_each_shape_has_its_own_winner_whatever_the_order_of_the_rows():
    measured = samples(launches(np.array([300.0, 20, 200, 30, 7]), 1, 3)).iloc[::-1]
    ranked = rank_tilings(measured, np.array([0, 1, 0, 1, 2]))
    assert ranked["winner"].tolist() == [2, 1, 2, 1, 4]
    assert ranked["contender"].tolist() == [False, True, True, False, True]


def test_one_launch_per_tiling_tells_no_tiling_from_the_winner():
    ranked = rank(launches(np.array([100.0, 400]), 1, 1, cycles=1))
    assert ranked["contender"].all()
    assert ranked["low_us"].isna().all()


@pytest.mark.parametrize("runs", [1, 3])
def test_without_noise_only_ties_contend(runs):
    ranked = rank(launches(np.array([100.0, 100, 100.1]), 1, runs, noise=0))
    assert ranked["contender"].tolist() == [True, True, False]


def test_a_coarse_timer_does_not_pass_for_a_lack_of_noise():
    cycles = [[50, 50, 50], [51, 51, 51], [50, 51, 52], [51, 52, 52], [80, 80, 80]]
    ranked = rank(np.reshape(cycles, (1, 5, 1, 3)).astype(float))
    assert ranked["contender"][[0, 1, 4]].tolist() == [True, True, False]
    assert (ranked["low_us"] < ranked["high_us"]).all()
