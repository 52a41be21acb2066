"""Synthetic sweep runs, as wide as a 910B's op_summary."""

import itertools
import random
from pathlib import Path

WARMUP, CYCLES = 10, 3
SPLITS = ((1, 16), (2, 8), (4, 4), (1, 20), (2, 10), (4, 5))
GRID = list(itertools.product((1, 2, 4, 6, 8, 10, 12, 14), (2, 4, 8, 16, 32, 64, 128), (128, 256), SPLITS))
TILING_HEADER = (
    "Op,M,K,N,Transpose A,Transpose B,M0,commInterval,commTileM,commBlockM,commNpuSplit,commDataSplit,Time(us)\n"
)
PIPES = {"aic": ("mac", "scalar", "mte1", "mte2", "fixpipe"), "aiv": ("vec", "scalar", "mte2", "mte3")}
COUNTERS = [
    name
    for core, total in (("aic", "aicore_time(us)"), ("aiv", "aiv_time(us)"))
    for name in (
        total,
        f"{core}_total_cycles",
        *(f"{core}_{pipe}_{measure}" for pipe in PIPES[core] for measure in ("time(us)", "ratio")),
        f"{core}_icache_miss_rate",
    )
] + ["cube_utilization(%)"]
OP_HEADER = (
    "Device_id,Model ID,Task ID,Stream ID,Op Name,OP Type,OP State,Task Type,Task Start Time(us),Task Duration(us),"
    "Task Wait Time(us),Block Dim,Mix Block Dim,HF32 Eligible,Input Shapes,Input Data Types,Input Formats,"
    f"Output Shapes,Output Data Types,Output Formats,Context ID,{','.join(COUNTERS)}\n"
)
KERNEL = "_Z15MatmulAllReduceIDhDhDhEvmPhS0_S0_S0_12CocTilingData"


def write_run(run: Path, shapes: int, devices: int, tilings: int = len(GRID), seed: int = 0) -> None:
    """The true times depend on the shape and the tiling alone. `seed` sets the 2% noise on each launch."""
    truth, noise = random.Random(0), random.Random(seed)
    true_us = [[truth.uniform(100, 400) for _ in range(tilings)] for _ in range(shapes)]
    run.mkdir(parents=True)
    with (run / "tilingData_20260101120005.csv").open("w") as file:
        file.write(TILING_HEADER)
        for shape, (interval, tile, m0, (npu, data)) in itertools.product(range(shapes), GRID[:tilings]):
            file.write(
                f"MatmulAllReduce,{256 * (shape + 1)},4096,8192,0,0,{m0},{interval},{tile},{tile},{npu},{data},\n"
            )

    counters = [",".join(f"{noise.uniform(0, 1 if 'ra' in name else 99):.3f}" for name in COUNTERS) for _ in range(64)]
    for device in range(devices):
        folder = run / f"PROF_000001_20260101120000000_{device:08}ABCDEFGH" / "mindstudio_profiler_output"
        folder.mkdir(parents=True)
        launches = (us for times in true_us for us in [900.0] * WARMUP + [us for us in times for _ in range(CYCLES)])
        start_ns = 1_767_268_800_000_000_000
        with (folder / "op_summary_20260101120100.csv").open("w") as file:
            file.write(OP_HEADER)
            for task, us in enumerate(launches):
                duration = us * noise.gauss(1, 0.02)
                file.write(
                    f"{device},4294967295,{task % 65536},2,{KERNEL},{KERNEL},dynamic,MIX_AIC,"
                    f"{start_ns // 1000}.{start_ns % 1000:03}\t,{duration:.3f},1.5,20,40,NO,"
                    f"N/A,N/A,N/A,N/A,N/A,N/A,0,{counters[task % 64]}\n"
                )
                start_ns += round(duration * 1000) + 1500
