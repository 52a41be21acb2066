"""Compare two real ranks, beside Huawei's msprof-analyze in a virtual environment of its own."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.timing import BIN, Figure, Timing, side_by_side, timed

PEER = "msprof-analyze==26.2.0"
RANKS = "corpus/ascend/Ascend+msinsight/st/level2"
BASELINE, CANDIDATE = "rank_0_ascend_pt", "rank_2_ascend_pt"


def install(requirement: str, folder: Path) -> Path:
    """Put another tool into a virtual environment of its own, and give the folder of its programs."""
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--python", sys.executable, folder], check=True)
    subprocess.run([*uv, "pip", "install", "--compile-bytecode", "--python", folder, requirement], check=True)
    return folder / "bin"


def two_ranks(scratch: Path) -> Iterator[Figure]:
    if not os.environ.get("OPSWEEP_REFERENCE"):
        print("skipped two real ranks compared: OPSWEEP_REFERENCE is not set")
        return
    for rank in (0, 2):
        output = scratch / f"rank_{rank}_ascend_pt/ASCEND_PROFILER_OUTPUT"
        output.mkdir(parents=True)
        for table in Path(os.environ["OPSWEEP_REFERENCE"], RANKS, output.relative_to(scratch)).iterdir():
            shutil.copyfile(table, output / table.name)
        # Without these two, the peer logs an error and exits with 0.
        (output / "trace_view.json").write_text("[]")
        (output.parent / f"profiler_info_{rank}.json").write_text("{}")
    program = install(PEER, scratch / "peer") / "msprof-analyze"

    def theirs() -> Timing:
        shutil.rmtree(scratch / "out", ignore_errors=True)
        arguments = ["compare", "-d", CANDIDATE, "-bp", BASELINE, "--enable_kernel_compare", "-o", "out"]
        timing = timed([program, *arguments], scratch)
        if not any((scratch / "out").glob("*.xlsx")):
            raise SystemExit("msprof-analyze wrote no comparison")
        return timing

    command = [BIN / "opsweep", "compare", BASELINE, CANDIDATE, "--csv", "change.csv", "--markdown", "change.md"]
    peer, ours = side_by_side(theirs, partial(timed, command, scratch), rounds=5)
    detail = f"{ours} against {peer}"
    yield Figure("two real ranks compared: time", ours.wall_s / peer.wall_s, "x", at_most=0.5, detail=detail)
