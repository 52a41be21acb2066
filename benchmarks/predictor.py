"""How fast the predictor is, beside the last release.

Each figure comes from a fresh process that runs a kernel through `opsweep predict`. The script times its own Chip
block in CPU seconds, which covers recording, scheduling, the findings and writing the files.
"""

import json
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks import release
from benchmarks.timing import BIN, Figure

MATMUL = release.CHECKOUT / "tests/predict/kernels/speed_matmul.py"
INSTRUCTIONS, SLICES, ROUNDS = 100_000, 4000, 15

# Each read overlaps half of all the slices that are written.
OVERLAPPING = """\
import json, sys, time
from mskpp import Chip, Tensor
count, began = int(sys.argv[1]), time.process_time()
with Chip("Ascend910B1"):
    window = Tensor("UB", "INT8", [2 * count], "ND", is_inited=True)
    for start in range(count):
        window[start : start + count].load(Tensor("GM", "INT8", [count], "ND"))
        Tensor("GM").load(window[start + 1 : start + 1 + count])
print(json.dumps({"per_cpu_s": 2 * count / (time.process_time() - began), "peak_rss_mb": 0}), file=sys.stderr)
"""


@dataclass(frozen=True)
class Speed:
    per_cpu_s: float
    peak_rss_mb: float

    def __str__(self) -> str:
        return f"{self.per_cpu_s:,.0f} per CPU second in {self.peak_rss_mb:.0f} MB"


def figures(scratch: Path) -> Iterator[Figure]:
    ours, released = [BIN / "python", "-m", "opsweep", "predict"], [release.program("opsweep"), "predict"]
    for mode, faster in (("plain", 1.5), ("outputs", 1)):
        small, large = ([MATMUL, str(count), mode] for count in (INSTRUCTIONS, 10 * INSTRUCTIONS))
        now, before = _in_turns(scratch, ROUNDS, [*ours, *small], [*released, *small])
        now_large, before_large = _in_turns(scratch, 3, [*ours, *large], [*released, *large])
        for count, new, old in ((INSTRUCTIONS, now, before), (10 * INSTRUCTIONS, now_large, before_large)):
            name, detail = f"predictor, {mode}, {count:,}", f"{new}; {release.COMMIT}: {old}"
            yield Figure(f"{name}: rate / release's", new.per_cpu_s / old.per_cpu_s, "x", faster, detail=detail)
            yield Figure(f"{name}: memory / release's", new.peak_rss_mb / old.peak_rss_mb, "x", at_most=1)

    (script := scratch / "overlapping.py").write_text(OVERLAPPING)
    few, many = _in_turns(scratch, 3, *([*ours, script, str(count)] for count in (SLICES, 4 * SLICES)))
    growth, detail = 4 * few.per_cpu_s / many.per_cpu_s, f"{2 * SLICES / few.per_cpu_s:.2f} CPU s for {SLICES:,}"
    yield Figure("predictor: time for four times the overlapping slices", growth, "x", at_most=6, detail=detail)


def _in_turns(folder: Path, rounds: int, *commands: Sequence[str | Path]) -> list[Speed]:
    """Each command's best rate, since a busy machine only ever adds CPU time, and its highest peak."""
    taken = zip(*[[_run(folder, command) for command in commands] for _ in range(rounds)], strict=True)
    return [Speed(max(s.per_cpu_s for s in own), max(s.peak_rss_mb for s in own)) for own in taken]


def _run(folder: Path, command: Sequence[str | Path]) -> Speed:
    # A process's peak memory starts at its parent's, so a small shell stands between.
    through_shell = ["sh", "-c", '"$@"; exit $?', "sh", *command]
    done = subprocess.run(through_shell, cwd=folder, capture_output=True, text=True, check=True)
    figures = json.loads(done.stderr.splitlines()[-1])
    return Speed(figures["per_cpu_s"], figures["peak_rss_mb"])
