"""Run every check, and pool what they find over devices and runs into one short list."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from operator import attrgetter, itemgetter
from typing import Any

import pandas as pd

from opsweep.capture.advice import host, kernels, overheads, stalls
from opsweep.capture.advice.run import Advice, Device, RunTables, at_place, title
from opsweep.problems import plural
from opsweep.section import shorten

MAX_POINTS, MAX_OF_A_KIND = 12, 3


def _each_op(judge: Callable[[Any, Device], Iterator[Advice]], notable: float, device: Device) -> Iterator[Advice]:
    """The points that save this share of the compute time. The others become one for each op, if together they do."""
    least_us = notable * device.compute_us
    small: dict[str, list[Advice]] = defaultdict(list)
    for op in device.costly:
        for found in judge(op, device):
            point = replace(found, subject=title(op), module=op.module, source=op.source, scope="op")
            if point.saving_us > least_us:
                yield point
            else:
                small[op.op_name].append(point)
    for name, shapes in small.items():
        top, saving_us = max(shapes, key=attrgetter("saving_us")), sum(point.saving_us for point in shapes)
        if saving_us > least_us:
            evidence = f"This holds for {len(shapes):,} shapes, and most for {shorten(top.subject, 90)}. {top.evidence}"
            summary = f"{top.summary}, and likewise in {plural(len(shapes) - 1, 'other shape')}"
            subject = f"{name}, in several shapes"
            yield replace(top, subject=subject, evidence=evidence, saving_us=saving_us, summary=summary)


# For each finding: the check that looks for it on a device, and its action in a few words, for the terminal.
CHECKS: dict[str, tuple[Callable[[Device], Iterator[Advice]], str]] = {
    "slow matmul": (partial(_each_op, kernels.slow_matmul, 0.02), "try other layouts or tilings"),
    "low bandwidth": (partial(_each_op, kernels.slow_copy, 0.02), "make it contiguous, or fuse it"),
    "uneven cores": (kernels.uneven_cores, "spread it over all cores"),
    "few cores": (partial(_each_op, kernels.few_cores, 0.05), "spread it over all cores"),
    "time outside the cores": (partial(_each_op, kernels.outside_cores, 0.05), "warm up, or check its cores"),
    "bound by scalar code": (partial(_each_op, kernels.scalar_bound, 0.05), "use larger tiles"),
    "pipes wait for each other": (partial(_each_op, kernels.waiting_pipes, 0.05), "use double buffering"),
    **{cause: (partial(host.idle_cause, cause), remedy.in_short) for cause, remedy in host.CAUSES.items()},
    **{habit: (partial(host.bad_habit, habit), remedy.in_short) for habit, remedy in host.HABITS.items()},
    "a fused op exists": (host.fused_op, "use a fused op"),
    "the host is the limit": (stalls.slow_host, "launch less often: graph mode"),
    "long pauses": (stalls.pauses, "see what the host does then"),
    "waiting for other devices": (stalls.waiting, "balance the ranks"),
    "lagging device": (stalls.lagging, "balance the ranks"),
    "communication beside no compute": (stalls.exposed_transit, "overlap it with compute"),
    "casts and layout changes": (overheads.conversions, "keep one type and layout"),
    "work on the AI CPU": (overheads.ai_cpu, "use ops of the AI cores"),
    "runs of tiny ops": (overheads.tiny_ops, "use a fused op"),
    "unfused ops": (overheads.unfused_chains, "use a fused op"),
    "slow clock": (overheads.slow_clock, "warm up; check the power"),
}


def advise(run: RunTables) -> pd.DataFrame:
    """Devices work side by side, so a point saves what it does on the device where that is most, not the sum."""
    span_us, found = max(device.span_us for device in run.devices), []
    for finding, (check, _) in CHECKS.items():
        for device in run.devices:
            for point in check(device):
                summary = point.summary
                if place := at_place(point.module, point.source):
                    summary += f", above all{place}" if point.scope == "device" else f",{place}"
                about = {"finding": finding, "device": device.device, "share": point.saving_us / span_us}
                found.append(vars(point) | about | {"summary": summary})
    found.sort(key=itemgetter("saving_us"), reverse=True)
    largest = {(point["subject"], point["finding"]): point for point in reversed(found) if point["saving_us"] > 0}
    return pd.DataFrame(largest.values())


def pool_advice(points: pd.DataFrame, runs: int) -> pd.DataFrame:
    """The points of more than half the runs, or of both of two, each as the run with its middle saving gave it."""
    if points.empty:
        return points
    ranked = points.sort_values("saving_us", ascending=False, kind="stable")
    same = ranked.groupby(["subject", "finding"])["saving_us"]
    # Runs without the point save nothing and come last, so the middle run is at this place if it has the point.
    middle = ranked.assign(runs=same.transform("size"))[same.cumcount() == runs // 2]
    short = middle.groupby("finding").head(MAX_OF_A_KIND).head(MAX_POINTS)
    return short.round({"saving_us": 3, "share": 4}).reset_index(drop=True)
