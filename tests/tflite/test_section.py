"""The answer, the figures and the report's section, from synthetic timings."""

from contextlib import chdir

import pandas as pd
import pytest

from opsweep import figures
from opsweep.config.study import Study
from opsweep.tables.write import write_csv
from opsweep.tflite.answer import answer_of
from opsweep.tflite.kind import KIND
from opsweep.tflite.measure.custom_ops import blame
from opsweep.tflite.model.graph import read_model
from opsweep.tflite.plots import along_the_graph
from opsweep.tflite.section import plot_study
from tests.support.campaign import Campaign
from tests.tflite.model_builder import ModelBuilder
from tests.tflite.outputs import CONV, ROWS, Row, kernel, log, profile
from tests.tflite.pipeline import RESNET, builtin_rows, messages, run_study

ANSWERED = ("settings", "layers", "operator_types", "fallbacks", "slow_operators")
TABLES = (*ANSWERED, "blocks", "operators", "absent_layers")


@pytest.fixture
def undrawn(monkeypatch):
    """Figures are built but not rendered, which is most of their cost. Gives their heights."""
    heights = []
    monkeypatch.setattr(figures.Chart, "save", lambda chart, _: heights.append(chart.figure.get_figheight()))
    return heights


@pytest.fixture(scope="module")
def latency_alone(tmp_path_factory):
    return run_study(Campaign(tmp_path_factory.mktemp("latency")), {"a.log": log()})


def section_of(campaign, files, drawn=KIND.figures, **settings):
    merged = run_study(campaign, files, **settings)
    with chdir(campaign.folder):
        for name in TABLES:
            write_csv(getattr(merged, name), f"{name}.csv")
        paths = {name: f"{name}.csv" for name in TABLES}, {name: f"{name}.png" for name in drawn}
        return plot_study(Study("net", "tflite", {"label": "Synthetic data"}), *paths)


def answer(merged, **settings):
    """The headline and the answer as one text."""
    tables = {name: getattr(merged, name) for name in ANSWERED}
    section = answer_of(tables | dict.fromkeys(("errors", "estimates"), pd.DataFrame()) | settings)
    return f"{section.headline}. {section.answer}".strip()


def test_hundreds_of_ops_and_many_models_give_a_short_section(campaign, undrawn):
    rows = [Row("CONV_2D", f"[net/$x^{node}$/{'long_' * 30}/Conv2D]:{node}", 0.01 + node / 10) for node in range(200)]
    others = "".join(log(graph=f"m{n}.tflite", mean_us=10**6 + n) for n in range(40))
    section = section_of(campaign, {"big.log": log(rows, mean_us=220_000), "others.log": others})
    assert "takes 220.0 ms" in section.headline and "layer is `$x^199$/long_" in section.answer
    assert len(section.brief.rows) == 5
    assert [table.total_rows for table in section.tables] == [41, 201, 201, 1, 200]
    assert "of the 12 with the largest shares" in section.pictures[0].caption
    assert len(section.pictures) == 4 and max(undrawn) < 10


def test_a_study_without_usable_runs_says_so(campaign, undrawn):
    section = section_of(campaign, {"a.log": "STARTING!\n"})
    assert (section.headline, section.pictures) == ("No usable runs", ())


@pytest.mark.parametrize(
    ("operator", "way"),
    [("MyOp", "that registers them"), ("FlexErf", "plus_flex"), ("MaxUnpooling2D", "only XNNPACK can run")],
)
def test_a_custom_operator_is_named_with_the_way_forward(tmp_path, operator, way):
    builder = ModelBuilder([1, 4])
    builder.op("CUSTOM", "net/mine/op", [0])
    builder.model.operatorCodes[0].customCode = operator
    cause = blame(read_model(builder.write(tmp_path / "net.tflite")), "unresolved custom op", False)
    assert f"the custom operator {operator}" in cause and way in cause


def test_logs_without_tables_give_only_the_latency(campaign, undrawn):
    files = {"a.log": log(threads=1, mean_us=900), "b.log": log(threads=2, mean_us=500)}
    section = section_of(campaign, files)
    assert section.headline == "An inference takes 500.0 µs (2 threads)" and section.facts["time_us"] == 500
    assert section.answer.endswith("The slowest setting takes 900.0 µs (1 thread).")
    assert [picture.path for picture in section.pictures] == ["latency.png"]
    assert [row[0] for row in section.tables[0].rows] == ["2 threads", "1 thread"]
    assert "intervals" not in section.pictures[0].caption


def test_a_slow_operator_is_named_and_drawn(campaign, undrawn):
    rows = [row._replace(average_ms=9) if node == 5 else row for node, row in enumerate(builtin_rows(RESNET))]
    section = section_of(campaign, {"a.csv": profile(rows, "csv")}, ["operators"], model=str(RESNET))
    assert "`conv2d_4` runs at 0.2621 GMAC/s" in section.answer and "on one run." in section.answer
    assert section.pictures[-1].path == "operators.png" and "ring" in section.pictures[-1].caption


def test_a_latency_under_the_profiler_says_so(campaign):
    assert answer(run_study(campaign, {"a.log": log(ROWS)})) == (
        "An inference takes 3.800 ms (2 threads, builtin) under the profiler. That is the mean (median 3.790 ms, "
        "p95 3.890 ms). The costliest layer is `stem`, with 53.3% of the ops' time."
    )


def test_where_much_has_no_layer_the_answer_leads_with_the_op_type_and_says_why(campaign):
    rows = [Row("TfLiteXNNPackDelegate", "[net/a/Conv2D]:9", 9.0), Row("SPACE_TO_BATCH_ND", "[net/b/x]:1", 1.0)]
    merged = run_study(campaign, {"a.log": log(rows, mean_us=10_000)})
    assert "costliest op type is `TfLiteXNNPackDelegate`, with 90.0%" in answer(merged)
    assert answer(merged).endswith(
        "90.0% of the ops' time has no layer, because a delegate's partitions are timed only as a whole. "
        "1 operator fell back from the delegate, at a cost of 1.000 ms (10.0%), mostly in `SPACE_TO_BATCH_ND`."
    )
    assert messages(merged, "warning")[0].startswith("90% of the ops' time (2 threads, XNNPACK) has no layer")


def test_no_advice_rests_on_ops_that_the_profiler_inflated(campaign):
    merged = run_study(
        campaign, {"a.log": log([kernel(CONV, 0, 1.0), Row("TOPK_V2", "[net/b/x]:1", 9.0)], mean_us=10_000)}
    )
    assert "fell back" in answer(merged)
    assert answer(merged, settings=merged.settings.assign(time_us=1000)).endswith("add up to 10.0 times the latency.")


def test_kernels_without_a_model_ask_for_it(campaign):
    merged = run_study(campaign, {"a.log": log([kernel(CONV, 0, 3.8)])})
    assert 'as "model"' in messages(merged, "warning")[0] and "100.0% of the ops' time has no layer" in answer(merged)


def test_ops_that_cover_a_part_of_the_latency_say_how_much(campaign):
    merged = run_study(campaign, {"a.log": log([Row("SOFTMAX", "[net/head/Softmax]:7", 1.0)], mean_us=6050)})
    assert "The ops cover only 1.000 ms of 6.050 ms" in answer(merged)


def test_a_guessed_shape_and_missing_operators_are_named(latency_alone):
    guessed = latency_alone.settings.assign(guessed_shapes=True, input_shapes="1x224x224x3")
    text = answer(latency_alone, settings=guessed.assign(missing_ops="it has an LSTM"))
    assert text.startswith("An inference takes 3.800 ms (2 threads) at a guessed shape of `1x224x224x3`.")
    assert text.endswith("set `input_shapes` to choose one. There is no time per operator: it has an LSTM.")


def test_a_guess_in_some_settings_is_not_said_of_all(campaign):
    merged = run_study(campaign, {"a.log": log(threads=1), "b.log": log(threads=2, mean_us=2000)})
    settings = merged.settings.assign(guessed_shapes=[False, True], unshaped=[False, True], input_shapes=["1x9", "1x1"])
    text = answer(merged, settings=settings)
    assert text.startswith("An inference takes 3.800 ms (1 thread). ") and "was guessed, as `1x1`" in text


def test_a_conversion_s_answer_has_its_speed_up_its_error_and_where_that_jumps(campaign):
    times = {("f", 1): 900, ("q", 1): 450, ("f", 2): 600, ("q", 2): 400}
    files = {f"{m}{n}.log": log(graph=f"{m}.tflite", threads=n, mean_us=time) for (m, n), time in times.items()}
    errors = pd.DataFrame(
        {"node": [0, 1, 2], "layer": list("abc"), "sqnr_db": [41, 18, 17.5], "drop_db": [-1, 23, 0.5]}
    )
    errors = errors.assign(is_output=[False, False, True], model="q.tflite", reference="f.tflite", max_error=0.25)
    errors = errors.assign(agreement=0.95, inputs="data", samples=20, signature="", op_type="CONV_2D")
    merged = run_study(campaign, files)
    narrow = merged.settings.assign(low_us=merged.settings["time_us"] - 9, high_us=merged.settings["time_us"] + 9)
    assert answer(merged, errors=errors, settings=narrow).startswith("`q.tflite` is 1.50x as fast")
    assert answer(merged, errors=errors).startswith(
        "`q.tflite` seems 1.50x as fast: output SQNR 17.5 dB; error jumps at `b`. "
    )
    caption = figures.draw(str(campaign / "errors.png"), "", along_the_graph, errors)
    assert "the study's data" in caption and "drops by 23.0 dB at b" in (campaign / "errors.svg").read_text()


def test_a_latency_from_a_busy_machine_says_so_in_the_headline(latency_alone):
    busy = latency_alone.settings.assign(busy=True)
    assert "(2 threads) on a busy machine. " in answer(latency_alone, settings=busy)
