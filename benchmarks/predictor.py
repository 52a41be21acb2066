"""How fast the predictor is, beside mskpp.

Each figure comes from a fresh process that runs a tiled matmul through `opsweep predict`. The script times its own
Chip block, which covers recording, scheduling, the findings and writing the files.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.timing import Figure

SCRIPT = Path(__file__).resolve().parents[1] / "tests/predict/kernels/speed_matmul.py"
SIZES = (100_000, 1_000_000)

# Instructions per CPU second at 100,000 instructions. mskpp's were taken once (commit 065b75c); it is not installed.
MSKPP = {"plain": 15_000, "outputs": 7_700}
TARGET = {"plain": 150_000, "outputs": 75_000}


@dataclass(frozen=True)
class Speed:
    """`mode` is plain, or outputs for trace and metrics."""

    instructions: int
    mode: str
    per_cpu_s: int
    peak_rss_mb: float


def measure(sizes: Sequence[int] = SIZES, repeats: int = 3) -> list[Speed]:
    """The median of `repeats` runs for each size and mode."""
    return [
        sorted((_run(size, mode) for _ in range(repeats)), key=lambda speed: speed.per_cpu_s)[repeats // 2]
        for size in sizes
        for mode in TARGET
    ]


def _run(size: int, mode: str) -> Speed:
    command = [sys.executable, "-m", "opsweep"]
    with tempfile.TemporaryDirectory() as folder:
        arguments = ["predict", str(SCRIPT), str(size), mode]
        done = subprocess.run([*command, *arguments], cwd=folder, capture_output=True, text=True, check=True)
    figures = json.loads(done.stderr.splitlines()[-1])
    return Speed(figures["instructions"], mode, figures["per_cpu_s"], figures["peak_rss_mb"])


def figures(scratch: Path) -> Iterator[Figure]:
    speeds = measure()
    for small, large in zip(speeds[: len(TARGET)], speeds[len(TARGET) :], strict=True):
        name, detail = f"predictor, {small.mode}", f"{small.per_cpu_s / MSKPP[small.mode]:.1f} x mskpp's recorded rate"
        yield Figure(f"{name}: instructions per CPU second", small.per_cpu_s, "", TARGET[small.mode], detail=detail)
        yield Figure(f"{name}: memory at 100,000 instructions", small.peak_rss_mb, "MB", at_most=100)
        detail = f"{large.per_cpu_s:,} per CPU second, {large.peak_rss_mb:.0f} MB"
        growth = 10 * small.per_cpu_s / large.per_cpu_s
        yield Figure(f"{name}: time for ten times the instructions", growth, "x", at_most=11, detail=detail)
