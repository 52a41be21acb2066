"""Which part is to blame, and what else may be."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from opsweep.samples import Samples, write_samples
from tests.evidence.simulate import judged, samples, side


def said(compared):
    return compared.section.answer


def save(name, frame, **notes):
    write_samples(Samples(pa.Table.from_pandas(frame, preserve_index=False), **notes), f"{name}.parquet")


@pytest.mark.parametrize(("old", "new", "state"), [({}, 970, "new, "), ({"big": 500}, [490, 1470, 4410], "")])
def test_the_op_that_added_most_time_is_named_and_comes_first_whatever_its_verdict(compared, old, new, state):
    small = [f"small{n}" for n in range(20)]
    comparison = compared(
        side({"busy": 1000}, dict.fromkeys(small, 3) | old),
        side({"busy": 2000}, dict.fromkeys(small, 4.5) | {"big": new}),
    )
    first = comparison.found.table.iloc[1]
    assert (first["item"], first["added"]) == ("big", pytest.approx(970))
    assert first["verdict"] != "slower"
    assert f"To blame is `big` ({state}+970.0 µs)." in said(comparison)


def test_only_the_totals_own_parts_are_blamed(compared):
    old = side({"a": 10, "b": 1000}, {"a | conv": 6, "a | pool": 4, "b | conv": 700, "b | pool": 300})
    new = side({"a": 15, "b": 1100}, {"a | conv": 6, "a | pool": 9, "b | conv": 800, "b | pool": 300})
    assert "To blame is `pool` (+5.000 µs)" in said(compared(old, new))


def test_a_shape_is_explained_by_its_best_tiling_and_not_by_its_worst(compared):
    old = side({"M=1": 10}, {"M=1 | m0=16": 10, "M=1 | m0=32": 12, "M=1 | m0=64": 100})
    new = side({"M=1": 12}, {"M=1 | m0=16": 15, "M=1 | m0=32": 12, "M=1 | m0=64": 200})
    assert "Its best tiling was `m0=16`, now `m0=32`." in said(compared(old, new))


def test_with_one_run_a_side_parts_go_by_time(compared):
    old = side({"busy": [100]}, {"tiny": [1], "gain": [50], "loss": [49]})
    comparison = compared(old, side({"busy": [110]}, {"tiny": [5], "gain": [40], "loss": [65], "x": [2]}))
    assert comparison.found.table["added"].tolist() == pytest.approx([10, 16, -10, 4, 2])
    assert "| `x` |  | 2.000 µs | new | +2.000 µs |" in comparison.text()


def test_time_that_only_moved_to_another_part_is_told_with_where_it_came_from(compared):
    old, new = side({"busy": 100}, {"send": 90, "reduce": 10}), side({"busy": 110}, {"reduce": 110})
    assert "But `send` (gone, -90.00 µs) went the other way." in said(compared(old, new))


def test_the_innermost_module_that_has_most_of_the_change_is_blamed_too(compared):
    def model(conv_us):
        modules = {"net": (60 + conv_us, ""), "block": (20 + conv_us, "net"), "conv": (conv_us, "block")}
        rows = [
            side({name: us}, level="module", parent=parent, note="net.py:7") for name, (us, parent) in modules.items()
        ]
        return pd.concat([side({"step": 60 + conv_us}), side({"Conv2D": conv_us}, level="type"), *rows])

    comparison = compared(model(40), model(70))
    assert comparison.found.gate.blame == ("Conv2D", "conv")
    assert "`Conv2D` (+30.00 µs), in the module `conv` (+30.00 µs, at `net.py:7`)" in said(comparison)


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [(0.0098, 1.69, "slower"), (1.69, 0.0098, "faster"), (0.0098, 0.5, "same"), (0.9, 1.2, "inconclusive")],
)
def test_a_time_below_the_timers_step_gets_no_ratio(old, new, verdict):
    (row,) = judged(side({"op": old}), side({"op": new}), 0.03, timer_step_us=1).itertuples()
    assert np.isnan([row.ratio, row.low, row.high]).all()
    assert (row.verdict, row.added) == (verdict, pytest.approx(new - old))


@pytest.mark.parametrize(
    ("kind", "old", "has_ratio"), [("", 0.0098, False), ("capture", 0.5, True), ("tflite", 0.5, False)]
)
def test_the_timers_step_is_that_of_the_files_kind(compared, kind, old, has_ratio):
    save("old", side({"op": old}), kind=kind)
    assert compared(None, side({"op": 2})).found.table["ratio"].notna().item() == has_ratio


def test_whatever_else_changed_is_told_beside_the_verdict(compared):
    old = {"host": "a", "CANN": "8.0", "settings": "s", "input app": "1", "driver": "24"}
    save("old", side({"busy": 10}), conditions=old, tag="monday")
    save(
        "new", side({"busy": 22}), conditions={"host": "b", "CANN": "8.0", "settings": "s", "input app": "2"}, tag="fri"
    )
    assert said(compared(None, None)).endswith(
        "This compares `new.parquet` at `fri` (3 runs) with `old.parquet` at `monday` (3 runs). "
        "Also changed: host from `a` to `b`; the input `app`."
    )


def test_a_copied_run_in_saved_samples_is_no_repeat(compared):
    times = np.tile(np.linspace(10, 50, 25)[:, None], 3)
    comparison = compared(samples(times), samples(1.1 * times))
    assert set(comparison.found.table["verdict"]) == {"inconclusive"}
    assert "the baseline has 2 copied runs" in comparison.text()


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
    table = settings_compared(compared, old, new).found.table.set_index("item")
    assert table.loc[table["level"] == "total", "ratio"].to_dict() == pytest.approx(totals)
    assert table.loc[f"{next(iter(totals))} | conv, a | b", "ratio"] == pytest.approx(conv)
    assert table["ratio"].notna().all()


@pytest.mark.parametrize(
    ("word", "message"),
    [("fp16", 'has no setting with "fp16". Its settings are made of "net.float'), ("net", "has several settings")],
)
def test_a_word_that_picks_no_one_setting_says_which_there_are(compared, word, message):
    assert settings_compared(compared, "float", word).found.sides[1].fault.startswith(message)
