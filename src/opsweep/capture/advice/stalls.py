"""Time in which a device computes nothing, because it waits for the host or for other devices."""

import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from opsweep.capture.advice.run import Advice, Device, kind_names, leaders, place_of
from opsweep.capture.device.idle import PAUSE_NS, QUEUED_NS
from opsweep.capture.device.waiting import POINT_TO_POINT, PROFILER, QUICKEST
from opsweep.problems import plural
from opsweep.section import duration, named, shorten

NOTABLE, NOTABLE_TRANSIT = 0.05, 0.10  # of the device's span
EXPLAINED = 0.25  # the least share of a stall that a cause must make up to be named
ALIKE = 1.5


def slow_host(device: Device) -> Iterator[Advice]:
    """A task that is in the queue starts at once, so many short gaps mean that the host launches too slowly."""
    if (idle_us := device.short_gaps_us) > NOTABLE * device.span_us and _unexplained(device):
        gaps = f"{plural(device.short_gaps, 'short gap')} of {duration(idle_us / device.short_gaps)} on average"
        evidence = (
            f"Among the {device.launches:,} tasks of {device}, {gaps} take {idle_us / device.span_us:.0%} of the "
            f"time. A task that the host has queued usually starts within {QUEUED_NS // 1000} \N{MICRO SIGN}s."
        )
        tiny = device.ops[device.ops["tiny_gaps_us"] > 0]
        if (share := tiny["tiny_gaps_us"].sum() / idle_us) > EXPLAINED:
            names = leaders(kind_names(tiny), tiny["tiny_gaps_us"])
            evidence += f" Of that time, {share:.0%} lies within runs of tiny ops: {names}."
        yield Advice(
            subject="host",
            evidence=evidence,
            saving_us=idle_us,
            action="Launch less often: use graph mode, fused ops or larger batches, and with torch_npu turn "
            "`jit_compile` off. The profiler slows the host too, so confirm this at its lowest level.",
            summary=f"the host seems to be the limit, leaving {gaps}",
        )


def pauses(device: Device) -> Iterator[Advice]:
    if device.pauses_us > NOTABLE * device.span_us and _unexplained(device):
        top = device.rows("gaps").nlargest(1, "idle_us").iloc[0]
        idles = f"{device} idles in {plural(device.pauses, 'pause')}"
        which = f" of {PAUSE_NS // 10**6} ms or more, the longest" if device.pauses > 1 else ""
        sides = {"after": top["after_op"], "before": top["before_op"]}
        between = " and ".join(f"{side} {shorten(op, 60)}" for side, op in sides.items() if op)
        when = f"before {named(shorten(top['before_op'], 40))}" if top["before_op"] else "at the end"
        yield Advice(
            subject="host",
            evidence=f"{idles[0].upper()}{idles[1:]}{which} of {duration(top['idle_us'])}. It begins "
            f"{duration(top['offset_us'])} into the capture, {between}.",
            saving_us=device.pauses_us,
            action="See what the host does then: loading data, compiling, collecting garbage or reading a result.",
            summary=f"{idles}{which} {when}",
        )


def _unexplained(device: Device) -> bool:
    """Often only one rank keeps its trace, and stands for those that idle alike."""
    return not any(other.explained and device.idle_us < ALIKE * other.idle_us for other in device.run.devices)


def waiting(device: Device) -> Iterator[Advice]:
    if (ops := device.rows("communication")).empty:
        return
    plain_us, fused_us = (ops["exposed_wait_us"][ops["fused"] == fused].sum() for fused in (False, True))
    saving_us = min(plain_us, _exposed_us(device)) + fused_us - device.skew_us
    if saving_us > NOTABLE * device.span_us:
        top = ops.iloc[ops["exposed_wait_us"].argmax()]
        inside = "collectives and fused ops" if ops["fused"].any() else "collectives"
        cause, action = (
            "",
            "No device of this run lags by that much. Capture every rank, to see which one arrives last.",
        )
        for other in device.run.devices:
            if other.lag_us >= EXPLAINED * saving_us:  # one that lags by far less is not what they wait for
                cause, action = _lag(other)
        if device.skew_us:
            cause = f"The first {duration(device.skew_us)} are start-up skew, and nothing to save. {cause}"
        if re.search(POINT_TO_POINT, top["op_name"]):
            action += " Waiting to send or receive is a pipeline's bubble, which more micro-batches shrink."
        yield Advice(
            subject="communication",
            evidence=f"Of {duration(ops['time_us'].sum())} in {inside} on {device}, "
            f"{duration(ops['wait_us'].sum())} is waiting, going by {top['source']}. Most is in "
            f"{shorten(top['op_name'])}: {duration(top['wait_us'])}. {cause}".strip(),
            saving_us=saving_us,
            action=action,
            summary=f"{device} waits for others, mostly in {named(shorten(top['op_name'], 40))}",
            **_place(device, top["op_name"]),
        )


def lagging(device: Device) -> Iterator[Advice]:
    """Waiting and a lagging device are one matter, so the laggard has a point of its own only where none waits."""
    if device.lag_us > NOTABLE * device.span_us and not any(any(waiting(other)) for other in device.run.devices):
        evidence, action = _lag(device)
        summary = f"{device} lags (it {device.lag_reason})"
        yield Advice(subject=str(device), evidence=evidence, saving_us=device.lag_us, action=action, summary=summary)


def _lag(laggard: Device) -> tuple[str, str]:
    """Evidence and action."""
    evidence = f"Device {laggard.device} lags by {duration(laggard.lag_us)}: it {laggard.lag_reason}."
    if laggard.lag_reason == "computes longest":
        return evidence, f"Move work from {laggard} to the others, such as layers, experts or long sequences."
    return evidence, f"Find what delays {laggard}: its gaps are in gaps.csv."


def exposed_transit(device: Device) -> Iterator[Advice]:
    """What is left of the time in which a device only communicates, once known waiting is taken out."""
    if (ops := device.rows("communication")).empty:
        return
    ops = ops[~ops["fused"]]
    saving_us = _exposed_us(device) - max(ops["exposed_wait_us"].sum(), device.skew_us)
    if saving_us > NOTABLE_TRANSIT * device.span_us:
        top = ops.iloc[(ops["exposed_us"] - ops["exposed_wait_us"].fillna(0)).argmax()]
        yield Advice(
            subject="communication",
            evidence=f"For {duration(_exposed_us(device))}, {device} only communicates. "
            f"{_transit(ops, top['source'])} Most is in {shorten(top['op_name'])}.",
            saving_us=saving_us,
            action="Overlap it with compute, for example by reducing gradients in buckets, or send fewer bytes.",
            summary=f"{named(shorten(top['op_name'], 40))} is not overlapped with compute",
            **_place(device, top["op_name"]),
        )


def _place(device: Device, op_name: str) -> dict[str, Any]:
    ops = device.rows("device_ops")
    return place_of(ops[ops["op_name"] == op_name], "time_us")


def _transit(ops: pd.DataFrame, source: str) -> str:
    if source == PROFILER:
        return f"Its links carry {ops['size_mb'].sum():,.0f} MB in {duration(ops['transit_us'].sum())}."
    rest = "ranks that the run lacks" if source == QUICKEST else "other ranks"
    return f"The saving may include waiting for {rest}; a capture with communication.json would tell."


def _exposed_us(device: Device) -> float:
    """Collectives may overlap each other, so their own exposed times can add up to more."""
    return device.communication_us - device.overlap_us
