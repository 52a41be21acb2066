"""Write the example campaign's SYNTHETIC history: `python generate.py [FOLDER]`. No NPU measured these numbers.

They mimic 30 nights of a training step, three runs a night. The 9th night is disturbed. On the 19th the toolkit is
upgraded and the attention op takes 30% longer, while a cast is new. The optimiser creeps all along.
"""

import random
import sys
from datetime import date, timedelta
from pathlib import Path

import pyarrow as pa

from opsweep.samples import Samples, write_samples

LABEL = "Synthetic data, not measured"
FIRST, NIGHTS, RUNS = date(2026, 1, 1), 30, 3
DISTURBED, UPGRADED = 9, 19
MILLISECONDS = {
    "RmsNorm [16384,4096;4096]": 6.3,
    "MatMulV3 [16384,4096;4096,12288]": 28.5,
    "FlashAttentionScore [4,32,4096,128]": 42.0,
    "SwiGlu [16384,22016]": 10.2,
    "MatMulV3 [16384,11008;11008,4096]": 24.6,
    "FlashAttentionScoreGrad [4,32,4096,128]": 78.0,
    "ApplyAdamW [50331648]": 15.0,
}


def true_times(night: int) -> dict[str, float]:
    times = dict(MILLISECONDS)
    times["ApplyAdamW [50331648]"] *= 1 + 0.003 * night
    if night >= UPGRADED:
        times["FlashAttentionScore [4,32,4096,128]"] *= 1.3
        times["Cast [4,32,4096,128]"] = 1.8
    return {f"synthetic_{op}": 1000 * time * (1.12 if night == DISTURBED else 1) for op, time in times.items()}


def write_night(folder: Path, night: int, rng: random.Random) -> None:
    tag, pace = str(FIRST + timedelta(night - 1)), rng.gauss(1, 0.004)
    rows = []
    for run in range(1, RUNS + 1):
        drift = pace * rng.gauss(1, 0.003)
        ops = {op: round(time * drift * rng.gauss(1, 0.006), 2) for op, time in true_times(night).items()}
        times = [("busy time", "total", round(sum(ops.values()), 2)), *((op, "part", time) for op, time in ops.items())]
        rows += [{"item": item, "level": level, "run": f"r{run}", "time_us": time} for item, level, time in times]
    conditions = {"host": "synthetic-host", "CANN": "synthetic-2" if night >= UPGRADED else "synthetic-1"}
    write_samples(Samples(pa.Table.from_pylist(rows), LABEL, tag, "capture", conditions), folder / f"{tag}.parquet")


if __name__ == "__main__":
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent
    for number in range(1, NIGHTS + 1):
        write_night(root, number, random.Random(number))
