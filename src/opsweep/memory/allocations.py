"""A run's largest allocations, and whether they were held when most was allocated."""

import pandas as pd

LARGEST = 20
COLUMNS = ["device", "op_name", "size_kb", "after_us", "held_us", "at_peak"]


def largest_allocations(allocations: pd.DataFrame) -> pd.DataFrame:
    """COLUMNS for each device's LARGEST. `allocations` are those of `Memory`, with `after_us`."""
    tops = []
    for _, own in allocations.groupby("device", sort=False):
        top = own.sort_values(["size_kb", "after_us"], ascending=[False, True], kind="stable").head(LARGEST)
        timed = own.dropna(subset=["total_kb", "after_us"])
        peak_us = timed["after_us"].iloc[timed["total_kb"].argmax()] if len(timed) else float("nan")
        since_us = peak_us - top["after_us"]
        held = (since_us >= 0) & ~(since_us >= top["held_us"])
        tops.append(top.assign(at_peak=held.astype("boolean").mask(since_us.isna())))
    return pd.concat(tops)[COLUMNS]
