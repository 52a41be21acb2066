# Usage: speed_matmul.py INSTRUCTIONS [plain|outputs] > /dev/null   (one JSON line goes to stderr)
# A tiled FP16 matmul: 8 K-steps of 128x128x128 and one store per output tile, 41 instructions a tile.
import json
import resource
import sys
import time

from mskpp import Chip, Tensor, mmad

TILE, STEPS = 128, 8
PER_TILE = 5 * STEPS + 1


def stage(level0):
    near, operand = Tensor("L1"), Tensor(level0)
    near.load(Tensor("GM", "FP16", [TILE, TILE], format="NZ"))
    operand.load(near)
    return operand


def kernel(tiles=25):
    for _ in range(tiles):
        acc = Tensor("L0C", "FP32", [TILE, TILE], format="NZ", is_inited=True)
        for _ in range(STEPS):
            acc = mmad(stage("L0A"), stage("L0B"), acc)()[0]
        Tensor("GM", "FP32", [TILE, TILE], format="NZ").load(acc)


if __name__ == "__main__":
    tiles = max(1, round(int(sys.argv[1]) / PER_TILE)) if len(sys.argv) > 1 else 25
    mode = sys.argv[2] if len(sys.argv) > 2 else "plain"
    wall, cpu = time.perf_counter(), time.process_time()
    with Chip("Ascend910B1") as chip:
        chip.disable_instr_log()
        if mode == "outputs":
            chip.enable_trace()
            chip.enable_metrics()
        kernel(tiles)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    usage = resource.getrusage(resource.RUSAGE_SELF)
    print(
        json.dumps(
            {
                "instructions": tiles * PER_TILE,
                "mode": mode,
                "wall_s": round(wall, 3),
                "cpu_s": round(cpu, 3),
                "per_cpu_s": round(tiles * PER_TILE / cpu),
                "process_cpu_s": round(usage.ru_utime + usage.ru_stime, 3),
                "peak_rss_mb": round(usage.ru_maxrss / 1024, 1),
            }
        ),
        file=sys.stderr,
    )
