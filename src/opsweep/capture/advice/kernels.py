"""Kernels that leave cores or pipes without work."""

from collections.abc import Iterator

import numpy as np

from opsweep.capture.advice.run import Advice, RunTables, about, short_title
from opsweep.problems import plural
from opsweep.section import duration, named, shorten

NOTABLE = 0.05  # of the device's compute time
BALANCED = 0.8  # the mean core's time over the longest
FEW_CORES, WORTH_SPREADING_US = 0.25, 50.0
MOST_CORES = 48  # further blocks only take turns
VECTOR_ENGINES = ("AI_VECTOR_CORE", "MIX_AIV")
OUTSIDE_SHARE, OUTSIDE_US = 0.5, 10.0
GOOD_RATIO, START_US = 0.8, 2.0
SCALAR_RATIO, SCALAR_LEAD, SCALAR_US = 0.6, 1.5, 8.0
IN_A_LIBRARY = "For a library's kernel, give each call more work, as with a larger batch."


def uneven_cores(run: RunTables) -> Iterator[Advice]:
    """A kernel lasts as long as its slowest core. Only cores of that one's kind could take over its work."""
    if run.cores.empty:
        return
    for key, launches in run.cores.dropna(subset="time_us").groupby(["device", "op_name"]):
        device, name = map(str, key)
        engine = launches["engine"].iloc[launches["time_us"].argmax()]
        cores = launches[launches["engine"] == engine]
        each = cores.groupby("launch")["time_us"].agg(["max", "mean"])
        saving_us = (each["max"] - each["mean"]).sum()
        if each["mean"].sum() >= BALANCED * each["max"].sum() or saving_us < NOTABLE * run.span_us[device]:
            continue
        times = cores["time_us"][cores["launch"] == (each["max"] - each["mean"]).idxmax()]
        quick, slow = times[times < times.mean()], times[times >= times.mean()]
        split = f"run for {duration(quick.mean())} and the rest for {duration(slow.mean())}"
        yield Advice(
            subject=name,
            finding="uneven cores",
            evidence=f"On average, {len(quick)} of {len(times)} {engine} cores {split}. The slowest takes "
            f"{duration(times.max())}, and with the work spread evenly each would take {duration(times.mean())}.",
            saving_us=saving_us,
            action="Cut the work into smaller tiles, so that every core gets the same share.",
            device=device,
            summary=f"{len(quick)} of {len(times)} {engine} cores of {named(shorten(name))} {split}",
        )


def few_cores(run: RunTables) -> Iterator[Advice]:
    """Unless the capture says how many cores there are, the widest op of the same engine stands for the chip."""
    widest = run.computing.groupby("engine")["blocks"].max().clip(upper=MOST_CORES).to_dict()
    cubes, vectors = (run.devices[name].to_dict() for name in ("cube_cores", "vector_cores"))
    for op in run.costly:
        stated = (vectors if op.engine in VECTOR_ENGINES else cubes)[op.device]
        usual, basis = (stated, "the chip has") if stated > 0 else (widest[op.engine], "other ops use")
        saving_us = op.time_us * (1 - op.blocks / usual)
        narrow = op.blocks <= FEW_CORES * usual and op.engine != "AI_CPU"
        if narrow and op.call_us >= WORTH_SPREADING_US:
            cores = plural(round(op.blocks), "core")
            yield Advice(
                **about(op, NOTABLE),
                finding="few cores",
                evidence=f"It takes {duration(op.call_us)} a call on {cores}, where {basis} {usual:.0f}.",
                saving_us=saving_us,
                action="Launch it with more blocks, or reshape its input so that it can be split between cores.",
                summary=f"{short_title(op)} runs on only {cores}",
            )


def outside_cores(run: RunTables) -> Iterator[Advice]:
    """A task's duration also has the time to load and dispatch the kernel, which is longest at its first launch."""
    for op in run.costly:
        outside_us = op.call_us - op.core_us
        if outside_us > max(OUTSIDE_US, OUTSIDE_SHARE * op.call_us):
            part = f"for only {duration(op.core_us)} of its {duration(op.call_us)}"
            first = "Launch it several times before judging it, as a first launch also loads the kernel."
            yield Advice(
                **about(op, NOTABLE),
                finding="time outside the cores",
                evidence=f"Its average core works {part}, over {plural(op.calls, 'call')}.",
                saving_us=outside_us * op.calls,
                action=first if op.calls == 1 else "See with `msprof op` whether a few cores do most of its work.",
                summary=f"the cores of {short_title(op)} work {part}",
            )


def scalar_bound(run: RunTables) -> Iterator[Advice]:
    """The scalar unit only feeds the other pipes, so it should never be the one that they wait for."""
    for op in run.costly:
        saving_us = (op.scalar_us - op.work_us) * op.calls
        if op.scalar_us > max(SCALAR_US, SCALAR_LEAD * op.work_us, SCALAR_RATIO * op.core_us):
            yield Advice(
                **about(op, NOTABLE),
                finding="bound by scalar code",
                evidence=f"The scalar unit is busy for {duration(op.scalar_us)} a call, and no other pipe for more "
                f"than {duration(op.work_us)}.",
                saving_us=saving_us,
                action="In your own kernel, use larger tiles, and move index arithmetic out of the loop or into the "
                f"host's tiling code. {IN_A_LIBRARY}",
                summary=f"{short_title(op)} is bound by scalar code",
            )


def waiting_pipes(run: RunTables) -> Iterator[Advice]:
    """For kernels that have no rate to be judged by, such as attention and the user's own."""
    for op in run.costly:
        busy_us = np.fmax(op.scalar_us, op.work_us)
        saving_us = (op.core_us - START_US - busy_us / GOOD_RATIO) * op.calls
        if np.isnan(op.bytes) and 0 < 2 * busy_us < op.core_us - START_US:
            yield Advice(
                **about(op, NOTABLE),
                finding="pipes wait for each other",
                evidence=f"Its cores run for {duration(op.core_us)} a call, and the busiest pipe works for "
                f"{busy_us / op.core_us:.0%} of that. In a well-overlapped kernel it is {GOOD_RATIO:.0%} or more.",
                saving_us=saving_us,
                action="In your own kernel, overlap loads, arithmetic and stores with double buffering, and remove "
                f"barriers between pipes. {IN_A_LIBRARY}",
                summary=f"the pipes of {short_title(op)} wait for each other",
            )
