"""One long capture, from CSV and from a database, beside the last release, which read only the CSV."""

import csv
import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks import release
from benchmarks.capture_data import write_csv, write_database
from benchmarks.timing import Figure, campaign, snakemake

STUDY = {"s": {"kind": "capture", "runs": "runs/*"}}
OPS = "results/s/ops.csv"


def long_capture(scratch: Path, launches: int = 3_000_000) -> Iterator[Figure]:
    """Each is timed once, as the two forms take 2.5 GB of disk and half a minute to write."""
    whole, tenth = scratch / "CSV", scratch / "tenth"
    for folder, count in ((whole, launches), (tenth, launches // 10)):
        campaign(folder, STUDY)
        write_csv(folder / "runs/a", count)
    before = release.snakemake(whole, OPS)
    expected = _ops(whole)
    timings = {"CSV": snakemake(whole, OPS, cold=True)}
    shutil.rmtree(whole / "runs")
    campaign(scratch / "database", STUDY)
    write_database(scratch / "database/runs/a", launches)
    timings["database"] = snakemake(scratch / "database", OPS)
    for form, now in timings.items():
        if _ops(scratch / form) != expected:
            raise SystemExit(f"The ops from the {form} differ from those of {release.COMMIT}.")
        name, detail = f"{launches:,} launches from {form}", f"{now} against {before}"
        yield Figure(f"{name}: time", now.wall_s / before.wall_s, "x", at_most=1, detail=detail)
        yield Figure(f"{name}: memory", now.peak_mb / before.peak_mb, "x", at_most=1, detail=detail)
    now, small = timings["CSV"], snakemake(tenth, OPS)
    yield Figure(
        "ten times the launches: time", now.wall_s / small.wall_s, "x", at_most=11, detail=f"{now} against {small}"
    )


def _ops(folder: Path) -> set[tuple[str, str, float, float, str]]:
    with (folder / OPS).open() as file:
        return {
            (row["op_name"], row["input_shapes"], float(row["calls"]), round(float(row["time_us"]), 1), row["bound"])
            for row in csv.DictReader(file)
        }
