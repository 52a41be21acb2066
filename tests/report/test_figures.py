"""What all kinds' figures and pages have in common."""

import subprocess
import sys
import xml.etree.ElementTree as ET

import pandas as pd

from opsweep import figures
from opsweep.section import Picture, Section
from opsweep.study_page import Page


def words_in(svg):
    return [element.text for element in ET.parse(svg).iterfind(".//{*}text")]


def test_control_characters_in_a_name_leave_the_svg_well_formed(tmp_path):
    figures.draw(str(tmp_path / "f.png"), "", lambda chart: chart.rows("a\x01b", ["op\x08\x1b[0m", "x\x00"]))
    assert "op\ufffd" in "".join(words_in(tmp_path / "f.svg"))


def test_a_page_draws_what_is_asked_for_and_lists_only_what_shows_something(tmp_path):
    def line(chart, caption):
        chart.axes("A line", 1).plot([1, 2])
        return caption

    outputs = {name: str(tmp_path / f"{name}.png") for name in ("drawn", "empty", "forgotten")}
    page = Page({"t": "t.csv"}, outputs | {"section": str(tmp_path / "section.json")}, "Synthetic")
    page.figure("drawn", line, "It rises.")
    page.figure("not asked for", line, "")
    page.figure("empty", figures.Chart.blank, "No line")
    page.table("No rows", "t", pd.DataFrame({"a": []}))
    section = page.section(Section(""), "No runs")
    assert (section.pictures, section.tables) == ((Picture(outputs["drawn"], "It rises."),), ())
    assert sorted(path.stem for path in tmp_path.iterdir()) == sorted([*outputs, *outputs])
    assert "A line \N{EM DASH} Synthetic" in words_in(tmp_path / "drawn.svg")
    assert [words_in(tmp_path / f"{name}.svg") for name in ("empty", "forgotten")] == [["No line"], ["No runs"]]


def test_long_names_and_a_long_legend_stay_within_the_figure_and_apart(tmp_path):
    charts = []

    def crowded(chart):
        axes = chart.rows("Crowded", ["synthetic_" * 8, "b"], 80)
        for number in range(9):
            figures.bars(axes, [number, 1], label=f"{number}: XNNPACK, with a long list of options")
        figures.time_axis(axes.xaxis, "time")
        charts.append(chart.figure)

    figures.draw(str(tmp_path / "f.png"), "", crowded)
    [figure] = charts
    panel, legend = figure.axes[0].get_tightbbox(), figure.legends[0].get_window_extent()
    assert len(figure.legends[0].texts) == 9 and 0 <= legend.y0 < legend.y1 <= panel.y0
    assert all(0 <= box.x0 < box.x1 <= figure.bbox.x1 for box in (panel, legend))


def test_an_interval_that_would_squeeze_the_bars_is_cut_and_marked():
    times = pd.DataFrame({"time_us": [100, 50, 10], "low_us": [90, 1, None], "high_us": [110, 9000, None]})
    figures.bars(axes := figures.Chart("").rows("", ["a", "b", "c"]), times["time_us"])
    figures.time_intervals(axes, times, "time")
    [arrowheads] = axes.lines
    assert 110 < axes.get_xlim()[1] < 150 and list(arrowheads.get_ydata()) == [1]


def test_a_captures_answer_needs_no_matplotlib():
    code = "import sys, opsweep.capture.section; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
