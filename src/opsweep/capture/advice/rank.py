"""Run every check, and pool what they find over devices and runs into one short list."""

from operator import itemgetter

import pandas as pd

from opsweep.capture.advice import kernels, overheads, rates, stalls
from opsweep.capture.advice.run import RunTables

OP_CHECKS = (
    *(rates.slow_matmuls, rates.slow_copies),
    *(kernels.uneven_cores, kernels.few_cores, kernels.outside_cores, kernels.scalar_bound, kernels.waiting_pipes),
)
DEVICE_CHECKS = (
    *(stalls.slow_host, stalls.pauses, stalls.other_devices, stalls.exposed_transit),
    *(overheads.conversions, overheads.ai_cpu, overheads.tiny_ops, overheads.unfused_chains, overheads.slow_clock),
)
POINT = ["subject", "finding"]
ADVICE = [*POINT, "evidence", "saving_us", "share", "action", "device", "runs", "scope", "summary"]
MAX_POINTS, MAX_OF_A_KIND = 10, 3


def advise(run: RunTables) -> pd.DataFrame:
    """Devices work side by side, so a point saves what it does on the device where that is most, not the sum."""
    scopes = {"op": OP_CHECKS, "device": DEVICE_CHECKS}
    found = [vars(point) | {"scope": scope} for scope, checks in scopes.items() for ask in checks for point in ask(run)]
    found.sort(key=itemgetter("saving_us"), reverse=True)
    largest = {(point["subject"], point["finding"]): point for point in reversed(found)}
    return pd.DataFrame([point | {"share": point["saving_us"] / run.span_us.max()} for point in largest.values()])


def pool_advice(points: pd.DataFrame, runs: int) -> pd.DataFrame:
    """The points of more than half the runs, or of both of two, each as the run with its middle saving gave it."""
    if points.empty:
        return pd.DataFrame(columns=ADVICE)
    ranked = points.sort_values("saving_us", ascending=False, kind="stable")
    same = ranked.groupby(POINT)["saving_us"]
    # Runs without the point save nothing and come last, so the middle run is at this place if it has the point.
    middle = ranked.assign(runs=same.transform("size"))[same.cumcount() == runs // 2]
    short = middle.groupby("finding").head(MAX_OF_A_KIND).head(MAX_POINTS)
    return short[ADVICE].round({"saving_us": 3, "share": 4}).reset_index(drop=True)
