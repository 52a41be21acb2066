import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats as scipy_stats

from opsweep import stats


def summary(times):
    """`over_runs` of an array of items by runs."""
    items, runs = np.shape(times)
    return stats.over_runs(pd.DataFrame({"item": np.arange(items).repeat(runs), "time_us": np.ravel(times)}), ["item"])


def test_t_quantiles_are_those_of_the_printed_tables():
    found = stats.t_quantile([0.975, 0.975, 0.99, 0.975], [1, 4, 4, 1])
    assert found == pytest.approx([12.706, 2.776, 3.747, 12.706], abs=1e-3)
    assert stats.t_quantile(0.975, 10) == pytest.approx(2.228, abs=1e-3)


def test_there_is_no_t_quantile_without_a_degree_of_freedom():
    assert np.isnan(stats.t_quantile(0.975, [0, 4, -1, np.nan])).tolist() == [True, False, True, True]


def test_the_t_tail_is_one_sided():
    assert stats.t_tail([2.776, 0, -2.776, np.inf], 4) == pytest.approx([0.025, 0.5, 0.975, 0], abs=1e-4)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=30))
def test_false_discovery_rates_agree_with_scipy(p_values):
    expected = scipy_stats.false_discovery_control(p_values)
    assert stats.false_discovery_rates(np.array(p_values)) == pytest.approx(expected)


@pytest.mark.parametrize("count", [1, 2, 3, 4, 5, 10, 31])
def test_the_variance_of_a_median_is_what_sampling_gives(count):
    medians = np.median(np.random.default_rng(0).normal(size=(50_000, count)), axis=1)
    assert stats.median_variance(count) == pytest.approx(medians.var(), rel=0.03)


@pytest.mark.parametrize(("runs", "probability"), [(2, 0.5), (3, 0.5), (9, 0.9)])
def test_a_quantile_of_the_variance_is_what_sampling_gives(runs, probability):
    variances = np.random.default_rng(0).normal(size=(50_000, runs)).var(axis=1, ddof=1)
    assert stats.variance_quantile(probability, runs - 1) == pytest.approx(
        np.quantile(variances, probability), rel=0.03
    )


@pytest.mark.parametrize("runs", [2, 3, 4, 5, 10, 30])
@pytest.mark.parametrize("noise", [0.01, 0.3])
def test_intervals_hold_the_true_time_about_95_times_in_100(runs, noise):
    found = summary(100 * np.exp(np.random.default_rng(runs).normal(0, noise, (5000, runs))))
    assert 0.935 < ((found["low_us"] <= 100) & (found["high_us"] >= 100)).mean() < 0.975


def test_one_disturbed_run_widens_the_interval_but_leaves_the_time():
    found = summary([[99, 100, 101], [99, 100, 300]])
    assert found["time_us"].tolist() == [100, 100]
    assert found["high_us"][0] < 105 < 200 < found["high_us"][1]


def test_a_single_run_has_no_interval():
    found = summary([[7.0], [0.0]])
    assert found["time_us"].tolist() == [7, 0]
    assert found[["low_us", "high_us"]].isna().all(axis=None)


def test_times_of_zero_give_an_interval_that_stays_at_or_above_zero():
    found = summary([[0, 0, 0], [0, 1, 2]])
    assert found["low_us"].tolist() == [0, 0]
    assert found["high_us"].tolist() == pytest.approx([0, 1 + 4.303 * 0.670], abs=0.01)


def test_keys_keep_their_order_and_a_missing_time_is_no_run():
    samples = pd.DataFrame({"op": ["z", None, "a", "z", "z"], "time_us": [1, 5, 9, 3, np.nan]})
    found = stats.over_runs(samples, ["op"])
    assert found.fillna({"op": "-"})[["op", "time_us", "runs"]].to_numpy().tolist() == [
        ["z", 2, 2],
        ["-", 5, 1],
        ["a", 9, 1],
    ]


def test_no_samples_give_a_table_with_only_its_header():
    found = stats.over_runs(pd.DataFrame(columns=["op", "time_us"]), ["op"])
    assert found.empty
    assert list(found.columns) == ["op", "time_us", "low_us", "high_us", "runs"]
