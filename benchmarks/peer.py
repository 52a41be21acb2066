"""Compare two real ranks, beside Huawei's msprof-analyze in a virtual environment of its own."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.timing import Figure, Timing, campaign, side_by_side, snakemake, timed

PEER = "msprof-analyze==26.2.0"
RANKS = "corpus/ascend/Ascend+msinsight/st/level2"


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
    studies = {f"rank{rank}": {"kind": "capture", "runs": f"rank_{rank}_ascend_pt"} for rank in (0, 2)}
    campaign(scratch, studies | {"change": {"kind": "compare", "baseline": "rank0", "candidate": "rank2"}})
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--python", sys.executable, "peer"], cwd=scratch, check=True)
    subprocess.run([*uv, "pip", "install", "--compile-bytecode", "--python", "peer", PEER], cwd=scratch, check=True)

    def theirs() -> Timing:
        shutil.rmtree(scratch / "out", ignore_errors=True)
        arguments = [
            "compare",
            "-d",
            "rank_2_ascend_pt",
            "-bp",
            "rank_0_ascend_pt",
            "--enable_kernel_compare",
            "-o",
            "out",
        ]
        timing = timed([scratch / "peer/bin/msprof-analyze", *arguments], scratch)
        if not any((scratch / "out").glob("*.xlsx")):
            raise SystemExit("msprof-analyze wrote no comparison")
        return timing

    peer, ours = side_by_side(theirs, partial(snakemake, scratch, "results/change/comparison.csv", cold=True), rounds=5)
    yield Figure(
        "two real ranks compared: time", ours.wall_s / peer.wall_s, "x", at_most=1, detail=f"{ours} against {peer}"
    )
