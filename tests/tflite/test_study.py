"""Imported runs, from files to result tables. All timings are synthetic."""

import json
import os
import sys

import pytest

from opsweep.problems import ConfigError
from opsweep.tflite.layers.blocks import block_of
from opsweep.tflite.overlay import write_overlays
from tests.tflite.outputs import CONV, ROWS, Row, block, kernel, log, profile
from tests.tflite.pipeline import FLOAT, INT8, LAYERS, RESNET, RESNET_LAYERS, builtin_rows, run_messages, run_study

TO_FILE = ["Enable op profiling: [1]", "Op profiling output file.: [x.csv]"]


def scaled(*factors):
    return [row._replace(average_ms=row.average_ms * factor) for row, factor in zip(ROWS, factors, strict=True)]


def times(table, key="layer"):
    return dict(zip(table[key], table["time_us"], strict=True))


@pytest.mark.parametrize(
    ("names", "runs", "expected"),
    [
        (("x.log", "x.csv"), "runs/*", "x.log"),
        (("x.txt", "x.csv"), "runs/*.csv", "x.txt"),
        (("r/stdout", "r/profile.csv"), "runs/*", "r"),
    ],
)
def test_a_log_and_its_csv_are_one_run(campaign, names, runs, expected):
    merged = run_study(campaign, {names[0]: log(more=TO_FILE), names[1]: profile(form="csv")}, runs=runs)
    assert merged.runs[["run", "num_threads", "inference_time_us", "profiled"]].values.tolist() == [
        [expected, 2, 3800, True]
    ]
    assert times(merged.layers) == {"stem": 2000, "head": 1500, "halves": 250, "(unattributed)": 0}
    assert merged.ledger.problems == ()


def test_a_doubtful_pairing_of_files_is_said(campaign):
    files = {
        "alone.log": log(more=TO_FILE, threads=1),
        "other.log": log(more=TO_FILE),
        "other.csv": profile(form="csv", count=7),
        "two.log": log(more=TO_FILE, threads=3) + log(more=TO_FILE, threads=4),
        "two.csv": profile(ROWS[:1], "csv"),
        "a.csv": profile(form="csv"),
        "b.csv": profile(scaled(2, 1, 1), "csv"),
    }
    said = [(p.run, p.message) for p in run_study(campaign, files).ledger.problems if p.severity == "warning"]
    expected = {
        "alone": "put that CSV beside the log",
        "other": "timed 50 inferences",
        "two": "cannot be paired",
        "": "none states its threads",
    }
    for name, warning in expected.items():
        assert any(run.startswith(name) and warning in message for run, message in said), name


def test_bad_runs_are_excluded_by_name_and_the_rest_stay(campaign):
    files = {
        "many.log": log(ROWS) + log(ROWS)[:-900] + log(ROWS, mean_us=3810),
        "empty.log": "",
        "folder/notes.txt": "hello",
    }
    merged = run_study(campaign, files)
    assert list(merged.runs["run"]) == ["many.log#1", "many.log#3"]
    assert [p.run for p in merged.ledger.problems if p.severity == "excluded"] == ["empty.log", "folder", "many.log#2"]


def test_runs_that_differ_in_setting_or_model_are_never_pooled(campaign):
    others = {
        "threads.log": log(ROWS, threads=4),
        "unstated.log": log(ROWS, threads=None),
        "name.log": log(ROWS, graph="models/other.tflite"),
        "folder.log": log(ROWS, graph="v2/net.tflite"),
        "size.log": log(ROWS, size_mb=0.4),
        "delegate.log": log(ROWS, more=["Use gpu: [1]", "Applied GPU delegate."]),
        "options.log": log(ROWS, more=["Input shapes: [8,224,224,3]"]),
        "xnnpack.log": log([*ROWS, kernel(CONV, 0)]),
        "bare.csv": profile(form="csv"),
    }
    merged = run_study(
        campaign, {"a.log": log(ROWS), "b.log": log(ROWS, mean_us=3810, more=["Min num runs: [9]"]), **others}
    )
    pooled = sorted(merged.runs.groupby("setting")["run"].agg(sorted))
    assert pooled == sorted([["a.log", "b.log"], *([name] for name in others)])
    assert sorted(merged.settings["runs"]) == [1] * len(others) + [2]
    assert merged.samples[merged.samples["level"] == "total"]["item"].nunique() == len(others) + 1


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_that_are_not_utf8_are_spelt_out(campaign):
    name, spelt = os.fsdecode("测试".encode("gbk")), r"\xb2\xe2\xca\xd4"
    files = {f"{name}/{name}.log": log(ROWS), f"{name}/b.log": log(ROWS, threads=4), f"{name}.log": log(ROWS)[:-900]}
    merged = run_study(campaign, files)
    assert set(merged.ops["run"]) == {f"{spelt}/{spelt}.log", f"{spelt}/b.log"}
    assert [problem.run for problem in merged.ledger.problems] == [f"{spelt}.log"]


def test_a_copied_log_is_not_a_repeat(campaign):
    merged = run_study(campaign, {"a.log": log(ROWS), "a - Copy.log": log(ROWS), "b.log": log(ROWS, mean_us=3810)})
    assert list(merged.runs["run"]) == ["a.log", "b.log"] and set(merged.ops["run"]) == {"a.log", "b.log"}
    assert run_messages(merged, "excluded")[0].startswith("has exactly the times of a.log")


def test_bare_csvs_with_different_ops_are_different_models(campaign):
    merged = run_study(campaign, {"a.csv": profile(ROWS, "csv"), "b.csv": profile(ROWS[:2], "csv")})
    assert list(merged.runs["model"]) == ["model of a.csv", "model of b.csv"]


def test_layers_and_the_unattributed_row_add_up_to_the_mean_total(campaign):
    lumped = Row("TfLiteXNNPackDelegate", "[net/head/MatMul, net/stem/Conv2D]:9", 1.0)
    factors = [(4, 1, 1), (1, 1, 3), (1, 1, 1)]
    merged = run_study(campaign, {f"{n}.log": log([*scaled(*f), lumped]) for n, f in enumerate(factors)})
    assert times(merged.layers) == {"stem": 4000, "head": 2500, "(unattributed)": 1000, "halves": 250}
    for table in (merged.layers, merged.blocks, merged.op_types):
        assert (table["time_us"].sum(), table["share"].sum()) == pytest.approx((7750, 1))
    # Student's t for two degrees of freedom is 4.3027, and the standard error of 8000, 2000, 2000 is 2000.
    assert merged.layers["high_us"].iloc[0] == pytest.approx(4000 + 4.3027 * 2000, rel=1e-4)


def test_an_accelerators_whole_graph_is_not_given_to_the_layer_that_ends_it(campaign):
    merged = run_study(campaign, {"a.log": log([Row("edgetpu-custom-op", "[net/head/Softmax]:0", 2.0)])})
    assert times(merged.layers) == {"(unattributed)": 2000}


def test_a_latency_inflated_by_profiling_gives_way_to_a_clean_one(campaign):
    merged = run_study(
        campaign, {"a.log": log(ROWS, mean_us=5000), "b.log": log(mean_us=3000, more=["Use xnnpack: [0]"])}
    )
    assert merged.settings[["time_us", "profiled", "ops_total_us"]].values.tolist() == [[3000, False, 3750]]


@pytest.mark.parametrize(("count", "subgraphs"), [(500, [0]), (5000, [0, 1])])
def test_a_loops_body_is_not_counted_again_but_another_signature_is_kept(campaign, count, subgraphs):
    primary = profile([Row("WHILE", "[net/rnn/while]:0", 3.0)])
    other = "Subgraph (index: 1) profile:\n" + block([Row("MUL", "[net/wrong/mul]:0", 0.2)], count=count)
    merged = run_study(campaign, {"a.log": primary + other})
    assert list(merged.ops["subgraph"]) == subgraphs
    assert list(merged.ops["layer"]) == ["rnn", ""][: len(subgraphs)]


def test_samples_of_one_model_are_named_without_its_file(campaign):
    samples = run_study(campaign, {"a.log": log(ROWS)}).samples
    assert set(zip(samples["per"], samples["statistic"], strict=True)) == {("inference", "mean")}
    assert samples.loc[samples["level"] != "type", ["item", "level", "time_us", "parent"]].values.tolist() == [
        ["2 threads, builtin", "total", 3800, ""],
        ["2 threads, builtin | stem", "part", 2000, "2 threads, builtin | CONV_2D"],
        ["2 threads, builtin | halves", "part", 250, "2 threads, builtin | SPLIT"],
        ["2 threads, builtin | head", "part", 1500, "2 threads, builtin | FULLY_CONNECTED"],
    ]
    assert samples.loc[samples["level"] == "type", "time_us"].sum() == 3750


def test_a_layer_below_the_timer_s_step_is_still_among_the_samples(campaign):
    samples = run_study(campaign, {"a.log": log(scaled(1, 0, 1))}).samples
    assert samples.set_index("item").loc["2 threads, builtin | halves", "time_us"] == 0


def test_a_run_unlike_its_fellows_is_named(campaign):
    files = {f"{n}.log": log(scaled(f, f, f), mean_us=3800 * f) for n, f in enumerate([1, 1.01, 0.99, 1.5])}
    (problem,) = run_study(campaign, files).ledger.problems
    assert problem.run == "3.log" and "unlike the others" in problem.message


def test_layers_without_an_op_are_listed_with_the_reason(campaign):
    merged = run_study(campaign, {"a.csv": profile(builtin_rows(FLOAT), "csv")}, layers=str(LAYERS))
    assert dict(zip(merged.absent_layers["layer"], merged.absent_layers["reason"], strict=True)) == {
        "image": "an input",
        "conv_1_bn": "fused into conv_1",
        "conv_1_relu": "fused into conv_1",
        "block/inner_in": "an input",
        "block/bn": "fused into block/conv",
        "block/relu": "fused into block/conv",
        "dropout": "does nothing at inference",
    }


def test_layers_inside_a_lumped_partition_are_listed_as_such(campaign):
    rows = [Row("TfLiteGpuDelegateV2", "[awkward/dense_1/MatMul]:17", 1.0), builtin_rows(FLOAT)[-1]]
    merged = run_study(campaign, {"a.csv": profile(rows, "csv")}, model=str(FLOAT), layers=str(LAYERS))
    assert times(merged.layers) == {"(unattributed)": 1000, "probs": 100}
    assert merged.absent_layers.set_index("layer").loc["dense_1", "reason"].startswith("ran inside the delegate")


def test_each_model_takes_its_own_layer_list(campaign):
    files = {f"{n}.csv": profile(builtin_rows(model), "csv") for n, model in enumerate((FLOAT, RESNET))}
    layers = {FLOAT.name: str(LAYERS), RESNET.name: str(RESNET_LAYERS)}
    merged = run_study(campaign, files, model=[str(FLOAT), str(RESNET)], layers=layers)
    assert list(merged.ops.query("op_type == 'SOFTMAX'")["layer"]) == ["probs", "dense"]


def test_the_start_up_time_and_the_spread_are_kept(campaign):
    merged, columns = run_study(campaign, {"a.log": log()}), ["init_us", "first_us", "median_us", "p95_us"]
    assert (
        merged.runs[columns].values.tolist() == merged.settings[columns].values.tolist() == [[4200, 9100, 3790, 3890]]
    )


def test_a_bare_csv_finds_its_model_among_several(campaign):
    merged = run_study(campaign, {"a.csv": profile(builtin_rows(INT8), "csv")}, model=[str(FLOAT), str(INT8)])
    assert list(merged.runs["model"]) == [INT8.name]


def test_another_models_files_are_not_used_for_a_run(campaign):
    merged = run_study(campaign, {"a.log": log(ROWS, graph=FLOAT.name)}, model=str(FLOAT), layers=str(LAYERS))
    assert list(merged.ops["layer"]) == ["stem", "halves", "head"]
    layer_list, model = run_messages(merged, "warning")
    assert "explains only 0 of 3" in layer_list and "has 0.236668 MB, not 1.5" in model


def test_the_overlay_gives_each_output_tensor_its_mean_time(campaign, tmp_path):
    merged = run_study(campaign, {"a.log": log(ROWS), "b.log": log(scaled(2, 1, 1))})
    write_overlays(merged.runs, merged.ops, tmp_path / "overlays")
    assert json.loads((tmp_path / "overlays/2_threads_builtin.json").read_text())["results"] == {
        "net/act/Relu;net/stem/BiasAdd;net/stem/Conv2D": {"value": 3000},
        "net/halves/split": {"value": 250},
        "net/head/MatMul;net/head/BiasAdd": {"value": 1500},
    }


def test_blocks_are_outer_scopes_or_the_block_in_a_flat_name():
    layers = ["encoder/attention/query", "block_12_expand", "conv2_block1_1_conv", "block1a_dwconv", "conv_1"]
    assert list(map(block_of, layers)) == ["encoder", "block_12", "conv2_block1", "block1a", "conv_1"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"profile": {}}, "model: is missing"),
        ({"runs": "runs/*", "model": "gone.tflite"}, '"gone.tflite" is not a file'),
        ({"runs": "runs/*", "layers": str(FLOAT)}, "layers: .* neither whole JSON"),
        ({"model": str(FLOAT), "profile": {"threads": list(range(1, 502))}}, "1,002 settings; it should be 1 to 1,000"),
        ({"model": str(FLOAT), "profile": {"xnnpack": []}}, "0 settings"),
        ({"model": str(FLOAT), "profile": {"target": "adb://A"}}, 'target: applies only with "benchmark_model"'),
        ({"model": str(FLOAT), "profile": {"target": "board", "benchmark_model": "b"}}, "should be adb://SERIAL or"),
    ],
)
def test_a_bad_study_is_refused_before_any_job(campaign, settings, message):
    with pytest.raises(ConfigError, match=message):
        campaign.configure({"net": {"kind": "tflite", **settings}}).plan("net")
