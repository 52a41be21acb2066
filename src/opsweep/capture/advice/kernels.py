"""Kernels that are far slower than the capture or the chip shows to be possible, or leave cores or pipes idle."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from opsweep.capture.advice.run import Advice, Device, short_title
from opsweep.capture.ops.flop import PEAK_FACTORS
from opsweep.problems import plural
from opsweep.section import duration, named, shorten

LAUNCH_US = 10.0  # what any launch may take on top of its work
SLOW_MATMUL, SLOW_COPY = 1.6, 2.0  # times as long as it should take
REACHABLE = 0.7  # the share of a peak that a good kernel reaches
MOST_FLOP_PER_BYTE = 400  # memory is taken to be no slower than this against 16-bit arithmetic
NOTABLE = 0.05  # of the device's span
BALANCED = 0.8  # the mean core's time over the longest
FEW_CORES, WORTH_SPREADING_US = 0.25, 50.0
MOST_CORES = 48  # further blocks only take turns
VECTOR_ENGINES = ("AI_VECTOR_CORE", "MIX_AIV")
OUTSIDE_SHARE, OUTSIDE_US = 0.5, 10.0
GOOD_RATIO, START_US = 0.8, 2.0
SCALAR_RATIO, SCALAR_LEAD, SCALAR_US = 0.6, 1.5, 8.0
IN_A_LIBRARY = "For a library's kernel, give each call more work, as with a larger batch."


def slow_matmul(op: Any, device: Device) -> Iterator[Advice]:
    """A matmul should take the longer of its arithmetic at the best rate and its bytes at the bandwidth in reach."""
    if not (op.flop > 0 and op.bits > 0 and op.M > 0):
        return
    run, tflops = device.run, op.flop / op.per_call_us / 1e6
    peak, fellows = device.peak_tflops * PEAK_FACTORS.get(op.bits, np.nan), run.matmul_tflops(op.bits)
    # A rate above the peak comes from shapes that overstate the work, and is nothing to aim for.
    best = np.max(fellows, where=~(fellows > peak), initial=0) or tflops
    aim = max(best, REACHABLE * peak)
    least_gb_per_s = 1000 * aim * op.bits / 16 / MOST_FLOP_PER_BYTE
    bandwidth = max(least_gb_per_s, run.seen_gb_per_s(op.bytes), REACHABLE * run.peak_gb_per_s)
    arithmetic_us = op.flop / aim / 1e6
    ideal_us = max(arithmetic_us, op.bytes / bandwidth / 1e3)
    if op.per_call_us > SLOW_MATMUL * (ideal_us + LAUNCH_US):
        against = [f"the capture's best {op.bits:.0f}-bit matmul does {_rate(best)}"] if best > tflops else []
        against += [f"the cube cores' peak is {_rate(peak)}"] if peak >= best else []
        evidence = f"It does {_rate(tflops)} TFLOPS" + (f", where {' and '.join(against)}." if against else ".")
        falls_short = f"does {_rate(tflops)} TFLOPS of {_rate(aim)}"
        if ideal_us > arithmetic_us:
            moves = f"{_rate(op.bytes / op.per_call_us / 1e3)} of {_rate(bandwidth)} GB/s"
            evidence += f" Memory should bound it, but it moves only {moves}."
            falls_short = f"moves {moves}"
        action = "Try another layout (transposed or FRACTAL_NZ), split a long dimension, or sweep its tilings."
        yield _too_slow(op, ideal_us, evidence, falls_short, action)


def slow_copy(op: Any, device: Device) -> Iterator[Advice]:
    if not (op.bytes > 0 and np.isnan(op.bits) and op.engine != "AI_CPU"):
        return
    seen, stated = device.run.seen_gb_per_s(op.bytes), REACHABLE * device.run.peak_gb_per_s
    rate, aim = _rate(op.bytes / op.per_call_us / 1e3), max(seen, stated)
    ideal_us = op.bytes / aim / 1e3
    if op.per_call_us > SLOW_COPY * (ideal_us + LAUNCH_US):
        basis = "the capture's other ops" if seen >= stated else "the memory's peak"
        evidence = f"It moves {rate} GB/s. Going by {basis}, {_rate(aim)} is in reach."
        action = "Make its innermost dimension long and contiguous, or fuse it with a neighbour."
        yield _too_slow(op, ideal_us, evidence, f"moves {rate} GB/s of {_rate(aim)}", action)


def _too_slow(op: Any, ideal_us: float, evidence: str, falls_short: str, action: str) -> Advice:
    return Advice(
        evidence=f"{evidence} A call takes {duration(op.per_call_us)} and could take {duration(ideal_us)} "
        f"({plural(op.calls, 'call')}).",
        saving_us=(op.per_call_us - ideal_us) * op.calls,
        action=action,
        summary=f"{short_title(op)} {falls_short} in reach",
    )


def _rate(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def uneven_cores(device: Device) -> Iterator[Advice]:
    """A kernel lasts as long as its slowest core. Only cores of that one's kind could take over its work."""
    if (timed := device.rows("cores")).empty:
        return
    for name, launches in timed.groupby("op_name"):
        engine = launches["engine"].iloc[launches["time_us"].argmax()]
        cores = launches[launches["engine"] == engine]
        each = cores.groupby("launch")["time_us"].agg(["max", "mean"])
        saving_us = (each["max"] - each["mean"]).sum()
        if each["mean"].sum() >= BALANCED * each["max"].sum() or saving_us < NOTABLE * device.span_us:
            continue
        times = cores["time_us"][cores["launch"] == (each["max"] - each["mean"]).idxmax()]
        quick, slow = times[times < times.mean()], times[times >= times.mean()]
        split = f"run for {duration(quick.mean())} and the rest for {duration(slow.mean())}"
        yield Advice(
            subject=str(name),
            scope="op",
            evidence=f"On average, {len(quick)} of {len(times)} {engine} cores {split}. The slowest takes "
            f"{duration(times.max())}, and with the work spread evenly each would take {duration(times.mean())}.",
            saving_us=saving_us,
            action="Cut the work into smaller tiles, so that every core gets the same share.",
            summary=f"{len(quick)} of {len(times)} {engine} cores of {named(shorten(str(name)))} {split}",
        )


def few_cores(op: Any, device: Device) -> Iterator[Advice]:
    """Unless the capture says how many cores there are, the widest op of the same engine stands for the chip."""
    usual, basis = device.vector_cores if op.engine in VECTOR_ENGINES else device.cube_cores, "the chip has"
    if np.isnan(usual):
        usual, basis = min(device.run.widest[op.engine], MOST_CORES), "other ops use"
    if op.blocks <= FEW_CORES * usual and op.engine != "AI_CPU" and op.per_call_us >= WORTH_SPREADING_US:
        cores = plural(round(op.blocks), "core")
        yield Advice(
            evidence=f"It takes {duration(op.per_call_us)} a call on {cores}, where {basis} {usual:.0f}.",
            saving_us=op.time_us * (1 - op.blocks / usual),
            action="Launch it with more blocks, or reshape its input so that it can be split between cores.",
            summary=f"{short_title(op)} runs on only {cores}",
        )


def outside_cores(op: Any, _: Device) -> Iterator[Advice]:
    """A task's duration also has the time to load and dispatch the kernel, which is longest at its first launch."""
    outside_us = op.per_call_us - op.core_us
    if outside_us > max(OUTSIDE_US, OUTSIDE_SHARE * op.per_call_us):
        part = f"for only {duration(op.core_us)} of its {duration(op.per_call_us)}"
        first = "Launch it several times before judging it, as a first launch also loads the kernel."
        yield Advice(
            evidence=f"Its average core works {part}, over {plural(op.calls, 'call')}.",
            saving_us=outside_us * op.calls,
            action=first if op.calls == 1 else "See with `msprof op` whether a few cores do most of its work.",
            summary=f"the cores of {short_title(op)} work {part}",
        )


def scalar_bound(op: Any, _: Device) -> Iterator[Advice]:
    """The scalar unit only feeds the other pipes, so it should never be the one that they wait for."""
    if op.scalar_us > max(SCALAR_US, SCALAR_LEAD * op.work_us, SCALAR_RATIO * op.core_us):
        yield Advice(
            evidence=f"The scalar unit is busy for {duration(op.scalar_us)} a call, and no other pipe for more "
            f"than {duration(op.work_us)}.",
            saving_us=(op.scalar_us - op.work_us) * op.calls,
            action="In your own kernel, use larger tiles, and move index arithmetic out of the loop or into the "
            f"host's tiling code. {IN_A_LIBRARY}",
            summary=f"{short_title(op)} is bound by scalar code",
        )


def waiting_pipes(op: Any, _: Device) -> Iterator[Advice]:
    """For kernels that have no rate to be judged by, such as attention and the user's own."""
    busy_us = np.fmax(op.scalar_us, op.work_us)
    if np.isnan(op.bytes) and 0 < 2 * busy_us < op.core_us - START_US:
        yield Advice(
            evidence=f"Its cores run for {duration(op.core_us)} a call, and the busiest pipe works for "
            f"{busy_us / op.core_us:.0%} of that. In a well-overlapped kernel it is {GOOD_RATIO:.0%} or more.",
            saving_us=(op.core_us - START_US - busy_us / GOOD_RATIO) * op.calls,
            action="In your own kernel, overlap loads, arithmetic and stores with double buffering, and remove "
            f"barriers between pipes. {IN_A_LIBRARY}",
            summary=f"the pipes of {short_title(op)} wait for each other",
        )
