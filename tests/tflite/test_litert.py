"""Real measurements on this machine's CPU. Nothing here depends on how long they take."""

import json
import shutil

import pytest

from opsweep.tflite.measure import litert, worker
from tests.tflite.pipeline import AWKWARD_NAME, FLOAT, INT8, LAYERS, messages, run_study

pytest.importorskip("ai_edge_litert")

QUICK = {"seconds": 0.01, "xnnpack": [True]}


def test_a_campaign_profiles_a_model_once_and_reports_its_layers_with_and_without_xnnpack(campaign):
    model = shutil.copy(INT8, campaign / f"{AWKWARD_NAME}.tflite")
    study = {"kind": "tflite", "model": model.name, "layers": str(LAYERS), "profile": {"seconds": 0.02}}
    campaign.configure({"net": study}).run()
    runs, ops, layers = (campaign.table(f"net/{name}.csv") for name in ("runs", "ops", "layers"))
    assert runs[["model", "with_xnn", "profiled"]].values.tolist() == [
        [model.name, True, False],
        [model.name, False, False],
    ]
    assert (runs["inference_time_us"] > 0).all() and runs["memory_footprint_mb"].between(0.2, 200).all()
    with_xnnpack, builtin = (ops[ops["run"] == run] for run in runs["run"])
    assert set(with_xnnpack["layer"].dropna()) == set(builtin["layer"].dropna()) > {"block/conv", "shared", "probs"}
    assert set(with_xnnpack[with_xnnpack["name"].str.startswith("Delegate/")]["attribution"]) == {"inferred", "none"}
    assert layers["time_us"].sum() == pytest.approx(ops["time_us"].sum())
    assert "block/conv" in (campaign / "results/report.html").read_text()
    assert len(list((campaign / "results/net/overlays").glob("*.json"))) == 2
    assert campaign.run().jobs == {}


def test_a_larger_grid_measures_only_what_is_new_and_a_changed_model_starts_afresh(campaign):
    model = shutil.copy(FLOAT, campaign / "net.tflite")
    first = run_study(campaign, model="net.tflite", profile=QUICK).runs
    larger = run_study(campaign, model="net.tflite", profile=QUICK | {"threads": [1, 2]}).runs
    assert larger.iloc[0]["inference_time_us"] == first.iloc[0]["inference_time_us"]
    stored = json.loads((campaign / "runs/net" / larger.iloc[1]["run"] / "latency.json").read_text())
    assert stored["threads_started"] == 2
    shutil.copy(INT8, model)
    assert set(run_study(campaign, model="net.tflite", profile=QUICK).runs["run"]).isdisjoint(larger["run"])


def test_models_that_do_not_load_are_named_and_the_others_are_measured(campaign):
    from tests.tflite.model_builder import ModelBuilder

    builder = ModelBuilder([1, 4])
    builder.op("CUSTOM", "net/mine/op", [0])
    builder.model.operatorCodes[0].customCode = "MyOp"
    builder.write(campaign / "custom.tflite")
    (campaign / "text.tflite").write_text("not a model")
    merged = run_study(campaign, model=["custom.tflite", "text.tflite", str(FLOAT)], profile=QUICK)
    custom, text = messages(merged, "excluded")
    assert "custom.tflite" in custom and "unresolved custom op: MyOp" in custom
    assert "text.tflite: is not a TFLite model" in text
    assert list(merged.runs["model"]) == [FLOAT.name]


def test_a_crash_in_the_library_is_named_and_leaves_no_run(campaign):
    from tests.tflite.model_builder import ModelBuilder

    builder = ModelBuilder([1, 4])
    for opcode in ("ABS", "NEG"):
        builder.op(opcode, "twin", [0])  # the library aborts on two outputs with one name
    builder.write(campaign / "twins.tflite")
    (message,) = messages(run_study(campaign, model="twins.tflite", profile=QUICK), "excluded")
    assert "LiteRT with twins.tflite was killed by SIGABRT" in message
    assert not list((campaign / "runs/net").glob("[!.]*"))


@pytest.mark.parametrize(("asked", "message"), [(False, "but XNNPACK ran"), (True, "but it ran no operator")])
def test_a_library_that_ignores_the_mode_is_caught(monkeypatch, asked, message):
    monkeypatch.setattr(worker, "Session", lambda model, **how: litert.Session(model, **how | {"xnnpack": not asked}))
    with pytest.raises(litert.LiteRtError, match=message):
        worker.measure_ops(FLOAT, 1, asked, 0.001)


def test_another_version_of_the_library_is_refused(monkeypatch):
    monkeypatch.setattr(litert, "VERSION", "9.9.9")
    with pytest.raises(litert.LiteRtError, match=r"is version 2\.4\.1, but the bindings are written for 9\.9\.9"):
        litert.Session(FLOAT, threads=1, xnnpack=True, profiling=False)


def test_without_the_wheel_the_way_out_is_named(monkeypatch):
    monkeypatch.setattr(litert, "PACKAGE", "absent-wheel")
    with pytest.raises(litert.LiteRtError, match=r'not installed.*set "benchmark_model"'):
        litert.library_path()


def test_a_loops_body_counts_once_and_a_fused_lstm_is_a_named_problem(campaign, reference):
    models = [str(reference / f"models/rnn.{version}.float.tflite") for version in ("k2", "k3")]
    merged = run_study(campaign, model=models, profile=QUICK | {"xnnpack": False})
    assert list(merged.ops["layer"]) == ["lstm", "lstm", "gru", "gru", "dense"]
    assert "variable tensors" in messages(merged, "excluded")[0]
