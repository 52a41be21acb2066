"""The expected layers are model-labelled: worked out from each model's Keras description, apart from the matcher."""

import json
import zipfile

import h5py
import numpy as np
import pytest

from opsweep.problems import InputError
from opsweep.tflite.layers import keras
from opsweep.tflite.layers.keras import read_layers
from opsweep.tflite.layers.match import match_operators
from opsweep.tflite.layers.misfit import misfit_of
from opsweep.tflite.model.graph import Operator, Weights, read_model
from tests.tflite.model_builder import ModelBuilder
from tests.tflite.pipeline import FLOAT, INT8, LAYERS, RESNET, RESNET_LAYERS

AWKWARD = [
    *["conv", "conv_1", "block/conv", "shared", "shared", "add", "lone_bn", "lone_bn", "conv_10", "conv_10"],
    *["swish", "swish", "pool", "flatten", "dense", "dense_1", "probs"],
]


def matches_of(model, layers=None):
    return match_operators(read_model(model).subgraphs[0].operators, layers and read_layers(layers))


@pytest.fixture
def match(tmp_path):
    """Match `OPCODE name` lines against a chain of `name:Class` layers; a name given twice is a shared layer."""

    def run(chain, *ops, version=3, outputs=None):
        entries, previous = {}, None
        for name, kind in (item.split(":") for item in ["in:InputLayer", *chain.split()]):
            entry = entries.setdefault(name, {"class_name": kind, "config": {"name": name}, "inbound_nodes": []})
            if previous:
                tensor = {"class_name": "__keras_tensor__", "config": {"keras_history": previous}}
                entry["inbound_nodes"].append({"args": [tensor], "kwargs": {}} if version == 3 else [[*previous, {}]])
            previous = [name, max(len(entry["inbound_nodes"]) - 1, 0), 0]
        config = {"name": "m", "layers": list(entries.values()), "output_layers": outputs or [previous]}
        (tmp_path / "m.json").write_text(json.dumps({"class_name": "Functional", "config": config}))
        operators = [op if isinstance(op, Operator) else Operator(op.split()[0], (op.split()[1],)) for op in ops]
        return match_operators(operators, read_layers(tmp_path / "m.json") if chain else None)

    return run


def layers_of(matches):
    return [found.layer for found in matches]


def test_every_op_of_the_awkward_model_gets_its_layer():
    found = matches_of(FLOAT, LAYERS)
    assert layers_of(found) == AWKWARD
    assert {(one.attribution, one.unmatched) for one in found} == {("exact", ())}
    assert (found[1].fused_with, found[2].fused_with) == (("conv_1_relu", "conv_1_bn"), ("block/relu", "block/bn"))


def test_the_conversions_around_an_int8_model_belong_to_no_layer():
    assert layers_of(matches_of(INT8, LAYERS)) == ["", *AWKWARD, ""]


def test_without_a_layer_list_only_the_nameless_output_is_lost():
    assert layers_of(matches_of(FLOAT)) == [*AWKWARD[:-1], ""]


def test_a_keras_archive_gives_the_same_layers_as_its_json(tmp_path):
    with zipfile.ZipFile(tmp_path / "m.keras", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(LAYERS, "config.json")
    assert layers_of(matches_of(FLOAT, tmp_path / "m.keras")) == AWKWARD


@pytest.mark.parametrize(
    "stored", [str, lambda text: np.bytes_(text.encode())], ids=["text", "bytes, as before TF 2.5"]
)
def test_an_h5_file_gives_the_same_layers_as_its_json(tmp_path, stored):
    with h5py.File(tmp_path / "m.h5", "w") as file:
        file.attrs["model_config"] = stored(RESNET_LAYERS.read_text())
    assert read_layers(tmp_path / "m.h5") == read_layers(RESNET_LAYERS)


def test_an_h5_file_of_weights_alone_is_refused(tmp_path):
    h5py.File(tmp_path / "m.weights.h5", "w").close()
    with pytest.raises(InputError, match="save_weights"):
        read_layers(tmp_path / "m.weights.h5")


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("awkward.k2.float", AWKWARD),
        ("awkward.k2.int8", ["", *AWKWARD, ""]),
        ("rnn.k3.float", ["lstm", "lstm", "gru", "gru", "dense"]),
        ("rnn.k2.float", ["lstm", "", "gru", "", "dense"]),
    ],
)
def test_the_other_small_models_resolve(reference, model, expected):
    layers = reference / "models" / f"{model.rpartition('.')[0]}.keras.json"
    assert layers_of(matches_of(reference / "models" / f"{model}.tflite", layers)) == expected


@pytest.mark.parametrize("model", ["k2.int8", "k3.int8", "k3.float"])
def test_mobilenets_ops_are_its_working_layers_in_order(reference, model):
    stem = reference / "models/mobilenetv2_035_96"
    listed = [line.split("\t") for line in stem.with_suffix(f".{model[:2]}.layers.tsv").read_text().splitlines()]
    working = {"Conv2D", "DepthwiseConv2D", "Add", "GlobalAveragePooling2D", "Dense"}
    found = matches_of(stem.with_suffix(f".{model}.tflite"), stem.with_suffix(f".{model[:2]}.keras.json"))
    assert list(filter(None, layers_of(found))) == [*(row[0] for row in listed if row[1] in working), "predictions"]


@pytest.mark.parametrize(
    ("version", "names"),
    [(3, ["m/d/MatMul", "m/d_1/MatMul", "m/d_1_1/MatMul"]), (2, ["m/d/MatMul", "m/d/MatMul_1", "m/d_1/MatMul"])],
)
def test_a_second_call_is_not_taken_for_the_layer_with_its_number(match, version, names):
    found = match("d:Dense d:Dense d_1:Dense", *[f"FULLY_CONNECTED {name}" for name in names], version=version)
    assert layers_of(found) == ["d", "d", "d_1"]


def test_scopes_that_early_keras_3_opened_twice_resolve(match):
    ops = [f"FULLY_CONNECTED m_1/{scope}/MatMul" for scope in ("d_1", "d_1_2", "d_2_1")]
    assert layers_of(match("d:Dense d_1:Dense d_2:Dense", *ops)) == ["d", "d_1", "d_2"]


def test_layer_names_may_hold_slashes(match):
    chain = "a/dw:DepthwiseConv2D a/dw/BatchNorm:BatchNormalization"
    (found,) = match(chain, "DEPTHWISE_CONV_2D m/a/dw/BatchNorm/FusedBatchNormV3;m/a/dw/depthwise", version=2)
    assert (found.layer, found.fused_with) == ("a/dw", ("a/dw/BatchNorm",))


@pytest.mark.parametrize("order", ["m/near/Conv2D;m/far/Conv2D", "m/far/Conv2D;m/near/Conv2D"])
def test_a_name_borrowed_with_a_shared_constant_does_not_take_the_time(match, order):
    chain = "near:Conv2D bn:BatchNormalization act:ReLU far:Conv2D"
    assert layers_of(match(chain, f"CONV_2D m/act/Relu;m/bn/FusedBatchNormV3;{order}")) == ["near"]


def depthwise(*layers, weights=None):
    name = ";".join(f"m/{layer}/depthwise" for layer in layers)
    return Operator("DEPTHWISE_CONV_2D", (f"m/relu/Relu6;{name}",), weights=weights)


def test_a_layer_that_has_its_own_convolution_is_not_given_another(match):
    found = match("", depthwise("c", "d", "a"), depthwise("b", "d"), depthwise("c", "d"), depthwise("d"))
    assert layers_of(found) == ["a", "b", "c", "d"]
    assert [one.attribution for one in found] == ["inferred"] * 3 + ["exact"]


def test_two_convolutions_in_one_name_need_the_filters_name_to_be_told_apart(match):
    weights = Weights(1, "m/bn/FusedBatchNormV3;m/a/depthwise;m/b/depthwise", (1, 3, 3, 8), False)
    assert layers_of(match("", depthwise("a", "b"))) == [""]
    assert layers_of(match("", depthwise("b", "a", weights=weights))) == ["a"]


def test_the_scopes_that_tensorflow_opens_inside_a_layer_are_no_layers(match):
    conv = "CONV_2D m/conv/BiasAdd;m/conv/Conv2D;m/conv/BiasAdd/ReadVariableOp/resource1"
    found = match("", "RESIZE_BILINEAR m/up/resize/ResizeBilinear", conv)
    assert [(one.layer, one.fused_with) for one in found] == [("up", ()), ("conv", ())]


@pytest.mark.parametrize("name", ["StatefulPartitionedCall:0", "Identity", "m/act/Relu"])
def test_an_op_known_only_by_its_fused_activation_goes_to_the_layer_before_it(match, name):
    (found,) = match("conv:Conv2D bn:BatchNormalization act:ReLU drop:Dropout", f"CONV_2D {name}")
    assert (found.layer, found.fused_with, found.attribution) == ("conv", ("act", "bn"), "inferred")


def test_one_of_several_outputs_needs_the_signature_to_get_a_layer(match):
    ops = [Operator("SOFTMAX", ("StatefulPartitionedCall:0",), output_key=key) for key in ("output_1", "")]
    assert layers_of(match("a:Softmax b:Softmax", *ops, outputs=[["a", 0, 0], ["b", 0, 0]])) == ["b", ""]


def test_nameless_recurrent_ops_follow_the_order_of_stacked_layers(match):
    fused = "UNIDIRECTIONAL_SEQUENCE_LSTM tfl.unidirectional_sequence_lstm"
    assert layers_of(match("a:LSTM b:LSTM c:GRU", fused, fused + "1", "WHILE while", version=2)) == ["a", "b", "c"]


def test_fused_names_without_a_layer_are_listed(match):
    (found,) = match("conv:Conv2D", "CONV_2D m/conv_2/Relu;;m/conv/Conv2D;1")
    assert (found.layer, found.unmatched) == ("conv", ("m/conv_2/Relu",))


@pytest.mark.parametrize(
    ("name", "layer"),
    [
        ("Net/Net/Conv2d_0/Relu6", "Conv2d_0"),
        ("m/inner/conv1d/conv1d/Squeeze", "inner/conv1d"),
        ("m/rnn/while/cell/MatMul", "rnn"),
        ("StatefulPartitionedCall/m/dense/BiasAdd/ReadVariableOp", "dense"),
        ("pkg.Export/pkg.net.Net_module/torch.nn.Conv2d_head;3", "Conv2d_head"),
        ("tfl.conv_2d13", ""),
    ],
)
def test_layers_are_derived_from_other_converters_names(match, name, layer):
    assert layers_of(match("", f"CONV_2D {name}")) == [layer]


@pytest.mark.parametrize(
    ("opcode", "chain"), [("CONV_2D", "a:Conv2D b:Conv2D"), ("FULLY_CONNECTED", "a:Dense b:Dense")]
)
def test_an_op_that_is_only_named_like_an_output_does_not_take_the_last_layer(match, opcode, chain):
    ops = [f"{opcode} tfl.anonymous", f"{opcode} Identity_1", "FULLY_CONNECTED PartitionedCall:0"]
    assert layers_of(match(f"{chain} head:Dense", *ops)) == ["", "", "head"]


@pytest.mark.parametrize(
    ("chain", "op"),
    [
        ("conv:Conv2D head:Dense", "CONV_2D Identity"),
        ("conv:Conv2D", "MAX_POOL_2D m/conv/Relu"),
        ("pool:MaxPooling2D", "AVERAGE_POOL_2D Identity"),
        ("", "CONV_2D m/activation_3/Relu"),
        ("", "CONV_2D m/block_1_project_BN/FusedBatchNormV3"),
        ("", "TRANSPOSE a.Net/torch.nn.ReLU_relu;"),
    ],
)
def test_an_operator_gets_no_layer_that_cannot_have_become_it(match, chain, op):
    assert layers_of(match(chain, op)) == [""]


def test_pytorchs_fused_modules_give_the_time_to_the_one_that_does_the_work(match):
    def name(*modules):
        return ";;".join(f"a.Net/a.Block_{module.replace('/', '/torch.nn.')}" for module in modules)

    found = match(
        "",
        f"CONV_2D {name('0/ReLU_relu', '0/BatchNorm2d_bn', '0/Conv2d_conv')};2",
        f"ADD {name('0/ReLU_relu', '0')}",
        f"CONV_2D {name('1/ReLU_relu', '1/BatchNorm2d_bn', '0/BatchNorm2d_bn', '1/Conv2d_conv')};2",
    )
    assert [(one.layer, one.fused_with) for one in found] == [
        ("Block_0/Conv2d_conv", ("Block_0/ReLU_relu", "Block_0/BatchNorm2d_bn")),
        ("Block_0", ("Block_0/ReLU_relu",)),
        ("Block_1/Conv2d_conv", ("Block_1/ReLU_relu", "Block_1/BatchNorm2d_bn")),
    ]


def test_torchnets_convolutions_and_its_nameless_output_get_their_modules(reference):
    path = reference / "models/torchnet.float.tflite"
    found = zip(read_model(path).subgraphs[0].operators, matches_of(path), strict=True)
    heavy = [one.layer for operator, one in found if operator.opcode == "CONV_2D" or operator.output_key]
    convolutions = [f"Sequential_layer{a}/Block_{b}/Conv2d_conv{c}" for a in "12" for b in "01" for c in "12"]
    assert heavy == ["Conv2d_stem", *convolutions, "Linear_fc"]


@pytest.mark.parametrize("chain", ["", "conv2d:Conv2D activation:ReLU add:Add"])
def test_flat_names_are_layers(match, chain):
    ops = ["CONV_2D conv2d", "RELU activation", "QUANTIZE x_int8", "ADD add__xeno_compat__1", "MUL tfl.mul"]
    assert layers_of(match(chain, *ops)) == ["conv2d", "activation", "", "add", ""]


def test_a_bare_op_name_among_scoped_ones_is_no_layer(match):
    assert layers_of(match("", "CONV_2D m/a/Conv2D", "CONCATENATION concat")) == ["a", ""]


def test_unpacking_weights_is_work_for_the_layer_that_uses_them(match):
    unpack = Operator("DEQUANTIZE", ("m/other/Conv2D_dequantize",), (1,), (2,), constant=True)
    conv = Operator("CONV_2D", ("m/re_lu/Relu",), (0, 2), (3,), Weights(1, "m/own/kernel", (1, 1, 1, 1), False))
    assert layers_of(match("", unpack, conv)) == ["own", "own"]


def test_without_the_model_the_unpacking_of_shared_weights_is_given_to_none_of_their_layers(match):
    names = ["m/own/Conv2D_dequantize", "m/bn/FusedBatchNormV3;m/other/depthwise;m/own/Conv2D_dequantize"]
    assert layers_of(match("", *(f"DEQUANTIZE {name}" for name in names))) == ["own", ""]


def test_borrowed_names_are_not_fused_layers_even_without_a_layer_list(match):
    found = match(
        "",
        "CONV_2D m/re_lu/Relu;m/bn/FusedBatchNormV3;m/bn_1/FusedBatchNormV3;m/conv2d_2/Conv2D;m/conv2d/Conv2D1",
        "CONV_2D m/bn_1/FusedBatchNormV3;m/conv2d_2/BiasAdd;m/conv2d_2/Conv2D",
    )
    assert [(one.layer, one.fused_with) for one in found] == [("conv2d", ("re_lu", "bn")), ("conv2d_2", ("bn_1",))]
    assert [one.fused_with for one in matches_of(RESNET)[:-1]] == [
        one.fused_with for one in matches_of(RESNET, RESNET_LAYERS)[:-1]
    ]


def test_a_sequential_model_ends_in_its_last_layer(tmp_path):
    layers = [{"class_name": "Dense", "config": {"name": name}} for name in ("a", "b")]
    inner = {"class_name": "Sequential", "config": {"name": "top", "layers": layers}}
    (tmp_path / "m.json").write_text(json.dumps({"config": {"name": "m", "layers": [inner]}}), "utf-16")
    ops = [Operator("FULLY_CONNECTED", (name,)) for name in ("m/top/a/MatMul", "Identity")]
    assert layers_of(match_operators(ops, read_layers(tmp_path / "m.json"))) == ["top/a", "top/b"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\x89HDF\r\n", "cannot be read"),
        (b"PK\x03\x04", "neither whole JSON nor"),
        (b'{"class_name": "Mine", "config": {}}', "Functional or Sequential"),
        (b"[" * 100_000, "Functional or Sequential"),
        (json.dumps({"config": {"layers": [0] * 50_001}}).encode(), "limit of 50,000 layers"),
    ],
    ids=["h5", "cut archive", "subclassed", "too deep", "too many"],
)
def test_a_file_that_is_no_usable_layer_list_is_refused_with_the_cause(tmp_path, content, cause):
    (tmp_path / "m.json").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_layers(tmp_path / "m.json")


def test_a_layer_list_is_not_read_past_the_size_limit(monkeypatch):
    monkeypatch.setattr(keras, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="larger than the limit"):
        read_layers(LAYERS)


def network(path, *layers, flat=False):
    builder, tensor = ModelBuilder([1, 4, 4, 4]), 0
    for layer in layers:
        tensor = builder.conv(layer, tensor, 4)
        builder.graph.tensors[tensor].name = layer if flat else f"m/{layer}/Conv2D"
    return read_model(builder.write(path))


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize(
    ("listed", "said"),
    [("a b c", ""), ("x y z", "explains only 0 of 3"), ("a b z", 'has no "c"'), ("a b c d", 'for the list\'s "d"')],
)
def test_another_model_s_layer_list_is_told_even_if_some_names_are_shared(tmp_path, flat, listed, said):
    model = network(tmp_path / "net.tflite", "a", "b", "c", flat=flat)
    layers = [{"class_name": "Conv2D", "config": {"name": name}} for name in listed.split()]
    parsed = keras.parse_layers(json.dumps({"config": {"name": "m", "layers": layers}}), tmp_path)
    found = misfit_of(parsed, [model.subgraphs[0].operators], model)
    assert said in found and bool(said) == bool(found)


def test_each_model_s_own_layer_list_fits_it_and_no_other_does(reference):
    models = [read_model(path) for path in sorted((reference / "models").glob("*.k[23].*.tflite"))]
    lists = {path.name.partition(".keras")[0]: read_layers(path) for path in (reference / "models").glob("*.json")}
    for model in models:
        fitting = {name for name, one in lists.items() if not misfit_of(one, [model.subgraphs[0].operators], model)}
        own = model.path.stem.rpartition(".")[0]
        assert (own in fitting) == (own in lists) and all(name.split(".")[0] == own.split(".")[0] for name in fitting)
