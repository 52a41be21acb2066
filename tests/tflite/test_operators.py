"""The tables of operators, from synthetic timings of a real graph."""

import pytest

from opsweep.tflite.model.costs import operator_costs
from opsweep.tflite.model.graph import read_model
from tests.tflite.outputs import CONV, Row, kernel, log, profile
from tests.tflite.pipeline import RESNET, RESNET_LAYERS, builtin_rows, messages, run_study

MODEL = {"model": str(RESNET), "layers": str(RESNET_LAYERS)}
QUANTIZED, GEMM, RESHAPE = CONV.replace("F32", "QC8"), "Fully Connected (NC, QS8) GEMM", "Static Reshape (NC)"
UNIT = [QUANTIZED] * 3 + ["Add (ND)", "Clamp (NC)"]


def xnnpack_rows(*tail):
    """The pooling and the softmax are left to the builtin kernels."""
    builtin = builtin_rows(RESNET)
    first = [kernel(kind, place, 0.01) for place, kind in enumerate(UNIT * 3)]
    return [*first, builtin[12], *(tail or [kernel(RESHAPE, 0, 0.01), kernel(GEMM, 1, 0.01)]), builtin[15]]


def resnet_log(rows=None, **more):
    return log(rows, graph=RESNET.name, size_mb=RESNET.stat().st_size / 1e6, **more)


def test_an_operator_has_its_shapes_its_work_and_its_mean_rate(campaign):
    slower = [row._replace(average_ms=0.3) for row in builtin_rows(RESNET)]
    merged = run_study(campaign, {"a.log": resnet_log(builtin_rows(RESNET)), "b.log": resnet_log(slower)}, **MODEL)
    row = merged.operators.set_index("node").loc[4]
    macs = 16 * 16 * 32 * 3 * 3 * 16
    assert row["op_type":"gmac_per_s"].to_dict() == {
        "op_type": "CONV_2D",
        "layer": "conv2d_3",
        "dtype": "int8",
        "input_shapes": "1x32x32x16 32x3x3x16 32",
        "output_shapes": "1x16x16x32",
        "options": "padding=SAME stride_w=2 stride_h=2 fused_activation_function=RELU "
        "dilation_w_factor=1 dilation_h_factor=1",
        "params": 32 * 3 * 3 * 16 + 32,
        "macs": macs,
        "time_us": pytest.approx(200),
        "gmac_per_s": pytest.approx(macs / 200e-6 / 1e9),
    }
    assert (len(merged.operators), merged.operators["share"].sum()) == (16, pytest.approx(1))
    assert merged.fallbacks.empty


def test_builtin_and_xnnpack_line_up_by_the_models_operator(campaign):
    files = {"a.log": resnet_log(builtin_rows(RESNET)), "b.log": resnet_log(xnnpack_rows())}
    merged = run_study(campaign, files, **MODEL)
    times = merged.operators.pivot(index=["node", "op_type", "layer"], columns="with_xnn", values="time_us")
    assert len(times) == 16 and times.loc[3, "ADD", "add"].tolist() == [100, 20]
    by_type = merged.operator_types.pivot(index="op_type", columns="with_xnn", values="time_us")
    assert by_type.loc["CONV_2D"].tolist() == [900, 90]


def test_fallbacks_are_listed_with_their_cost(campaign):
    merged = run_study(campaign, {"a.log": resnet_log(xnnpack_rows())}, **MODEL)
    assert merged.fallbacks[["node", "op_type", "time_us"]].values.tolist() == [
        [12, "AVERAGE_POOL_2D", 100],
        [15, "SOFTMAX", 100],
    ]
    assert merged.fallbacks["share"].tolist() == pytest.approx([100 / 370] * 2)
    assert list(merged.ops.loc[~merged.ops["delegated"], "node"]) == [12, 15]


def test_xnnpack_is_a_fallback_beside_a_gpu_but_flex_is_no_delegate(campaign):
    gpu = [Row("TfLiteGpuDelegateV2", "[a]:9", 1.0), Row("TfLiteXNNPackDelegate", "[b]:10", 3.0)]
    flex = [Row("TfLiteFlexDelegate", "[a]:9", 1.0), Row("ADD", "[m/a/add]:1", 3.0)]
    merged = run_study(campaign, {"a.log": log(gpu, graph="a"), "b.log": log(flex, graph="b")})
    assert merged.fallbacks[["op_type", "share"]].values.tolist() == [["TfLiteXNNPackDelegate", 0.75]]


def test_a_loop_is_no_fallback_from_xnnpack_which_runs_its_body(campaign):
    loop = Row("WHILE", "[m/lstm/while]:0", 3.0)
    files = {
        name: log([loop, Row(name, "[a]:9", 1.0)], graph=name) for name in ("TfLiteXNNPackDelegate", "Vx Delegate")
    }
    assert run_study(campaign, files).fallbacks[["model", "op_type"]].values.tolist() == [["Vx Delegate", "WHILE"]]


def test_a_convolution_whose_own_kernel_has_no_row_gets_no_time(campaign):
    tail = [kernel(RESHAPE, 0, 0.01), kernel(RESHAPE, 1, 0.01), kernel(GEMM, 2, 0.2, calls=2)]
    merged = run_study(campaign, {"a.log": resnet_log(xnnpack_rows(*tail))}, **MODEL)
    assert merged.operators.set_index("node").loc[14, ["time_us", "gmac_per_s"]].isna().all()
    assert "could not be lined up" in messages(merged, "warning")[0]


def test_the_reason_for_a_layer_without_a_kernel_is_true(campaign):
    rows = xnnpack_rows(kernel(GEMM, 0, 0.01))
    reasons = run_study(campaign, {"a.log": resnet_log(rows)}, **MODEL).absent_layers.set_index("layer")["reason"]
    assert reasons["flatten"].startswith("XNNPACK merged it") and reasons["activation_2"] == "fused into add"


def test_only_an_operator_far_below_its_fellows_is_slow(campaign):
    costs = operator_costs(read_model(RESNET).subgraphs[0])
    rates = {1: 2, 2: 5}  # GMAC/s; the others run at 10
    rows = [
        row._replace(average_ms=cost.macs / rates.get(node, 10) / 1e6)
        for node, (row, cost) in enumerate(zip(builtin_rows(RESNET), costs, strict=True))
    ]
    slow = run_study(campaign, {"a.csv": profile(rows, "csv")}, **MODEL).slow_operators
    assert list(slow["layer"]) == ["conv2d_1"]
    expected = [10, 32 * 32 * 16 * 144 * (1 / 2e3 - 1 / 10e3)]
    assert slow[["fellows_gmac_per_s", "excess_us"]].iloc[0].tolist() == pytest.approx(expected, rel=1e-4)


def test_an_operator_that_was_held_up_in_one_run_is_not_slow(campaign):
    held_up = [row._replace(average_ms=9) if node == 5 else row for node, row in enumerate(builtin_rows(RESNET))]
    merged = run_study(campaign, {"a.log": resnet_log(held_up), "b.log": resnet_log(builtin_rows(RESNET))}, **MODEL)
    assert merged.operators.set_index("node").loc[5, ["time_us", "min_us"]].tolist() == pytest.approx([4550, 100])
    assert 5 not in set(merged.slow_operators["node"])


def test_a_latency_alone_still_lists_the_operators_of_its_own_model(campaign):
    other = resnet_log().replace(RESNET.name, "other.tflite")
    operators = run_study(campaign, {"a.log": resnet_log(), "b.log": other}, **MODEL).operators
    assert (operators["macs"].sum(), operators["time_us"].count()) == (12_501_632, 0)


def test_without_the_model_the_operators_have_times_but_no_counts(campaign):
    operators = run_study(campaign, {"a.log": resnet_log(builtin_rows(RESNET))}).operators
    assert (operators["time_us"].sum(), operators["macs"].count()) == (pytest.approx(1600), 0)


def test_a_layer_that_xnnpack_dropped_costs_nothing_and_is_not_gone(campaign):
    samples = run_study(campaign, {"a.log": resnet_log(xnnpack_rows(kernel(GEMM, 0, 0.01)))}, **MODEL).samples
    assert samples.set_index("item").loc["2 threads, XNNPACK | flatten", "time_us"] == 0


def test_the_activations_peak_where_a_skip_connection_keeps_three_images_alive(campaign):
    merged = run_study(campaign, {"a.log": resnet_log()}, **MODEL)
    peak = merged.settings[["peak_activation_bytes", "peak_node", "peak_layer"]].values.tolist()
    assert peak == [[3 * 32 * 32 * 16, 2, "conv2d_2"]]
    assert merged.operators["live_bytes"].iloc[[0, -1]].tolist() == [32 * 32 * (3 + 16), 10 + 10]
