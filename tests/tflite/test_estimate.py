"""Estimates, on a made-up machine whose times follow from a formula."""

from contextlib import chdir
from functools import cache

import numpy as np
import pandas as pd
import pytest

from benchmarks.networks import FAMILIES, write_network
from opsweep.tflite.estimate.forest import learn
from opsweep.tflite.estimate.table import estimates_table
from opsweep.tflite.model.costs import operator_costs
from opsweep.tflite.model.graph import read_model
from tests.support.campaign import Campaign
from tests.tflite.pipeline import RNN

US_PER_MAC = {"CONV_2D": 1e-4, "DEPTHWISE_CONV_2D": 1e-3, "FULLY_CONNECTED": 4e-4}
SETTING = {"device": "", "delegate": "", "with_xnn": True, "options": "", "missing_ops": ""}


@cache
def timed(path, threads=1):
    """An ADD is fused, so it has no time. A tenth of the latency lies outside the operators."""
    operators = pd.DataFrame(cost.cells() for cost in operator_costs(read_model(path).subgraphs[0]))
    times_us = operators["macs"] * operators["op_type"].map(US_PER_MAC) / threads
    name = f"{path.name}, {threads}"
    setting = {"setting": name, "num_threads": threads, "ops_total_us": times_us.sum(), "best_us": float("nan")}
    setting |= SETTING | {"time_us": 1.1 * times_us.sum()}
    return setting, operators.assign(time_us=times_us, best_us=float("nan"), setting=name)


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    folder = tmp_path_factory.mktemp("estimates")
    return [write_network(folder / f"{n}.tflite", FAMILIES[n % 4], n, int8=n == 12) for n in range(13)]


@pytest.fixture(scope="module")
def estimated(paths):
    campaign = Campaign(paths[0].parent)
    settings, operators = zip(*(timed(path, threads) for path in paths[:8] for threads in (1, 2)), strict=True)
    lumped = settings[0] | {"setting": "gpu", "delegate": "gpu"}
    keys = {"kind": "tflite", "runs": "x", "model": "0.tflite", "estimate": [*(p.name for p in paths[8:]), str(RNN)]}
    with chdir(campaign.folder):
        study = campaign.configure({"net": keys}).plan("net").study
        table, problems = estimates_table(
            study, pd.DataFrame([*settings, lumped]), pd.concat(operators, ignore_index=True)
        )
    rows = table[["model", "num_threads"]].itertuples(index=False)
    return table.assign(true_us=[timed(campaign / name, threads)[0]["time_us"] for name, threads in rows]), problems


def test_a_new_model_is_estimated_under_each_setting_within_its_interval(estimated):
    table = estimated[0].query("model != '12.tflite'")
    assert table["time_us"].tolist() == pytest.approx(table["true_us"].tolist(), rel=0.1) and len(table) == 8
    assert table["true_us"].between(table["low_us"], table["high_us"]).all() and table["unseen_share"].median() == 0
    assert set(table["source"]) == {"estimated"} and set(table["learnt_from"]) == {8}


def test_int8_is_unseen_among_float_models_and_gets_a_wide_interval(estimated):
    row = estimated[0].query("model == '12.tflite'").iloc[0]
    assert row["unseen_share"] == pytest.approx(1) and row["high_us"] > 4 * row["time_us"] > 16 * row["low_us"]


def test_what_cannot_be_estimated_is_withheld_with_the_reason(estimated):
    loop, delegate = (problem.message for problem in estimated[1])
    assert "has a WHILE, whose work cannot be told" in loop and "no estimates for 1 thread, gpu + XNNPACK" in delegate


def test_an_open_shape_is_estimated_at_the_datas_size_and_a_model_that_cannot_take_the_data_at_its_own(paths, campaign):
    opened = str(RNN.with_name("open_shape.k3.float.tflite"))
    np.save(campaign / "images.npy", np.zeros((2, 40, 24, 3)))
    keys = {
        "kind": "tflite",
        "runs": "x",
        "model": opened,
        "data": "images.npy",
        "estimate": [opened, str(RNN.with_name("resnet8.int8.tflite"))],
    }
    setting, operators = timed(paths[0])
    with chdir(campaign.folder):
        table, _ = estimates_table(
            campaign.configure({"net": keys}).plan("net").study, pd.DataFrame([setting]), operators
        )
    assert table[["input_shapes", "guessed_shapes"]].values.tolist() == [["1x40x24x3", False], ["1x32x32x3", False]]


def test_a_machine_so_busy_that_large_models_had_no_quiet_stretch_is_not_counted_twice(paths):
    (*settings, new), (*operators, own) = zip(*map(timed, [*paths[:8], paths[11]]), strict=True)
    quiet = pd.DataFrame(settings)
    best_us = quiet["time_us"].mask(quiet["time_us"] > 3000, 4 * quiet["time_us"])
    forest = learn(pd.concat(operators, ignore_index=True), quiet.assign(time_us=4 * quiet["time_us"], best_us=best_us))
    assert forest.estimate(own).time_us == pytest.approx(4 * new["time_us"], rel=0.1)


def test_a_float_model_and_its_conversion_are_not_averaged_where_they_are_all_that_was_measured(tmp_path):
    paths = [write_network(tmp_path / f"{int8}.tflite", FAMILIES[0], 0, int8=int8) for int8 in (False, True)]
    settings, operators = zip(timed(paths[0]), timed(paths[1], threads=3), strict=True)
    forest = learn(pd.concat(operators, ignore_index=True), pd.DataFrame(settings))
    assert [forest.estimate(own).time_us for own in operators] == pytest.approx([s["time_us"] for s in settings], 0.05)
