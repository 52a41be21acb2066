"""A sweep's section of the report."""

import re

import numpy as np
import pandas as pd
import pytest

from opsweep.config.study import Study
from opsweep.sweep.answer import Winners, sweep_answer
from opsweep.sweep.section import plot_study
from opsweep.tables.write import write_csv
from tests.support.sweeps import merged, write

STUDY = Study("s", "sweep", {})


def written(folder, result, **changed):
    tables = {name: str(folder / f"{name}.out") for name in ("result", "timings", "best", "rejected")}
    for name, path in tables.items():
        write_csv(changed.get(name, getattr(result, name)), path)
    return tables


def section_of(folder, tables, *figures):
    memory = write(folder / "memory.csv", "peak_kb\n")
    return plot_study(STUDY, tables | {"memory": str(memory)}, {name: str(folder / f"{name}.png") for name in figures})


def test_a_sweep_of_500_shapes_shows_every_contender_and_every_rejected_candidate(tmp_path):
    """In each shape twelve tilings tie, ten are slower, and one is wrong."""
    table = pd.MultiIndex.from_product([range(16, 8016, 16), range(23)], names=["M", "tile"]).to_frame(index=False)
    table["Time(us)"] = table["M"] * np.where(table["tile"] < 12, 1, 2) * np.where(table["tile"] == 0, 0.99999, 1)
    table["check"] = np.where(table["tile"] == 22, "FAIL", "PASS")
    for run in range(2):
        noise = np.random.default_rng(run).normal(1, 0.001, len(table))
        table.assign(**{"Time(us)": table["Time(us)"] * noise}).to_csv(tmp_path / f"{run}.csv", index=False)
    result = merged(tmp_path / "0.csv", tmp_path / "1.csv")
    section = section_of(tmp_path, written(tmp_path, result), "best_times")

    winners, leaders, rejected = (pd.DataFrame(shown.rows, columns=shown.headings) for shown in section.tables)
    assert winners["M"].tolist() == rejected["M"].tolist() == [str(m) for m in range(16, 8016, 16)]
    assert len(leaders) == result.timings["contender"].sum() > 5900
    assert section.tables[2].constants["reason"] == 'its "check" is "FAIL"'
    assert section.headline.startswith("The winners of 500 shapes are 1.00 times as fast")
    assert [row[0] for row in section.brief.rows] == [f"M={m}" for m in result.best.nlargest(5, "time_us")["M"]]
    assert section.facts["rejected"] == {"wrong": 500}
    assert any("`check`: taken for checks or notes" in note for note in section.notes)
    assert "time (ms)" in (tmp_path / "best_times.svg").read_text()


def test_the_winner_is_shown_first_though_a_searchs_single_time_is_lower(tmp_path):
    result = merged(write(tmp_path / "a.csv", "tile,time_us\nlucky,9\nwinner,10\n"))
    tables = written(tmp_path, result, best=result.timings[1:].assign(contenders=2, speedup=1.0))
    section = section_of(tmp_path, tables, "top_tilings")
    assert [row[0] for row in section.tables[1].rows] == ["winner", "lucky"]
    assert re.findall("tile=(winner|lucky)", (tmp_path / "top_tilings.svg").read_text()) == ["winner", "lucky"]


def test_the_answer_says_what_the_winners_save_of_a_workload(tmp_path):
    table = "M,K,N,tile,time_us\n8,8,8,1,10\n8,8,8,2,20\n8,8,8,3,50\n9,8,8,1,100\n9,8,8,2,100\n9,8,8,3,90\n"
    winners = Winners.read(STUDY, written(tmp_path, merged(write(tmp_path / "a.csv", table))))
    said = sweep_answer(winners, str(write(tmp_path / "calls.csv", "m;n;k;Calls\n8;8;8;1.000\n9;8;8;200\n7;7;7;300\n")))
    assert said.headline == "The winners save 30.0% of the workload's time against median tilings"
    assert "20.0% of the workload's calls have a shape without a winner" in said.answer
    assert said.facts["saved_us"] == pytest.approx(1000 * 10 + 200 * 10)

    ops = "op_name,M,K,N,batch,calls,time_us,per_call_us\nmm,8,8,8,1,2,60,30\nbmm,8,8,8,4,1,40,40\nadd,,,,,9,9,1\n"
    said = sweep_answer(winners, str(write(tmp_path / "ops.csv", ops)))
    assert said.headline == "The winners save 40.0% of the workload's time against the capture"


def test_where_nothing_may_win_the_study_fails_and_shows_why(tmp_path):
    result = merged(
        write(tmp_path / "a.csv", "M,tile,time_us,status,reason\n8,1,,crashed,SIGSEGV\n8,2,,wrong,off by 3\n")
    )
    section = section_of(tmp_path, written(tmp_path, result))
    assert result.ledger.failures
    assert section.headline == "No candidate may win: 1 crashed, 1 wrong"
    assert [row[-1] for row in section.tables[0].rows] == ["SIGSEGV", "off by 3"]
