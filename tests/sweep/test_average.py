"""`opsweep average` on every kind of input on which slicing rows by position goes wrong."""

import random
import shutil

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opsweep.cli import main
from opsweep.problems import InputError
from opsweep.sweep.locate import Locator
from opsweep.sweep.protocol import Protocol
from opsweep.sweep.run.average import average_run
from tests.support.sweeps import (
    KERNEL,
    launches,
    op_text,
    prof,
    tiling_text,
    write,
    write_capture,
    write_run,
    write_tiling,
)

LATER = {"started": "20260102090000", "exported": "20260102090100"}


@pytest.fixture
def run(tmp_path):
    return tmp_path / "output/msprof/start_line0_run_rows1"


@pytest.fixture
def shared(tmp_path):
    return tmp_path / "output/tiling"


def times(run, *flags):
    assert main(["average", str(run), *flags]) == 0
    return pd.read_csv(run / "result.csv")["Time(us)"].tolist()


@pytest.fixture
def refusal(capsys):
    def refuse(run, *flags):
        assert main(["average", str(run), *flags]) == 1
        assert not (run / "result.csv").exists()
        return capsys.readouterr().err

    return refuse


def test_result_is_the_tiling_file_with_the_mean_over_cycles_and_devices(run):
    write_run(run, [(9, 10, 14), 20], [30, 40])
    main(["average", str(run)])
    assert (run / "result.csv").read_text() == (
        "Op,M,K,N,Transpose A,Transpose B,M0,commTileM,Time(us)\n"
        "MatmulAllReduce,256,64,32,0,0,128,2,20.5\n"
        "MatmulAllReduce,256,64,32,0,0,128,4,30\n"
    )


def test_the_old_scripts_variables_are_honoured(run, monkeypatch):
    write_tiling(run, (256, 0, 2))
    write_capture(run, 0, launches([10, 20], warmup=2, cycles=5))
    monkeypatch.setenv("WARM_UP_TIMES", "2")
    monkeypatch.setenv("PERF_TEST_CYCLE_TIMES", "5")
    assert times(run) == [10, 20]


def test_a_bad_variable_is_named(run, refusal, monkeypatch):
    monkeypatch.setenv("PERF_TEST_CYCLE_TIMES", "0")
    assert "PERF_TEST_CYCLE_TIMES" in refusal(write_run(run, [10]))


def test_a_foreign_kernel_is_named_and_can_be_filtered(run, refusal):
    write_tiling(run, (256, 0, 2))
    write_capture(run, 0, [("ShmemBarrier", 5), *launches([10, 20])])
    message = refusal(run)
    assert "device 0: 17 launches, expected 16 (10 warm-ups + 2 tilings x 3)" in message
    assert '1 is ShmemBarrier; set "kernel"' in message
    assert "matches none" in refusal(run, "--kernel", "Gather")
    assert times(run, "--kernel", "^Matmul") == [10, 20]


@pytest.mark.parametrize("kept", [18, 16], ids=["one row lost", "truncated"])
def test_missing_rows_are_refused(run, refusal, kept):
    write_tiling(run, (256, 0, 3))
    write_capture(run, 0, launches([30, 20, 10])[:kept])
    assert f"{kept} launches, expected 19" in refusal(run)


def test_a_file_cut_off_inside_a_duration_is_refused(run, refusal):
    write_tiling(run, (256, 0, 1))
    table = write_capture(run, 0, launches([1234]))
    table.write_text(table.read_text().rpartition("34,")[0])
    assert "the last line has 6 cells" in refusal(run)


def test_a_lost_launch_is_caught_when_a_foreign_one_makes_up_the_count(run, refusal):
    write_tiling(run, (256, 0, 2))
    write_capture(run, 0, [("ShmemBarrier", 5), *launches([10, 20])[:-1]])
    assert "ShmemBarrier and MatmulAllReduce" in refusal(run)


def test_a_shift_is_caught_when_the_count_and_the_names_fit(run, refusal):
    true = random.Random(1).sample(range(100, 400), 40)
    write_tiling(run, (256, 0, 40))
    write_capture(run, 0, launches(true, warmup=11)[:-1])
    assert "shifted" in refusal(run)


def test_tilings_may_be_different_kernels(run):
    write_tiling(run, (256, 0, 2))
    write_capture(run, 0, [("small", 900)] * 10 + [("small", 10)] * 3 + [("large", 20)] * 3)
    assert times(run) == [10, 20]


@pytest.mark.parametrize("second", [(256, 1, 1), (256, 0, 1)], ids=["another transpose", "the same shape again"])
def test_each_line_of_the_shape_list_has_its_own_warm_up(run, second):
    write_tiling(run, (256, 0, 1), second)
    write_capture(run, 0, launches([10], [20]))
    assert times(run) == [10, 20]


def test_another_warm_up_count_is_suggested(run, refusal):
    write_tiling(run, (256, 0, 2))
    write_capture(run, 0, launches([10, 20], warmup=12))
    assert '"warmup: 12"' in refusal(run)


def test_a_rank_without_a_csv_is_named(run, refusal):
    (prof(write_run(run, [10]), 1) / "device_1").mkdir(parents=True)
    assert f"{prof(run, 1)}: this rank has no op_summary" in refusal(run)


def test_ranks_catches_a_rank_that_left_nothing(run, refusal):
    assert '1 device (device 0), but "ranks" is 2' in refusal(write_run(run, [10]), "--ranks", "2")


def test_a_re_export_counts_once(run):
    write_capture(write_run(run, [10], [30]), 0, launches([10]), exported="20260301080000")
    assert times(run) == [20]


def test_a_stale_capture_with_its_own_tiling_file_is_refused(run, shared, refusal):
    write_tiling(shared, (256, 0, 2))
    write_capture(run, 0, launches([50, 5]))
    write_tiling(shared, (256, 0, 2), stamp="20260102090003")
    write_capture(run, 0, launches([10, 20]), **LATER)
    assert "pair with different tiling files" in refusal(run)


@pytest.mark.parametrize(("device", "stale"), [(0, [50, 5]), (1, [50, 5]), (1, [30, 60])])
def test_a_stale_capture_without_a_tiling_file_is_refused(run, refusal, device, stale):
    write_run(run, [10, 20])
    write_capture(run, device, launches(stale), **LATER)
    assert "stale PROF folder" in refusal(run)


def test_a_device_captured_on_another_day_with_like_times_gets_a_warning(run, capsys):
    write_capture(write_run(run, [100, 110]), 1, launches([110, 100]), **LATER)
    assert times(run) == [105, 105]
    assert "device 1 was not taken together with that of device 0" in capsys.readouterr().err


def test_one_device_id_on_two_hosts_is_two_ranks(run):
    write_tiling(run, (256, 0, 2))
    for host, own in {"node1": [10, 16], "node2": [18, 16]}.items():
        write_capture(run / host, 0, launches(own))
        write(prof(run / host, 0) / "device_0/info.json.0", f'{{"hostname": "{host}"}}')
    averaged = average_run(Locator().locate(str(run)), Protocol(ranks=2))
    assert (averaged.times["time_us"].tolist(), averaged.problems) == ([18, 16], ())


def test_a_device_of_the_old_layout_without_its_table_is_named(run, refusal):
    write_tiling(run, (256, 0, 1))
    write(prof(run, 0) / "device_0/summary/op_summary_0_1_1.csv", op_text({0: launches([10])}))
    (prof(run, 0) / "device_1/data").mkdir(parents=True)
    assert "device_1: this rank has no op_summary" in refusal(run)


def test_a_link_to_a_capture_that_is_gone_is_named(run, refusal):
    prof(write_run(run, [10]), 1).symlink_to("nowhere")
    assert "this rank has no op_summary" in refusal(run)


def test_a_run_may_be_named_like_a_capture(tmp_path):
    assert times(write_run(tmp_path / "JOB4711", [10], [30])) == [20]


def test_the_old_scripts_tiling_folder_is_the_last_resort(tmp_path, shared, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tiling(shared, (256, 0, 1))
    write_capture(tmp_path / "a/b/c", 0, launches([10]))
    assert times(tmp_path / "a/b/c") == [10]


def test_a_shape_without_the_transposes_still_skips_each_warm_up(run):
    write_tiling(run, (256, 0, 1), (256, 1, 1))
    write_capture(run, 0, launches([10], [20]))
    averaged = average_run(Locator().locate(str(run)), Protocol(shape=("Op", "M", "K", "N")))
    assert averaged.result["Time(us)"].tolist() == [10, 20]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("M,tile,Time(us)\n64,8,\n64,1", "line 3 has 2 cells"), ("M,tile\n64,8\n,total\n", 'data row 2 has no "M"')],
)
def test_a_cut_or_stray_row_of_the_tiling_file_is_named(run, refusal, text, cause):
    write(next(write_run(run, [10, 20]).glob("tilingData*")), text)
    assert cause in refusal(run)


@pytest.mark.parametrize(
    ("text", "cells"),
    [("M;v\n1.000;1\n1.000;2\n", ["1000,1,10", "1000,2,20"]), ("M,v\n8,1.1\n8,1.10\n", ["8,1.1,10", "8,1.10,20"])],
)
def test_tiling_cells_keep_their_meaning(run, text, cells):
    write(next(write_run(run, [10, 20]).glob("tilingData*")), text)
    times(run)
    assert (run / "result.csv").read_text().splitlines()[1:] == cells


def test_whole_captures_of_one_device_are_repeats_with_a_warning(run, capsys):
    write_capture(write_run(run, [10, 20], [31, 41]), 0, launches([12, 22]), **LATER)
    assert times(run) == [21, 31]
    assert "device 0 has 2) were pooled as repeats" in capsys.readouterr().err


def test_slices_are_one_table_in_numeric_order(run):
    true = list(range(10, 100, 10))
    rows = launches(true)
    write_tiling(run, (256, 0, 9))
    for number, first in enumerate(range(0, len(rows), 3)):
        name = f"mindstudio_profiler_output/op_summary_slice_{number}_20260101120100.csv"
        write(prof(run, 0) / name, op_text({0: rows[first : first + 3]}, first))
    assert times(run) == true


def test_devices_that_share_a_file_are_told_apart_and_sorted(run):
    write_tiling(run, (256, 0, 2))
    header, *rows = op_text({0: launches([10, 40]), 1: launches([30, 60])}).splitlines()
    random.Random(2).shuffle(rows)
    write(run / "op_summary.csv", "\n".join([header, *rows]))
    assert times(run) == [20, 50]


def test_a_shared_tiling_folder_is_paired_by_time_stamp(run, shared):
    write_capture(run, 0, launches([10, 20]))
    write_capture(run, 0, launches([10, 20]), exported="20260301080000")
    write_tiling(shared, (128, 0, 2), stamp="20260101115900")
    write_tiling(shared, (256, 0, 2))
    write_tiling(shared, (512, 0, 1), stamp="20260101120200")
    assert times(run) == [10, 20]
    assert pd.read_csv(run / "result.csv")["M"].tolist() == [256, 256]


def test_two_tiling_files_within_a_capture_are_refused_until_one_is_named(run, shared, refusal):
    write_capture(run, 0, launches([10, 20]))
    right = write_tiling(shared, (256, 0, 2))
    write_tiling(shared, (512, 0, 2), stamp="20260101120010")
    assert "2 tiling files" in refusal(run)
    assert times(run, "--tiling", str(right)) == [10, 20]


def test_a_lone_shared_tiling_file_of_another_date_gets_a_warning(run, shared, capsys):
    write_capture(run, 0, launches([10, 20]))
    write_tiling(shared, (256, 0, 2), stamp="20260505120000")
    times(run)
    assert "may be another batch's" in capsys.readouterr().err


def test_durations_that_are_not_available_are_refused(run, refusal):
    assert "2 of the timed launches have a duration that is N/A" in refusal(write_run(run, [(7, "N/A", "N/A")]))


@pytest.mark.parametrize("column", ["Task Start Time(us)", "Task Start Time"])
def test_start_times_rounded_by_a_spreadsheet_are_named(run, refusal, column):
    table = write_capture(write_run(run, [10]), 0, launches([10]))
    pd.read_csv(table).drop(columns="Task Start Time(us)").assign(**{column: "1.76E+15"}).to_csv(table, index=False)
    assert "a spreadsheet has rounded" in refusal(run)


def test_a_tiling_file_saved_by_a_spreadsheet_gives_the_same_result(run):
    times(write_run(run, [10, 20], m=1024))
    clean = (run / "result.csv").read_bytes()
    saved = (
        tiling_text((1024, 0, 2)).lower().replace(",", ";").replace("1024", "1024,00").replace(KERNEL.lower(), KERNEL)
    )
    next(run.glob("tilingData*")).write_bytes(f"Sweep 7\n\n{saved};;;;;;;;\n".replace("\n", "\r\n").encode("utf-8-sig"))
    times(run)
    assert (run / "result.csv").read_bytes() == clean


@st.composite
def sweeps(draw):
    """The protocol, and for each shape, tiling, device and cycle a time in eighths of a microsecond."""
    warmup, cycles, devices = draw(st.integers(0, 4)), draw(st.integers(1, 4)), draw(st.integers(1, 3))
    per_device = st.tuples(*[st.integers(1, 80_000).map(lambda eighths: eighths / 8)] * cycles)
    tiling = st.tuples(*[per_device] * devices)
    return Protocol(warmup, cycles), draw(st.lists(st.lists(tiling, min_size=1, max_size=4), min_size=1, max_size=3))


def write_sweep(run, protocol, shapes):
    shutil.rmtree(run, ignore_errors=True)
    write_tiling(run, *[(64, number % 2, len(shape)) for number, shape in enumerate(shapes)])
    devices = [
        launches(*[[tiling[device] for tiling in shape] for shape in shapes], warmup=protocol.warmup)
        for device in range(len(shapes[0][0]))
    ]
    for device, rows in enumerate(devices):
        write_capture(run, device, rows)
    return devices


@given(sweeps())
def test_any_valid_sweep_reads_back_to_its_true_means(run, sweep):
    protocol, shapes = sweep
    write_sweep(run, protocol, shapes)
    true = [sum(map(sum, tiling)) / sum(map(len, tiling)) for shape in shapes for tiling in shape]
    assert average_run(Locator().locate(str(run)), protocol).result["Time(us)"].tolist() == pytest.approx(true)


@given(sweeps(), st.data(), st.sampled_from([None, KERNEL, "Foreign"]))
def test_any_lost_or_added_launch_is_caught(run, sweep, data, added):
    protocol, shapes = sweep
    devices = write_sweep(run, protocol, shapes)
    device = data.draw(st.integers(0, len(devices) - 1))
    rows = devices[device]
    place = data.draw(st.integers(0, len(rows) - 1))
    rows[place : place + 1] = [(added, 5), rows[place]] if added else []
    write_capture(run, device, rows)
    with pytest.raises(InputError, match=r"launch.*, expected"):
        average_run(Locator().locate(str(run)), protocol)
