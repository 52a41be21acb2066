"""Time whole processes, and hold figures against targets."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import opsweep

BIN = Path(sys.executable).parent
SNAKEFILE = opsweep.snakefile()


@dataclass(frozen=True)
class Timing:
    """`peak_mb` is the largest resident set of the process or of any one of its descendants."""

    wall_s: float
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.wall_s:.2f} s, {self.peak_mb:.0f} MB"


def timed(command: Sequence[str | Path], folder: Path) -> Timing:
    with tempfile.TemporaryFile() as log:
        began = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        wall_s = time.perf_counter() - began
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            raise SystemExit(f"{command} failed:\n{log.read().decode(errors='replace')[-3000:]}")
    return Timing(wall_s, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024))


def side_by_side(*contestants: Callable[[], Timing], rounds: int = 3) -> list[Timing]:
    """Each one's median time and highest peak, taken in turns so that a change in load meets them all."""
    taken = zip(*[[contestant() for contestant in contestants] for _ in range(rounds)], strict=True)
    return [Timing(statistics.median(t.wall_s for t in own), max(t.peak_mb for t in own)) for own in taken]


@dataclass(frozen=True)
class Figure:
    """A measured value, its target as a bound, and the timings behind it."""

    name: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None
    detail: str = ""

    def __str__(self) -> str:
        if self.at_least is not None:
            target, met = f">= {self.at_least:,g}", self.value >= self.at_least
        else:
            target, met = f"<= {self.at_most:,g}", self.value <= self.at_most
        value = f"{self.value:,.{0 if self.value >= 100 else 2}f} {self.unit}"
        return f"{'met   ' if met else 'MISSED'} {self.name:<58}{value:>14}  target {target:<11} {self.detail}"


def campaign(folder: Path, studies: dict[str, dict[str, str]]) -> None:
    (folder / "config").mkdir(parents=True)
    (folder / "config/config.yaml").write_text(json.dumps({"studies": studies}))


def snakemake(
    folder: Path, *targets: str, cold: bool = False, snakefile: str | Path = SNAKEFILE, programs: Path = BIN
) -> Timing:
    """The whole `snakemake --cores 8` process. `cold` first deletes everything that an earlier one left."""
    for name in ("results", ".snakemake") if cold else ():
        shutil.rmtree(folder / name, ignore_errors=True)
    return timed([programs / "snakemake", *targets, "--snakefile", snakefile, "--cores", "8"], folder)


def one_rule(folder: Path) -> Timing:
    """Snakemake at its quickest: a Snakefile of one rule, with nothing to do."""
    folder.mkdir(exist_ok=True)
    (folder / "Snakefile").write_text('rule one:\n    output: "one"\n    shell: "touch {output}"\n')
    (folder / "one").touch()
    return snakemake(folder, snakefile="Snakefile")
