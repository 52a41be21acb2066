"""From tables with times to a compiled selector, through the workflow."""

import shutil
import subprocess

import pytest

from tests.support.sweeps import write

HEADER = "M,K,N,M0,commInterval,commTileM,commNpuSplit,commDataSplit,Time(us)\n"


def table(*m0s):
    """The small tile is twice as fast below M=1000, and the large one above."""
    rows = (
        (m, m0, m * (1 if (m0 == 128) == (m < 1000) else 2)) for m in (128, 192, 256, 4096, 6144, 8192) for m0 in m0s
    )
    return HEADER + "".join(f"{m},64,64,{m0},4,32,1,16,{us}\n" for m, m0, us in rows)


def test_one_command_gives_a_compiled_selector_and_its_gain_over_what_is_shipped(campaign):
    if not shutil.which("g++"):
        pytest.skip("there is no g++ on PATH")
    write(campaign / "old.csv", table(128, 256))
    write(campaign / "shipped.csv", table(128))
    tuned = {"kind": "sweep", "runs": "old.csv", "select": {"against": "shipped", "compile": True}}
    campaign.configure({"2 ranks": tuned, "shipped": {"kind": "sweep", "runs": "shipped.csv"}})
    campaign.run()
    assert "It is 1.41 times as fast as" in (campaign / "results/report.html").read_text()
    results = campaign / "results/2 ranks"
    lines = subprocess.check_output([results / "select_tiling", "200", "64", "64", "5000", "64", "64"], text=True)
    assert [line.split()[0] for line in lines.splitlines()] == ["M0=128", "M0=256"]
    assert "const LUTGroup opsweep_x2_ranks = {" in (results / "catccos_table.cpp").read_text()
    assert campaign.table("2 ranks/selector.csv")["speedup"].tolist() == [1, 1, 1, 2, 2, 2]
