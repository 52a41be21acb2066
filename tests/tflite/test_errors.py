"""What a conversion loses. The expected figures come from the wheel's public Interpreter."""

import re
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from opsweep import figures
from opsweep.problems import ConfigError
from opsweep.tflite.choices import jump_in, losses, sentences
from opsweep.tflite.data import as_input
from opsweep.tflite.errors.table import errors_table
from opsweep.tflite.errors.worker import Task, errors_of
from opsweep.tflite.model.graph import Tensor
from opsweep.tflite.plots import along_the_graph
from opsweep.tflite.settings import SETTING
from tests.tflite.model_builder import ModelBuilder
from tests.tflite.pipeline import FLOAT, INT8, LAYERS, OPEN, RESNET, RNN

IMAGES = np.random.default_rng(1).normal(size=(6, 32, 32, 3)).astype("float32")


def outputs(model, samples):
    plain = Interpreter(str(model), experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
    run = plain.get_signature_runner()
    return np.concatenate([next(iter(run(image=sample[None]).values())) for sample in samples]).astype("float64")


def chain():
    builder, tensor = ModelBuilder([1, 8, 8, 16]), 0
    tensors = {layer: (tensor := builder.conv(layer, tensor, 16)) for layer in "abcd"}
    return builder, tensors


def test_the_output_s_error_is_the_one_that_the_plain_interpreter_gives(tmp_path):
    np.savez(tmp_path / "data.npz", image=IMAGES, labels=np.arange(6))
    rows = errors_of(Task(str(INT8), str(FLOAT), str(LAYERS), str(tmp_path / "data.npz")))
    right, found = outputs(FLOAT, IMAGES), outputs(INT8, IMAGES)
    (output,) = [row for row in rows if row["is_output"]]
    assert (output["layer"], output["samples"], output["inputs"], len(rows)) == ("probs", 6, "data", 1 + 17)
    assert output["sqnr_db"] == pytest.approx(10 * np.log10((right**2).sum() / ((found - right) ** 2).sum()))
    assert output["max_error"] == pytest.approx(np.abs(found - right).max())
    assert output["agreement"] == (found.argmax(1) == right.argmax(1)).mean()


@pytest.mark.parametrize(("layer", "limit"), [("a", 40), ("c", 40), ("b", 0.1)], ids=["first", "coarse", "clipped"])
def test_the_error_jumps_at_the_layer_with_the_wrong_range(tmp_path, layer, limit):
    reference, (builder, tensors) = chain()[0].write(tmp_path / "float.tflite"), chain()
    model = builder.quantise(1.0, {tensors[layer]: limit}).write(tmp_path / "int8.tflite")
    rows = errors_of(Task(str(model), str(reference)))
    assert [row["layer"] for row in rows if row["drop_db"] > 10] == [layer] and rows[0]["inputs"] == "random"


def test_data_that_is_quantised_already_reaches_the_reference_as_real_values(tmp_path):
    reference = chain()[0].write(tmp_path / "float.tflite")
    model = chain()[0].quantise(1.0).write(tmp_path / "int8.tflite")
    np.save(tmp_path / "x.npy", np.random.default_rng(0).integers(-40, 40, (3, 8, 8, 16), "int8"))
    rows = errors_of(Task(str(model), str(reference), data=str(tmp_path / "x.npy")))
    assert rows[0]["max_error"] < 1e-7 and rows[-1]["sqnr_db"] > 20


def test_half_floats_are_quantised_to_the_right_step_and_never_wrap_around():
    tensor = Tensor("x", (3,), (3,), "int16", scale=3 * 2**-15)
    assert as_input(tensor, np.array([1, 5, -5], "float16")).tolist() == [10923, 32767, -32768]


def said_of(rows):
    errors = pd.DataFrame(rows).assign(model="m", reference="r").astype({"agreement": float})
    (loss,) = losses(errors, pd.DataFrame(columns=[*SETTING, "time_us"]))
    return " ".join([loss.headline(), *sentences([loss], [])]), errors


@pytest.mark.parametrize(
    ("ours", "theirs", "said"),
    [(np.nan, 1, "NaN or infinite outputs on random inputs; error jumps at `b`"), (np.nan, np.nan, "output SQNR")],
)
def test_an_output_of_nan_is_not_hidden_by_a_sound_one_unless_the_reference_has_it_too(tmp_path, ours, theirs, said):
    def write(name, offset, scale):
        builder = ModelBuilder([1, 8])
        hidden = builder.dense("a", 0, 8)
        for layer, opcode, value in (("c", "MUL", scale), ("b", "ADD", offset)):
            builder.op(opcode, f"net/{layer}/op", [hidden, builder.tensor("k", [1], np.array([value], "float32"))])
        return str(builder.write(tmp_path / name))

    text, errors = said_of(errors_of(Task(write("m.tflite", ours, 1.01), write("r.tflite", theirs, 1))))
    assert said in text and not re.search(r"\b(nan|inf)\b", text)
    assert figures.draw(str(tmp_path / "errors.png"), "", along_the_graph, errors)


def test_an_output_of_another_size_is_not_hidden_by_an_exact_one():
    rows = errors_of(Task(str(OPEN), str(OPEN), input_shapes=[[1, 8, 8, 3]]))
    resized = rows[-1] | dict.fromkeys(["sqnr_db", "max_error", "drop_db"], np.nan)
    assert "the same outputs" in said_of(rows)[0] and "outputs of other sizes" in said_of([*rows, resized])[0]


def test_pixels_that_were_not_scaled_are_blamed_and_not_the_weights(tmp_path):
    np.save(tmp_path / "x.npy", (IMAGES[:1] * 40 + 128).clip(0, 255).astype("uint8"))
    text, _ = said_of(errors_of(Task(str(INT8), str(FLOAT), data=str(tmp_path / "x.npy"))))
    assert "jumps at `(input)`" in text and "how they are scaled" in text and "weights" not in text


def test_a_model_against_itself_has_no_error():
    rows = errors_of(Task(str(OPEN), str(OPEN), input_shapes=[[1, 8, 8, 3]]))
    assert {(row["sqnr_db"], row["max_error"], row["drop_db"]) for row in rows} == {(np.inf, 0, 0)}


def test_every_operator_of_a_real_conversion_finds_its_twin(reference):
    models = (str(reference / f"models/mobilenetv2_035_96.k3.{end}.tflite") for end in ("int8", "float"))
    rows = errors_of(Task(*models))
    assert len(rows) == 1 + 65 and min(row["sqnr_db"] for row in rows) > 20


def test_another_network_is_named_and_stops_no_other_model(campaign):
    chain()[0].write(campaign / "float.tflite"), chain()[0].quantise().write(campaign / "int8.tflite")
    settings = {"kind": "tflite", "runs": "none/*", "model": [str(OPEN), "int8.tflite"], "reference": "float.tflite"}
    with chdir(campaign.folder):
        errors, (problem,) = errors_table(campaign.configure({"net": settings}).plan("net").study)
    assert set(errors["model"]) == {"int8.tflite"} and problem.file == str(OPEN)
    assert "its inputs or its outputs are not those of the reference" in problem.message


def plan(campaign, arrays, model=FLOAT, **profile):
    np.savez(campaign / "data.npz", **arrays)
    settings = {"kind": "tflite", "model": str(model), "data": "data.npz", "profile": {"xnnpack": True, **profile}}
    return campaign.configure({"net": settings}).plan("net").runs


def test_the_data_gives_an_open_input_its_shape_and_other_data_starts_new_runs(campaign):
    (first,), (second,) = (plan(campaign, {"x": np.full((2, 9, 7, 3), value)}, OPEN) for value in (0, 1))
    assert first.measurement.point["input_shapes"] == [[1, 9, 7, 3]] and first.path != second.path
    assert plan(campaign, {"image": IMAGES[:, None]})[0].measurement.point.get("input_shapes") is None


@pytest.mark.parametrize(
    ("arrays", "said"),
    [
        ({"a": IMAGES, "b": IMAGES}, 'the data has no "image". It has: a, b'),
        ({"image": IMAGES[0]}, "the data is 32x32x3. Its first axis counts the samples"),
        ({"image": IMAGES.transpose(0, 3, 1, 2)}, r"has the input image \(1x32x32x3\), but the data is 6x3x32x32"),
        ({"image": IMAGES[:0]}, "needs samples"),
        ({"image": IMAGES * np.nan}, "NaN or infinite"),
        ({"image": np.array([{}])}, "not a whole file of numbers"),
    ],
)
def test_data_that_does_not_fit_stops_the_campaign_with_the_cause(campaign, arrays, said):
    with pytest.raises(ConfigError, match=f"studies.net.data: .*{said}"):
        plan(campaign, arrays)


def test_a_reference_needs_another_model(campaign):
    with pytest.raises(ConfigError, match="needs another file"):
        campaign.configure({"n": {"kind": "tflite", "runs": "x", "model": str(RESNET), "reference": RESNET.name}}).plan(
            "n"
        )


def test_a_drop_back_to_the_usual_level_is_not_the_jump():
    rows = pd.DataFrame({"layer": list("abcde"), "sqnr_db": [41, 55, 39, 28, 29], "drop_db": [-1, -14, 16, 11, -1]})
    assert jump_in(rows)["layer"] == "d"


def test_a_tensor_that_the_runtime_does_not_keep_is_passed_over():
    rows = errors_of(Task(str(RNN), str(RNN)))
    assert {row["layer"] for row in rows} > {"lstm", "gru"} and rows[-1]["is_output"]
