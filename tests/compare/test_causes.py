"""Which part is to blame, and what else may be."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from opsweep.compare import markdown, wording
from opsweep.compare.verdicts import judge
from opsweep.samples import Samples, write_samples
from tests.compare.simulate import samples

STEADY = np.array([0.999, 1, 1.001])


def side(totals, parts=None):
    """Samples from times by name. A single time is taken three times, and a list is the runs themselves."""
    rows = [
        (item, level, f"r{run}", time_us)
        for level, times in (("total", totals), ("part", parts or {}))
        for item, own in times.items()
        for run, time_us in enumerate(own if isinstance(own, list) else own * STEADY)
    ]
    return pd.DataFrame(rows, columns=["item", "level", "run", "time_us"]).astype({"time_us": float})


def save(name, frame, **notes):
    write_samples(Samples(pa.Table.from_pandas(frame, preserve_index=False), **notes), f"{name}.parquet")


@pytest.mark.parametrize(("old", "new", "state"), [({}, 970, ", which is new,"), ({"big": 500}, [490, 1470, 4410], "")])
def test_the_op_that_added_most_time_is_named_and_comes_first_whatever_its_verdict(compared, old, new, state):
    small = [f"small{n}" for n in range(20)]
    comparison = compared(
        side({"busy": 1000}, dict.fromkeys(small, 3) | old),
        side({"busy": 2000}, dict.fromkeys(small, 4.5) | {"big": new}),
    )
    first = comparison.rows("part").iloc[0]
    assert (first["item"], first["added_us"]) == ("big", pytest.approx(970))
    assert first["verdict"] != "slower"
    assert f'"big"{state} added the most, 970.0 µs: 97% of what parts added.' in wording.answer(comparison)


def test_only_the_totals_own_parts_are_blamed(compared):
    old = side({"a": 10, "b": 1000}, {"a | conv": 6, "a | pool": 4, "b | conv": 700, "b | pool": 300})
    new = side({"a": 15, "b": 1100}, {"a | conv": 6, "a | pool": 9, "b | conv": 800, "b | pool": 300})
    assert '"pool" added the most, 5.000 µs' in wording.answer(compared(old, new))


def test_a_shape_is_explained_by_its_best_tiling_and_not_by_its_worst(compared):
    old = side({"M=1": 10}, {"M=1 | m0=16": 10, "M=1 | m0=32": 12, "M=1 | m0=64": 100})
    new = side({"M=1": 12}, {"M=1 | m0=16": 15, "M=1 | m0=32": 12, "M=1 | m0=64": 200})
    assert 'Its best tiling was "m0=16", now "m0=32".' in wording.answer(compared(old, new))


def test_with_one_run_a_side_parts_go_by_time_and_the_lack_of_a_verdict_is_said_once(compared):
    old = side({"busy": [100]}, {"tiny": [1], "gain": [50], "loss": [49]})
    comparison = compared(old, side({"busy": [110]}, {"tiny": [5], "gain": [40], "loss": [65], "x": [2]}))
    assert comparison.rows("part")["added_us"].tolist() == pytest.approx([16, -10, 4, 2])
    text = markdown.render(comparison)
    assert (text.count("one run"), text.count("verdict"), text.count("inconclusive")) == (1, 1, 0)
    assert "| `x` |  | 2.000 µs | new | +2.000 µs |" in text


def test_time_that_only_moved_to_another_part_is_told_with_where_it_came_from(compared):
    old, new = side({"busy": 100}, {"send": 90, "reduce": 10}), side({"busy": 110}, {"reduce": 110})
    assert 'parts added. But "send", which is gone, saved 90.00 µs.' in wording.answer(compared(old, new))


def test_without_a_total_the_part_that_moved_most_is_still_named(compared):
    old, new = side({}, {"a": 90, "b": 10}), side({}, {"a": 95, "b": 2})
    assert '"b" moved most: -8.000 µs.' in wording.answer(compared(old, new))


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [(0.0098, 1.69, "slower"), (1.69, 0.0098, "faster"), (0.0098, 0.5, "same"), (0.9, 1.2, "inconclusive")],
)
def test_a_time_below_the_timers_step_gets_no_ratio(old, new, verdict):
    (row,) = judge(side({"op": old}), side({"op": new}), 0.03, timer_step_us=1).itertuples()
    assert np.isnan([row.ratio, row.low, row.high]).all()
    assert (row.verdict, row.added_us) == (verdict, pytest.approx(new - old))


@pytest.mark.parametrize(
    ("kind", "old", "has_ratio"), [("", 0.0098, False), ("capture", 0.5, True), ("tflite", 0.5, False)]
)
def test_the_timers_step_is_that_of_the_files_kind(compared, kind, old, has_ratio):
    save("old", side({"op": old}), kind=kind)
    assert compared(None, side({"op": 2})).table["ratio"].notna().item() == has_ratio


def test_unlike_machines_are_told_beside_the_verdict_and_a_new_build_is_no_warning(compared):
    old = {"host": "a", "CANN": "8.0", "AI Core clock": "1,800 MHz", "settings": "s", "input app": "1", "driver": "24"}
    new = {"host": "b", "CANN": "8.0", "AI Core clock": "800 of 1,800 MHz", "settings": "s", "input app": "2"}
    save("old", side({"busy": 10}), conditions=old, tag="monday")
    save("new", side({"busy": 22}), conditions=new, tag="friday")
    comparison = compared(None, None)
    assert wording.answer(comparison).startswith('"new.parquet" at "friday" against "old.parquet" at "monday": slower')
    assert 'differ in AI Core clock ("800 of 1,800 MHz" against "1,800 MHz"), host.' in wording.answer(comparison)
    (warning,) = wording.warnings(comparison)
    assert warning.endswith('MHz"; host from "a" to "b".')
    assert "Changed between them: the input `app`" in markdown.render(comparison)


def test_a_new_model_file_is_new_work_and_no_other_machine(compared):
    for name, time_us in (("old", 10), ("new", 22)):
        save(name, side({"builtin": time_us}), conditions={"settings": "s", "model net.tflite": name})
    comparison = compared(None, None)
    assert not list(wording.warnings(comparison))
    assert "Changed between them: the model `net.tflite`" in markdown.render(comparison)


def test_a_copied_run_in_saved_samples_is_no_repeat(compared):
    times = np.tile(np.linspace(10, 50, 25)[:, None], 3)
    comparison = compared(samples(times), samples(1.1 * times))
    assert set(comparison.table["verdict"]) == {"inconclusive"}
    assert "the baseline has 2 copied runs" in " ".join(wording.warnings(comparison))


def models():
    totals, parts = {}, {}
    for model, conv in (("net.float.tflite", 80), ("net.int8.tflite", 30)):
        for threads, factor in (("1 thread", 1), ("4 threads", 0.5)):
            setting = f"{model}, {threads}, XNNPACK"
            totals[setting] = (conv + 20) * factor
            parts |= {f"{setting} | conv, a | b": conv * factor, f"{setting} | dense": 20 * factor}
    return side(totals, parts)


def settings_compared(compared, old, new):
    sides = {
        "baseline": {"study": "old.parquet", "setting": old},
        "candidate": {"study": "old.parquet", "setting": new},
    }
    return compared(models(), None, **sides)


@pytest.mark.parametrize(
    ("old", "new", "totals", "conv"),
    [
        ("float", "int8", {"1 thread, XNNPACK": 0.5, "4 threads, XNNPACK": 0.5}, 30 / 80),
        ("1 thread", "4 threads", {"net.float.tflite, XNNPACK": 0.5, "net.int8.tflite, XNNPACK": 0.5}, 0.5),
        ("float, 1 thread", ["int8", "4 threads", "xnnpack"], {"latency": 0.25}, 15 / 80),
    ],
)
def test_two_models_or_settings_of_one_study_are_compared_by_layer(compared, old, new, totals, conv):
    table = settings_compared(compared, old, new).table.set_index("item")
    assert table.loc[table["level"] == "total", "ratio"].to_dict() == pytest.approx(totals)
    assert table.loc[f"{next(iter(totals))} | conv, a | b", "ratio"] == pytest.approx(conv)
    assert table["ratio"].notna().all()


@pytest.mark.parametrize(
    ("word", "message"),
    [("fp16", 'has no setting with "fp16". Its settings are made of "net.float'), ("net", "has several settings")],
)
def test_a_word_that_picks_no_one_setting_says_which_there_are(compared, word, message):
    assert settings_compared(compared, "float", word).candidate.fault.startswith(message)
