"""From tables with times to a selector."""

import re

import pytest

from opsweep.sweep.selector.catccos import as_table
from tests.support.selectors import learn
from tests.support.sweeps import merged, write

HEADER = "M,K,N,M0,commInterval,commTileM,commNpuSplit,commDataSplit,Time(us)\n"


def table(*m0s):
    """The small tile is twice as fast below M=1000, and the large one above."""
    rows = (
        (m, m0, m * (1 if (m0 == 128) == (m < 1000) else 2)) for m in (128, 192, 256, 4096, 6144, 8192) for m0 in m0s
    )
    return HEADER + "".join(f"{m},64,64,{m0},4,32,1,16,{us}\n" for m, m0, us in rows)


def test_tables_with_times_give_a_table_for_catccos_and_a_gain_over_what_is_shipped(campaign):
    """tests/test_example.py runs a selector's other rules, so Snakemake only has to plan these."""
    write(campaign / "old.csv", table(128, 256))
    write(campaign / "shipped.csv", table(128))
    tuned = {"kind": "sweep", "runs": "old.csv", "select": {"against": "shipped"}}
    campaign.configure({"2 ranks": tuned, "shipped": {"kind": "sweep", "runs": "shipped.csv"}})
    planned = campaign.run("--dry-run")
    assert planned.jobs["write_catccos_table"] == planned.jobs["learn_selector"] == 1
    assert re.search(r"rule learn_selector:\n +input: .*results/shipped/best.csv", planned.output)

    timings, against = merged(campaign / "old.csv").timings, merged(campaign / "shipped.csv").best
    selector, picks = learn(timings, "2 ranks", tuned["select"], against=against)
    assert picks["speedup"].tolist() == [1, 1, 1, 2, 2, 2]
    assert selector.quality.against.speedup == pytest.approx(2**0.5)
    assert "const LUTGroup opsweep_x2_ranks = {" in as_table(selector)
