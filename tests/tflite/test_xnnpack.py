import random
from dataclasses import replace

import pytest

from opsweep.tflite.layers.attribute import attribute
from opsweep.tflite.layers.xnnpack import align
from opsweep.tflite.measure.litert import XNNPACK_EVENT, Session, Task
from opsweep.tflite.model.graph import Operator, Weights, read_model
from opsweep.tflite.profile import Op, Profile, Table
from tests.tflite.outputs import CONV, DEPTHWISE
from tests.tflite.pipeline import RESNET

GEMM, ADD, RESHAPE = "Fully Connected (NC, F32) GEMM", "Add (ND)", "Static Reshape (NC)"


def graph(*nodes):
    """Each node is an opcode that reads the node before it, or an opcode and the nodes it reads; -1 is the input."""
    described = [node if isinstance(node, tuple) else (node, index - 1) for index, node in enumerate(nodes)]
    return [Operator(opcode, (), tuple(sources), (index,)) for index, (opcode, *sources) in enumerate(described)]


def rows(*items):
    """A number is a builtin node. A kernel's position counts from the last builtin, unless given with its calls."""
    ops, position = [], 0
    for item in items:
        if isinstance(item, int):
            ops.append(Op("BUILTIN", "", 1.0, node=item))
            position = 0
        else:
            node_type, position, calls = item if isinstance(item, tuple) else (item, position, 1)
            ops.append(Op(node_type, "", 1.0, kernel=position, calls=calls))
            position += 1
    return ops


BRANCHY = graph("CONV_2D", "L2_NORMALIZATION", "CONV_2D", ("CONV_2D", -1), "CONV_2D", ("ADD", 2, 4))


def test_a_branch_that_ran_ahead_of_a_builtin_node_is_followed():
    assert align(rows(CONV, CONV, CONV, 1, CONV, ADD), BRANCHY) == {0: (0,), 1: (3,), 2: (4,), 4: (2,), 5: (5,)}


def test_file_order_is_recognised_when_clustering_was_off():
    assert align(rows(CONV, 1, CONV, CONV, CONV, ADD), BRANCHY) == {0: (0,), 2: (2,), 3: (3,), 4: (4,), 5: (5,)}


def test_a_row_that_merges_two_partitions_gets_no_operator_but_its_neighbours_do():
    assert align(rows((CONV, 0, 2), CONV, CONV, 1, (ADD, 1, 1)), BRANCHY) == {1: (3,), 2: (4,), 4: (5,)}


def test_inserted_dropped_and_split_kernels_keep_the_rest_in_line():
    operators = graph("PAD", "DEPTHWISE_CONV_2D", "RELU", "MEAN", "MUL", "FULLY_CONNECTED")
    found = align(rows(DEPTHWISE, "Sum (ND) Reduce", "Multiply (ND)", "Multiply (ND)", RESHAPE, GEMM), operators)
    assert found == {0: (1,), 1: (3,), 2: (3,), 3: (4,), 4: (5,), 5: (5,)}


def test_a_fused_activation_that_runs_apart_and_a_pooling_that_runs_as_a_mean_are_placed():
    add, pool, dense = graph("ADD", "AVERAGE_POOL_2D", "FULLY_CONNECTED")
    operators = [replace(add, options=(("fused_activation_function", "RELU"),)), pool, dense]
    assert align(rows(ADD, "Clamp (NC)", "Mean (ND) Reduce2", GEMM), operators) == {0: (0,), 1: (0,), 2: (1,), 3: (2,)}


def test_a_kernel_that_could_be_either_of_two_operators_keeps_both():
    assert align(rows(CONV, ADD), graph("CONV_2D", "ADD", "ADD")) == {0: (0,), 1: (1, 2)}


def test_an_unknown_kernel_gets_no_operator():
    assert align(rows(CONV, "Novel (NC)", CONV), graph("CONV_2D", "TANH", "CONV_2D")) == {0: (0,), 2: (2,)}


@pytest.mark.parametrize("kernels", [[CONV], [CONV, CONV, CONV], [CONV, GEMM], [CONV, DEPTHWISE]])
def test_nothing_is_inferred_when_the_heavy_kernels_do_not_match(kernels):
    full_3x3 = Weights(9, "w", (8, 3, 3, 8), quantized=False)
    operators = [Operator("CONV_2D", (), (node - 1, 9), (node,), full_3x3) for node in range(2)]
    assert align(rows(*kernels), operators) == {}


def test_nothing_is_inferred_beside_another_delegates_partition():
    assert align([*rows(CONV), Op("TfLiteGpuDelegateV2", "out", 1.0, node=2)], graph("CONV_2D", "ADD")) == {}


def really_run(path, xnnpack=True):
    """The rows of one real inference."""
    pytest.importorskip("ai_edge_litert")
    ops = [
        Op(one.tag.decode(), "", one.elapsed_us, **{"kernel" if one.type == XNNPACK_EVENT else "node": one.position})
        for one in Session(Task(str(path), xnnpack=xnnpack), profiling=True).run_profiled()
    ]
    return attribute(Profile(tables=(Table(0, 1, tuple(ops)),)), read_model(path), None).rows


@pytest.mark.parametrize("seed", range(8))
def test_the_real_runtime_runs_random_branching_graphs_in_the_inferred_order(tmp_path, seed):
    """Every delegated operator has a kernel type of its own, so the type tells which layer a row really is."""
    from tests.tflite.model_builder import ModelBuilder, options

    kernels = {"ABS": "Abs", "NEG": "Negate", "TANH": "TanH", "LOGISTIC": "Sigmoid", "ELU": "ELU", "SIN": "Sine"}
    generator, builder, tensors = random.Random(seed), ModelBuilder([1, 4, 4, 4]), [0]
    for opcode in generator.sample([*kernels, "ADD", "CONV_2D", *["L2_NORMALIZATION"] * 3], 11):
        sources = generator.choices(tensors[-4:], k=2 if opcode == "ADD" else 1)
        settings = options("L2NormOptions") if opcode == "L2_NORMALIZATION" else None
        is_conv = opcode == "CONV_2D"
        tensors.append(
            builder.conv(opcode, sources[0], 4)
            if is_conv
            else builder.op(opcode, f"net/{opcode}/op{len(tensors)}", sources, None, settings)
        )
    found = really_run(builder.write(tmp_path / "random.tflite"))
    placed = {row.layer: row.node_type.partition(" (")[0] for row in found if row.kernel is not None}
    assert placed == kernels | {"ADD": "Add", "CONV_2D": "Convolution"}


def test_float16_weights_do_not_disturb_the_alignment(tmp_path):
    from tests.tflite.model_builder import ModelBuilder, options

    builder = ModelBuilder([1, 4, 4, 4])
    constants = [
        builder.op("DEQUANTIZE", "w", [builder.weights(shape, dtype="float16")]) for shape in ([4, 3, 3, 4], [4])
    ]
    normal = builder.op("L2_NORMALIZATION", "net/norm/l2", [0], None, options("L2NormOptions"))
    builder.op("CONV_2D", "net/conv/Conv2D", [normal, *constants], None, options("Conv2DOptions", strideW=1, strideH=1))
    assert [row.layer for row in really_run(builder.write(tmp_path / "half.tflite"))] == ["norm", "conv"]


def test_every_kernel_of_a_resnet_gets_its_operator():
    assert sorted({row.node for row in really_run(RESNET)}) == list(range(16))


def test_branchys_heavy_convolution_is_the_one_that_waits_for_the_builtin_node(reference):
    found = really_run(reference / "models/branchy.float.tflite")
    assert [row.layer for row in found] == ["a1", "b1", "b2", "a_norm", "a2_heavy", "add"]


@pytest.mark.parametrize("model", ["k2.int8", "k3.int8", "k3.float"])
def test_mobilenets_kernels_get_the_layers_that_its_builtin_run_names(reference, model):
    path = reference / f"models/mobilenetv2_035_96.{model}.tflite"
    inferred = [row.layer for row in really_run(path) if row.node_type != RESHAPE]
    assert inferred == [row.layer for row in really_run(path, xnnpack=False)]
