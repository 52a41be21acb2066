"""A searched study, from its config to its tables, against a harness that logs what it launches."""

import json
import os
import re
import shutil
import statistics

import pytest

from opsweep.predict.points import predict_times
from opsweep.problems import ConfigError, InputError
from opsweep.runs.take import RunDetails
from opsweep.sweep.measure import launch
from opsweep.sweep.search import harness as measure
from opsweep.sweep.search.planning import measuring_inputs
from tests.search import harness
from tests.search.study import searched
from tests.support.campaign import CHECKOUT
from tests.support.catccos import STAND_INS, raw_data, starts, stored_runs
from tests.support.sweeps import write

COMMAND = ["{python}", "-IS", harness.__file__, "{run_dir}", "{tilings}"]
PARAMS = {"a": [1, 2, 3, 4, 5, 6, 7, 8], "b": [1, 2, 3, 4]}


@pytest.fixture(autouse=True)
def in_process(monkeypatch):
    """Starting the harness as a program would take most of these tests' time."""

    def launch(study, folder, python, values):
        if failure := harness.main(folder, values["tilings"], 2, 3):
            raise InputError(failure)
        return RunDetails()

    monkeypatch.setattr(measure, "launch", launch)


def study(campaign, budget=0.25, shapes=(10, 20), space=None, faults=None, **profile):
    write(campaign / "shapes.csv", "".join(f"{m}\n" for m in ("M", *shapes)))
    write(campaign / "faults.json", json.dumps(faults or {}))
    search = {"space": space or {"shapes": "shapes.csv", "params": PARAMS}, "budget": budget, "guided_rounds": 3}
    profile = {"command": COMMAND, "profiler": "none", "repeats": 3, "search": search, **profile}
    return {"kind": "sweep", "warmup": 2, "cycles": 3, "profile": profile}


def launched(campaign):
    return [tuple(row.values()) for start in starts(campaign) for row in start["launched"]]


def winners(result):
    return result.merged.best[["M", "a", "b", "time_us", "runs"]].astype(float).to_numpy().tolist()


def test_a_search_finds_the_winners_accounts_for_every_candidate_and_extends(campaign):
    result = searched(campaign, study(campaign, faults={"invalid": "a == 8"}))
    assert len(launched(campaign)) <= 0.25 * 64 * 3
    assert result.rounds["launches"].sum() == 3 * len(launched(campaign))
    assert result.rounds["launches_share"].sum() == pytest.approx(len(launched(campaign)) / (64 * 3))
    assert list(result.rounds["run"]) == sorted((run.name for run in stored_runs(campaign)), key=lambda n: (len(n), n))
    timings, best = result.merged.timings, result.merged.best
    assert len(timings) == len(set(launched(campaign))) == best["measured"].sum() == 64 - len(result.unmeasured)
    refused = [tuple(row.values()) for start in starts(campaign) for row in start["asked"] if row["a"] == 8]
    assert 0 < len(refused) == len(set(refused)) == (result.unmeasured["status"] == "invalid").sum()
    assert result.said == ""
    assert (result.rounds["stage"] == "guided").sum() <= 3

    before, rounds = raw_data(campaign), len(starts(campaign))
    assert campaign.plan("s").series[0].finished
    searched(campaign, study(campaign, 0.2, faults={"invalid": "a == 8"}))
    assert len(starts(campaign)) == rounds

    result = searched(campaign, study(campaign, 0.4, (10, 20, 30), faults={"invalid": "a == 8"}))
    assert before.items() < raw_data(campaign).items()
    assert 0.35 * 96 * 3 < len(launched(campaign)) <= 0.4 * 96 * 3
    assert winners(result) == [[m, 5, 2, m, 3] for m in (10, 20, 30)]


@pytest.mark.parametrize("slowness", [[1, 1, 1, 1, 2, 2, 2, 2], [3, 1, 2, 1.5, 1, 1.5, 2, 3]], ids=["later", "each"])
def test_times_of_rounds_that_met_different_loads_are_compared_at_the_finals_pace(campaign, monkeypatch, slowness):
    time_of = harness.time_of
    monkeypatch.setattr(harness, "time_of", lambda row: time_of(row) * slowness[len(starts(campaign)) - 1])
    result = searched(campaign, study(campaign, 0.4, [10], {"params": {"a": list(range(8)), "b": list(range(8))}}))
    assert list(result.rounds["stage"]) == ["random", *["guided"] * 3, "screen", *["final"] * 3]
    timings, [speedup] = result.merged.timings, result.merged.best["speedup"]
    true_us = [time_of(row) for row in timings[["a", "b"]].astype(int).to_dict("records")]
    assert list(timings["time_us"] / 2) == pytest.approx(true_us)
    assert speedup == pytest.approx(statistics.median(map(time_of, starts(campaign)[0]["asked"])) / 10)
    assert result.rounds["lowest_us"].min() == pytest.approx(20)


@pytest.mark.parametrize("killed_in", [1, 2])
def test_a_killed_search_goes_on_and_pays_for_the_round_that_was_lost(campaign, monkeypatch, killed_in):
    def launch_and_die(*arguments, launch=measure.launch):
        taken = launch(*arguments)
        if len(starts(campaign)) == killed_in:
            raise KeyboardInterrupt
        return taken

    monkeypatch.setattr(measure, "launch", launch_and_die)
    with pytest.raises(KeyboardInterrupt):
        searched(campaign, study(campaign, 0.2, repeats=2))
    before = raw_data(campaign)
    result = searched(campaign, study(campaign, 0.2, repeats=2))
    assert before.items() < raw_data(campaign).items()
    assert list(result.rounds.query("outcome == 'stopped'")["round"]) == [killed_in]
    assert len(launched(campaign)) == result.rounds["launches"].sum() / 3 <= 0.2 * 64 * 2
    assert (result.merged.best["runs"] == 2).all()


def test_a_candidate_that_crashes_is_named_and_the_rest_of_its_round_is_kept(campaign):
    result = searched(campaign, study(campaign, 0.6, [10], faults={"crash": "(a, b) == (5, 2)"}))
    assert re.search(r"the candidate `M=10 a=5 b=2` crashes, and is left out: .*device error", result.said)
    assert result.unmeasured.query("status == 'crashed'").to_numpy().tolist() == [["10", "5", "2", "crashed"]]
    first = next(start for start in starts(campaign) if {"M": 10, "a": 5, "b": 2} in start["asked"])
    timed = set(result.merged.timings[["M", "a", "b"]].astype(int).itertuples(index=False, name=None))
    assert {tuple(row.values()) for row in first["asked"]} - timed == {(10, 5, 2)}
    assert result.merged.best["time_us"].tolist() == [10.5]
    assert len(launched(campaign)) <= 0.6 * 32 * 3


def test_a_harness_that_crashes_keeps_its_times_and_pays_for_no_others(campaign):
    space = {"params": {"a": list(range(1, 21)), "b": list(range(1, 21))}}
    faults = {"crash": "(7 * a + 3 * b) % 12 == 0", "writes": "before"}
    result = searched(campaign, study(campaign, 0.1, space=space, faults=faults))
    failed = [row for row in launched(campaign) if (7 * row[0] + 3 * row[1]) % 12 == 0]
    assert len(launched(campaign)) - len(failed) == result.rounds["launches"].sum() / 3 <= 120
    assert len(result.merged.timings) >= 100
    rejected = result.merged.rejected
    assert set(rejected[["a", "b"]].astype(int).itertuples(index=False, name=None)) == set(failed) != set()
    assert set(zip(rejected["status"], rejected["reason"], strict=True)) == {("crashed", "compile error")}
    assert result.merged.best[["a", "b"]].to_numpy().tolist() == [["5", "2"]]


@pytest.mark.parametrize("stray", [0, 3])
def test_under_msprof_a_crashed_round_is_kept_only_if_its_launches_line_up(campaign, monkeypatch, stray):
    monkeypatch.setattr(measure, "launch", launch)
    monkeypatch.setenv("PATH", f"{STAND_INS}{os.pathsep}{os.environ['PATH']}")
    program = """
    echo "a,Time(us)" > "$1/tilingData.csv"
    for a in $(tail -n +2 "$2"); do
        [ $a = 1 ] && { yes 0,Gemm,1 | head -n $4 >> "$STAND_IN_LAUNCHES"; exit 3; }
        for n in 1 2 3; do echo 0,Gemm,$a >> "$STAND_IN_LAUNCHES"; done
        echo $a, >> "$1/tilingData.csv"; echo $a >> "$3"
    done"""
    command = [
        "sh",
        str(write(campaign / "go.sh", program)),
        "{run_dir}",
        "{tilings}",
        str(campaign / "ran"),
        str(stray),
    ]
    own = study(campaign, 1, space={"params": {"a": [1, 2, 3, 4, 5]}}, command=command, profiler="msprof", repeats=1)
    result = searched(campaign, own | {"warmup": 0})
    assert result.rounds.query("outcome == 'crashed'")["measured"].any() == (not stray)
    assert stray or result.rounds["measured"].sum() == len((campaign / "ran").read_text().split())
    assert all(float(a) == time for a, time in result.merged.timings[["a", "time_us"]].to_numpy())
    assert stray or result.merged.rejected[["a", "status"]].to_numpy().tolist() == [["1", "crashed"]]


@pytest.mark.parametrize("writes", ["inside", "after"])
def test_a_candidate_whose_time_is_the_last_thing_written_before_a_crash_does_not_win(campaign, writes):
    space = {"params": {"a": [3, 4, 5, 6], "b": [2, 3]}}
    result = searched(campaign, study(campaign, 1, space=space, faults={"crash": "(a, b) == (5, 2)", "writes": writes}))
    assert result.merged.best["time_us"].tolist() == [10.5]
    assert result.merged.rejected[["a", "b", "status"]].to_numpy().tolist() == [["5", "2", "crashed"]]


def test_a_captures_matmuls_are_the_shapes_and_the_costliest_gets_most_of_the_budget(campaign):
    ops = "op_name,calls,time_us,per_call_us,M,K,N,batch\nA,1,9,9,20,8,8,1\nB,500,9,9,10,8,8,1\nAdd,9,9,1,,,,\n"
    write(campaign / "results/step/ops.csv", ops)
    write(campaign / "captures/one/op_summary.csv", "")
    own, step = (
        study(campaign, 0.3, space={"shapes": "step", "params": PARAMS}),
        {"kind": "capture", "runs": "captures/*"},
    )
    best = searched(campaign, own, step=step).merged.best
    assert best[["M", "K", "N"]].to_numpy().tolist() == [["20", "8", "8"], ["10", "8", "8"]]
    assert best["measured"][1] > 3 * best["measured"][0]
    assert measuring_inputs(campaign.plan("s")) == ["results/step/ops.csv"] and campaign.plan("s").series[0].finished
    write(campaign / "captures/two/op_summary.csv", "")
    assert not campaign.plan("s").series[0].finished


def test_a_prior_chooses_the_first_round_and_drops_what_does_not_fit_the_chip(campaign):
    script = (CHECKOUT / "examples/kernels/matmul.py").read_text().replace("1024, 1024, 1024", "512, 256, 64")
    write(campaign / "prior.py", f"{script}\nmatmul = kernel\ndef kernel(a): matmul(2**a, 256, 64)")
    own = study(campaign, 0.5, space={"params": {"a": [4, 5, 6, 7, 9], "b": [1, 2, 3, 4]}})
    own["profile"]["search"]["prior"] = "prior.py"
    result = searched(campaign, own)
    times = [one.time_us for one in predict_times(campaign / "prior.py", [{"a": a} for a in range(4, 8)])]
    assert result.rounds["stage"][0] == "prior"
    assert {row["a"] for row in starts(campaign)[0]["asked"]} == {4 + times.index(min(times))}
    assert result.merged.rejected["a"].tolist() == ["9"] * 4 and "does not fit" in result.merged.rejected["reason"][0]
    assert all(a != 9 for a, _ in launched(campaign))


def test_a_broken_harness_is_given_up_soon_and_tried_again_when_mended(campaign):
    result = searched(campaign, study(campaign, faults={"crash": "1"}))
    assert re.search("no candidate would run: .*device error", result.said)
    assert len(launched(campaign)) == 5
    assert len(searched(campaign, study(campaign, 0.07, repeats=1)).merged.best) == 2


def test_a_harness_that_ignores_the_list_is_stopped_at_once(campaign):
    result = searched(campaign, study(campaign, faults={"extra": [{"M": 20, "a": 9, "b": 9}]}))
    assert "launched 1 tiling beyond those of {tilings}, such as `M=20 a=9 b=9`" in result.said
    assert len(starts(campaign)) == 1


def test_a_space_may_be_a_spreadsheets_table_with_old_times_and_no_shape(campaign):
    rows = "".join(f"{a}; {b};1,5\r\n" for a in (4, 5, 6, 5) for b in (1, 2))
    write(campaign / "space.csv", f"\ufeffa; b;time_us\r\n{rows}\r\n")
    result = searched(campaign, study(campaign, 1, space="space.csv", repeats=2))
    assert result.merged.best[["a", "b", "time_us", "candidates"]].to_numpy().tolist() == [["5", "2", 10, 6]]


@pytest.mark.parametrize(("more", "rows"), [([], {"0 2", "2 1"}), (["{shapes}"], {"0 2", "0 1"})])
def test_a_round_stays_in_one_batch_and_has_its_setup(campaign, monkeypatch, more, rows):
    monkeypatch.undo()
    setup, batches = ["sh", "-c", "echo {start} {rows} >> setups"], {"file": "shapes.csv", "rows": 2}
    space = {"shapes": "shapes.csv", "params": {"a": [4, 5], "b": [2]}}
    profile = {"setup": setup, "batches": batches, "command": COMMAND + more, "repeats": 1}
    searched(campaign, study(campaign, 1, (10, 20, 30), space, **profile))
    setups = (campaign / "setups").read_text().splitlines()
    assert (len(setups), set(setups)) == (len(starts(campaign)), rows)
    assert {frozenset(row["M"] for row in start["asked"]) for start in starts(campaign)} == {
        frozenset({10, 20}),
        frozenset({30}),
    }


def test_a_budget_too_small_for_repeats_says_so_and_removed_runs_start_afresh(campaign):
    assert "does not pay for one. Raise it." in searched(campaign, study(campaign, 0.001)).said
    assert "did not get their full repeats for 2 shapes" in searched(campaign, study(campaign, 0.03)).said
    for run in stored_runs(campaign):
        shutil.rmtree(run)
    assert len(searched(campaign, study(campaign, 0.03)).merged.best) == 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"command": ["./sweep"]}, "needs {tilings} in the command"),
        ({"budget": 10}, "budget: should be at most 1; found 10"),
        ({"shapes": ()}, "shapes.csv: has no rows below its header"),
        ({"space": {"shapes": "step", "params": PARAMS}}, '"step" is neither a file nor a capture study'),
        ({"space": {"shapes": "shapes.csv"}}, 'should be a CSV file, or have "params"'),
        ({"script": "kernel.py"}, 'command: is for a harness, and does not go with "script"'),
        ({"space": "missing.csv"}, "cannot read missing.csv"),
        ({"space": {"params": {"a,b": [1]}}}, "one entry for each name"),
        ({"space": {"shapes": "shapes.csv", "params": {"m": [1]}}}, 'has the column "M" twice'),
        ({"space": {"params": {name: list(range(100)) for name in "abcd"}}}, "the limit is 1,000,000"),
    ],
)
def test_a_search_that_cannot_be_meant_is_refused_before_anything_is_launched(campaign, change, cause):
    with pytest.raises(ConfigError, match=re.escape(cause)):
        campaign.configure({"s": study(campaign, **change)}).plan("s")
