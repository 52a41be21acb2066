"""What the report step writes, without a browser."""

import base64
import io
import json
import re
import subprocess
import sys
import zlib
from dataclasses import replace

import numpy as np

from opsweep.problems import Problem
from opsweep.report import page
from opsweep.report.summary import summarise
from opsweep.section import Picture, Section
from opsweep.tables.tabulate import tabulate
from opsweep.tables.write import read_result
from tests.report.pages import contenders, report_of


def carried(html):
    """The rows of each table that the page holds."""
    packed = re.findall(r'octet-stream">([^<]*)<', html)
    return [tuple(zip(*json.loads(zlib.decompress(base64.b64decode(data))), strict=True)) for data in packed]


def test_a_crowded_page_keeps_every_contender_and_stays_under_ten_megabytes(tmp_path, monkeypatch):
    """All at a quarter of the size."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(page, "PAGE_BYTES", page.PAGE_BYTES / 4)
    whole = tabulate("Contenders", contenders(125, 200), "", rows=None)
    other = replace(whole, rows=whole.rows[:5000], whole=False)
    reports = [report_of("sweep", Section("", tables=(whole,)))]
    for number in range(12):
        (png := tmp_path / f"{number}.png").write_bytes(np.random.default_rng(number).bytes(100_000))
        reports.append(report_of(f"s{number}", Section("", (Picture(str(png), ""),), (replace(other),))))
    html = page.render(reports, summarise(reports, strict=False))
    assert 9_000_000 < 4 * len(html.encode()) < 10_000_000
    first, *others = carried(html)
    assert first == whole.rows and len(first) == 25_000
    assert all(f"first {len(rows):,} of 25,000 rows" in html for rows in others)
    assert html.count("<img") + html.count("did not fit") == 12 and 5 < html.count("<img") < 12


def test_problems_csv_keeps_text_as_text():
    problems = [Problem("warning", '=1+1, "so"\nit goes', "-a.csv", "-1"), Problem("excluded", "'@x")]
    text = page.problems_csv([report_of("s", Section(""), problems)])
    assert "\"'=1+1" in text and ",-1," in text
    rows = read_result(io.StringIO(text), ["run", "file"]).to_dict("records")
    assert rows == [{"study": "s", **vars(problem)} for problem in problems]


def test_the_report_step_imports_no_pandas():
    imports = "import sys, opsweep.report.page, opsweep.workflow.prune; print(*sys.modules)"
    assert {"numpy", "pandas", "pyarrow"}.isdisjoint(
        subprocess.check_output([sys.executable, "-c", imports], text=True).split()
    )
