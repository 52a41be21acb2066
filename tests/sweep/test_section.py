"""A sweep's section of the report."""

import re

import numpy as np
import pandas as pd

from opsweep.config.study import Study
from opsweep.sweep.section import plot_sweep
from opsweep.tables.write import write_csv
from tests.support.sweeps import merged


def test_each_of_500_shapes_has_its_winner_and_its_next_few(tmp_path):
    table = pd.MultiIndex.from_product([range(16, 8016, 16), range(40)], names=["M", "tile"]).to_frame(index=False)
    table["Time(us)"] = table["M"] * (1 + (table["tile"] + table["M"] // 16) % 40 / 10)
    for run in range(2):
        noise = np.random.default_rng(run).normal(1, 0.001, len(table))
        table.assign(**{"Time(us)": table["Time(us)"] * noise}).to_csv(tmp_path / f"{run}.csv", index=False)
    result = merged(tmp_path / "0.csv", tmp_path / "1.csv")
    write_csv(result.timings, timings := str(tmp_path / "timings.csv"))
    write_csv(result.best, best := str(tmp_path / "best.csv"))
    pictures = {name: str(tmp_path / f"{name}.png") for name in ("best_times", "parameter_effects", "top_tilings")}
    section = plot_sweep(Study("s", "sweep", {}), timings, best, pictures)

    winners, leaders = (pd.DataFrame(shown.rows, columns=shown.headings) for shown in section.tables)
    assert winners["M"].tolist() == [str(m) for m in range(16, 8016, 16)]
    assert leaders.groupby("M").size().tolist() == [5] * 500
    last = leaders[leaders["M"] == "8000"]
    assert last["tile"].tolist() == ["20", "21", "22", "23", "24"]
    assert [text[0] + str(round(float(text[:-1]))) for text in last["slowdown"][1:]] == ["+10", "+20", "+30", "+40"]
    assert section.answer.startswith("Over 500 shapes, the best tiling is typically 2.95 times as fast")
    assert "time (ms)" in (tmp_path / "best_times.svg").read_text()


def test_the_winner_is_shown_first_though_a_searchs_single_time_is_lower(tmp_path):
    timings = pd.DataFrame({"tile": ["lucky", "winner"], "time_us": [9.0, 10.0], "low_us": 8.0, "high_us": 11.0})
    timings = timings.assign(runs=[1, 3], contender=True)
    write_csv(timings, tmp_path / "timings")
    write_csv(timings[1:].assign(contenders=2, speedup=1.0), tmp_path / "best")
    pictures = {name: str(tmp_path / f"{name}.png") for name in ("best_times", "parameter_effects", "top_tilings")}
    section = plot_sweep(Study("s", "sweep", {}), str(tmp_path / "timings"), str(tmp_path / "best"), pictures)
    assert [row[0] for row in section.tables[1].rows] == ["winner", "lucky"]
    assert re.findall("tile=(winner|lucky)", (tmp_path / "top_tilings.svg").read_text()) == ["winner", "lucky"]
