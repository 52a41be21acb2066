"""A campaign's sections, made without running it: 27 studies, one of them a sweep of 500 shapes."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from opsweep import figures
from opsweep.config.study import Study
from opsweep.problems import Problem
from opsweep.report.summary import StudyReport
from opsweep.runs.outcome import Origin, RunOutcome, StudyOutcome
from opsweep.section import Listing, Picture, Section, duration, named, text_table
from opsweep.tables.tabulate import tabulate

HOSTILE = '<img src="missing.png" onerror="document.title=1"></script> $\\frac{ {{7*7}}'
MANGLED = "_Z11mmad_custom" + "ILj256ELj64E" * 40 + "v"
CATCCOS = ["M0", "commInterval", "commTileM", "commBlockM", "commNpuSplit", "commDataSplit"]
CODE = 'if (m < 64 && n > 8) {\n    return "</pre>";\n}\n'
NAMES = [
    HOSTILE, MANGLED, "net1, 1 thread, XNNPACK", "net1, 2 threads, XNNPACK", "net1, 11 threads, builtin",
    'MatMul "16,4096;4096,11008" (FLOAT16)', "M=3 time=4", "a `quoted` name.", "卷积（3×3）", "1,024", "(*)", "x  y",
    "tile_m=16 tile_n=0.50", "block_1/Conv2D;block_1/add:0",
]  # fmt: skip
BRIEF = text_table("", ("part", "before", "after"), [("idle time", "9.8 ms", "290 ms"), ("MatMul", "74 ms", "74 ms")])


def report_of(name, section, problems=(), failures=(), outcomes=(), outputs=()):
    study = Study(name, "sweep", {"label": "Synthetic", "profile": {"env": {"TOKEN": "s3cret"}}})
    return StudyReport(study, section, StudyOutcome(tuple(outcomes), tuple(problems), tuple(failures)), tuple(outputs))


def best_tilings(shapes):
    """Shape number n has M = 128 (n + 1) and takes 1,000 + n µs. The last has the largest speedup."""
    n = np.arange(shapes)
    shape = {"Op": "MatmulAllReduce", "M": 128 * (n + 1), "K": 512 << n % 2, "N": 256 << n % 3, "Transpose A": 0}
    times = {"time_us": 1000.0 + n, "low_us": 999.5 + n, "high_us": 1000.5 + n, "runs": 3 + n % 2}
    return pd.DataFrame(shape | dict.fromkeys(CATCCOS, 2 + n % 7) | times | {"speedup": 1 + n / 100})


def contenders(shapes, each):
    """Tilings and times are random, and so compress as badly as any could."""
    frame, random = best_tilings(shapes).loc[np.arange(shapes).repeat(each)], np.random.default_rng(0)
    tilings = {name: 2 ** random.integers(8, size=len(frame)) for name in CATCCOS}
    times = {name: random.uniform(100, 9000, len(frame)) for name in ("time_us", "low_us", "high_us")}
    return frame.assign(**tilings, **times).assign(M0=np.tile(np.arange(each), shapes))


def thirty_studies():
    """The last three have gates. Every fifth has a run left out, and every third a warning."""
    reports = []
    for number in range(30):
        gate = {27: "pass", 28: "undecided", 29: "fail"}.get(number, "")
        headline = f"headline {number} says what came of it, in about as many letters as a headline may have, a hundred"
        problems = [Problem("excluded", "is cut off.", "a.csv", "r1")] * (number % 5 == 4)
        problems += [Problem("warning", "is noisy.", run="r2")] * (number % 3 == 2)
        section = Section("It goes on.", headline=headline, brief=BRIEF, gate=gate)
        reports.append(report_of(f"study{number}", section, problems, ["1 total is slower."] * (gate == "fail")))
    return reports


def campaign():
    """Writes its files below results/, in the current folder."""
    Path("results/s").mkdir(parents=True)
    files = {"results/s/best.csv": "a\n1\n", "results/s/memory.csv": "a\n", "results/s/selector.h": CODE}
    for file, text in (files | {"results/problems.csv": ""}).items():
        Path(file).write_text(text)
    figures.draw(png := "results/s/timeline.png", "", lambda chart: chart.axes("A figure", 3).plot([1, 2]))
    best, pictures = "results/s/best.csv", (Picture(png, "A line."),)
    times = [9, 10, 11, 200, 3, *np.geomspace(0.0123, 2.5e6, len(NAMES) - 5)]
    odd = pd.DataFrame(
        {"setting": NAMES, "time_us": times, "share": np.linspace(0.0001, 0.9, len(NAMES)), "fits": True}
    )
    names = Section(
        " ".join(f"{named(name)} takes {named(duration(time))}." for name, time in zip(NAMES, times, strict=True)),
        pictures,
        (
            tabulate(
                "Names",
                odd.assign(size_kb=1536 * np.arange(len(NAMES)), change=odd["share"] - 0.3),
                best,
                ("share", "change"),
            ),
        ),
        headline=f"the costliest is {named(HOSTILE)}",
    )
    rejected = (
        best_tilings(500)
        .iloc[:, :6]
        .assign(
            M0=9999,
            status="wrong",
            advice=[f"Look at what the kernel does in row {n} of the result." for n in range(500)],
            reason=[f"its result differs by up to {n}.5 from the reference's." for n in range(500)],
        )
    )
    tables = (
        tabulate("Best", best_tilings(500), best),
        tabulate("Contenders", contenders(500, 42).query("M < 640 or M > 63000"), best, rows=None),
        tabulate("Rejected", rejected, best, rows=None),
        tabulate("Cut", best_tilings(300), best, rows=150),
    )
    listings = (Listing("The selector in C++", "results/s/selector.h", CODE),)
    sweep = Section("", pictures, tables, headline="500 shapes", brief=BRIEF, listings=listings)
    outcomes = [RunOutcome((), Origin(HOSTILE), f"r{run}", f"runs/{MANGLED}") for run in range(300)]
    problems = [Problem("excluded", f"{HOSTILE}: {400 + run} launches.", MANGLED, f"r{run}") for run in range(300)]
    return [
        report_of("a #1 <b>", names, outputs=files),
        report_of("large", sweep, problems, outcomes=outcomes, outputs=files),
        *(replace(report, section=replace(report.section, brief=None)) for report in thirty_studies()[5:]),
    ]
