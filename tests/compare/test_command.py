import shutil
import subprocess
import sys

import pandas as pd
import pytest

from opsweep.cli import main
from tests.evidence.simulate import samples
from tests.support.campaign import CHECKOUT
from tests.support.sweeps import launches, write, write_capture, write_tiling

BEFORE, AFTER = (CHECKOUT / f"examples/captures/{side}" for side in ("before", "after"))
RANKS = "corpus/ascend/Ascend+msinsight/st/level2"


@pytest.fixture
def compare(tmp_path, monkeypatch, capsys):
    """The exit status, and what was printed with its lines joined."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main(["compare", *map(str, arguments)])
        return status, " ".join("".join(capsys.readouterr()).split())

    return run


def test_two_sets_of_captures_give_the_verdict_the_op_and_the_files(compare, tmp_path):
    sides = (f"{side}/synthetic[123]" for side in (BEFORE, AFTER))
    status, said = compare(*sides, "--fail-on", "slower,removed", "--csv", "a.csv", "--markdown", "out/a.md")
    assert status == 1
    assert "mostly `synthetic_FlashAttentionScore [4,32,4096,128]`" in said
    assert pd.read_csv("a.csv").query("level == 'type'")["ratio"].iloc[0] == pytest.approx(1.3, abs=0.02)
    assert (tmp_path / "out/a.md").read_text().startswith("### FAIL")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "out"]


@pytest.mark.parametrize(("threshold", "status"), [("0.05", 1), ("10%", 0)])
def test_a_slowdown_within_the_threshold_passes(compare, threshold, status):
    for name, time_us in (("a", 1000), ("b", 1080)):
        samples([[time_us - 1, time_us, time_us + 1]]).to_parquet(f"{name}.parquet")
    assert compare("a.parquet", "b.parquet", "--fail-on", "slower", "--threshold", threshold)[0] == status


def test_one_run_a_side_needs_no_heavy_import_and_says_once_that_there_is_no_verdict():
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "opsweep",
        "compare",
        BEFORE / "synthetic1",
        AFTER / "synthetic1",
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert not imported & {"snakemake", "matplotlib", "sklearn", "h5py", "scipy.special"}
    assert done.stderr.count("there is no verdict") == 1


def test_a_copied_capture_is_no_repeat(compare, tmp_path):
    for side, source in (("a", BEFORE), ("b", AFTER)):
        for name in ("op_summary_r1.csv", "op_summary_r1 - Copy.csv"):
            (tmp_path / side).mkdir(exist_ok=True)
            shutil.copyfile(source / "synthetic1/op_summary.csv", tmp_path / side / name)
    status, said = compare("a/*", "b/*", "--fail-on", "slower")
    assert status == 125
    assert "has exactly the times of op_summary_r1.csv" in said
    assert "there is no verdict" in said


def test_two_real_ranks_of_one_job_are_no_repeats(compare, reference):
    ranks = reference / "corpus/ascend/Ascend+msinsight/text/level2"
    said = compare(ranks / "rank0_ascend_pt", ranks / "rank1_ascend_pt", "--set", f"runs={ranks}/rank*")[1]
    assert "ranks of one run and not repeats" in said
    assert "there is no verdict" in said


def test_a_slow_clock_is_told_once_and_beside_the_verdict(compare, tmp_path):
    header = "Op Name,Op Type,Task Duration(us),Block Dim,Device Id,Current Freq,Rated Freq,"
    for mhz in (1800, 800):
        for run in range(3):
            row = f"gemv,vector,{(90_000 + 100 * run) / mhz:.3f},1,0,{mhz},1800,"
            write(tmp_path / f"f{mhz}/OPPROF_2026030110000{run}_ABCDEFGH/OpBasicInfo.csv", f"{header}\n{row}\n")
    said = compare("f1800", "f800")[1]
    assert "`sum of ops` is slower" in said
    assert "clock from `1,800 MHz` to `800 of 1,800 MHz`" in said
    assert said.count("device 0 ran at") == 1


def test_sweeps_take_their_protocol_from_set(compare, tmp_path):
    for side, times in (("a", [10, 12]), ("b", [15, 12])):
        write_tiling(tmp_path / side, (256, 0, 2))
        write_capture(tmp_path / side, 0, launches(times, warmup=5))
    assert compare("a", "b")[0] == 1
    status, said = compare("a", "b", "--set", "warmup=5")
    assert status == 0
    assert "12.00 µs, up from 10.00 µs (+20.0%" in said
    assert "now `M0=128 commTileM=4`" in said
    assert "--set warmpu: unknown key" in compare("a", "b", "--set", "warmpu=5")[1]


def test_two_settings_among_tflite_logs_are_the_sides(compare, tmp_path):
    for threads, time_us in ((1, 8000), (4, 3000)):
        timings = f"Inference timings in us: Init: 90, First inference: 9, Warmup (avg): 9, Inference (avg): {time_us}"
        write(
            tmp_path / f"logs/{threads}.log", f"STARTING!\nNum threads: [{threads}]\nGraph: [net.tflite]\n{timings}\n"
        )
    assert "3.000 ms, down from 8.000 ms (-62.5%" in compare("logs", "logs", "--settings", "1 thread", "4 threads")[1]
    said = compare("logs/1.log", "logs/4.log")[1]
    assert "3.000 ms, down from 8.000 ms" in said


def test_a_copied_log_that_has_only_a_latency_is_no_repeat(compare, tmp_path):
    for side, time_us in (("a", 411.3), ("b", 980.1)):
        timings = f"Init: 4250, First inference: 2850, Warmup (avg): 400, Inference (avg): {time_us}"
        for name in ("r1.log", "r1 - Copy.log"):
            write(tmp_path / side / name, f"STARTING!\nGraph: [net.tflite]\nInference timings in us: {timings}\n")
    said = compare("a", "b")[1]
    assert "has exactly the times of r1.log" in said
    assert "there is no verdict" in said


def test_saved_samples_stand_against_captures(compare, tmp_path):
    (tmp_path / "study").mkdir()
    samples([[199_000, 200_000, 201_000]]).assign(item="busy time").to_parquet("study/samples.parquet")
    assert "up from 200.0 ms" in compare("study", f"{AFTER}/synthetic[12]")[1]


@pytest.mark.parametrize(
    ("side", "message"),
    [
        ("nowhere", "does not exist"),
        ("empty", "holds no"),
        ("cut.parquet", "is not a Parquet file"),
        ("log", "same kind"),
        (CHECKOUT / "examples/history/*.parquet", "matches 30 samples files"),
    ],
)
def test_a_side_that_cannot_be_used_is_an_error(compare, tmp_path, side, message):
    (tmp_path / "empty").mkdir()
    write(tmp_path / "cut.parquet", "PAR1")
    write(
        tmp_path / "log/a.log",
        "STARTING!\nInference timings in us: Init: 1, First inference: 2, Warmup (avg): 3, Inference (avg): 4\n",
    )
    status, said = compare(BEFORE / "synthetic1", side)
    assert status == 1
    assert message in said
    assert compare(BEFORE / "synthetic1", side, "--fail-on", "slower")[0] == 125


def test_each_op_of_two_real_ranks_adds_what_its_rows_add_up_to(compare, reference):
    folders = [reference / RANKS / f"rank_{rank}_ascend_pt" for rank in (0, 2)]
    assert compare(*folders, "--csv", "a.csv")[0] == 0
    old, new = (pd.read_csv(folder / "ASCEND_PROFILER_OUTPUT/kernel_details.csv") for folder in folders)
    old_us, new_us = (
        rows.loc[rows["Name"].str.startswith("hcom_allReduce"), "Duration(us)"].sum() for rows in (old, new)
    )
    parts = pd.read_csv("a.csv").query("level == 'part'").set_index("item")["added_us"]
    assert parts["hcom_allReduce"] == pytest.approx(new_us - old_us)
    assert parts.abs().is_monotonic_decreasing


def test_two_csv_files_of_a_rate_are_sides_and_a_crash_is_undecided(compare, tmp_path, monkeypatch):
    for name, rate in (("a", 900), ("b", 600)):
        write(tmp_path / f"{name}.csv", "metric,value\n" + "".join(f"tokens/s,{rate + n}\n" for n in (-1, 0, 1)))
    status, said = compare("a.csv", "b.csv", "--fail-on", "slower")
    assert (status, "FAIL `tokens/s` is slower: 600.0, down from 900.0 (-33.3%" in said) == (1, True)
    monkeypatch.setattr("opsweep.evidence.comparison.judge", None)
    assert compare("a.csv", "b.csv", "--fail-on", "slower")[0] == 125


def test_two_vendors_tables_match_by_shape_and_a_cut_table_does_not_pass(compare, tmp_path):
    write(tmp_path / "a.csv", "m,k,n,TotalTime(us)\n1,2,3,100.25\n4,5,6,200.5\n")
    write(tmp_path / "b.csv", "Op,M,K,N,TotalTime(us)\nGemm,4,5,6,100.25\nGemm,1,2,3,100.25\n")
    assert "The geometric mean of the 2 ratios is 0.707" in compare("a.csv", "b.csv")[1]
    write(tmp_path / "b.csv", "m,k,n,TotalTime(us)\n1,2,3,100.25\n4,5,6,200.5\n7,8,9,1")
    status, said = compare("a.csv", "b.csv", "--fail-on", "slower")
    assert (status, "1 run cut short" in said) == (125, True)
