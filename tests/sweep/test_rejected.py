"""Who may win: checks, notes, repeats, impossible times, cut files and vendors' tables."""

import json

import numpy as np
import pandas as pd
import pytest

from opsweep.cli import main
from opsweep.problems import InputError
from opsweep.sweep.search.progress import Progress, Round
from opsweep.sweep.search.space import Space
from tests.support.sweeps import analysed, merged, prof, write, write_run


def saved(folder, header, *rows, end="\n"):
    return write(folder / "result.csv", "\n".join([header, *(",".join(map(str, row)) for row in rows)]) + end)


def ranked(folder, *table, **settings):
    return merged(saved(folder, *table), **settings)


def sifted(folder, *table, column="tile", end="\n"):
    """Of one table, before any merge: the values in this column that may win, and the rejected rows."""
    tables = analysed(saved(folder, *table, end=end)).tables
    return tables["tilings"][column].to_pylist(), tables["rejected"].to_pylist() if "rejected" in tables else []


def winners(result, column="tile"):
    return result.best[column].tolist()


def statuses(result):
    return result.rejected["status"].tolist()


@pytest.mark.parametrize(
    ("column", "good", "bad", "status"),
    [
        ("accuracy", "PASS", "FAIL", "wrong"),
        ("Result", "Compare success.", "Compare failed. Error count: 12", "wrong"),
        ("precision", "passed", "failed", "wrong"),
        ("whatever", "OK", "MISMATCH", "wrong"),
        ("精度", "通过", "不通过", "wrong"),
        ("verdict", "\x1b[32mPASS\x1b[0m", "\x1b[1;31mFAIL\x1b[0m", "wrong"),
        ("is_correct", "True", "False", "wrong"),
        ("passed", 1, 0, "wrong"),
        ("correctness", "1.0", "0.0", "wrong"),
        ("verified", "yes", "no", "wrong"),
        ("check", "Y", "N", "wrong"),
        ("accuracy_ok", "TRUE", "FALSE", "wrong"),
        ("valid", "true", "false", "invalid"),
        ("failed", "False", "True", "wrong"),
        ("errorCount", 0, 17, "wrong"),
        ("error", "", "out of shared memory", "wrong"),
        ("max_err", "1.5e-04", "nan", "wrong"),
        ("exit_code", 0, 139, "crashed"),
        ("status", 0, 507015, "wrong"),
        ("status", 1, 0, "wrong"),
        ("status", "ok", "TIMEOUT", "timed out"),
        ("status", "SUCCESS", "compile_error", "build failed"),
        ("status", "done", "something new", "wrong"),
        ("invalidity", "correct", "runtime", "invalid"),
        ("verify", "ok", "nan", "wrong"),
        ("pass/fail", "P", "F", "wrong"),
        ("matches_ref", "True", "False", "wrong"),
        ("precision", "True", "False", "wrong"),
        ("has_nan", 0, 1, "wrong"),
        ("accuracy", "99.98%", "12%", "wrong"),
        ("accuracy", 0.9997, "nan", "wrong"),
        ("status", 200, 500, "wrong"),
        ("status", "PASS (0 errors)", "FAIL (3 errors)", "wrong"),
        ("status", "PASS (max error 1e-4)", "FAIL (max error 0.3)", "wrong"),
        ("status", "nan", "failed", "wrong"),
        ("validation", "true", "false", "wrong"),
        ("error", "nan", "out of shared memory", "wrong"),
        ("note", "no errors", "verification failed", "wrong"),
    ],
)
def test_a_row_that_its_table_marks_as_failed_does_not_win(tmp_path, column, good, bad, status):
    kept, [row] = sifted(tmp_path, f"M,tile,Time(us),{column}", (8, 1, 10, good), (8, 2, 5, bad), (8, 3, 12, good))
    assert column in row.pop("reason")
    assert (kept, row) == (["1", "3"], {"M": "8", "tile": "2", "time_us": 5, "status": status})


def test_a_failed_row_goes_from_the_ranking_to_the_rejected(tmp_path):
    result = ranked(tmp_path, "M,tile,Time(us),accuracy", (8, 1, 10, "PASS"), (8, 2, 5, "FAIL"), (8, 3, 12, "PASS"))
    assert winners(result) == ["1"]
    assert result.rejected.to_numpy().tolist() == [["8", "2", 5, "wrong", 'its "accuracy" is "FAIL"']]
    assert list(result.timings.columns[:3]) == ["M", "tile", "time_us"]


def test_a_parameter_may_be_named_almost_like_a_column_of_the_rejected(tmp_path):
    result = ranked(tmp_path, "M,Reason,Time(us)", (8, "a", 10), (8, "b", 0), params=["Reason"])
    assert (winners(result, "Reason"), result.rejected["Reason"].tolist()) == (["a"], ["b"])


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("precision", ("fp32", "fp16")),
        ("bounds_check", (1, 0)),
        ("padding", ("same", "valid")),
        ("skip_k", ("true", "false")),
        ("passes", (1, 0)),
        ("algo", ("one_pass", "two_pass")),
        ("timeout_us", (10, 20)),
        ("eps", ("1e-05", "0.001")),
        ("split_ratio", (0.125, 0.375)),
        ("id", (1, 2)),
        ("power_of_two", ("true", "false")),
        ("diff_order", (2, 4)),
        ("repeat", (8, 16)),
        ("round", ("up", "down")),
        ("state", ("in_reg", "smem")),
        ("rc", (4, 8)),
        ("check", (1, 0)),
        ("mode", ("pass", "fuse")),
    ],
)
def test_a_parameter_that_only_looks_like_a_check_or_a_note_stays_one(tmp_path, column, values):
    table = (f"M,{column},Time(us)", (8, values[0], 10), (8, values[1], 5))
    assert sifted(tmp_path, *table, column=column) == (list(map(str, values)), [])


def test_a_tiling_that_failed_in_one_run_is_out_in_all_but_a_missing_time_is_not_held_against_it(tmp_path):
    header = "M,tile,Time(us),check\n"
    one = write(tmp_path / "a.csv", header + "8,1,5,PASS\n8,2,6,PASS\n8,3,9,PASS\n")
    other = write(tmp_path / "b.csv", header + "8,1,5.1,FAIL\n8,2,,PASS\n8,3,9.1,PASS\n")
    result = merged(one, other)
    assert (winners(result), result.rejected["tile"].tolist()) == (["2"], ["1"])
    assert not result.samples["item"].astype(str).str.contains("tile=1").any()


def test_a_check_stays_one_where_most_rows_fail_or_a_failed_tiling_was_tried_again(tmp_path):
    rows = [(1, 5, 0), (2, 6, 0), (3, 7, 0), (4, 10, 1), (1, 5.1, 1)]
    assert winners(ranked(tmp_path, "tile,Time(us),verify", *rows)) == ["4"]


def test_a_failure_in_place_of_the_time_is_its_reason(tmp_path):
    result = ranked(
        tmp_path, "tile,time_ms", (1, "CompilationFailedConfig"), (2, "RuntimeFailedConfig"), (3, 1e20), (4, 2)
    )
    assert (winners(result), statuses(result)) == (["4"], ["build failed", "crashed", "invalid"])


def test_a_captures_tiling_file_may_mark_rows_and_opsweep_average_keeps_them_with_a_warning(tmp_path, capsys):
    write_run(tmp_path, [10, 5])
    write(next(tmp_path.glob("tilingData*")), "M,tile,Time(us),accuracy\n8,1,,PASS\n8,2,,FAIL\n")
    assert winners(merged(tmp_path)) == ["1"]
    assert main(["average", str(tmp_path), "--json"]) == 0
    [study] = json.loads(capsys.readouterr().out)["studies"]
    assert (study["facts"]["tilings"], "1 row should not win" in str(study["problems"])) == (2, True)
    assert (tmp_path / "result.csv").read_text().endswith("8,2,5,FAIL\n")


@pytest.mark.parametrize("note", ["max_err", "TFLOPS", "l2_hit", "compile_time(s)", "counter"])
def test_a_measurement_is_a_note_so_runs_still_join(tmp_path, note):
    for run in range(3):
        values = np.random.default_rng(run).random(30).round(5) if note != "counter" else np.arange(30) * 7 + run
        rows = "".join(f"{8 + row // 10},{row % 10},{10 + row + run},{value}\n" for row, value in enumerate(values))
        write(tmp_path / f"{run}.csv", f"M,tile,Time(us),{note}\n{rows}")
    result = merged(*sorted(tmp_path.glob("*.csv")))
    assert result.timings["runs"].tolist() == [3] * 30
    assert (note in result.result, note in result.timings) == (True, False)


def test_params_and_time_settle_what_a_header_leaves_open(tmp_path):
    table = ("M,seed,colour,cold(us) time,latency", (8, 1, "red", 1, 3), (8, 2, "blue", 2, 2))
    result = ranked(tmp_path, *table, params=["Seed"], time="latency (ms)")
    assert result.best.iloc[0, :3].to_dict() == {"M": "8", "seed": "2", "time_us": 2000}
    assert "taken to be in microseconds" in ranked(tmp_path, *table, time="latency").ledger.problems[0].message
    with pytest.raises(InputError, match='"params" names "tile"'):
        ranked(tmp_path, *table, params=["tile"], time="latency")
    with pytest.raises(InputError, match=r'found copy_time_us, mma_time_us\. Name it with "time"'):
        ranked(tmp_path, "M,N,copy_time_us,mma_time_us", (8, 8, 1, 2))


@pytest.mark.parametrize("interleaved", [False, True])
def test_repeated_rows_give_an_interval_and_one_bad_repeat_condemns_its_tiling(tmp_path, interleaved):
    times = {1: [10, 10.2, 9.9, 30, 10.1], 2: [20, 20.3, 19.8, 20.1, 19.9], 3: [5, 5, 5, 5, 5]}
    rows = [(tile, rep, us, (tile, rep) != (3, 2)) for tile, own in times.items() for rep, us in enumerate(own)]
    result = ranked(tmp_path, "tile,iteration,time_us,ok", *sorted(rows, key=lambda row: row[interleaved]))
    assert result.timings[["time_us", "runs"]].to_numpy().tolist() == [[10.1, 1], [20, 1]]
    assert (result.timings["low_us"] < result.timings["time_us"]).all()
    assert statuses(result) == ["wrong"]


def test_one_impossible_repeat_of_two_does_not_halve_a_tilings_time(tmp_path):
    rows = [(1, 1400), (1, 2.5), (2, 1000), (2, 1010), (3, 1100), (3, 1110), (4, 1200), (4, 1210)]
    assert winners(ranked(tmp_path, "tile,Time(us)", *rows)) == ["2"]


def gemm(*shapes):
    return [(size, size, size, tile, us) for size, times in shapes for tile, us in enumerate(times)]


@pytest.mark.parametrize(
    ("shapes", "won", "rejected"),
    [
        ([(4096, [2.5])], [], 1),
        ([(4096, [2.5, 2.6, 2.4, 1400])], ["3"], 3),
        ([(1024, [40, 2.5, 30, 35])], ["2"], 1),
        ([(4096, [1500, 2.5, 1400, 1600]), (512, [9, 2.5, 8, 10])], ["2", "2"], 2),
        ([(4096, [1500, 2.5, 1400, 1600]), (512, [9, 7.5, 8, 10])], ["2", "1"], 1),
        ([(4096, [4000, 500, 4100, 4200])], ["1"], 0),
        ([(1024, [30, 31, 32, 9000])], ["0"], 0),
        ([(1024, [30, 400, 3000, 9000, 20000])], ["0"], 0),
        ([(1024, [30, 400, 410, 420]), (4096, [1500, 1400, 1600])], ["0", "1"], 0),
    ],
    ids=[
        "beyond any chip", "most are", "beside its fellows", "as idle for a small shape", "but working there",
        "truly 8 times as fast", "one is very slow", "all lie far apart", "a rate that other shapes reach",
    ],
)  # fmt: skip
def test_an_impossible_time_does_not_win_and_a_very_good_one_does(tmp_path, shapes, won, rejected):
    result = ranked(tmp_path, "M,K,N,tile,Time(us)", *gemm(*shapes))
    assert (winners(result) if won else [], statuses(result)) == (won, ["too fast"] * rejected)
    assert any("impossible time" in problem.message for problem in result.ledger.problems) == bool(rejected)


@pytest.mark.parametrize(("fellows", "fastest", "won"), [(3, 20, "0"), (7, 30, "0"), (3, 5, "1"), (40, 80, "1")])
def test_without_the_shapes_work_it_takes_a_wider_gap_among_fewer_tilings(tmp_path, fellows, fastest, won):
    assert winners(ranked(tmp_path, "tile,Time(us)", *enumerate([fastest, *range(1000, 1000 + fellows)]))) == [won]


def test_a_result_that_opsweep_checked_may_be_any_times_as_fast_as_its_fellows(tmp_path):
    rows = [(tile, us, "checked", "") for tile, us in enumerate([900, 2, 950, 990])]
    assert winners(ranked(tmp_path, "tile,Time(us),status,reason", *rows)) == ["1"]
    assert winners(ranked(tmp_path, "tile,Time(us)", *(row[:2] for row in rows))) == ["0"]


@pytest.mark.parametrize(("checked", "leader"), [(False, 1), (True, 0)])
def test_a_search_does_not_follow_a_time_that_the_merge_will_reject(checked, leader):
    progress, time_us = Progress(Space(pd.DataFrame({"tile": range(30)}))), np.array([5.0, *range(100, 129)])
    for own in np.arange(30).reshape(3, 10):
        progress.record(
            Round("random", own, measured=own, time_us=time_us[own], fastest_us=time_us[own], checked=checked)
        )
    assert progress.log_time.argmin() == leader


@pytest.mark.parametrize(("types", "won"), [("FLOAT16;FLOAT16", "1"), ("INT8;INT8", "2")])
def test_a_captured_time_is_held_against_its_chips_peak(tmp_path, types, won):
    """20 cores at 1,800 MHz do 295 TFLOPS, so this matmul takes at least 466 us, or half of that with 8 bits."""
    write_run(tmp_path, [600, 300])
    write(next(tmp_path.glob("tilingData*")), "M,K,N,tile,Time(us)\n4096,4096,4096,1,\n4096,4096,4096,2,\n")
    table = next(tmp_path.rglob("op_summary*"))
    write(table, table.read_text().replace("Block Dim", "Input Data Types").replace(",20\n", f",{types}\n"))
    write(prof(tmp_path, 0) / "device_0/info.json.0", '{"DeviceInfo": [{"ai_core_num": 20, "aic_frequency": "1800"}]}')
    assert winners(merged(tmp_path)) == [won]
    assert winners(merged(tmp_path, peak_tflops=250.0)) == ["1"]


@pytest.mark.parametrize(
    ("above", "last", "cut"),
    [
        ("1868.581", "166", True),
        ("1868.581", "1664.", False),
        ("1868.581", "1664.024", False),
        ("9.567", "9.5", True),
        ("1868", "166", True),
        ("1868", "1664", False),
        ("1.868e+01", "1.66", True),
        ("1.868e+01", "1.664e+0", True),
        ("1.868e+01", "1.664e+01", False),
    ],
)
def test_a_last_time_that_may_be_cut_short_does_not_win(tmp_path, above, last, cut):
    table = ("tile,Time(us)", (1, above), (2, last))
    assert sifted(tmp_path, *table, end="")[0] == (["1"] if cut else ["1", "2"])
    assert sifted(tmp_path, *table)[0] == ["1", "2"]


@pytest.mark.parametrize(
    ("column", "whole", "stump"), [("tile_n", "256", "25"), ("check", "PASS", "F"), ("check", "PASS", "")]
)
def test_nor_does_a_row_whose_other_last_cell_may_be(tmp_path, column, whole, stump):
    assert sifted(tmp_path, f"tile,Time(us),{column}", (1, 10, whole), (2, 5, stump), end="")[0] == ["1"]


def test_a_run_that_was_cut_short_is_warned_of_and_its_samples_are_not_whole(tmp_path):
    result = merged(saved(tmp_path, "tile,Time(us)", (1, "1868.581"), (2, "166"), end=""))
    assert (winners(result), result.samples["whole"].any()) == (["1"], False)
    assert any("had no whole row" in problem.message for problem in result.ledger.problems)


def test_mstuners_table_has_its_types_in_the_shape_and_its_tiling_in_the_description(tmp_path):
    header = "case_id,task_duration(us),device_id,operation,description,m,n,k,A,B,C,group_count"
    cases = [(19.38, "32x128", "row", ""), (12.74, "64x128", "row", ""), (0, "256x256", "row", "")]
    cases += [(30.1, "32x128", "column", ""), (50.2, "grouped_32x128", "row", 128)]
    rows = [
        (case, us, 7, "Gemm", f"catlass_gemm_{tile}", 256, 512, 1024, "fp16:row", f"fp16:{layout}", "fp16:row", groups)
        for case, (us, tile, layout, groups) in enumerate(cases, 1)
    ]
    result = ranked(tmp_path, header, *rows)
    assert winners(result, "description") == [f"catlass_gemm_{tile}" for tile in ("64x128", "32x128", "grouped_32x128")]
    assert statuses(result) == ["invalid"]
    assert not {"case_id", "device_id"} & set(result.timings)


def test_a_vendors_table_gives_its_total_time_whatever_its_other_headings(tmp_path):
    text = "m,k,n,TotalTime(us),MatmulTime(us),掩盖度,掩盖率\n" + "".join(
        f"{m},64,32,{m}.5,3.25,0.8{m}17,0.7{m}93\n" for m in (10, 20, 30)
    )
    (tmp_path / "lib.csv").write_bytes(text.encode("gbk"))
    best = merged(tmp_path).best
    assert best.iloc[:, :4].to_dict("list") == {
        "M": ["10", "20", "30"], "K": ["64"] * 3, "N": ["32"] * 3, "time_us": [10.5, 20.5, 30.5]
    }  # fmt: skip


def test_the_vendors_real_tables_give_their_published_ratio(reference):
    one, other = (
        merged(reference / f"corpus/tuning/{name}_per_channel_8p_A2.csv").best for name in ("catccos", "lcoc")
    )
    both = one.merge(other, on=["M", "K", "N"])
    assert (len(both), np.exp(np.log(both["time_us_x"] / both["time_us_y"]).mean()).round(3)) == (139, 0.897)
