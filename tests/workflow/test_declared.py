"""Every result is declared, and the terminal says only what is current."""

import os
import shutil
import sys

import pytest

from tests.support.campaign import CHECKOUT
from tests.support.sweeps import write, write_run

OPSWEEP_RUN = [sys.executable, "-m", "opsweep", "run", "--cores", "2"]
SWEEP = {"kind": "sweep", "runs": "runs/*"}


def test_deleted_replaced_and_undeclared_results(campaign):
    def said(*flags):
        return campaign.execute([*OPSWEEP_RUN, *flags]).output

    write_run(campaign / "runs/a", [11, 20])
    first = campaign.configure({"s": SWEEP}).execute(OPSWEEP_RUN).output
    assert "11.00 µs" in first
    assert "profile" not in first and "jobid" not in first

    files = sorted((campaign / "results/s").iterdir())
    shutil.rmtree(campaign / "results/s")
    assert said("-n").splitlines()[-2:] == ["s: would run merge_runs, plot_sweep.", "Then: report, check."]
    campaign.env["PYTHONIOENCODING"] = "gbk"
    assert "11.00 us" in said()
    assert sorted((campaign / "results/s").iterdir()) == files

    write_run(campaign / "runs/a", [33, 22])
    partial = said("--until", "merge_runs")
    assert "11.00" not in partial
    assert "s  Its tables are in results/s" in partial and "The report is not up to date" in partial

    write(campaign / "results/s/notes.txt", "mine")
    campaign.configure({"s": SWEEP | {"kind": "capture"}}).execute(OPSWEEP_RUN)
    page = (campaign / "results/report.html").read_text()
    assert "ops.csv" in page and "best.csv" not in page and "notes.txt" not in page and "memory.csv" not in page
    assert [(campaign / f"results/s/{name}").exists() for name in ("best.csv", "notes.txt")] == [False, True]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_folder_names_that_are_not_utf8(campaign):
    name = os.fsdecode("测试".encode("gbk"))
    write_run(campaign / "good", [10, 20]).rename(write(campaign / f"runs/{name}/.x", "").parent / name)
    write(campaign / f"runs/{name}/{name}2/op_summary.csv", "")
    [log] = (CHECKOUT / "tests/campaign/format_1/runs/tiny_cnn").iterdir()
    shutil.copytree(log, campaign / f"logs/{name}")
    studies = {
        "s": {"kind": "sweep", "runs": "runs/*/*", "tag_from": "runs/([^/]+)"},
        "c": {"kind": "capture", "runs": "runs/*/*"},
        "t": {"kind": "tflite", "runs": "logs/*"},
    }
    spelt = r"\xb2\xe2\xca\xd4"
    assert f"s at {spelt}  " in campaign.configure(studies).execute(OPSWEEP_RUN).output
    assert [set(campaign.table(f"{study}/samples.parquet")["run"]) for study in studies] == [{spelt}] * 3
    assert set(campaign.problems("excluded")["run"]) == {f"{spelt}2"}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (b"studies:\n  a: {kind: sweep, runs: x}\n  a: {kind: sweep, runs: y}\n", 'line 3: "a" is given twice'),
        (b"studies:\n\ta: {kind: sweep, runs: x}\n", "no tab"),
        ("# 测试\nstudies: {}\n".encode("gbk"), "Save it as UTF-8"),
    ],
)
def test_a_given_config_file_is_checked_too(campaign, text, said):
    (campaign / "mine.yaml").write_bytes(text)
    output = campaign.execute([*OPSWEEP_RUN, "--configfile", "mine.yaml"], status=1).output
    assert said in output and "quotes" not in output and "Traceback" not in output
    if "twice" in said:
        assert said in campaign.run("--configfile", "mine.yaml", status=1).output
