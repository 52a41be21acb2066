"""Which models, layer lists, signatures and shapes a study's keys stand for, and what `init --from` writes."""

import shutil
from contextlib import chdir

import pytest

from opsweep.problems import ConfigError
from opsweep.scaffold.survey import survey
from opsweep.scaffold.write import study_settings
from opsweep.tflite.calls import needs_guess, usual_shape
from opsweep.tflite.config import layer_files
from opsweep.tflite.model.graph import Tensor
from tests.tflite.outputs import ROWS, log
from tests.tflite.pipeline import FLOAT, INT8, LAYERS, MODELS, plan

OPEN, TWO = str(MODELS / "open_shape.k3.float.tflite"), str(MODELS / "two_signatures.float.tflite")


def calls(campaign, model, **profile):
    runs = plan(campaign, model=model, profile={"xnnpack": True, **profile}).runs
    return [(run.measurement.point.get("signature"), run.measurement.point.get("input_shapes")) for run in runs]


def place(folder, files):
    for name, source in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, folder / name)


@pytest.mark.parametrize(
    "layers",
    [
        "m/*.json",
        ["m/net2.json", "m/net.keras.json"],
        {"m/net.*.tflite": "m/net.keras.json", "net2.tflite": "m/net2.json"},
    ],
)
def test_each_model_of_a_glob_gets_its_own_layer_list(campaign, layers):
    place(campaign.folder, {"m/net.float.tflite": FLOAT, "m/net.int8.tflite": INT8, "m/net2.tflite": FLOAT})
    place(campaign.folder, {"m/net.keras.json": LAYERS, "m/net2.json": LAYERS})
    study = plan(campaign, model="m/*.tflite", layers=layers, runs="runs/*").study
    with chdir(campaign.folder):
        assert layer_files(study) == {
            "m/net.float.tflite": "m/net.keras.json",
            "m/net.int8.tflite": "m/net.keras.json",
            "m/net2.tflite": "m/net2.json",
        }


def test_a_run_s_key_follows_the_models_that_a_glob_finds_and_their_layer_lists(campaign):
    place(campaign.folder, {"a.tflite": FLOAT, "a.json": LAYERS})
    (campaign / "a.log").write_text(log(ROWS))
    keys = []
    for change in ({}, {}, {"b.tflite": INT8}, {"b.json": LAYERS}, {"a.json": LAYERS}, {"a.tflite": INT8}):
        place(campaign.folder, change)
        keys.append(plan(campaign, model="*.tflite", layers="*.json", runs="a.log").runs[0].key)
    assert keys[0] == keys[1] and len(set(keys)) == 5


def test_shapes_and_signatures_apply_where_they_fit(campaign):
    assert calls(campaign, TWO) == [(None, None), ("prefill", None)]
    assert calls(campaign, TWO, signatures="prefill") == [("prefill", None)]
    shapes = [[1, 8, 8, 3], {"keras_tensor": [2, 9, 9, 3]}, {"serving_default_keras_tensor:0": [1, 8, 8, 3]}]
    found = calls(campaign, [OPEN, str(FLOAT)], input_shapes=shapes)
    assert found == [(None, [[1, 8, 8, 3]]), (None, [[2, 9, 9, 3]]), (None, None)]


def test_another_shape_or_signature_leaves_the_stored_runs_their_names(campaign):
    def names(model, **profile):
        return {run.name for run in plan(campaign, model=model, profile=profile).runs}

    assert names(OPEN, input_shapes=[[1, 8, 8, 3]]) < names(OPEN, input_shapes=[[1, 9, 9, 3], [1, 8, 8, 3]])
    assert names(TWO, signatures=["decode"]) | names(TWO, signatures=["prefill"]) == names(TWO)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "*.tflite"}, r'"\*.tflite" matches no file'),
        ({"layers": {"other.tflite": str(LAYERS)}}, "is none of the study's models"),
        ({"profile": {"signatures": ["encode"]}}, 'no model has the signature "encode". They have: serving_default'),
        ({"profile": {"input_shapes": [[1, 8, 8, 4]]}}, r"the input keras_tensor \(\?x\?x\?x3\)"),
        ({"profile": {"input_shapes": [{"image": [1, 8, 8, 3]}]}}, 'has no input "image"'),
        ({"profile": {"input_shapes": [1, 8, 8, 3]}}, "takes a list of them"),
        ({"profile": {"input_shapes": [[1, 10**5, 10**5, 3]]}}, "more than 2,147,483,647 elements"),
        ({"profile": {"flags": ["--num_runs=5"]}}, 'applies only with "benchmark_model"'),
        ({"profile": {"benchmark_model": "b", "flags": ["--num_threads=2"]}}, 'set "threads"'),
        ({"profile": {"benchmark_model": "b", "flags": ["--use_gpu=1"]}}, r"delegates: \{gpu: \[--use_gpu=1\]\}"),
    ],
)
def test_keys_that_fit_no_model_stop_the_campaign_with_the_cause(campaign, settings, message):
    with pytest.raises(ConfigError, match=message):
        plan(campaign, **{"model": OPEN, "profile": {}} | settings)


@pytest.mark.parametrize(
    ("declared", "taken", "guessed"),
    [
        ((-1, 96, 96, 3), (1, 96, 96, 3), False),
        ((-1, -1, -1, 3), (1, 224, 224, 3), True),
        ((1, 3, -1, -1), (1, 3, 224, 224), True),
        ((-1, -1), (1, 128), True),
        ((-1,), (128,), True),
    ],
)
def test_an_open_dimension_is_guessed_but_a_batch_is_one(declared, taken, guessed):
    tensor = Tensor("x", tuple(map(abs, declared)), declared, "float32")
    assert (usual_shape(tensor), needs_guess(tensor)) == (taken, guessed)


def test_init_gives_each_network_a_study_and_logs_their_model(campaign):
    files = {"net.float.tflite": FLOAT, "net_int8.tflite": INT8, "net.keras.json": LAYERS, "open.tflite": OPEN}
    files |= {"pose/float16/model.tflite": FLOAT, "pose/int8/model.tflite": INT8, "logged/old.tflite": FLOAT}
    place(campaign / "m", files)
    (campaign / "m/open.json").write_text('{"labels": []}')
    (campaign / "m/logged/a.log").write_text(log(graph="/data/local/tmp/old.tflite"))
    found, _ = survey([campaign / "m"])
    studies = {study.name: study_settings(study, campaign.folder) for study in found}
    assert {name: (study["model"], study.get("layers"), "profile" in study) for name, study in studies.items()} == {
        "logged": ("m/logged/old.tflite", None, False),
        "net": (["m/net.float.tflite", "m/net_int8.tflite"], "m/net.keras.json", True),
        "open": ("m/open.tflite", None, True),
        "pose": (["m/pose/float16/model.tflite", "m/pose/int8/model.tflite"], None, True),
    }
    assert "input_shapes" in next(study.hint for study in found if study.name == "open")
    assert len(campaign.configure(studies).plan("net").runs) == 12


def test_conversions_that_are_named_one_by_one_share_a_study_with_the_float_model_as_their_reference(campaign):
    (found,), _ = survey([INT8, FLOAT])
    assert (found.settings["model"], found.settings["reference"]) == ([FLOAT, INT8], FLOAT)
