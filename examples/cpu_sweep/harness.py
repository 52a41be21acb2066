"""A tiling sweep that needs no NPU: a blocked matrix product on this machine's CPU.

As on an NPU, the kernel copies whole tiles into small local buffers, and pads those at the edges. Small tiles cost
many steps and large ones waste work on padding, so the best tiling depends on the shape.

It follows the launch protocol of an Ascend sweep and writes the files that the harness and msprof would. Its times
are real CPU times, and say nothing about an NPU.

Usage: harness.py RANK RUN_DIR CSV, where CSV is a search's {tilings}, or only shapes to sweep with a small grid.
"""

import csv
import itertools
import math
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

Sizes = tuple[int, ...]
KERNEL = "CpuExampleMatmul"
SHAPE, TILING = ("M", "K", "N"), ("tile_m", "tile_n", "tile_k")
GRID = list(itertools.product((32, 64, 128), repeat=3))
LOCAL_BYTES = 384 * 1024
# A core slows down in bursts. So all is launched this often and long, on core after core, and the lowest times count.
PASSES, SHORTEST_S = 4, 0.4
# A launch waits for a burst to pass: until a fixed small product is about as fast as it has been at its best.
CALM_RATIO, FIRST_LOOK_S, LONGEST_WAIT_S = 1.2, 0.1, 4.0


class Gauge:
    """Tells whether the core is disturbed, as it is while another virtual machine works on its other thread."""

    def __init__(self) -> None:
        self.square = np.ones((64, 64), np.float32)
        self.best_ns = math.inf
        began = time.monotonic()
        while time.monotonic() < began + FIRST_LOOK_S:
            self.is_calm()
        self.deadline = began + LONGEST_WAIT_S

    def is_calm(self) -> bool:
        self.square @ self.square  # brings it back into the cache
        began = time.perf_counter_ns()
        self.square @ self.square
        took_ns = time.perf_counter_ns() - began
        self.best_ns = min(self.best_ns, took_ns)
        return took_ns <= CALM_RATIO * self.best_ns

    def timed(self, launch: Callable[[], None]) -> tuple[int, int]:
        """The start and duration in nanoseconds of a launch with calm on both sides, or of any once time is up."""
        while True:
            patient = time.monotonic() < self.deadline
            if self.is_calm() or not patient:
                start, began = time.time_ns(), time.thread_time_ns()
                launch()
                took_ns = time.thread_time_ns() - began
                if self.is_calm() or not patient:
                    return start, took_ns


def fits(tile_m: int, tile_n: int, tile_k: int) -> bool:
    return 4 * (tile_m * tile_k + tile_k * tile_n + 2 * tile_m * tile_n) <= LOCAL_BYTES


def load(buffer: np.ndarray, part: np.ndarray) -> None:
    if part.shape != buffer.shape:
        buffer.fill(0)
    buffer[: part.shape[0], : part.shape[1]] = part


def blocked_matmul(a: np.ndarray, b: np.ndarray, c: np.ndarray, buffers: Sequence[np.ndarray]) -> None:
    left, right, product, total = buffers
    (tile_m, tile_k), tile_n = left.shape, right.shape[1]
    for m, n in itertools.product(range(0, c.shape[0], tile_m), range(0, c.shape[1], tile_n)):
        total.fill(0)
        for k in range(0, a.shape[1], tile_k):
            load(left, a[m : m + tile_m, k : k + tile_k])
            load(right, b[k : k + tile_k, n : n + tile_n])
            total += np.matmul(left, right, out=product)
        block = c[m : m + tile_m, n : n + tile_n]
        block[:] = total[: block.shape[0], : block.shape[1]]


def wanted(path: Path) -> dict[Sizes, list[Sizes]]:
    """The valid tilings of each shape. A search takes those that are left out for invalid."""
    shapes: dict[Sizes, list[Sizes]] = {}
    with path.open(encoding="utf-8-sig") as file:
        for row in csv.DictReader(file):
            for tiling in [tuple(int(row[name]) for name in TILING)] if TILING[0] in row else GRID:
                if fits(*tiling):
                    shapes.setdefault(tuple(int(row[name]) for name in SHAPE), []).append(tiling)
    return shapes


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])


def launch_all(shapes: dict[Sizes, list[Sizes]], warmup: int, cycles: int, gauge: Gauge) -> Iterator[tuple[int, int]]:
    """Each launch's start and duration in nanoseconds. Time that is lost to other programs does not count."""
    for (m, k, n), tilings in shapes.items():
        a, b, c = (np.ones(size, np.float32) for size in ((m, k), (k, n), (m, n)))
        for place, (tile_m, tile_n, tile_k) in enumerate(tilings):
            sizes = ((tile_m, tile_k), (tile_k, tile_n), (tile_m, tile_n), (tile_m, tile_n))
            buffers = [np.ones(size, np.float32) for size in sizes]
            blocked_matmul(a, b, c, buffers)  # unlike an NPU's, these buffers start cold
            for _ in range(cycles + (warmup if place == 0 else 0)):
                yield gauge.timed(partial(blocked_matmul, a, b, c, buffers))


def main(rank: int, run: Path, wanted_csv: Path) -> None:
    warmup, cycles = int(os.environ["WARM_UP_TIMES"]), int(os.environ["PERF_TEST_CYCLE_TIMES"])
    shapes, gauge = wanted(wanted_csv), Gauge()
    passes: list[list[tuple[int, int]]] = []
    enough, cores = time.monotonic() + SHORTEST_S, itertools.cycle(os.sched_getaffinity(0))
    while len(passes) < PASSES or (shapes and time.monotonic() < enough):
        os.sched_setaffinity(0, {next(cores)})
        passes.append(list(launch_all(shapes, warmup, cycles, gauge)))
    launches = [
        (rank, KERNEL, "CPU", f"{own[0][0] // 1000}.{own[0][0] % 1000:03}\t", min(ns for _, ns in own) / 1000)
        for own in zip(*passes, strict=True)
    ]

    stamp = time.strftime("%Y%m%d%H%M%S")
    header = ("Device_id", "Op Name", "Task Type", "Task Start Time(us)", "Task Duration(us)")
    write_table(run / f"rank{rank}" / "mindstudio_profiler_output" / f"op_summary_{stamp}.csv", header, launches)
    if rank == 0:
        rows = [(KERNEL, *shape, *tiling, "") for shape, tilings in shapes.items() for tiling in tilings]
        write_table(run / "output" / "tiling" / f"tilingData_{stamp}.csv", ("Op", *SHAPE, *TILING, "Time(us)"), rows)


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]))
