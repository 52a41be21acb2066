"""Runs that were stored before: under another tag, with another file, or in an earlier release's form."""

import gzip
import json
import shutil
from contextlib import chdir
from dataclasses import replace

import pytest

from opsweep.tflite.api import load_run
from opsweep.tflite.kept import GRAPH
from opsweep.tflite.model.copies import without_weights
from opsweep.tflite.model.graph import read_model, subgraphs_in
from opsweep.workflow import direct
from tests.tflite.model_builder import tiny
from tests.tflite.pipeline import FLOAT, INT8, LAYERS, OPEN, QUICK, RESNET, RESNET_LAYERS, plan, profiles_of, run_study


def edit(path, change):
    record = json.loads(path.read_text())
    change(record)
    path.write_text(json.dumps(record))


def test_a_run_keeps_its_layers_when_the_model_and_its_layer_list_are_overwritten(campaign):
    study = {"model": "net.tflite", "layers": "net.json"}
    shutil.copy(FLOAT, campaign / "net.tflite"), shutil.copy(LAYERS, campaign / "net.json")
    first = run_study(campaign, **study, profile=QUICK | {"tag": "v1"})
    shutil.copy(RESNET, campaign / "net.tflite"), shutil.copy(RESNET_LAYERS, campaign / "net.json")
    planned = campaign.configure({"net": {"kind": "tflite", **study, "profile": QUICK | {"tag": "v2"}}}).plan("net")
    with chdir(campaign.folder):
        earlier = replace(planned, runs=planned.other_tags)
        again = direct.merged(earlier)
        assert again.ops.equals(first.ops) and {"block/conv", "probs"} < set(again.ops["layer"])
        assert load_run(earlier.runs[0].path).ops[-1].layer == "probs"
        (campaign / earlier.runs[0].path / GRAPH).unlink()
        assert list(direct.merged(earlier).samples["level"]) == ["total"]  # and no layer is "gone"


@pytest.mark.parametrize("path", [FLOAT, INT8, OPEN])
def test_the_graph_that_is_kept_is_the_model_s_without_its_weights(path):
    packed = without_weights(model := read_model(path))
    assert subgraphs_in(gzip.decompress(packed)) == model.subgraphs and len(packed) < path.stat().st_size / 8


def test_a_run_that_was_stored_with_its_fastest_stretch_gives_its_mean(campaign):
    (run,), _ = profiles_of(campaign, model=str(FLOAT), profile=QUICK)
    folder, times = campaign / run.file, {"inference_time_us": 251, "mean_us": 325, "cpu_us": 255, "inferences": 3000}
    edit(folder / "latency.json", lambda latency: (latency.pop("best_us"), latency.update(times)))
    edit(folder / "ops.json", lambda table: [(op.pop("best_us"), op.update(time_us=10)) for op in table["ops"]])
    merged = run_study(campaign, model=str(FLOAT), profile=QUICK)
    assert merged.settings[["time_us", "best_us"]].values.tolist() == [[325, 251]]
    samples = merged.samples.set_index("item")[["time_us", "former_us"]]
    assert samples.loc["1 thread, XNNPACK"].tolist() == [325, 251]
    assert samples.loc["1 thread, XNNPACK | conv"].tolist() == pytest.approx([10 * 325 / 251, 10])
    assert "the machine was busy" in merged.ledger.problems[0].message and merged.settings["busy"].item()


def test_a_run_with_open_dimensions_at_one_is_read_but_does_not_stand_in_for_the_usual_shape(campaign):
    study = {"model": str(tiny(campaign / "open.tflite", is_open=True)), "profile": QUICK}
    (run,), _ = profiles_of(campaign, **study)
    assert [planned.path for planned in plan(campaign, **study).runs] == [run.file]
    record = campaign / run.file / "run.json"
    assert [*json.loads(record.read_text())["point"]] == [
        *("model", "sha256", "threads", "xnnpack", "delegate", "flags", "repeat")
    ]
    edit(record, lambda record: record["details"].pop("input_shapes"))
    for _ in range(2):
        merged = run_study(campaign, **study)
        assert merged.settings[["input_shapes", "setting", "runs"]].values.tolist() == [
            ["1x1x1x3", "1x1x1x3, 1 thread, XNNPACK", 1],
            ["1x224x224x3", "1 thread, XNNPACK", 1],
        ]
    assert merged.samples.query("level == 'total'").dropna(subset="earliest_us")["item"].tolist() == [
        "1x1x1x3, 1 thread, XNNPACK"
    ]
    assert len(list((campaign / "runs/net").glob("[!.]*"))) == 2
