"""The baseline for sweeps: read each file whole with pandas, and take one `iloc` slice mean per tiling.

Usage: slice_baseline.py RUN OUTPUT_CSV
"""

import sys
from pathlib import Path

import pandas as pd

WARMUP, CYCLES = 10, 3

run = Path(sys.argv[1])
tilings = pd.read_csv(max(run.glob("tilingData*.csv")))
shapes = list(zip(tilings["M"], tilings["K"], tilings["N"], strict=True))
per_device = []
for path in sorted(run.glob("PROF*/mindstudio_profiler_output/op_summary*.csv")):
    launches = pd.read_csv(path)
    means, row, previous = [], 0, None
    for shape in shapes:
        row += WARMUP if shape != previous else 0
        means.append(launches["Task Duration(us)"].iloc[row : row + CYCLES].mean())
        row, previous = row + CYCLES, shape
    per_device.append(means)
tilings["Time(us)"] = pd.DataFrame(per_device).mean()
tilings.to_csv(sys.argv[2], index=False)
