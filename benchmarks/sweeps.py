"""The sweep chain: one large run, growth, and many small runs."""

import csv
import math
import shutil
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.sweep_data import write_run
from benchmarks.timing import BIN, Figure, Timing, campaign, side_by_side, snakemake, timed

STUDY = {"s": {"kind": "sweep", "runs": "runs/*"}}
TABLES = ("results/s/result.csv", "results/s/best.csv")
SMALL = {"shapes": 1, "devices": 2, "tilings": 140}


def large_run(scratch: Path) -> Iterator[Figure]:
    campaign(scratch, STUDY)
    run = scratch / "runs/large"
    write_run(run, shapes=100, devices=8)
    size_mb = sum(path.stat().st_size for path in run.rglob("op_summary*")) / 1e6
    script, workflow, average = side_by_side(
        partial(timed, [sys.executable, Path(__file__).with_name("slice_baseline.py"), run, "baseline.csv"], scratch),
        partial(snakemake, scratch, *TABLES, cold=True),
        partial(timed, [BIN / "opsweep", "average", run], scratch),
    )
    for ours in (scratch / TABLES[0], run / "result.csv"):
        _require_same_times(ours, scratch / "baseline.csv")
    detail = f"against {script} on {size_mb:.0f} MB"
    yield Figure("1.6 million rows, workflow", script.wall_s / workflow.wall_s, "x", 10, detail=f"{workflow} {detail}")
    yield Figure("1.6 million rows, workflow's largest process", workflow.peak_mb, "MB", at_most=600)
    yield Figure(
        "1.6 million rows, opsweep average", script.wall_s / average.wall_s, "x", 25, detail=f"{average} {detail}"
    )


def growth(scratch: Path) -> Iterator[Figure]:
    sizes = {"tenth": (10, 8), "whole": (100, 8), "sixteen devices": (100, 16)}
    for name, (shapes, devices) in sizes.items():
        campaign(scratch / name, STUDY)
        write_run(scratch / name / "runs/a", shapes, devices)
    tenth, whole, wide = side_by_side(*(partial(snakemake, scratch / name, *TABLES, cold=True) for name in sizes))
    yield Figure(
        "ten times the rows: time", whole.wall_s / tenth.wall_s, "x", at_most=11, detail=f"{whole} against {tenth}"
    )
    # A tenth of leeway, since the peak of two reading threads varies by about that much between runs.
    yield Figure(
        "twice the devices: memory", wide.peak_mb / whole.peak_mb, "x", at_most=1.1, detail=f"{wide} against {whole}"
    )


def one_new_run(scratch: Path) -> Iterator[Figure]:
    _small_runs(scratch, 201)
    cold = snakemake(scratch)

    def land() -> Timing:
        shutil.rmtree(scratch / "runs/r200")
        snakemake(scratch)
        write_run(scratch / "runs/r200", seed=200, **SMALL)
        return snakemake(scratch)

    [new] = side_by_side(land)
    yield Figure(
        "one new run among 200", 100 * new.wall_s / cold.wall_s, "%", at_most=15, detail=f"{new} against {cold}"
    )


def many_runs(scratch: Path) -> Iterator[Figure]:
    hundred, thousand = (snakemake(_small_runs(scratch / str(count), count)) for count in (100, 1000))
    ratio = thousand.wall_s / hundred.wall_s
    yield Figure("ten times the runs: time", ratio, "x", at_most=11, detail=f"{thousand} against {hundred}")

    (scratch / "Snakefile").write_text('rule one:\n    output: "one"\n    shell: "touch {output}"\n')
    one_rule = partial(snakemake, scratch, snakefile="Snakefile")
    one_rule()
    trivial, ours = side_by_side(one_rule, partial(snakemake, scratch / "1000"), rounds=5)
    yield Figure(
        "nothing to do, 1,000 runs", ours.wall_s / trivial.wall_s, "x", at_most=4, detail=f"{ours} against {trivial}"
    )


def _small_runs(folder: Path, count: int) -> Path:
    campaign(folder, STUDY)
    for number in range(count):
        write_run(folder / f"runs/r{number}", seed=number, **SMALL)
    return folder


def _require_same_times(ours: Path, theirs: Path) -> None:
    with ours.open() as one, theirs.open() as other:
        for row, expected in zip(csv.DictReader(one), csv.DictReader(other), strict=True):
            if not math.isclose(float(row["Time(us)"]), float(expected["Time(us)"]), rel_tol=1e-9):
                raise SystemExit(f"{ours} disagrees with the baseline: {row} against {expected}")
