"""`opsweep profile`, and `opsweep compare` of two models, with real measurements."""

import json
import os

import numpy as np
import pandas as pd
import pytest

from opsweep.cli import main
from opsweep.section import duration
from opsweep.tflite.measure import with_litert
from opsweep.tflite.measure.repeat import WAYS
from tests.tflite.pipeline import FLOAT, INT8, RESNET

BRIEFLY = ["--seconds", "0.001", "--repeats", "1", "--kernels", "xnnpack"]


def test_one_command_gives_a_conversion_s_speed_up_its_error_and_an_estimate(tmp_path, capsys):
    arguments = [str(INT8), str(FLOAT), "--estimate", str(RESNET), "--out", str(tmp_path), "--json", *BRIEFLY]
    assert main(["profile", *arguments]) == 0
    (study,) = json.loads(capsys.readouterr().out)["studies"]
    (loss,), (estimate,) = study["facts"]["errors"], study["facts"]["estimates"]
    times_us = pd.read_csv(tmp_path / "settings.csv").set_index("model")["time_us"]
    output = pd.read_csv(tmp_path / "errors.csv").query("is_output").iloc[0]
    assert loss["speed_up"] == pytest.approx(times_us[FLOAT.name] / times_us[INT8.name])
    assert (loss["reference"], loss["sqnr_db"], output["layer"]) == (FLOAT.name, output["sqnr_db"], "probs")
    said = f"seems {loss['speed_up']:.2f}x as fast: output SQNR {loss['sqnr_db']:.1f} dB on random inputs"
    assert said in study["headline"]
    assert (estimate["model"], estimate["source"]) == (RESNET.name, "estimated") and "not measured" in study["answer"]
    assert f"({duration(estimate['low_us'])} to {duration(estimate['high_us'])})" in study["answer"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["gone.tflite"], "gone.tflite: is not a file"),
        ([__file__], "is not a TFLite model"),
        ([str(FLOAT), "--shape", "1x8x8x3"], "--shape: [1, 8, 8, 3] fits no model"),
        ([str(FLOAT), "--data", __file__], "--data: "),
        ([str(FLOAT), "--benchmark-model", "absent", "--repeats", "1"], "every measurement failed"),
    ],
)
def test_what_cannot_be_profiled_is_named(arguments, said, capsys):
    assert main(["profile", *arguments]) == 1
    assert said in capsys.readouterr().err


def test_two_models_are_measured_in_turns_and_compared_by_layer(tmp_path, monkeypatch, capsys):
    order, measure = [], with_litert.measure

    def noted(target, profile, subject, folder):
        order.append((subject.model.path, len(subject.samples)))
        return measure(target, profile, subject, folder)

    monkeypatch.setitem(WAYS, "wheel", (WAYS["wheel"][0], noted))
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", np.zeros((2, 32, 32, 3)))
    keys = ["profile.seconds=0.001", "profile.repeats=2", "profile.xnnpack=true", "data=x.npy"]
    assert main(["compare", str(FLOAT), str(INT8), "--csv", "out.csv", *(f"--set={key}" for key in keys)]) == 0
    layers = pd.read_csv("out.csv").query("level == 'part'").set_index("item")[["baseline", "candidate"]].dropna()
    assert order == [(FLOAT, 1), (INT8, 1)] * 2 and sorted(os.listdir()) == ["out.csv", "x.npy"]
    assert {item.partition(" | ")[2] for item in layers.index} > {"conv", "block/conv", "flatten", "probs"}
