"""A tiling sweep that needs no NPU: a blocked matrix product on this machine's CPU.

It follows the launch protocol of an Ascend sweep and writes the files that the harness and msprof would. Its times
are real CPU times, and say nothing about an NPU.

Usage: harness.py RANK RUN_DIR SHAPES_CSV
"""

import csv
import itertools
import os
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

KERNEL = "CpuExampleMatmul"
TILINGS = list(itertools.product((16, 32, 64, 128), (32, 64, 128), (32, 64, 128)))


def blocked_matmul(a: np.ndarray, b: np.ndarray, tile_m: int, tile_n: int, tile_k: int) -> np.ndarray:
    c = np.zeros((a.shape[0], b.shape[1]), a.dtype)
    for m, n in itertools.product(range(0, c.shape[0], tile_m), range(0, c.shape[1], tile_n)):
        block = c[m : m + tile_m, n : n + tile_n]
        for k in range(0, a.shape[1], tile_k):
            block += a[m : m + tile_m, k : k + tile_k] @ b[k : k + tile_k, n : n + tile_n]
    return c


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])


def main(rank: int, run: Path, shapes_csv: Path) -> None:
    warmup, cycles = int(os.environ["WARM_UP_TIMES"]), int(os.environ["PERF_TEST_CYCLE_TIMES"])
    with shapes_csv.open() as file:
        shapes = [(int(row["M"]), int(row["K"]), int(row["N"])) for row in csv.DictReader(file)]
    random = np.random.default_rng(rank)
    launches = []
    for m, k, n in shapes:
        a, b = random.random((m, k), np.float32), random.random((k, n), np.float32)
        for tiling in [TILINGS[0]] * warmup + [tiling for tiling in TILINGS for _ in range(cycles)]:
            start_ns, began = time.time_ns(), time.perf_counter_ns()
            blocked_matmul(a, b, *tiling)
            duration_us = (time.perf_counter_ns() - began) / 1000
            launches.append((rank, KERNEL, "CPU", f"{start_ns // 1000}.{start_ns % 1000:03}\t", f"{duration_us:.3f}"))

    stamp = time.strftime("%Y%m%d%H%M%S")
    header = ("Device_id", "Op Name", "Task Type", "Task Start Time(us)", "Task Duration(us)")
    write_table(run / f"rank{rank}" / "mindstudio_profiler_output" / f"op_summary_{stamp}.csv", header, launches)
    if rank == 0:
        rows = [(KERNEL, *shape, *tiling, "") for shape in shapes for tiling in TILINGS]
        header = ("Op", "M", "K", "N", "tile_m", "tile_n", "tile_k", "Time(us)")
        write_table(run / "output" / "tiling" / f"tilingData_{stamp}.csv", header, rows)


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]))
