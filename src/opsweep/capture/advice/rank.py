"""Run every check, and pool what they find over devices and runs into one short list."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from operator import attrgetter, itemgetter

import pandas as pd

from opsweep.capture.advice import kernels, overheads, rates, stalls
from opsweep.capture.advice.run import Advice, RunTables
from opsweep.problems import plural
from opsweep.section import shorten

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
    asked = [(scope, check(run)) for scope, checks in scopes.items() for check in checks]
    found = [vars(point) | {"scope": scope} for scope, points in asked for point in _notable(points)]
    found.sort(key=itemgetter("saving_us"), reverse=True)
    largest = {(point["subject"], point["finding"]): point for point in reversed(found)}
    return pd.DataFrame([point | {"share": point["saving_us"] / run.span_us.max()} for point in largest.values()])


def _notable(points: Iterable[Advice]) -> Iterator[Advice]:
    """Those of one check that save enough. The others become one point for each op, if together they do."""
    small: dict[tuple[str, str], list[Advice]] = defaultdict(list)
    for point in points:
        if point.saving_us > point.least_us:
            yield point
        else:
            small[point.device, point.op_name].append(point)
    for shapes in small.values():
        top, saving_us = max(shapes, key=attrgetter("saving_us")), sum(point.saving_us for point in shapes)
        if saving_us > top.least_us:
            yield replace(
                top,
                subject=f"{top.op_name}, in several shapes",
                evidence=f"This holds for {len(shapes):,} shapes, and most for {shorten(top.subject, 90)}. "
                f"{top.evidence}",
                saving_us=saving_us,
                summary=f"{top.summary}, and likewise in {plural(len(shapes) - 1, 'other shape')}",
            )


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
