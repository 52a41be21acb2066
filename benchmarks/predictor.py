"""How fast the predictor is, beside mskpp: `python benchmarks/predictor.py [INSTRUCTIONS ...]`.

Each figure comes from a fresh process that runs a tiled matmul through `opsweep predict`. The script times its own
Chip block, which covers recording, scheduling, the findings and writing the files.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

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
    command = [sys.executable, "-c", "from opsweep.cli import main; raise SystemExit(main())"]
    with tempfile.TemporaryDirectory() as folder:
        arguments = ["predict", str(SCRIPT), str(size), mode]
        done = subprocess.run([*command, *arguments], cwd=folder, capture_output=True, text=True, check=True)
    figures = json.loads(done.stderr.splitlines()[-1])
    return Speed(figures["instructions"], mode, figures["per_cpu_s"], figures["peak_rss_mb"])


if __name__ == "__main__":
    print(f"{'instructions':>12}  {'mode':8}{'per CPU s':>10}{'target':>9}{'x mskpp':>9}{'peak MB':>9}")
    for speed in measure([int(size) for size in sys.argv[1:]] or SIZES):
        print(
            f"{speed.instructions:12,}  {speed.mode:8}{speed.per_cpu_s:10,}{TARGET[speed.mode]:9,}"
            f"{speed.per_cpu_s / MSKPP[speed.mode]:9.1f}{speed.peak_rss_mb:9.0f}"
        )
