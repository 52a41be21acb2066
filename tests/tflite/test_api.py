"""The Python API, on synthetic timings."""

from types import SimpleNamespace

import pytest

from opsweep.problems import InputError
from opsweep.tflite.api import load_run, load_runs
from tests.tflite.outputs import ROWS, log, profile
from tests.tflite.pipeline import FLOAT, LAYERS, builtin_rows


@pytest.fixture
def saved(tmp_path):
    def save(name, text):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


def keras_like(to_json):
    """Has what the API uses of a Keras model: `name`, `layers` and `to_json`."""
    block = SimpleNamespace(name="block", layers=[SimpleNamespace(name=name) for name in ("conv", "bn", "relu")])
    layers = [SimpleNamespace(name="conv"), SimpleNamespace(name="conv_1"), block, SimpleNamespace(name="probs")]
    return SimpleNamespace(name="awkward", layers=layers, to_json=to_json)


def test_a_log_gives_its_settings_and_each_ops_time_and_layer(saved):
    run = load_run(saved("a.log", log(ROWS)))
    assert (run.num_threads, run.with_xnn, run.model_size_mb, run.inference_time_us) == (2, False, 1.5, 3800)
    assert [(op.layer, op.time_us) for op in run.ops] == [("stem", 2000), ("halves", 250), ("head", 1500)]
    assert run.to_frame().groupby("block")["time_us"].sum()["stem"] == 2000


@pytest.mark.parametrize("name", ["a.csv", "other.csv"])
def test_a_log_is_joined_with_its_csv(saved, name):
    csv, text = saved(name, profile(form="csv")), saved("a.log", log())
    run = load_run(text) if name == "a.csv" else load_run(text, csv)
    assert (run.num_threads, len(run.ops)) == (2, 3)


def test_the_model_file_gives_each_op_its_cost(saved):
    op = load_run(saved("a.csv", profile(builtin_rows(FLOAT), "csv")), model=FLOAT, layers=LAYERS).ops[2]
    assert (op.layer, op.blocks, op.fused_with) == ("block/conv", ("block",), ("block/relu", "block/bn"))
    assert op.cost.op_type == "CONV_2D" and op.cost.output_shapes[0][-1] == op.cost.input_shapes[1][0]


@pytest.mark.parametrize("key", ["model", "layers"])
def test_a_live_model_gives_its_own_layers(saved, key):
    model = keras_like(LAYERS.read_text)
    ops = load_run(saved("a.csv", profile(builtin_rows(FLOAT), "csv")), **{key: model}).ops
    conv, conv_1, block, probs = model.layers
    assert [id(ops[node].layer) for node in (0, 1, 2, -1)] == list(map(id, (conv, conv_1, block.layers[0], probs)))


def test_a_subclassed_model_gives_its_layers_by_the_tensor_names(saved):
    model = keras_like(lambda: '{"class_name": "Mine", "config": {}}')
    ops = load_run(saved("a.csv", profile(builtin_rows(FLOAT), "csv")), layers=model).ops
    assert ops[1].layer is model.layers[1] and ops[-1].layer is None


def test_what_cannot_be_loaded_is_an_error_with_its_cause(saved, tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        load_run(tmp_path / "gone.log")
    with pytest.raises(InputError, match="not a run of this model"):
        load_run(saved("a.log", log(ROWS)), model=FLOAT)
    with pytest.raises(InputError, match="holds 2 runs"):
        load_run(saved("b.log", log() * 2))
    cut = saved("c.log", log() + log(ROWS)[:-900])
    with pytest.raises(InputError, match="cut off"):
        load_runs(cut)
    assert len(load_runs(cut, skip_failed=True)) == 1
