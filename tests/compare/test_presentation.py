import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from opsweep.compare.answer import write
from opsweep.compare.plots import plot_study
from opsweep.config.study import Study
from tests.evidence.simulate import samples

STEADY = np.array([99.9, 100, 100.1])
PNG = {"changes": "changes.png", "all_items": "all_items.png"}


def named(names, factors, level="total"):
    return samples(np.outer(np.broadcast_to(factors, len(names)), STEADY), level).assign(item=np.repeat(names, 3))


def plotted(comparison):
    files = {"comparison": "comparison.csv", **{name: name for name in ("comparison_md", "gate", "answer", "ledger")}}
    write(comparison, files)
    settings = {"baseline": "a", "candidate": "b", **({"label": comparison.label} if comparison.label else {})}
    return plot_study(Study("check", "compare", settings), files, PNG)


def drawn_text(svg):
    return [element.text for element in ElementTree.parse(svg).iterfind(".//{*}text")]


def test_the_answer_on_one_total_gives_its_times_and_interval(compared):
    # The margin is t(4) = 2.776 times 0.1% times the root of 2/3, which is 0.227% of the ratio.
    comparison = compared(named(["busy"], 8), named(["busy"], 12), fail_on=["slower"])
    headline = "`busy` is slower: 1.200 ms, up from 800.0 µs (+50.0%, 95% interval +49.7% to +50.3%)."
    assert (comparison.section.gate, comparison.section.headline) == ("fail", headline)
    assert comparison.text().startswith(f"### FAIL: Comparison `check`\n\n{headline}")


def test_the_answer_on_many_totals_counts_them_and_names_the_worst(compared):
    section = compared(named(list("abcd"), 1), named(list("abcd"), [1.25, 2, 0.4, 1])).section
    assert (section.gate, section.headline[:13]) == ("", "`b` is slower")
    assert "Of 4 totals, 2 slower, 1 faster, 1 same. The geometric mean of the 4 ratios is 1.000." in section.answer
    assert [row[0] for row in section.brief.rows] == list("bacd")


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("<b>@team #1 $x$ [a](b)", "`<b>@team #1 $x$ [a](b)`"),
        ("shape | tiling", r"`shape \| tiling`"),
        (r"a\|b", r"`a\\\|b`"),
        ("`a``", "`'a''`"),
        ("two\n\n# lines\x1b", "`two # lines`"),
    ],
)
def test_a_name_stays_one_cell_of_plain_text_in_markdown(compared, name, cell):
    text = compared(named([name], 1), named([name], 2), fail_on=["slower"]).text()
    assert re.search(rf"^\| {re.escape(cell)} \| 100.0+ µs \| 200.0 µs \| \+100.0% \|", text, re.MULTILINE)
    assert "@team" not in re.sub("`[^`]+`", "", text)


@pytest.mark.parametrize("filler", ["`", "\\|", "𠀀"])
def test_markdown_fits_a_pull_request_whatever_the_names(compared, filler):
    names = [f"{filler * 500}{n}" for n in range(300)]
    old = pd.concat([named(names[:-5], 1), named(names, 1, "part")])
    new = pd.concat([named(names[5:], np.resize([2, 0.5, 1], 295)), named(names, 2, "part")])
    text = compared(old, new, fail_on=["slower", "faster", "same", "added", "removed"]).text()
    assert len(text.encode()) < 65_536
    assert "276 more in the CSV file" in text


def test_a_gain_and_a_removal_are_listed_even_behind_many_slowdowns(compared):
    names = [f"n{n}" for n in range(100)]
    text = compared(named([*names, "gain", "gone"], 1), named([*names, "gain"], [2] * 100 + [0.5])).text()
    assert re.search(r"`gain`.*faster \|\n\| `gone`.*removed", text)


def test_names_stay_text_in_the_figure_the_table_and_the_csv(compared):
    names = [r"$\frac$", "=1+1", "<i>", "007", "NA"]
    section = plotted(compared(named(names, 1), named(names, 2), label="Synthetic data"))
    assert {*names, "What changed — Synthetic data"} <= set(drawn_text("changes.svg"))
    assert {row[0] for row in section.tables[0].rows} == set(names)
    assert "\n'=1+1,total," in Path("comparison.csv").read_text()
    assert [picture.path for picture in section.pictures] == ["changes.png"]


def test_thousands_of_items_give_a_small_section_that_leads_with_the_slowdown(compared):
    shared = "Op=MatmulAllReduce K=4096 N=4096 Transpose A=0 Transpose B=0"
    names, factors = [f"{shared} M={n // 700} | m0={n % 700}" for n in range(7_000)], np.ones(7_000)
    factors[3_623] = 1.5
    section = plotted(compared(named(names, 1, "part"), named(names, factors, "part")))
    (table,) = section.tables
    assert table.total_rows == 7_000
    assert (table.rows[0][0], table.rows[0][-1]) == (f"{shared} M=5 | m0=123", "slower")
    assert {"K=4096 N=4096 Transpose A=0 Transpose B=0 M=5", "m0=123", "12 of 7,000 parts"} <= set(
        drawn_text("changes.svg")
    )
    assert len(section.pictures) == 2
    assert sum(path.stat().st_size for pattern in ("*.png", "*.svg") for path in Path().glob(pattern)) < 1_000_000


def test_the_figure_has_a_new_part_and_the_time_that_each_added(compared):
    old, new = named(["busy"], 1), pd.concat([named(["busy"], 3), named(["cast"], 2, "part")])
    plotted(compared(old, new))
    drawn = [text.strip() for text in drawn_text("changes.svg")]
    assert {"cast", "new"} <= set(drawn)
    assert drawn.count("+200.0 µs") == 2


def test_long_names_keep_what_tells_them_apart_in_the_headline(compared):
    shapes = [f"Op=MatmulAllReduce M={m} K=4096 N=4096 Transpose A=0 Transpose B=0" for m in (256, 512)]
    assert compared(named(shapes, 1), named(shapes, [1, 2])).section.headline.startswith("`M=512 K=4096 N=4096")


def test_with_nothing_to_compare_the_files_exist_and_the_section_shows_none(compared):
    section = plotted(compared(None, None))
    assert (section.pictures, section.tables) == ((), ())
    assert all(Path(path).exists() for path in PNG.values())
    header = Path("comparison.csv").read_text()
    assert header.startswith("item,level,baseline_us,candidate_us,ratio,low,high,verdict,")
