"""A call that is several kernels."""

import re

import pandas as pd
import pytest
import yaml

from opsweep.cli import main
from opsweep.problems import ConfigError, InputError
from opsweep.sweep.protocol import Protocol
from tests.support.sweeps import analysed, merged, write_capture, write_tiling

# The first tiling has the fastest main kernel and the slowest call.
SPLIT = [[("main", 100), ("reduce", 80)], [("main", 110), ("reduce", 5)], [("main", 120), ("reduce", 5)]]


def write_calls(run, tilings, warmup=2, cycles=3, change=list):
    """Each tiling is the launches of one of its calls."""
    write_tiling(run, (256, 0, len(tilings)))
    write_capture(run, 0, change(tilings[0] * warmup + [launch for call in tilings for launch in call * cycles]))
    return run


def times(run, **settings):
    analysis = analysed(run, **{"warmup": 2} | settings)
    return analysis.tables["times"]["time_us"].to_pylist(), [problem.message for problem in analysis.outcome.problems]


def advised(message):
    return yaml.safe_load(re.search(r'set "(call: .*?)"', message)[1])


@pytest.mark.parametrize("call", [["main", "reduce"], ["reduce", "main"], ["main|reduce"], ["."]], ids=str)
def test_a_calls_time_is_the_sum_of_its_kernels(tmp_path, call):
    assert times(write_calls(tmp_path, SPLIT), call=call) == ([180, 115, 125], [])


@pytest.mark.parametrize(
    ("tilings", "right"),
    [
        (SPLIT, [180, 115, 125]),
        ([*SPLIT[:2], [("main", 130)]], [180, 115, 130]),
        ([[("main", 130)], [("zero", 9), ("main", 100), ("reduce", 8)]], [130, 117]),
        ([[("zero", 9), ("main", 100)], [("main", 130)]], [109, 130]),
        ([[("small<1>", 10), ("sum(int)", 1)], [("large<2>", 20), ("sum(int)", 2)]], [11, 22]),
        ([[("sync", 1), ("main", 10), ("sync", 2)], [("sync", 1), ("main", 20), ("sync", 2)]], [13, 23]),
        ([[("gemm", 10), ("gemm_add", 1), ("gemm_add", 1)], [("gemm", 20), ("gemm_add", 3)]], [12, 23]),
    ],
    ids=["always", "no split", "before and after", "before", "templates", "around", "twice"],
)
def test_the_advice_on_a_second_kernel_leads_to_the_right_times(tmp_path, tilings, right):
    with pytest.raises(InputError) as refusal:
        times(write_calls(tmp_path, tilings))
    assert '"kernel"' not in refusal.value.message
    assert times(tmp_path, **advised(refusal.value.message)) == (right, [])


@pytest.mark.parametrize("cycles", [1, 3])
@pytest.mark.parametrize("setting", [{"kernel": "main"}, {"call": ["main"]}], ids=str)
def test_leaving_out_a_kernel_of_the_call_is_warned_of(tmp_path, setting, cycles):
    found, [warning] = times(write_calls(tmp_path, SPLIT, cycles=cycles), cycles=cycles, **setting)
    assert found == [100, 110, 120]
    assert advised(warning) == {"call": ["main", "reduce"]}


def test_setting_both_keys_says_that_the_other_kernel_is_no_part_of_the_call(tmp_path):
    assert times(write_calls(tmp_path, SPLIT), kernel="main", call=["main"]) == ([100, 110, 120], [])


def test_a_barrier_between_tilings_is_no_part_of_the_call(tmp_path):
    def barriers(rows):
        return [*rows[:4], ("barrier", 7), *rows[4:10], ("barrier", 7), *rows[10:16], ("barrier", 7), *rows[16:]]

    assert times(write_calls(tmp_path, SPLIT, change=barriers), call=["main", "reduce"]) == ([180, 115, 125], [])


def test_one_kernel_launched_twice_is_listed_twice(tmp_path):
    write_calls(tmp_path, [[("pass", 10), ("pass", 1)], [("pass", 20), ("pass", 2)]])
    assert times(tmp_path, call=["pass", "pass"]) == ([11, 22], [])
    with pytest.raises(InputError, match="comes once per call"):
        times(tmp_path, call=["pass"])


@pytest.mark.parametrize("lost", range(22))
def test_any_lost_launch_is_refused(tmp_path, lost):
    write_calls(tmp_path, SPLIT, change=lambda rows: rows[:lost] + rows[lost + 1 :])
    with pytest.raises(InputError, match="lost"):
        times(tmp_path, call=["main", "reduce"])


def test_with_one_cycle_a_missing_kernel_might_be_a_lost_launch_and_is_warned_of(tmp_path):
    write_calls(tmp_path, SPLIT, cycles=1, change=lambda rows: rows[:-1])
    assert "may have been lost" in times(tmp_path, cycles=1, call=["main", "reduce"])[1][0]


def test_a_pattern_that_is_wrong_is_named(tmp_path):
    with pytest.raises(InputError, match=r'"call" \(redcue\) matches none'):
        times(write_calls(tmp_path, SPLIT), call=["main", "redcue"])
    with pytest.raises(ConfigError, match="call: should be a regular expression"):
        Protocol.of({"call": ["main", "("]})


def test_opsweep_average_takes_the_kernels_of_a_call(tmp_path):
    assert main(["average", str(write_calls(tmp_path, SPLIT)), "--warmup=2", "--call=main", "--call=reduce"]) == 0
    assert pd.read_csv(tmp_path / "result.csv")["Time(us)"].tolist() == [180, 115, 125]


def test_a_split_that_is_slower_in_its_main_kernel_wins_by_its_whole_call(tmp_path):
    splits = [[("gemm_main", main), ("gemm_reduce", reduce)] for main, reduce in ((100, 80), (110, 5), (120, 5))]
    result = merged(write_calls(tmp_path, splits, warmup=0), warmup=0, call=["gemm_main", "gemm_reduce"])
    assert result.best[["commTileM", "time_us"]].to_numpy().tolist() == [["4", 115]]
