"""Calibration: on made-up measurements whose true costs are known, and on real matmuls."""

import sys
from contextlib import chdir
from dataclasses import replace

import pandas as pd
import pytest

from opsweep import records
from opsweep.kernel.calibration.calibrate import calibrate
from opsweep.kernel.calibration.section import show_calibration
from opsweep.kernel.launch import predict_calibrated
from opsweep.predict import Chip
from opsweep.predict.chip import Host, hosted
from opsweep.predict.model.hardware import chip_toml, load_hardware
from opsweep.problems import ConfigError
from opsweep.study_page import Page
from tests.kernel.test_study import in_this_process
from tests.predict.shorthand import matmul
from tests.support.campaign import CHECKOUT

MATMUL = CHECKOUT / "examples/kernels/matmul_cores.py"
SHAPES = [(128, 256, 256), (256, 1024, 256), (512, 64, 512), (128, 2048, 512), (384, 512, 768), (1024, 32, 256)]
SHAPES += [(640, 768, 256), (128, 128, 1024), (256, 1536, 768)]
OUTPUT = {name: f"results/{name}" for name in ("chips_toml", "calibration", "calibration_pipes")}
UNITS = {"PIPE-M": "mac", "PIPE-MTE1": "mte1", "PIPE-MTE2": "mte2", "PIPE-FIX": "fixpipe"}


def predicted(chips, *shape, **params):
    with hosted(Host(chips, chips.parent, receive=lambda outcome: None)), Chip("Ascend910B1") as chip:
        matmul(*shape, **params)
    return chip.prediction


def true_chip(campaign, **costs):
    records.write_text(campaign / "truth/chips.toml", chip_toml(replace(load_hardware("Ascend910B1"), **costs)))
    return campaign / "truth/chips.toml"


def capture(campaign, shapes=SHAPES, **costs):
    """An op_summary, as a chip with these costs would give it."""
    chips, rows = true_chip(campaign, **costs), []
    for m, k, n in shapes:
        prediction = predicted(chips, m, k, n, cores=2)
        blocks, time_us = len(prediction.pipes) // 4, prediction.total_us
        row = {"Op Name": "mm", "OP Type": "MatMulV2", "Task Duration(us)": time_us, "Block Dim": blocks}
        row |= {"Input Shapes": f"{m},{k};{n},{k}", "Input Data Types": "FLOAT16;FLOAT16", "Output Shapes": f"{m},{n}"}
        row |= {"aicore_time(us)": time_us, "aic_total_cycles": prediction.total_cycles * blocks}
        for kind, unit in UNITS.items():
            cycles = sum(pipe.cycles for pipe in prediction.pipes if pipe.kind == kind)
            row[f"aic_{unit}_time(us)"] = prediction.us(cycles) / blocks
        rows.append(row)
    return pd.DataFrame(rows)


def fit(campaign, launches=None, others=None, **settings):
    if launches is not None:
        launches.to_csv(campaign / "op.csv", index=False)
    study = {"kind": "kernel", "script": str(MATMUL), "measured": "op.csv", "calibrate": True} | settings
    planned = campaign.configure({"k": study} | (others or {})).plan("k")
    with chdir(campaign.folder), in_this_process("calibration.calibrate"):
        return calibrate(planned, sys.executable, OUTPUT, "log")


def test_known_rates_are_found_with_none_to_spare_and_the_file_gives_the_fitted_times(campaign):
    result = fit(campaign, capture(campaign, clock_mhz=1650, l2_read_rate=70, launch_us=3))
    hardware = load_hardware("Ascend910B1", campaign / "results/chips_toml")
    assert (hardware.clock_mhz, result.fitted, result.problems) == (1650, ("l2_read_rate", "launch_us"), ())
    assert (hardware.l2_read_rate, hardware.launch_us) == pytest.approx((70, 3), rel=0.04)
    points = campaign.table("calibration").set_index("point")
    assert points["held_out_error"].abs().max() < 0.02 < 0.2 < points["uncalibrated_error"].abs().median()
    again = predicted(campaign / "results/chips_toml", 384, 512, 768, cores=2)
    assert again.total_us == points["fitted_us"]["384,512;768,512"]
    pipes = campaign.table("calibration_pipes").set_index("pipe")
    assert pipes["uncalibrated_ratio"]["PIPE-MTE2"] > 1.3
    assert list(pipes["calibrated_ratio"]) == pytest.approx([1] * 4, abs=0.03)


def test_a_chip_that_has_a_launch_time_already_is_fitted_to_the_true_one(campaign):
    (campaign / "own.toml").write_text(chip_toml(replace(load_hardware("Ascend910B1"), launch_us=3)))
    result = fit(campaign, capture(campaign, SHAPES[:4], launch_us=5), chips="own.toml")
    assert (result.fitted, result.hardware.launch_us) == (("launch_us",), 5)


def test_a_point_has_no_say_in_its_own_held_out_time_and_an_outlier_does_not_lead_the_fit(campaign):
    launches = capture(campaign, SHAPES[:6], l2_read_rate=70)
    truth_us, held_out = launches["Task Duration(us)"][1], []
    for factor in (0.5, 4):
        launches.loc[1, "Task Duration(us)"] = factor * truth_us
        result = fit(campaign, launches)
        outlier = campaign.table("calibration").set_index("point").loc["256,1024;256,1024"]
        assert outlier["fitted_us"] == pytest.approx(truth_us, rel=0.08)
        held_out.append(outlier["held_out_us"])
    assert held_out[0] == held_out[1] == pytest.approx(truth_us, rel=0.02)
    shown = show_calibration(Page({name: campaign / path for name, path in OUTPUT.items()}, {}, ""), result)
    assert "on 6 shapes, each left out" in shown.headline and shown.brief.rows[0][::2] == ("calibrated", "75%")


def test_a_sweeps_tilings_are_left_out_a_shape_at_a_time_and_thin_ones_pin_down_the_bus(campaign):
    chips, shapes = (
        true_chip(campaign, bus_gb_s=600),
        [(16, 2048, 5120), (16, 1024, 2560), (32, 4096, 3072), (16, 256, 8192)],
    )
    rows = [(*shape, tile, predicted(chips, *shape, tile_n=tile).total_us) for shape in shapes for tile in (128, 256)]
    (campaign / "results/sweep").mkdir(parents=True)
    timings = pd.DataFrame(rows, columns=["M", "K", "N", "tileN", "time_us"])
    timings.to_csv(campaign / "results/sweep/timings.csv", index=False)
    result = fit(campaign, others={"sweep": {"kind": "sweep", "runs": "runs/*"}}, measured="sweep")
    assert (result.left_out, result.groups, result.fitted, result.sweep) == ("shape", 4, ("bus_gb_s",), "sweep")
    assert result.hardware.bus_gb_s == pytest.approx(600, rel=0.04) and len(result.held_out) == 8


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda rows: pd.concat([rows.head(3)] * 5), "there are 3 points"),
        (lambda rows: rows.assign(**{"OP Type": ["MatMul", "Add"] * 2}), "as in {op_type: [MatMul]}"),
        (lambda rows: rows.assign(**{"Input Data Types": "INT4;INT4"}), "fails at the others: matmul_cores.py"),
        (lambda rows: rows.assign(**{"Input Shapes": "N/A"}), "there are 0 points"),
    ],
)
def test_measurements_that_cannot_carry_a_fit_give_a_reason_and_the_chip_as_it_was(campaign, change, reason):
    result = fit(campaign, change(capture(campaign, SHAPES[:4])))
    assert reason in result.refusal and reason in result.problems[-1].message
    assert load_hardware("Ascend910B1", campaign / "results/chips_toml") == load_hardware("Ascend910B1")
    assert campaign.table("calibration").empty


def test_blocks_that_take_turns_on_a_core_give_neither_a_point_nor_the_clock(campaign):
    launches = capture(campaign, SHAPES[:4], launch_us=4)
    crowded = launches.head(1).assign(**{"Input Shapes": "2048,16;1024,16", "Output Shapes": "2048,1024"})
    crowded = crowded.assign(**{"Block Dim": 48, "aicore_time(us)": 10, "aic_total_cycles": 24 * 10 * 1850})
    result = fit(campaign, pd.concat([launches, *[crowded] * 9]))
    assert (result.groups, result.hardware.clock_mhz) == (4, 1850)
    assert "uses 48 cube cores" in result.problems[0].message


@pytest.mark.parametrize(
    ("studies", "message"),
    [
        ({"k": {"calibrate": True}}, "k.measured: is missing"),
        ({"k": {"chips": "other"}, "other": {}}, 'should be a kernel study with "calibrate: true"'),
        ({"k": {"chips": "k", "calibrate": True, "measured": "op.csv"}}, "cannot start from a calibration"),
    ],
)
def test_a_calibration_that_cannot_be_made_stops_the_plan(campaign, studies, message):
    campaign.configure({name: {"kind": "kernel", "script": str(MATMUL)} | own for name, own in studies.items()})
    with pytest.raises(ConfigError, match=message):
        campaign.plan("k")


def test_real_matmuls_are_calibrated_at_their_measured_clock(campaign, reference):
    measured = reference / "corpus/ascend/Ascend+msinsight/st/level2"
    shapes = ["4096,1024;1024,2048", "4096,2048;1024,2048", "4096,1024;4096,2048", "4096,3072;1024,3072"]
    result = fit(
        campaign, measured=str(measured), where={"op_type": "MatMulV3", "input_shapes": shapes}, chip="Ascend910B3"
    )
    assert result.hardware.clock_mhz == 1650
    errors = campaign.table("calibration").filter(like="_error").abs().median()
    assert errors["uncalibrated_error"] <= 0.2 and errors["held_out_error"] <= 0.2


def test_a_campaign_predicts_on_its_own_calibration_and_follows_what_any_point_imports(campaign):
    capture(campaign, SHAPES[:4], launch_us=4).to_csv(campaign / "op.csv", index=False)
    (campaign / "k.py").write_text(
        f"import runpy\ndef kernel(m=128, k=0, n=256, cores=2, size='small'):\n"
        f"    runpy.run_path({str(MATMUL)!r})['kernel'](m, k or __import__(size).K, n, cores=cores)\n"
    )
    (campaign / "small.py").write_text("K = 256")
    (campaign / "large.py").write_text("K = 512")
    study = {"kind": "kernel", "script": "k.py", "params": {"size": ["small", "large"]}}
    fitting = {"measured": "op.csv", "calibrate": True, "label": "Synthetic"}
    campaign.configure({"fit": study | fitting, "user": study | {"chips": "fit"}})
    campaign.run("results/fit/measured.png")
    assert "on 4 shapes" in (campaign / "results/.cache/studies/fit/section.json").read_text()
    expected = [predicted(campaign / "truth/chips.toml", 128, k, 256).total_us for k in (256, 512)]
    assert list(campaign.table("fit/ranking.csv")["total_us"]) == pytest.approx(expected, rel=0.02)

    with chdir(campaign.folder), in_this_process("launch"):
        rows = predict_calibrated(campaign.plan("user"), 0, sys.executable, "trace.json", "log").rows
    assert [row.total_us for row in rows] == list(campaign.table("fit/ranking.csv")["total_us"])
    assert rows[0].calibrated.endswith("left out of the fit (Synthetic)")

    (campaign / "large.py").write_text("K = 1024")
    jobs = campaign.run("results/fit/ranking.csv", "results/user/ranking.csv", "--dry-run").jobs
    assert (jobs["predict_calibrated"], jobs["rank_kernels"]) == (2, 2)
