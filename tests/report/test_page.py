"""The page as a reader gets it, in a real browser."""

import shutil
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from opsweep.config.study import Study
from opsweep.problems import Problem
from opsweep.report.page import render
from opsweep.report.summary import StudyReport, problem_lines, summarise
from opsweep.runs.outcome import Origin, RunOutcome, StudyOutcome
from opsweep.section import Section
from opsweep.sweep.plots import plot_sweep
from opsweep.tables.write import write_csv

HOSTILE = '<img src="missing.png" onerror="document.title=1"></script> $\\frac{ {{7*7}}'
MANGLED = "_Z11mmad_custom" + "ILj256ELj64E" * 40


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("there is no Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


def chapter(name, shapes, runs=1):
    """A sweep with two tilings of each shape, whose best takes 9, 10, 11... microseconds, and one problem per run."""
    number = np.repeat(np.arange(shapes), 2)
    timings = pd.DataFrame(
        {"Op": [HOSTILE, HOSTILE, *[MANGLED] * (2 * shapes - 2)], "M": number, "tile": [16, 32] * shapes}
    )
    time_us = (9.0 + number) * np.tile([1, 3], shapes)
    timings = timings.assign(
        time_us=time_us, low_us=time_us - 1, high_us=time_us + 1, runs=runs, contender=timings["tile"] == 16
    )
    folder = Path("results", name)
    write_csv(timings, folder / "timings.csv")
    write_csv(timings[timings["contender"]].assign(contenders=1, speedup=2.0), folder / "best.csv")
    study = Study(name, "sweep", {"label": "Synthetic", "rank_by": "slowest", "profile": {"env": {"TOKEN": "s3cret"}}})
    png = {figure: str(folder / f"{figure}.png") for figure in ("best_times", "parameter_effects", "top_tilings")}
    section = plot_sweep(study, str(folder / "timings.csv"), str(folder / "best.csv"), png)
    outcomes = tuple(RunOutcome((), Origin(HOSTILE), f"r{run}", f"runs/{MANGLED}") for run in range(runs))
    return StudyReport(
        study, section, StudyOutcome(outcomes, tuple(Problem("excluded", HOSTILE, MANGLED, o.run) for o in outcomes))
    )


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("campaign")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        chapters = [chapter("a #1 <b>", shapes=3), chapter("large", shapes=500, runs=1000)]
        Path("results/problems.csv").touch()
        Path("results/report.html").write_text(render(chapters, summarise(chapters, strict=False)), encoding="utf-8")
    return folder / "results/report.html"


@pytest.fixture
def page(browser, written):
    page = browser.new_page(viewport={"width": 1100, "height": 800})
    page.errors, page.requests = [], []
    page.on("console", lambda message: page.errors.append(message.text))
    page.on("pageerror", lambda error: page.errors.append(str(error)))
    page.on("request", lambda request: page.requests.append(request.url))
    page.goto(written.as_uri())
    yield page
    page.close()


def test_it_loads_without_errors_or_requests_and_names_stay_text(page, written):
    assert page.errors == []
    assert [url for url in page.requests if not url.startswith("data:")] == [written.as_uri()]
    assert page.locator("img").evaluate_all("images => images.map(image => image.naturalWidth > 0)") == [True] * 6
    assert HOSTILE in page.locator("#problems").inner_text()
    assert page.locator("#study-1 td").first.inner_text() == HOSTILE
    assert page.locator("#study-1 h2").inner_text().startswith("a #1 <b>")


def test_columns_sort_as_numbers_and_rows_can_be_searched(page):
    table = page.locator("#study-1 .table").first
    times = table.locator("tbody tr:visible td:nth-child(4)")
    table.get_by_role("button", name="time (µs)").click()
    assert times.all_inner_texts() == ["9", "10", "11"]
    table.get_by_role("button", name="time (µs)").click()
    assert times.all_inner_texts() == ["11", "10", "9"]
    table.get_by_role("searchbox").fill("MMAD 16")
    assert times.all_inner_texts() == ["11", "10"]
    assert page.errors == []


@pytest.mark.parametrize("width", [1100, 400])
def test_long_names_do_not_widen_the_page(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.locator("details").evaluate_all("all => all.forEach(one => one.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_every_link_leads_to_a_file_or_a_section(page, written):
    links = page.locator("a").evaluate_all("links => links.map(link => link.getAttribute('href'))")
    assert any(link.endswith("best.csv") for link in links)
    for link in links:
        assert page.locator(link).count() if link.startswith("#") else (written.parent / unquote(link)).exists()


def test_a_large_study_shows_its_top_and_stays_small(written):
    html = written.read_text(encoding="utf-8")
    assert "first 100 of 500 rows" in html
    assert "first 100 of 1,000 rows" in html
    assert written.stat().st_size < 2_000_000
    assert html.index('id="answers"') < html.index('id="problems"') < html.index('id="study-1"')
    assert "s3cret" not in html


def test_many_studies_stay_under_ten_megabytes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    large = chapter("large", shapes=500, runs=1000)
    chapters = []
    for study in range(60):
        pictures = [replace(p, path=shutil.copy(p.path, f"{p.path}{study}.png")) for p in large.section.pictures]
        chapters.append(replace(large, section=replace(large.section, pictures=tuple(pictures))))
    assert len(render(chapters, summarise(chapters, strict=False)).encode()) < 10_000_000


def test_the_terminal_gets_a_few_lines_without_control_characters():
    problems = tuple(Problem("excluded", "bad \x1b[2J", run=f"r{run}") for run in range(25))
    lines = problem_lines(
        summarise([StudyReport(Study("s", "sweep", {}), Section(""), StudyOutcome((), problems))], False)
    )
    assert (lines[0], lines[-1]) == ("excluded: s, run r0: bad  [2J", "excluded: 5 more in results/problems.csv")
