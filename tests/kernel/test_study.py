"""The kernel study: its steps called directly, and then whole campaigns."""

import json
import os
import sys
from contextlib import chdir, contextmanager, nullcontext
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest

from opsweep import records
from opsweep.kernel import grid
from opsweep.kernel.batch import Calibration
from opsweep.kernel.launch import predict_run
from opsweep.kernel.rank import rank_batches
from opsweep.kernel.section import plot_study
from opsweep.problems import ConfigError
from opsweep.section import Section, duration
from opsweep.workflow.cache import RunCache
from tests.support.campaign import CHECKOUT

# Takes 22 cycles for each count, and holds `kib` of UB besides its output.
SCRIPT = """\
import os, signal, subprocess, time
from mskpp import *
calls = []
def kernel(count=1, kib=1, fault=""):
    calls.append(count)
    if fault == "raise": 1 / 0
    if fault == "crash": os.kill(os.getpid(), signal.SIGKILL)
    if fault == "idle": return
    if fault == "hang":
        print(subprocess.Popen(["sleep", "600"]).pid, file=open("child.pid", "w"), flush=True)
        time.sleep(600)
    block = Tensor("UB", "UINT8", [1024 * kib], "ND", True)[:256]
    for _ in range(sum(calls)):
        vtranspose(block, Tensor("UB"))()
"""
TABLES = (
    "ranking",
    "agreement",
    "pipes",
    "critical_path",
    "timeline",
    "pipe_statistic",
    "instruction_statistic",
    "trace",
)
SWEEP = {"kind": "sweep", "runs": "runs/*"}


def us(count):
    return round(22 * count / 1850, 4)


def configure(campaign, script=SCRIPT, **settings):
    (campaign / "k.py").write_text(script)
    return campaign.configure({"k": {"kind": "kernel", "script": "k.py", **settings}, "sweep": SWEEP})


def call_here(_python, function, _log):
    return function()


@contextmanager
def in_this_process(caller):
    """Spares a new interpreter for the module `caller`, and a fork for each point."""
    with (
        mock.patch(f"opsweep.kernel.{caller}.call_under", call_here),
        mock.patch("opsweep.predict.isolation.forked", lambda function, _: function()),
    ):
        yield


def study(campaign, script=SCRIPT, isolated=False, fit=None, **settings):
    """Predict and rank, without Snakemake. Returns the ranking and the problems' messages."""
    planned = configure(campaign, script, **settings).plan("k")
    with chdir(campaign.folder), nullcontext() if isolated else in_this_process("launch"):
        traces = [f"{run.name}.trace" for run in planned.runs]
        batches = [predict_run(planned, run, sys.executable, f"{run.name}.trace", "log") for run in planned.runs]
        ledger = rank_batches(planned, batches, traces, {name: f"results/{name}" for name in TABLES}, fit)
    assert bool(ledger.failures) == (not any(batch.best for batch in batches))
    return campaign.table("ranking"), [problem.message for problem in ledger.problems]


def section(campaign, *figures):
    """Only the figures that are named are drawn."""
    csv = {name: str(campaign / "results" / name) for name in TABLES}
    return plot_study(campaign.plan("k").study, csv, {name: str(campaign / f"{name}.png") for name in figures})


def test_points_are_ranked_across_batches_and_the_fastest_that_fits_is_selected(campaign, monkeypatch):
    monkeypatch.setattr(grid, "POINTS_WORTH_A_JOB", 2)
    ranking, problems = study(campaign, params={"count": [3, 2, 1], "kib": [200, 1]})
    assert len(campaign.plan("k").runs) == 3
    assert list(ranking["total_us"]) == [us(count) for count in (1, 2, 3) for _ in range(2)]
    assert list(ranking["fits"]) == list(ranking["kib"] == 1)
    assert ranking.loc[ranking["selected"], ["count", "kib", "bound"]].to_numpy().tolist() == [[1, 1, "PIPE-V"]]
    assert len([e for e in json.loads((campaign / "results/trace").read_text())["traceEvents"] if e["ph"] == "X"]) == 1
    assert problems == []


def test_if_nothing_fits_the_fastest_is_selected_with_a_warning(campaign):
    ranking, [problem] = study(campaign, params={"count": [3, 2], "kib": 200})
    assert list(ranking.loc[ranking["selected"], "count"]) == [2]
    assert campaign.table("pipe_statistic")["Duration(us)"][0] == us(2)
    assert problem.startswith("over capacity: UB")


def test_a_point_that_fails_is_marked_and_leaves_no_process(campaign):
    faults = ["hang", "raise", "crash", "idle", "none"]
    ranking, problems = study(campaign, isolated=True, params={"fault": faults}, timeout=1)
    statuses = {"none": "ok", "hang": "timeout", "raise": "error", "crash": "error", "idle": "error"}
    assert list(zip(ranking["fault"], ranking["status"], strict=True)) == list(statuses.items())
    assert list(ranking["total_us"].notna()) == [True, False, False, False, False]
    causes = ["more than 1 s", "k.py:6: ZeroDivisionError", "killed by SIGKILL", "no instructions"]
    assert all(cause in problem for cause, problem in zip(causes, problems, strict=True))
    state = Path(f"/proc/{int((campaign / 'child.pid').read_text())}/stat")
    assert not state.exists() or state.read_text().split()[2] == "Z"


def test_a_script_without_kernel_runs_as_a_program_with_a_row_for_each_chip(campaign):
    script = SCRIPT.replace("def kernel", "def work") + (
        "if __name__ == '__main__':\n  for name in ('Ascend910B4', 'Ascend910B1'):\n"
        "    with Chip(name) as chip:\n      calls.clear(); work(10); chip.enable_metrics()\n"
    )
    ranking, _ = study(campaign, script)
    assert ranking[["chip_block", "chip", "total_us"]].to_numpy().tolist() == [
        [2, "Ascend910B1", us(10)],
        [1, "Ascend910B4", round(220 / 1500, 4)],
    ]
    assert not list(campaign.folder.glob("MSKPP*"))


def test_a_study_in_which_every_point_fails_still_has_its_tables_and_says_why(campaign):
    study(campaign, "def kernel(:\n")
    assert campaign.table("pipe_statistic").empty and campaign.table("pipes").empty
    shown = section(campaign, "ranking")
    assert shown.headline == "No point could be predicted" and shown.answer.startswith("k.py:1: SyntaxError")


def test_a_kernel_of_nothing_but_flags_has_a_total_and_no_pipes(campaign):
    study(campaign, "from mskpp import *\nset_flag('PIPE-M', 'PIPE-V', 0)\nwait_flag('PIPE-M', 'PIPE-V', 0)\n")
    assert (
        section(campaign, "timeline", "utilisation").headline
        == "Predicted to take 0.001100 \N{MICRO SIGN}s on Ascend910B1"
    )


def test_a_long_timeline_is_thinned_without_losing_busy_time(campaign):
    study(campaign, params={"count": 5000})
    spans = campaign.table("timeline")
    assert len(spans) <= 400
    assert ((spans["end_us"] - spans["start_us"]) * spans["busy"]).sum() == pytest.approx(us(5000))


PROFILE = """\
Op Name;Task Duration(us);aiv_time(us);aiv_vec_time(us)
mine;9;2,0;1,0
other;99;70,0;60,0
mine;9;2,378;1,189
mine;9;8,0;5,0
"""


def test_the_median_of_a_profiles_launches_stands_beside_each_pipe(campaign):
    (campaign / "op.csv").write_text(PROFILE)
    _, problems = study(campaign, params={"count": 100}, measured="op.csv", where={"op_name": "mine"})
    pipes = campaign.table("pipes")
    assert pipes[["pipe", "predicted_us", "measured_us"]].to_numpy().tolist() == [
        ["Total", us(100), 2.378],
        ["PIPE-V", us(100), 1.189],
    ]
    assert list(campaign.table("pipe_statistic")["ProfDuration(us)_0"]) == [2.378, 1.189]
    assert problems == []
    assert "2.00 times the prediction" in section(campaign, "measured").answer


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"measured": "op.csv"}, "holds 2 ops"),
        ({"measured": "op.csv", "where": {"op_name": "typo"}}, "should be typo, but is mine, other"),
        ({"measured": "later.csv"}, "cannot be read"),
    ],
)
def test_a_profile_that_cannot_be_matched_is_named_and_left_out(campaign, settings, message):
    (campaign / "op.csv").write_text(PROFILE)
    _, [problem] = study(campaign, **settings)
    assert message in problem
    assert campaign.table("pipes")["measured_us"].isna().all()


def write_timings(campaign):
    tilings = [(64, 1, "a", 15.0), (64, 1, "b", 12.0), (64, 2, "a", 10.0), (64, 3, "a", 30.0), (64, 4, "a", 40.0)]
    timings = pd.DataFrame([*tilings, (8, 4, "a", 1.0)], columns=["M", "Count", "swizzle", "time_us"])
    os.makedirs(campaign / "results/sweep")
    timings.to_csv(campaign / "results/sweep/timings.csv", index=False)


def test_a_sweep_is_joined_on_the_params_taking_the_fastest_match(campaign):
    write_timings(campaign)
    ranking, problems = study(campaign, params={"count": [1, 2, 3, 4, 5]}, measured="sweep", where={"M": 64})
    assert list(ranking["measured_us"].fillna(0)) == [12, 10, 30, 40, 0]
    [agreement] = campaign.table("agreement").to_dict("records")
    # One neighbouring pair of four is swapped: 1 - 6 * 2 / (4 * 15).
    assert (agreement["rank_correlation"], agreement["slowdown"], agreement["measured_winner"]) == (0.8, 0.2, "count=2")
    assert problems == []
    assert "measures 20.0% slower than the measured winner" in section(campaign, "measured").answer


@pytest.mark.parametrize(
    ("counts", "words"),
    [([1, 9], "Only `count=1` was measured, at 12.00"), ([2, 3], "measures fastest (2 measured points).")],
)
def test_a_comparison_with_too_few_points_claims_no_ranking(campaign, counts, words):
    write_timings(campaign)
    study(campaign, params={"count": counts}, measured="sweep", where={"M": 64})
    answer = section(campaign).answer
    assert words in answer and "correlation" not in answer


@pytest.mark.parametrize(("fitted_to", "winner"), [("sweep", "count=3"), ("another", "count=2")])
def test_agreement_with_a_sweep_that_the_chip_was_fitted_to_rests_on_held_out_times(campaign, fitted_to, winner):
    write_timings(campaign)
    fit = Calibration(sweep=fitted_to, held_out=(({"count": 2.0, "m": 64}, 1.75),))
    ranking, _ = study(campaign, fit=fit, params={"count": [2, 3, 9]}, measured="sweep", where={"M": 64})
    assert campaign.table("agreement")["predicted_winner"][0] == winner
    if fitted_to == "sweep":
        assert list(ranking["held_out_us"].fillna(0)) == pytest.approx([1.75 * us(2), us(3), 0], abs=1e-4)
        assert "left out of the fit, the predicted winner measures 200.0% slower" in section(campaign).answer


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"count": [1, 4]}, "fastest of 2 shapes"),
        ({"kib": [1]}, "no column is named"),
        ({"count": [9]}, "no tiling has"),
    ],
)
def test_a_doubtful_join_is_reported(campaign, params, message):
    write_timings(campaign)
    _, [problem] = study(campaign, params=params, measured="sweep")
    assert message in problem


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"params": {name: list(range(100)) for name in "abcde"}}, "10,000,000,000 points; the limit is 100,000"),
        ({"params": {"a": []}}, "params.a: should list at least one value"),
        ({"params": {"bound": [1]}}, "params.bound"),
        ({"chip": "Ascend999"}, "chip: unknown chip"),
        ({"chips": "absent.toml"}, "chips: absent.toml"),
        ({"measured": "sweeep"}, "is neither"),
        ({"measured": "k"}, "should be a sweep study"),
        ({"where": {"a": 1}}, '"measured", which is missing'),
        ({"cache_hit_ratio": 2}, "at most 1"),
    ],
)
def test_a_bad_setting_stops_the_plan(campaign, settings, message):
    with pytest.raises(ConfigError, match=message):
        configure(campaign, **settings).plan("k")


@pytest.mark.parametrize(("shape", "warnings"), [({}, 0), ({"shape": ["M", "swizzle"]}, 1)])
def test_the_join_takes_the_shape_from_the_sweeps_settings(campaign, monkeypatch, shape, warnings):
    write_timings(campaign)
    monkeypatch.setattr(sys.modules[__name__], "SWEEP", SWEEP | shape)
    _, problems = study(campaign, params={"count": [1, 4]}, measured="sweep", where={"M": 64})
    assert ["fastest of 2 shapes" in problem for problem in problems] == [True] * warnings


def test_the_section_gives_one_time_the_fastest_points_and_the_assumed_costs(campaign):
    script = (CHECKOUT / "examples/kernels/matmul_cores.py").read_text()
    ranking, _ = study(campaign, script, params={"dtype": "BF16", "m": 1024, "k": 256, "n": 1024, "tile_m": [128, 256]})
    best, shown = ranking[ranking["fits"]].iloc[0], section(campaign, "ranking", "timeline")
    # Each operand is fetched once, of the 4 and the 8 times that it is read.
    assert best["l2_hit_ratio"] == pytest.approx(1 - 2 / 12, abs=1e-4) and best["warm_us"] < best["total_us"]
    assert (
        shown.headline
        == f"`tile_m=128` is predicted fastest of 1 usable point in 2: {duration(best['total_us'])} on Ascend910B1"
    )
    assert [row[:3] for row in shown.brief.rows] == [("tile_m=128", duration(best["total_us"]), "83%")]
    assert (shown.facts["selected"]["tile_m"], shown.facts["too_large"]) == (128, 1)
    assert records.from_json(Section, records.to_json(shown)).facts["total_us"] == best["total_us"]
    assert any("BF16 mmad runs at the FP16 rate" in note for note in shown.notes)
    assert "8 of 80 pipes" in shown.pictures[1].caption


def test_a_small_parameter_is_not_rounded_away(campaign):
    study(campaign, SCRIPT.replace("kib=1,", "kib=1, eps=0,"), params={"eps": [1e-12, 0.5]})
    shown = section(campaign)
    assert [row[shown.tables[0].headings.index("eps")] for row in shown.tables[0].rows] == ["1e-12", "0.5"]
    assert shown.facts["selected"] == {"eps": 1e-12}


def test_a_sweeps_label_goes_wherever_its_times_show(campaign):
    kernel = {"kind": "kernel", "script": __file__, "params": {"count": 1}, "measured": "sweep"}
    campaign.configure({"k": kernel, "sweep": SWEEP | {"label": "Synthetic data"}})
    assert campaign.plan("k").study.label == "Measured times: Synthetic data"


def test_a_large_grid_takes_a_few_jobs(campaign):
    assert len(configure(campaign, params={"count": list(range(100)), "kib": list(range(50))}).plan("k").runs) == 8


def test_a_prediction_stays_cached_until_a_module_that_it_looked_for_appears_or_changes(campaign, monkeypatch):
    monkeypatch.setattr("opsweep.kernel.launch.call_under", call_here)
    script = "import sys\nsys.path.append('lib')\nfrom sizes import COUNT\n" + SCRIPT.replace("count=1", "count=COUNT")
    planned = configure(campaign, script).plan("k")
    [run] = planned.runs

    def cache():
        return RunCache("k", {"predict": "code", "rank": "code"})

    def predict():
        assert not cache().has(run, "predict")
        batch = predict_run(planned, run, sys.executable, "trace.json", "log")
        cache().save(run, "predict", batch, reads=batch.imports)
        assert cache().has(run, "predict")
        return batch.rows[0]

    with chdir(campaign.folder):
        assert "ModuleNotFoundError" in predict().message
        Path("lib").mkdir()
        Path("lib/sizes.py").write_text("COUNT = 2")
        assert predict().total_us == us(2)
        Path("lib/unrelated.py").write_text("COUNT = 3")
        assert cache().has(run, "predict")
        Path("lib/sizes.py").write_text("COUNT = 30")
        assert predict().total_us == us(30)


def test_the_examples_fit_the_chip_unless_their_tiles_are_too_large(campaign):
    examples = CHECKOUT / "examples/kernels"
    tiles = {"tile_m": [128, 256], "tile_n": [256], "tile_k": [64]}
    ranking, problems = study(campaign, (examples / "matmul.py").read_text(), params=tiles)
    # 256 x 256 FP32 sums are twice the 128 KiB of L0C.
    assert ranking[["tile_m", "fits"]].to_numpy().tolist() == [[256, False], [128, True]]
    assert campaign.table("pipe_statistic")["Ops"][0] == str(1024**3)
    assert problems == study(campaign, (examples / "matmul_softmax.py").read_text())[1] == []
    assert {"aic0-PIPE-M", "aiv0-PIPE-V", "aiv1-PIPE-V"} <= set(campaign.table("timeline")["pipe"])
