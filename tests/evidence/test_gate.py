"""Pass, fail or undecided."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from opsweep.evidence.comparison import decide
from opsweep.samples import read_samples
from tests.evidence.simulate import as_samples, judged, outcomes, searched, side

OLD = side({"step": [1000, 1004, 997, 1001, 998]})


def gate(old, new, **settings):
    return decide(as_samples(old), as_samples(new), **settings)


@pytest.mark.parametrize(
    ("runs", "outcome", "ratio"),
    [
        ([1002, 999, 1000], "pass", 1),
        ([500, 501, 499], "pass", 0.5),
        ([1020, 1021, 1019], "pass", 1.02),
        ([1300, 1302, 1298], "fail", 1.3),
        ([1301, 1307, 1305, 1296, 2587], "fail", 1.3),
        ([1301, 1299, 2587], "fail", 1.3),
        ([1301, 1307, 1305, 1296, 400], "fail", 1.3),
        ([1201, 1207, 1205, 1196, 0], "fail", 1.2),
        ([1001, 999, 1002, 998, 2600], "pass", 1),
        ([1300, 1300, 1310, 2600, 2700], "undecided", 1.73),
        ([3000], "undecided", 3),
        ([1010], "pass", 1.01),
        ([300], "pass", 0.3),
    ],
)
def test_the_outcome_and_the_size_of_the_change(runs, outcome, ratio):
    found = gate(OLD, side({"step": runs}))
    assert (found.outcome, found.total, found.ratio) == (outcome, "step", pytest.approx(ratio, abs=0.01))
    assert found.status == {"pass": 0, "fail": 1, "undecided": 125}[outcome]
    assert found.needs_runs == (outcome == "undecided")


def test_a_large_slowdown_does_not_hide_behind_two_runs_and_the_number_of_totals():
    steady = {name: [100, 108] for name in "bcdefg"}
    assert gate(side({"a": [100, 112], **steady}), side({"a": [270, 350], **steady})).outcome == "undecided"


@pytest.mark.parametrize(
    ("new", "reason"),
    [
        (side({"a": 10}), "`b` is no longer measured"),
        (side({"a": 10, "b": 20}, per="step"), "no total in common: the baseline has `a` `per run`"),
        (side({"a": 10, "b": 20}, statistic="median"), "no total in common"),
        (side({"a": 10, "b": 20}, whole=False), "3 runs cut short"),
        (side({"a": 10, "b": 20}, whole=lambda rows: rows["run"] != "r1"), "1 run cut short: `r1`"),
        (side({"a": 10, "b": 20}, host="fast"), "host from `usual` to `fast`"),
        (side({}), "The candidate cannot be used"),
    ],
)
def test_evidence_that_is_missing_partial_or_unlike_never_passes_and_more_runs_would_not_help(new, reason):
    found = gate(side({"a": 10, "b": 20}, host="usual"), new)
    assert (found.outcome, found.needs_runs) == ("undecided", False)
    assert reason in found.reasons[0]


def test_a_candidate_that_timed_nothing_is_no_gain():
    assert gate(OLD, side({"step": [0, 0, 0]})).failures == (
        "Every total of the candidate is 0, so nothing was timed.",
    )


def test_a_change_below_the_timers_step_is_none_as_in_a_study():
    old, new = (as_samples(side({"a": time_us}), kind="tflite") for time_us in (0.2, 0.6))
    assert decide(old, new).outcome == "pass"


def test_a_proven_slowdown_fails_whatever_else_is_missing():
    assert gate(side({"a": 10, "b": 20}), side({"a": 15})).outcome == "fail"


def test_a_new_toolkit_is_what_a_gate_tests_and_hosts_can_be_declared_alike():
    old, new = (as_samples(OLD, conditions={"CANN": version}) for version in ("8.0", "8.1"))
    assert decide(old, new).outcome == "pass"
    assert decide(replace(old, conditions={"clock": "800"}), replace(new, conditions={"clock": "1800"})).status == 125
    assert gate(OLD.assign(host="a"), OLD.assign(host="b"), any_host=True).outcome == "pass"


def test_a_pass_says_what_it_could_have_missed():
    # Welch's interval on the logarithms ends at +26.1%.
    noisy = gate(side({"a": [90, 100, 110]}), side({"a": [91, 100, 112]}))
    assert noisy.missed == pytest.approx(0.27, abs=0.01)
    assert f"a slowdown of up to {100 * noisy.missed:.1f}% could have been missed" in noisy.reasons[0]
    assert gate(OLD, OLD).missed == 0.03
    assert gate(OLD, OLD.head(1)).missed is None


@pytest.mark.parametrize(("totals", "runs"), [(1, 5), (200, 3)])
def test_with_nothing_changed_nearly_all_comparisons_pass(totals, runs):
    assert outcomes(10, totals=totals, runs=(runs, runs), noise=(0.05, 0.05))["pass"] >= 0.9


@pytest.mark.parametrize(
    ("runs", "looks", "more"), [([142, 154], 6, True), ([142, 154], 1, False), ([113, 125], 6, False)]
)
def test_an_early_look_does_not_settle_for_a_pass_that_hints_at_a_slowdown(runs, looks, more):
    found = gate(side({"a": [112, 124]}), side({"a": runs}), looks=looks)
    assert (found.outcome, found.needs_runs) == ("pass", more)


def test_each_look_gets_its_share_of_the_false_alarms():
    old, new = side({"a": [98, 100, 102]}), side({"a": [106, 108, 110]})  # p = 0.004 on one side
    assert [gate(old, new, looks=looks).outcome for looks in (1, 10)] == ["fail", "undecided"]


def measure(values, **columns):
    return pd.DataFrame({"item": "llama", "value": values, **columns})


@pytest.mark.parametrize(
    ("columns", "rising", "falling"),
    [
        ({"metric": "speed", "unit": "it", "better": "higher"}, "faster", "slower"),
        ({"metric": "tokens/s"}, "faster", "slower"),
        ({"metric": "latency"}, "slower", "faster"),
        ({"metric": "first token", "unit": "ms"}, "slower", "faster"),
        ({"metric": "peak memory", "unit": "MB"}, "larger", "smaller"),
        ({"metric": "energy", "unit": "J"}, "larger", "smaller"),
    ],
)
def test_any_measure_gets_the_verdict_that_suits_it(columns, rising, falling):
    low, high = measure([99.0, 100, 101], **columns), measure([129.0, 130, 131], **columns)
    assert [judged(*sides)["verdict"].item() for sides in ((low, high), (high, low))] == [rising, falling]


@pytest.mark.parametrize(
    ("metric", "better"),
    [
        *(
            (name, "higher")
            for name in ("tokens/s/gpu", "Tokens per second (mean)", "tok_per_sec_per_npu", "MFU", "tps")
        ),
        *((name, "lower") for name in ("ms/step", "time per sample", "https latency", "sum of ops", "ms/head")),
    ],
)
def test_a_rate_is_known_by_its_name(metric, better):
    assert as_samples(pd.DataFrame({"metric": [metric], "value": 1.0})).table["better"].to_pylist() == [better]


def test_a_gate_that_no_total_could_fail_does_not_pass():
    sizes = measure([5.0, 5, 5], unit="MB")
    assert "No total can be slower" in gate(sizes, sizes).reasons[0]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("metric,value\ntokens/s,1200.5\ntokens/s,1201\n", "utf-8"),
        ("Run;Metric;Value;Better;note\r\n1;tokens/s;1.200,5;Higher;\r\n2;tokens/s;1201;;né\r\n;;;;\r\n", "utf-8-sig"),
        ("item\tvalue\ntokens/s\t1200.5\ntokens/s\t1201", "utf-16"),
    ],
)
def test_a_csv_as_people_save_it_serves_as_samples(tmp_path, text, encoding):
    (tmp_path / "a.csv").write_bytes(text.encode(encoding))
    table = read_samples(str(tmp_path / "a.csv")).table.select(["item", "level", "run", "value", "better"])
    assert [list(row.values()) for row in table.to_pylist()] == [
        ["tokens/s", "total", "1", 1200.5, "higher"],
        ["tokens/s", "total", "2", 1201, "higher"],
    ]


@pytest.mark.parametrize("seed", [0, 1])
def test_two_searches_are_compared_by_the_tilings_that_both_timed(seed):
    old, new = searched(seed, np.ones(24)), searched(seed + 10, np.repeat([1.05, 1], 12))
    verdicts = judged(old, new).query("level == 'total'").set_index("item")["verdict"]
    assert (verdicts[[f"M={n}" for n in range(12)]] == "slower").sum() >= 11
    assert not verdicts[[f"M={n}" for n in range(12, 24)]].isin(["slower", "faster"]).any()
    by_winners = judged(old.drop(columns="searched"), new.drop(columns="searched")).query("level == 'total'")
    assert (by_winners["verdict"] == "faster").any()


def test_pairing_does_not_hide_that_the_winner_alone_got_slower():
    rest = {f"M=1 | t={n}": 130 + n for n in range(9)}
    old = side({"M=1": 100}, {"M=1 | best": 100, "M=1 | a": 300, **rest}, searched=True)
    new = side({"M=1": 130}, {"M=1 | best": 200, "M=1 | b": 300, **rest}, searched=True)
    assert gate(old, new).ratio == pytest.approx(1.3)


def test_shapes_match_whatever_their_case_order_and_constant_columns():
    old = side({"m=1 k=2": 10, "m=2 k=1": 20})
    new = side({"Op=Gemm K=1 M=2 Transpose A=0": 10, "Op=Gemm K=2 M=1 Transpose A=0": 10})
    assert gate(old, new, fail_on=["faster"]).reasons[0].startswith("`m=2 k=1` is faster: 10.00 µs, down from 20.00")


@pytest.mark.parametrize(("kind", "ratio"), [("tflite", 1.1), ("", 1.2)])
def test_a_file_of_an_earlier_release_meets_the_measure_of_that_release(kind, ratio):
    new = side({"a": 150}, per="inference", statistic="mean", former_us=110.0, earliest_us=120.0)
    found = decide(as_samples(side({"a": 100}), kind=kind, plain=True), as_samples(new, kind="tflite"))
    assert found.ratio == pytest.approx(ratio)


def test_parts_that_only_one_side_lists_at_all_are_not_blamed():
    assert gate(side({"a": 10}), side({"a": 20}, {"conv": 15, "pool": 5})).blame == ()
