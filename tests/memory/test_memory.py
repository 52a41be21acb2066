import sqlite3
from contextlib import closing

import pandas as pd
import pytest

from opsweep.memory.summarise import add_memory
from opsweep.msprof.locate import locate_captures
from opsweep.runs.analysis import Analysis
from opsweep.runs.outcome import RunOutcome
from tests.msprof.files import EXPORTED, PROF, launch, memory_database, npu_mem, op_table, stamp, write

DATABASE = f"{PROF}/device_3/sqlite/npu_mem.db"


@pytest.mark.parametrize(("unit", "kb"), [("KB", 1), ("MB", 1024)])
def test_peaks_and_means_are_per_device_and_event(tmp_path, results, unit, kb):
    samples = [(0, "APP", 0, 10), (0, "Device", 0, 90), (0, "APP", 20, 30), (0, "Device", 20, 70), (1, "APP", 0, 5)]
    npu_mem(tmp_path / "npu_mem.csv", samples, unit)
    assert results().peaks("device", "event", "peak_kb", "mean_kb", "peak_at_us") == [
        ("0", "APP", 30 * kb, 20 * kb, "1750000000123476.789"),
        ("0", "Device", 90 * kb, 80 * kb, "1750000000123456.789"),
        ("1", "APP", 5 * kb, 5 * kb, "1750000000123456.789"),
    ]


def test_components_stay_apart_from_events_and_skip_the_sentinel(tmp_path, results):
    npu_mem(tmp_path / "npu_mem.csv", [(2, "APP", 0, 7)])
    rows = [f"{name},{stamp(at)},{mb},NPU:2" for name, at, mb in [("APP", 0, 1.5), ("APP", 9, -1), ("HCCL", 0, -1)]]
    write(tmp_path / "npu_module_mem.csv", "\n".join(["Component,Timestamp(us),Total Reserved(MB),Device", *rows]))
    assert results().peaks("device", "source", "event", "peak_kb", "mean_kb") == [
        ("2", "npu_mem", "APP", 7, 7),
        ("2", "npu_module_mem", "APP", 1536, 1536),
    ]


def test_msprofs_own_table_is_written_back_byte_for_byte(tmp_path, results):
    source = npu_mem(tmp_path / "npu_mem.csv", [(d, "Device", at, 46_000_001.5) for d in (0, 1) for at in (0.211, 20)])
    assert results().exported == source.read_text()


def test_the_table_is_built_from_the_database_which_stays_untouched(tmp_path, results):
    rows = [("0", 1024, 2560, 1750000000000000050, 3584), ("1", 0, 8192, 1750000000020000001, 8192), ("7", 0, 0, 5, 0)]
    database = memory_database(tmp_path / "odd ?#% name" / DATABASE, rows)
    before = database.read_bytes()
    assert results().exported == (
        "Device_id,event,ddr(KB),hbm(KB),memory(KB),timestamp(us)\n"
        "3,APP,1.0,2.5,3.5,1750000000000000.050\t\n"
        "3,Device,0.0,8.0,8.0,1750000000020000.001\t\n"
        "3,Unknown,0.0,0.0,0.0,0.005\t\n"
    )
    assert [(path, path.read_bytes()) for path in database.parent.iterdir()] == [(database, before)]


def test_rows_that_are_still_in_the_databases_log_are_read(tmp_path, results):
    with closing(sqlite3.connect(memory_database(tmp_path / DATABASE, [("0", 0, 1024, 1, 1024)]))) as writer:
        writer.execute("INSERT INTO NpuMem VALUES ('0', 0, 4096, 2, 4096)")
        writer.commit()
        assert results().peaks("peak_kb") == [(4,)]


def test_a_database_counts_only_where_its_device_was_not_exported(tmp_path, results):
    npu_mem(tmp_path / PROF / EXPORTED / "npu_mem.csv", [(3, "APP", 0, 10)])
    for device in (3, 4):
        memory_database(tmp_path / PROF / f"device_{device}/sqlite/npu_mem.db", [("0", 0, 0, 1, 99 * 1024)])
    assert results().peaks("device", "peak_kb") == [("3", 10), ("4", 99)]


def test_a_database_without_the_table_means_that_nothing_was_collected(tmp_path, results):
    memory_database(tmp_path / DATABASE, None)
    found = results()
    assert (found.peaks("event"), found.messages) == ([], [])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda run: memory_database(run / DATABASE, []), "NpuMem table is empty"),
        (lambda run: memory_database(run / DATABASE, [("0", 0, 0, None, 0)]), "no row that can be read"),
        (lambda run: write(run / DATABASE, "not a database " * 20), "is damaged"),
        (lambda run: npu_mem(run / "other/npu_mem.csv", [(0, "", 0, 99)]), 'row 1 has no "event"'),
        (lambda run: write(run / "npu_module_mem.csv"), "the file is empty"),
        (lambda run: write(run / "npu_module_mem.csv", "Component,Timestamp(us)\nAPP,1\n"), "Total Reserved(KB)"),
    ],
)
def test_bad_memory_data_is_a_warning_and_spares_the_rest(tmp_path, results, damage, cause):
    npu_mem(tmp_path / "npu_mem.csv", [(0, "APP", 0, 10)])
    damage(tmp_path)
    found = results()
    assert found.peaks("peak_kb") == [(10,)]
    assert [cause in message for message in found.messages] == [True]


def test_the_ops_at_the_peak_are_those_running_on_that_device_to_the_nanosecond(tmp_path, results):
    launches = [launch("over", 0, 49.999), launch("long", 10, 90), launch("new", 50, 5), launch("next", 50.001, 5)]
    op_table(tmp_path / "op_summary.csv", [*launches, launch("elsewhere", 0, 99, device=1)])
    npu_mem(tmp_path / "npu_mem.csv", [(0, "APP", 5, 1), (0, "APP", 50, 9), (1, "APP", 200, 1)])
    assert results().peaks("device", "ops_at_peak") == [("0", "long; new"), ("1", "")]


@pytest.mark.parametrize("with_ops", [True, False])
def test_hosts_with_the_same_device_id_keep_their_own_peaks(tmp_path, results, with_ops):
    for host, kb in (("east", 10), ("west", 20)):
        npu_mem(tmp_path / host / "npu_mem.csv", [(0, "APP", 5, kb)])
        if with_ops:
            op_table(tmp_path / host / "op_summary.csv", [launch(host, 0, 9)])
    assert results().peaks("device", "peak_kb", "ops_at_peak") == [
        ("0 (east)", 10, "east" * with_ops),
        ("0 (west)", 20, "west" * with_ops),
    ]


def test_renamed_tables_of_two_ranks_stay_apart(tmp_path, results):
    for rank in (0, 8):
        npu_mem(tmp_path / f"npu_mem_rank{rank}.csv", [(0, "APP", 5, rank + 1)])
    assert results().peaks("device", "peak_kb") == [("0 (rank 0)", 1), ("0 (rank 8)", 9)]


def test_rounded_stamps_withhold_all_but_peak_and_mean(tmp_path, results):
    op_table(tmp_path / "op_summary.csv", [launch("always", "1749999999999999.000", 1e6)])
    npu_mem(tmp_path / "npu_mem.csv", [(0, "APP", "1.75E+15", kb) for kb in (10, 10, 40)])
    found = results()
    assert found.peaks("peak_kb", "mean_kb", "peak_at_us", "ops_at_peak", "growth_kb") == [(40, 20, "", "", "")]
    assert found.exported.splitlines()[1] == "0,APP,0.0,10.0,10.0,N/A"
    assert "a spreadsheet has rounded the time stamps" in found.messages[0]


def test_steady_growth_is_a_warning(tmp_path, results):
    npu_mem(tmp_path / "npu_mem.csv", [(1, "APP", 20_000 * i, 50_000 + 1024 * i) for i in range(60)])
    [message] = results().messages
    assert "APP on device 1 rose by 40.0 MB" in message


def test_the_plotted_curve_is_thinned_but_keeps_a_spike(tmp_path, results):
    npu_mem(tmp_path / "npu_mem.csv", [(0, "APP", 20_000 * i, 900 if i == 1234 else 5) for i in range(3000)])
    curve = pd.read_parquet(results().folder / "curves.parquet")
    assert len(curve) <= 500
    assert curve.loc[curve["size_kb"].idxmax(), ["after_us", "size_kb"]].tolist() == [20_000 * 1234, 900]


def test_without_memory_tables_no_file_is_opened(tmp_path):
    analysis = Analysis(RunOutcome())
    assert add_memory(analysis, locate_captures(str(write(tmp_path / "op_summary.csv", "unreadable")))) == analysis


def test_real_tables_give_the_peaks_that_they_hold(reference, results):
    [table] = (reference / "corpus/ascend").rglob("npu_mem_*.csv")
    assert results(table).exported == table.read_text()
    [table] = (reference / "corpus/ascend").glob("*/st/level2/rank_0*/*/npu_module_mem.csv")
    peaks = pd.read_csv(table).groupby("Component")["Total Reserved(MB)"].max() * 1024
    assert dict(results(table).peaks("event", "peak_kb")) == pytest.approx(peaks.to_dict())


@pytest.mark.parametrize(("first", "step"), [(20_000.5, 1_000_000), (1750000000000000050, 1_000_000_000)])
def test_old_and_new_stamps_in_the_database_give_the_same_time_to_the_peak(tmp_path, results, first, step):
    op_table(tmp_path / PROF / EXPORTED / "op_summary.csv", [launch("a", 0, 1, device=3)])
    memory_database(tmp_path / DATABASE, [("0", 0, 0, first + n * step, 9216 if n == 5 else 1024) for n in range(8)])
    assert results().peaks("peak_kb", "peak_after_us") == [(9, 5_000_000)]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("0,APP,0.0,99.0,lots,{stamp}\n", "data row 2 has 'lots' as its \"memory(KB)\""),
        ("0,APP,0.0,99.0,99.0,\n", 'data row 2 has no "timestamp(us)"'),
        ("0,APP,0.0,99.0,99.0,17500\n", "has lost digits"),
        ("0,APP,0.0\n", "line 3 has 3 cells"),
        ('0,"APP,0.0,99.0,99.0,{stamp}\n', "line 3 has 2 cells"),
        ("0,APP,0.0,99.0,0,APP,0.0,99.0,99.0,{stamp}\n", "line 3 has 10 cells"),
        ("\0\0\0\0\n", "line 3 has 1 cell"),
        ("0,APP,0.0,99.0,9\udcff,{stamp}\n", "data row 2"),
    ],
)
def test_an_unreadable_row_costs_only_itself(tmp_path, results, row, cause):
    table = npu_mem(tmp_path / "npu_mem.csv", [(0, "APP", 0, 10), (0, "APP", 40, 30), (0, "APP", 60, 20)])
    lines = table.read_text().splitlines(keepends=True)
    table.write_bytes("".join([*lines[:2], row.format(stamp=stamp(20)), *lines[2:]]).encode(errors="surrogateescape"))
    found = results()
    assert found.peaks("peak_kb", "mean_kb") == [(30, 20)]
    [message] = found.messages
    assert message.startswith("1 unreadable row left out")
    assert cause in message


@pytest.mark.parametrize("lost", [2, 4, 9, 20, 24])
def test_a_table_that_is_cut_off_costs_its_last_row(tmp_path, results, lost):
    table = npu_mem(tmp_path / "npu_mem.csv", [(0, "APP", 20 * n, kb) for n, kb in enumerate((10, 30, 20, 99))])
    table.write_bytes(table.read_bytes()[: -lost - 1])
    found = results()
    assert (found.peaks("peak_kb"), len(found.messages)) == ([(30,)], 1)


def test_an_unreadable_row_of_a_database_costs_only_itself(tmp_path, results):
    memory_database(tmp_path / DATABASE, [("0", 0, 0, 1, 2048), ("0", 0, 0, None, 9216), ("0", 0, 0, 3, "lots")])
    found = results()
    assert found.peaks("peak_kb") == [(2,)]
    assert [message.startswith("2 unreadable rows left out") for message in found.messages] == [True]
