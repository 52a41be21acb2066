"""Runs that are tables with times, such as an old result.csv."""

import pytest
import yaml

from opsweep.cli import main
from opsweep.config.study import as_list
from opsweep.problems import InputError
from opsweep.runs.files import expand
from tests.support.sweeps import analysed, merged, write, write_run

TABLE = "M,K,N,M0, commTileM,Time(us)\n256,64,32,128,2,{}\n256,64,32,128,4,{}\n512,64,32,128,2,1300.5\n"


@pytest.mark.parametrize(
    "saved",
    [
        TABLE.format(110, 100).encode(),
        TABLE.format(110, 100).replace("\n", "\r\n").encode("utf-8-sig"),
        TABLE.format(110, 100).replace(",", "\t").encode("utf-16"),
        TABLE.format(110, 100).replace(",", ";").replace("1300.5", "1.300,5").encode(),
        TABLE.format(0.11, 0.1).replace("Time(us)", "time_ms").replace("1300.5", "1.3005").encode(),
        "".join(
            f"{i},{line}\n" for i, line in zip(("", 0, 1, 2), TABLE.format(110, 100).splitlines(), strict=True)
        ).encode(),
        (TABLE.format(110, 100) + "Total,192,96,384,8,1510.5\n").encode(),
        TABLE.format(110, 100).replace("(us)", "\uff08us\uff09").encode(),
    ],
    ids=["plain", "Windows", "Unicode text", "German", "milliseconds", "pandas's index", "totals", "wide brackets"],
)
def test_a_table_is_read_however_it_was_saved(tmp_path, saved):
    (tmp_path / "result.csv").write_bytes(saved)
    tables = analysed(tmp_path / "result.csv").tables
    assert tables["tilings"].column_names == ["M", "K", "N", "M0", "commTileM", "Time(us)"]
    assert tables["tilings"]["commTileM"].to_pylist() == ["2", "4", "2"]
    assert tables["times"]["time_us"].to_pylist() == pytest.approx([110, 100, 1300.5])


def test_tables_are_repeats_and_one_alone_claims_no_interval(tmp_path):
    tables = [write(tmp_path / f"{n}.csv", TABLE.format(110 + n, 100 + n)) for n in range(3)]
    assert merged(tables[0]).best["low_us"].isna().all()
    best = merged(*tables).best.iloc[0]
    assert (best["runs"], best["time_us"]) == (3, 101)
    assert best["low_us"] < 101 < best["high_us"]


@pytest.mark.parametrize("failed", ["", "0", "-1", "inf", "N/A"])
def test_a_tiling_that_failed_does_not_win(tmp_path, failed):
    analysis = analysed(write(tmp_path / "result.csv", TABLE.format(110, failed)))
    assert analysis.tables["times"]["time_us"].to_pylist() == [110, 1300.5]
    assert any("1 row without a time above 0" in problem.message for problem in analysis.outcome.problems)


def test_captures_go_before_the_result_that_was_made_from_them(tmp_path):
    write(write_run(tmp_path, [120, 130]) / "result.csv", TABLE.format(1, 2))
    assert merged(tmp_path).timings["time_us"].tolist() == [120, 130]


def test_a_tiling_file_without_times_is_no_run(tmp_path):
    with pytest.raises(InputError, match=r"has no filled Time\(us\) column"):
        merged(write(tmp_path / "tilingData_1.csv", "M,M0,Time(us)\n256,128,\n"))


def test_init_finds_old_results_but_not_what_was_made_from_them(tmp_path, monkeypatch):
    for name in ("a/result.csv", "b/result.csv", "best_result.csv"):
        write(tmp_path / "old" / name, TABLE.format(110, 100 + ord(name[0])))
    write(tmp_path / "old/api_statistic.csv", "Device_id,Level,API Name,Time(us)\nhost,acl,launch,5\n")
    assert main(["init", str(tmp_path / "new"), "--from", str(tmp_path / "old")]) == 0
    [study] = yaml.safe_load((tmp_path / "new/config/config.yaml").read_text())["studies"].values()
    monkeypatch.chdir(tmp_path / "new")
    runs = expand(as_list(study["runs"]), "runs")
    assert (study["kind"], [run.partition("old/")[2] for run in runs]) == ("sweep", ["a/result.csv", "b/result.csv"])


def test_init_keeps_named_tables_of_other_columns_apart(tmp_path):
    ours = write(tmp_path / "tables/ours.csv", "Op,M,N,TotalTime(us)\nmm,8,8,5\n")
    theirs = write(tmp_path / "tables/theirs.csv", "m,n,TotalTime(us)\n8,8,6\n")
    write(tmp_path / "tables/notes.txt", "")
    assert main(["init", str(tmp_path / "new"), "--from", str(ours), str(theirs)]) == 0
    assert len(yaml.safe_load((tmp_path / "new/config/config.yaml").read_text())["studies"]) == 2
