"""Real measurements on this machine's CPU. Nothing here depends on how long they take."""

import ctypes
import json
import shutil
import statistics
import subprocess
import sys

import numpy as np
import pytest

from opsweep import records
from opsweep.tflite.calls import call_of
from opsweep.tflite.config import GridPoint
from opsweep.tflite.data import samples_for
from opsweep.tflite.layers.attribute import attribute
from opsweep.tflite.layers.keras import read_layers
from opsweep.tflite.logs.log import read_profiles
from opsweep.tflite.logs.parse import read_run
from opsweep.tflite.measure import litert, worker
from opsweep.tflite.measure.subject import Subject
from opsweep.tflite.model.graph import read_model
from opsweep.tflite.profile import Op, Profile, Table
from tests.support.campaign import CHECKOUT
from tests.tflite.model_builder import ModelBuilder, tiny, with_a_branch, with_a_dynamic_output
from tests.tflite.pipeline import (
    AWKWARD_NAME,
    FLOAT,
    INT8,
    LAYERS,
    MODELS,
    OPEN,
    QUICK,
    RNN,
    plan,
    profiles_of,
    run_messages,
    run_study,
)


def test_a_model_gets_the_same_layers_with_and_without_xnnpack(campaign, all_processes):
    model = shutil.copy(INT8, campaign / f"{AWKWARD_NAME}.tflite")
    merged = run_study(campaign, model=model.name, layers=str(LAYERS), profile={"seconds": 0.001})
    runs, ops, layers = merged.runs, merged.ops, merged.layers
    assert runs[["model", "with_xnn", "profiled"]].values.tolist() == [
        [model.name, True, False],
        [model.name, False, False],
    ]
    assert (runs["inference_time_us"] > 0).all() and runs["memory_footprint_mb"].between(0.2, 200).all()
    with_xnnpack, builtin = (ops[ops["run"] == run] for run in runs["run"])
    assert set(with_xnnpack["layer"]) == set(builtin["layer"]) > {"block/conv", "shared", "probs"}
    assert set(with_xnnpack[with_xnnpack["name"].str.startswith("Delegate/")]["attribution"]) == {"inferred", "none"}
    assert layers["time_us"].sum() == pytest.approx(ops["time_us"].sum())


def test_a_larger_grid_measures_only_what_is_new_and_a_changed_model_starts_afresh(campaign, workers):
    model = shutil.copy(FLOAT, campaign / "net.tflite")
    (first,), _ = profiles_of(campaign, model="net.tflite", profile=QUICK)
    (kept, added), _ = profiles_of(campaign, model="net.tflite", profile=QUICK | {"threads": [1, 2]})
    assert kept == first
    assert json.loads((campaign / added.file / "latency.json").read_text())["threads_started"] == 2
    shutil.copy(INT8, model)
    replanned = plan(campaign, model="net.tflite", profile=QUICK | {"threads": [1, 2]})
    assert {run.path for run in replanned.runs if run.measurement.job}.isdisjoint([kept.file, added.file])


def test_models_that_do_not_load_are_named_and_the_others_are_measured(campaign, workers):
    builder = ModelBuilder([1, 4])
    builder.op("CUSTOM", "net/mine/op", [0])
    builder.model.operatorCodes[0].customCode = "MyOp"
    builder.write(campaign / "custom.tflite")
    (campaign / "text.tflite").write_text("not a model")
    merged = run_study(campaign, model=["custom.tflite", "text.tflite", str(FLOAT)], profile=QUICK)
    custom, text = run_messages(merged, "excluded")
    assert "custom.tflite has the custom operator MyOp" in custom and 'Set "benchmark_model"' in custom
    assert "text.tflite: is not a TFLite model" in text
    assert list(merged.runs["model"]) == [FLOAT.name]


def test_a_model_that_crashes_the_profiling_library_is_still_measured(campaign, workers):
    builder = ModelBuilder([1, 4])
    for opcode in ("ABS", "NEG"):
        builder.op(opcode, "twin", [0])  # the library aborts on two outputs with one name
    builder.write(campaign / "twins.tflite")
    (run,), _ = profiles_of(campaign, model="twins.tflite", profile=QUICK)
    assert run.inference_time_us > 0 and len(run.tables[0].ops) == 2


def test_a_model_with_a_dynamic_output_has_the_time_of_each_operator(campaign, workers):
    merged = run_study(campaign, model=str(with_a_dynamic_output(campaign / "net.tflite")), profile=QUICK)
    assert list(merged.ops["layer"]) == ["conv", "mask", "places"] and merged.runs["inference_time_us"].item() > 0


def test_a_fused_lstm_gets_its_latency_from_the_interpreter(campaign, workers):
    merged = run_study(campaign, model=str(MODELS / "rnn.k2.float.tflite"), profile=QUICK | {"xnnpack": [True, False]})
    assert list(merged.runs["with_xnn"]) == [True, False] and (merged.runs["inference_time_us"] > 0).all()
    assert any(
        "no time per operator" in text and "Variable tensors" in text for text in run_messages(merged, "warning")
    )


def test_each_signature_runs_its_own_subgraph(campaign):
    merged = run_study(campaign, model=str(MODELS / "two_signatures.float.tflite"), profile=QUICK)
    assert merged.runs[["signature", "input_shapes"]].values.tolist() == [["decode", "1x256"], ["prefill", "512x256"]]
    assert merged.ops.groupby("run", sort=False)["subgraph"].unique().map(list).tolist() == [[0], [1]]


@pytest.mark.parametrize(("side", "guessed"), [(224, True), (40, False)])
def test_an_open_shape_is_chosen_or_else_guessed_and_marked(campaign, side, guessed):
    profile = QUICK if guessed else QUICK | {"input_shapes": [[1, side, side, 3]]}
    (run,), _ = profiles_of(campaign, model=str(tiny(campaign / "open.tflite", is_open=True)), profile=profile)
    assert (run.input_shapes, run.guessed_shapes) == (f"1x{side}x{side}x3", guessed)
    assert run.init_us > 0 and run.first_us > 0 and 0 < run.median_us <= run.p95_us


def test_a_resized_input_reaches_the_output():
    session = litert.Session(litert.Task(str(OPEN), xnnpack=True, resized=[(0, (1, 12, 10, 3))]))
    session.run()
    size = ctypes.c_size_t()
    session._call("GetTensorBufferPackedSize", ctypes.c_void_p(session._arguments[-1][0]), ctypes.byref(size))
    graph = read_model(OPEN).subgraphs[0]
    assert size.value == 12 * 10 * graph.tensors[graph.outputs[0]].shape[-1] * 4


def test_a_slowdown_that_comes_and_goes_moves_the_latency_but_not_the_best():
    summary = worker.summary_of([150_000] * 400 + [100_000] * 30 + [150_000] * 510 + [900_000] * 60)
    assert [summary[f"{name}_us"] for name in ("inference_time", "best", "median", "p95")] == [193.5, 100, 150, 900]


def test_a_latency_that_was_spent_waiting_for_a_cpu_is_said(campaign):
    (run,), _ = profiles_of(campaign, model=str(FLOAT), profile=QUICK)
    path = campaign / run.file / "latency.json"
    taken = json.loads(path.read_text())
    assert "cpu_us" in taken

    def warnings(cpu_us):
        path.write_text(json.dumps(taken | {"inferences": 100, "inference_time_us": 4000, "cpu_us": cpu_us}))
        return read_run((str(path.parent),))[0].warnings

    assert "the machine was busy" in warnings(1000)[0]
    assert warnings(3900) == warnings(8000) == ()


def test_a_full_profile_buffer_is_said(monkeypatch):
    assert worker.measure_ops(litert.Task(str(FLOAT), 1, False, 0.001))["missing"] == ""
    monkeypatch.setattr(litert, "BUFFERED_EVENTS", 10)
    assert "buffer filled up" in worker.measure_ops(litert.Task(str(FLOAT), 1, False, 0.001))["missing"]


def test_what_litert_benchmark_writes_is_read(tmp_path):
    command = [sys.executable, "-m", "ai_edge_litert.tools.benchmark_litert_model", f"--model={FLOAT}", "--num_runs=3"]
    with open(tmp_path / "a.log", "w") as log:
        subprocess.run([*command, f"--result_json={tmp_path}/a.json"], stdout=log, stderr=log, check=True)
    stated = json.loads((tmp_path / "a.json").read_text())["latency"]
    for path in (tmp_path / "a.log", tmp_path / "a.json", tmp_path):
        (run,) = read_run((str(path),))
        assert (run.graph, run.num_threads, run.with_xnn, run.inferences) == (str(FLOAT), 1, True, 3)
        times_ms = [stated[name] for name in ("avg_ms", "init_ms", "warmup_first_ms", "median_ms", "p95_ms")]
        found_us = [run.inference_time_us, run.init_us, run.first_us, run.median_us, run.p95_us]
        assert found_us == pytest.approx([time * 1000 for time in times_ms])


def test_the_library_s_own_table_gives_the_times_of_its_events():
    session = litert.Session(litert.Task(str(FLOAT), xnnpack=True), profiling=True)
    totals_us, text = [], ctypes.c_char_p()
    for _ in range(4):
        totals_us.append(sum(event.elapsed_us for event in session.run_profiled()))
        session._call("GetProfileSummary", session._profiler, session._compiled, ctypes.byref(text))
    (run,) = read_profiles(text.value.decode())
    assert (run.warnings, run.with_xnn, run.tables[0].inferences) == ((), True, 4)
    assert run.tables[0].total_us == pytest.approx(statistics.mean(totals_us), rel=0.01)


@pytest.mark.parametrize(("asked", "message"), [(False, "but XNNPACK ran"), (True, "but it ran no operator")])
def test_a_library_that_ignores_the_mode_is_caught(monkeypatch, asked, message):
    ignoring = litert.Session(litert.Task(str(FLOAT), xnnpack=not asked), profiling=True)
    monkeypatch.setattr(worker, "Session", lambda task, profiling: ignoring)
    with pytest.raises(litert.LiteRtError, match=message):
        worker.measure_ops(litert.Task(str(FLOAT), 1, asked, 0.001))


def test_another_version_of_the_library_is_refused(monkeypatch):
    monkeypatch.setattr(litert, "VERSION", "9.9.9")
    with pytest.raises(litert.LiteRtError, match=r"is version 2\.4\.1, but the bindings are written for 9\.9\.9"):
        litert.Session(litert.Task(str(FLOAT)))


def test_without_the_wheel_the_way_out_is_named(monkeypatch):
    monkeypatch.setattr(litert, "PACKAGE", "absent-wheel")
    with pytest.raises(litert.LiteRtError, match=r'not installed.*set "benchmark_model"'):
        litert.library_path()


def test_a_loop_or_a_branch_has_the_time_of_the_operators_inside_it():
    def event(tag, subgraph, time_us):
        return litert.Event(tag.encode(), litert.BUILTIN_EVENT, subgraph=subgraph, elapsed_us=time_us)

    inside = [event("LESS", 1, 1), event("IF", 2, 70), event("ADD", 3, 2), event("LESS", 1, 1)]
    ops, times_us = worker._outermost([event("CONV_2D", 0, 114), event("WHILE", 0, 300), *inside, event("MUL", 0, 5)])
    assert ([tag.decode() for _, tag, _ in ops], list(times_us)) == (["CONV_2D", "WHILE", "MUL"], [114, 4, 5])


def test_a_loops_body_counts_once_and_within_the_latency(campaign):
    merged = run_study(campaign, model=str(RNN), profile=QUICK | {"xnnpack": False})
    assert list(merged.ops["layer"]) == ["lstm", "lstm", "gru", "gru", "dense"]
    (profile,) = read_run((str(campaign / "runs/net" / merged.runs["run"].item()),))
    assert [op.of_body for op in profile.tables[0].ops if op.node_type == "WHILE"] == [True, True]


@pytest.mark.parametrize(("sign", "convolutions"), [(1, 3), (-1, 1)])
def test_the_data_decides_which_branch_is_timed(tmp_path, monkeypatch, sign, convolutions):
    path, seen = with_a_branch(tmp_path / "net.tflite", heavy=True), []
    model, point = read_model(path), GridPoint(str(path), "", 1, False, "", [])
    samples = samples_for(model.subgraphs[0], {"x": np.full((2, 32, 32, 16), sign)})
    (folder := tmp_path / "samples").mkdir()
    Subject(point, model, call_of(model), samples).write_samples(folder)
    outermost = worker._outermost
    monkeypatch.setattr(worker, "_outermost", lambda events: seen.append([e.tag for e in events]) or outermost(events))
    worker.measure_ops(litert.Task(str(path), 1, False, 0.001, samples=str(folder)))
    assert {tags.count(b"CONV_2D") for tags in seen} == {convolutions}


@pytest.mark.tools
@pytest.mark.parametrize("xnnpack", [True, False])
def test_the_arm_wheel_gives_every_kernel_its_layer(tmp_path, tools, xnnpack):
    """Under an emulator, whose times mean nothing."""
    python = [tools / "qemu/usr/bin/qemu-aarch64-static", "-cpu", "cortex-a72", "-L", tools / "arm"]
    python += [tools / "arm/usr/bin/python3.11", "-S"]
    environment = {"PYTHONPATH": f"{tools}/arm-wheels:{CHECKOUT}/src", "PYTHONHOME": f"{tools}/arm/usr"}
    taken = {}
    for what in ("latency", "ops"):
        task = records.to_json(litert.Task(str(INT8), 1, xnnpack, 0.001))
        subprocess.run([*python, "-m", worker.__name__, what, task, tmp_path / what], env=environment, check=True)
        taken[what] = json.loads((tmp_path / what).read_text())
    table = Table(0, 1, tuple(Op(name="", **op) for op in taken["ops"]["ops"]))
    rows = attribute(Profile(tables=(table,)), read_model(INT8), read_layers(LAYERS)).rows
    assert taken["latency"]["inference_time_us"] > 0 and {row.no_layer for row in rows} == {"", "conversion"}
    assert {row.layer for row in rows} > {"conv", "block/conv", "shared", "dense", "probs"}
