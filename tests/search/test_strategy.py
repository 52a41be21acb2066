"""The choice of rounds, against benches whose times are known."""

import numpy as np
import pandas as pd
import pytest

from opsweep.sweep.search.space import Space
from opsweep.sweep.search.strategy import Search
from tests.search.replay import REAL, REPEATS, Bench, real_space, replayed_regret, simulated_prior, synthetic_space
from tests.search.simulate import CASES, misstated, shares


def ragged_space(random):
    sizes = random.integers(1, 80, random.integers(1, 6))
    frame = pd.DataFrame([(m, t % 7, t // 7) for m, size in enumerate(sizes) for t in range(size)], columns=[*"Mab"])
    return Space(frame, ["M"]), random.uniform(10, 20, (len(frame), 1)) * random.lognormal(0, 0.02, (len(frame), 9))


@pytest.mark.parametrize("seed", range(6))
def test_the_budget_holds_through_invalid_candidates_crashes_and_extensions(seed):
    random = np.random.default_rng(seed)
    space, launches = ragged_space(random)
    invalid = np.flatnonzero(random.random(len(space)) < random.choice([0, 0.5]))
    deadly = random.choice(len(space), random.integers(3))
    bench = Bench(launches, invalid, lambda launched: np.isin(launched, deadly))
    repeats, batch_of = int(random.integers(1, 5)), np.arange(len(space.sizes)) // random.integers(1, 6)
    search = Search(space, 0, repeats, seed, batch_of, guided_rounds=1 + seed % 3)
    for search.budget in np.sort(random.uniform(0.02, 1, 3) ** 2):
        progress = bench.run(search)
        assert bench.visits.sum() <= search.budget * len(space) * search.repeats
    assert set(progress.culprits()) <= set(deadly)
    answered = np.concatenate([[], *(one.asked for one in progress.rounds if one.outcome == "measured")])
    assert np.isin(answered, invalid).sum() == progress.invalid.sum()  # none was asked for again


def test_a_shape_that_crashes_is_given_up_and_the_others_are_finished():
    space, _, launches = synthetic_space(6)
    bench = Bench(launches, crashes=lambda launched: space.shape_of[launched] == 3)
    progress = bench.run(Search(space, 0.03, REPEATS))
    assert progress.lost_shapes().tolist() == [False, False, False, True, False, False]
    assert np.maximum.reduceat(progress.finals, space.starts).tolist() == [3, 3, 3, 0, 3, 3]
    assert bench.visits.sum() <= 0.03 * len(space) * REPEATS


def test_a_crash_that_does_not_come_again_blames_nobody():
    space, _, launches = synthetic_space(1)
    rounds = iter(range(1000))
    progress = Bench(launches, crashes=lambda launched: next(rounds) == 2).run(Search(space, 0.05, REPEATS))
    assert progress.rounds[2].outcome == "crashed"
    assert progress.visits[progress.rounds[2].asked].all()
    assert not progress.crashed().any()


def test_a_machine_that_breaks_ends_the_search_and_blames_no_candidate():
    space, _, launches = synthetic_space(2)
    rounds = iter(range(1000))
    search = Search(space, 0.05, REPEATS)
    progress = Bench(launches, crashes=lambda launched: next(rounds) >= 2).run(search)
    assert progress.broken
    assert len(progress.rounds) == 2 + 5
    assert not progress.crashed().any()
    assert np.maximum.reduceat(Bench(launches).run(search).finals, space.starts).tolist() == [3, 3]


def test_what_other_shapes_showed_guides_a_shape_that_can_try_only_two_tilings():
    random = np.random.default_rng(0)
    sizes = 2 ** random.uniform(6, 12, 100) // 1
    frame = pd.DataFrame([(m, 2**t) for m in sizes for t in range(1, 19)], columns=["M", "tile"]).drop_duplicates()
    loss = (1 + abs(np.log2(frame["tile"] / frame["M"]).round()) / 10).to_numpy()
    launches = (loss * frame["M"].to_numpy())[:, None] * random.lognormal(0, 0.01, (len(frame), 18))
    blind = np.minimum(loss, random.permuted(loss.reshape(-1, 18), axis=1).ravel()).mean() - 1
    assert replayed_regret(Space(frame, ["M"]), launches, 0.1, 0) < blind / 3


def test_a_good_prior_saves_launches_and_a_misleading_one_costs_little():
    regrets = {truth: [] for truth in (None, 1, -1)}
    for seed in range(2):
        space, true_us, launches = synthetic_space(4, seed=seed)
        for truth, own in regrets.items():
            space.prior_us = truth and simulated_prior(space, true_us, truth, seed)
            own.append(replayed_regret(space, launches, 0.01 if truth == 1 else 0.02, seed, true_us))
    none, good, misleading = np.mean(list(regrets.values()), axis=1)
    assert good < none and misleading < none + 0.03


def test_finalists_take_turns_so_that_a_steady_drift_cancels():
    space, _, launches = synthetic_space(1)
    finals = [one.asked for one in Bench(launches).run(Search(space, 0.1, REPEATS, guided_rounds=1)).rounds[-REPEATS:]]
    places = np.argsort(finals, axis=1)
    assert places.shape[1] > 3 and np.ptp(np.median(places, axis=0)) <= places.shape[1] / 2
    assert (np.ptp(places, axis=0) >= places.shape[1] / 2).all()


def test_a_winners_time_and_interval_allow_for_its_having_been_picked():
    equal = shares(150, *CASES["All equal, with another 2% per tiling and round"])
    assert equal.loc["search", "winner's interval holds"] >= 0.92 > 0.8 > equal.loc["pooled", "winner's interval holds"]
    assert abs(equal.loc["search", "winner's bias"]) < abs(equal.loc["pooled", "winner's bias"]) / 2
    spread = shares(150, *CASES["From 100 to 400 µs"]).loc["search"]
    assert spread["fastest contends"] >= 0.97
    assert spread["contend"] < 0.15


@pytest.mark.parametrize(("slow_visits", "drift"), [(0.03, 0), (0, 0.25)])
def test_a_change_of_load_is_taken_out_of_the_speedup_and_a_few_slow_visits_are_not_taken_for_one(slow_visits, drift):
    assert misstated(40, slow_visits, drift, seed=0) <= 0.15


def test_most_searches_of_the_hardest_real_spaces_find_the_very_best_on_3_percent(reference):
    """Over 30 seeds, 17 searches in 18 do. The benchmark has the mean regret."""
    spaces = [real_space(reference, name) for name in REAL[:3]]
    regrets = [replayed_regret(*space, 0.03, seed) for seed, space in enumerate(spaces)]
    assert np.count_nonzero(regrets) <= 1
