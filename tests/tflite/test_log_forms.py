"""The forms of output besides plain benchmark_model's. The logs in cases/ are made up, in the tools' layouts."""

import re
from pathlib import Path

import pytest

from opsweep.tflite.api import load_run
from opsweep.tflite.logs.layout import is_profile
from opsweep.tflite.logs.log import read_profiles
from tests.tflite.outputs import CONV, ROWS, Row, block, kernel, log, profile
from tests.tflite.pipeline import MODELS, run_messages, run_study
from tests.tflite.test_log import only, ops_of, prefixed

CASES = Path(__file__).parent / "cases"
RESULTS = (CASES / "results-block/cpu.log").read_text()
OPTIONS = (CASES / "performance-options/summary.log").read_text()


def study_of(campaign, case):
    files = {path.name: path.read_text() for path in (CASES / case).iterdir()}
    assert all(map(is_profile, (CASES / case).iterdir()))
    return run_study(campaign, files)


def latencies(merged):
    return dict(zip(merged.settings["setting"], merged.settings["time_us"], strict=True))


def times(run):
    return run.inference_time_us, run.init_us, run.first_us, run.median_us, run.p95_us


def test_start_up_times_and_percentiles_are_kept():
    assert times(only(log())) == (3800, 4200, 9100, 3790, 3890)
    old = "count=1 curr=9000\ncount=50 first=9 curr=9 min=9 max=9 avg=2010.5 std=3\n"
    old += "Average inference timings in us: Warmup: 9000, Init: 40, no stats: 2010.5\n"
    assert times(only(old)) == (2010.5, 40, 9000, None, None)


def test_a_log_s_last_lines_keep_their_percentiles_but_never_take_the_warm_up_s():
    warmup, _, _, timed, _, summary = log().splitlines()[-8:-2]
    assert times(only(f"{timed}\n{summary}\n")) == (3800, 4200, 9100, 3790, 3890)
    assert times(only(f"{warmup} median=8200 p95=9000\n{summary}\n")) == (3800, 4200, 9100, None, None)


def test_results_blocks_give_a_setting_for_each_accelerator(campaign):
    merged = study_of(campaign, "results-block")
    assert latencies(merged) == {"XNNPACK": 12000, "gpu": 5000, "npu": 2000}
    assert set(merged.runs["memory_footprint_mb"]) == {21.5} and not merged.ledger.problems


@pytest.mark.parametrize(
    "save",
    [
        str,
        prefixed("03-14 09:26:53.589  4021  4021 I litert  : "),
        lambda text: text.replace("[bench", "[.\\litert/tools/bench"),
        lambda text: re.sub(r"INFO: (\[.*?\] ?)?", "", text),
    ],
)
def test_a_results_block_takes_its_digits_from_the_statistics_before_it(save):
    found = only(save(RESULTS.replace("avg=12000 ", "avg=12003.5 ")))
    assert times(found) == (12003.5, 40100, 24000, 12000, 12000)
    assert (found.options, found.inferences, found.profiled) == ((), 80, False)


def test_pasted_results_blocks_are_a_run_each_with_the_delegate_named_before_it():
    texts = [(CASES / f"results-block/{name}.log").read_text() for name in ("gpu", "cpu", "npu")]
    runs = read_profiles("".join(text[text.index("VERBOSE") :] for text in texts))
    assert [(run.delegate, run.inference_time_us) for run in runs] == [("gpu", 5000), ("", 12000), ("npu", 2000)]
    assert times(only(RESULTS[RESULTS.index("=====") :])) == (12000, 40100, 24000, None, None)


def test_a_results_block_that_is_cut_off_or_too_coarse_is_said():
    assert "cut off" in only(RESULTS[: RESULTS.index("12.00 ms") + 2]).failure
    alone = RESULTS[RESULTS.index("=====") :]
    assert "may be 25% off" in only(alone.replace("12.00 ms", "0.02 ms")).warnings[0]
    assert "0.00 ms" in only(alone.replace("12.00 ms", "0.00 ms")).failure


def test_the_runtime_s_own_rows_are_no_operators():
    rows = [Row("LiteRT::Run[Buffer sync]", "LiteRT::Run[Buffer sync]/0", 0.02), kernel(CONV, 0, 11.9)]
    found = only(RESULTS + block([Row("AllocateTensors", "AllocateTensors/0", 0.3, calls=0.01), *rows]))
    assert [(op.node_type, round(op.time_us)) for op in found.tables[0].ops] == [(CONV, 11900)]
    assert (found.profiled, found.warnings) == (True, ())


@pytest.mark.parametrize(
    ("lines", "quoted"),
    [
        (["Use gpu: [1]", "GPU acceleration is unsupported on this platform."], "GPU acceleration is unsupported"),
        (["Accelerators:    NPU | CPU", "WARNING: Failed to apply compiler plugins: none found"], "none found"),
        (["Use CoreML: [1]", "WARN: CoreML acceleration is unsupported on this platform."], "CoreML acceleration"),
        (["WARN: Unconsumed cmdline flags: --use_gup=true"], "ignored the flags --use_gup=true"),
    ],
)
def test_a_run_that_fell_back_to_the_cpu_is_not_the_delegate_s(tmp_path, lines, quoted):
    (tmp_path / "a.log").write_text(log(more=lines))
    found = load_run(tmp_path / "a.log")
    assert found.delegate == "" and quoted in found.warnings[0]


def test_a_summary_of_options_gives_a_setting_for_each_line(campaign):
    assert latencies(study_of(campaign, "performance-options")) == {
        "4 threads, builtin": 3000,
        "4 threads, XNNPACK": 3500,
        "gpu": 5000,
        "1 thread, builtin": 9000,
    }


def test_a_summary_adds_only_the_runs_that_its_log_lacks():
    runs = read_profiles(log(threads=4, mean_us=3000) + OPTIONS + "INFO:      nnapi(qti-dsp):  failed!\n")
    assert [run.inference_time_us for run in runs] == [3000, 3500, 5000, 9000, None]
    assert {run.graph for run in runs} == {"models/net.tflite"} and "nnapi(qti-dsp)" in runs[-1].failure


def test_two_summaries_are_not_pooled(campaign):
    assert len(run_study(campaign, {"both.log": OPTIONS + OPTIONS.replace("000", "100")}).settings) == 8


def test_a_table_without_xnnpack_s_kernels_is_still_a_run_with_xnnpack(campaign):
    merged = study_of(campaign, "omitted-ops")
    assert latencies(merged) == {"2 threads, XNNPACK": 6050}
    assert "cover only a part" in run_messages(merged, "warning")[0]
    unsaid = re.sub("ERROR: failed.*", "", (CASES / "omitted-ops/a.log").read_text())
    assert only(unsaid).with_xnn and only(unsaid).missing_ops


def test_dropped_events_are_said(campaign):
    merged = run_study(campaign, {"a.log": log(ROWS, more=["Warning: Dropping ProfileBuffer event."])})
    assert "buffer filled up" in run_messages(merged, "warning")[0]


def test_a_plain_log_and_its_profiled_twin_are_one_setting_with_the_plain_latency(campaign):
    assert latencies(study_of(campaign, "profiled-latency")) == {"2 threads, builtin": 5000}


def test_a_plain_log_does_not_take_its_kernels_from_a_run_with_another_flag(campaign):
    assert len(run_study(campaign, {"a.log": log(), "b.log": log(ROWS, more=["Use xnnpack: [0]"])}).settings) == 2


def test_a_log_s_signature_and_shapes_are_its_setting():
    found = only(log(more=["Signature to run: [decode]", "Input layers: [a,b]", "Input shapes: [1,128:1,4]"]))
    assert (found.signature, found.input_shapes, found.options) == ("decode", "1x128 1x4", ())


def test_a_log_of_a_model_with_an_open_input_says_that_it_ran_at_one_pixel(campaign):
    model = MODELS / "open_shape.k3.float.tflite"
    own = {"graph": model.name, "size_mb": model.stat().st_size / 1e6}
    logs = {"a.log": log(**own), "b.log": log(**own, more=["Input shapes: [1,64,64,3]"])}
    merged = run_study(campaign, logs, model=str(model))
    assert merged.runs[["input_shapes", "guessed_shapes"]].values.tolist() == [["1x1x1x3", True], ["1x64x64x3", False]]
    assert ["--input_layer_shape" in text for text in run_messages(merged, "warning")] == [True]


def test_notes_beside_a_csv_s_rows_need_no_heading():
    text = profile([*ROWS, kernel(CONV, 0)], "csv")
    assert ops_of(only(re.sub(r"(\]:\d|IGEMM:0)\n", r"\1,checked\n", text))) == ops_of(only(text))


def test_a_summary_copied_from_a_web_page_is_recognised_and_an_empty_log_is_named(campaign):
    merged = run_study(campaign, {"web.log": OPTIONS.replace(" ", "\xa0"), "empty.log": "\n"})
    assert is_profile(campaign / "runs/web.log") and merged.runs["setting"].nunique() == 4
    assert "is empty" in run_messages(merged, "excluded")[0]


def without(title):
    return lambda text: re.sub(f".*{title}.*\n", "", text)


@pytest.mark.parametrize(
    "port",
    [
        lambda text: re.sub(r".*Inference timings.*\n", r"\g<0>\g<0>", text),
        lambda text: text + re.search(r".*Inference timings.*\n", text)[0],
        lambda text: text + "Average inference timings in us: Warmup: 8200, Init: 4200, Inference: 3800\n",
        lambda text: re.sub(r".*\n", r"\g<0>\g<0>", text),
        *map(without, ["Run Order", "Top by", "Summary by", "Regular Benchmark", "Benchmark Initialization"]),
        without("Profiling Info"),
        without("(=====|Profiling Info)"),
    ],
)
def test_a_port_that_repeats_a_line_or_drops_a_title_gives_the_same_runs(port):
    expected = only(log(ROWS))
    for found in (*read_profiles(port(log(ROWS)) * 2), only(port(log(ROWS)))):
        assert (times(found), ops_of(found), found.warnings) == (times(expected), ops_of(expected), ())


@pytest.mark.parametrize("title", ["Run Order", "Regular Benchmark", "Benchmark Initialization", "Profiling Info"])
def test_csvs_in_one_file_stay_apart_without_a_title(title):
    runs = read_profiles(without(title)(profile(ROWS, "csv") + profile(ROWS[:1], "csv")))
    assert [run.tables[0].total_us for run in runs] == [3750, 2000]
