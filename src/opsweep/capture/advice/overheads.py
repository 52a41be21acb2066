"""Work that the program need not do, or not in this way: casts, unfused ops, the AI CPU and a slow clock."""

from collections.abc import Iterator

from opsweep.capture.advice.run import Advice, Device, kind_names, leaders, place_of, title
from opsweep.capture.device.clock import WARM_UP, slow_clocks
from opsweep.capture.ops.chains import TINY_NS, TINY_RUN
from opsweep.problems import plural
from opsweep.section import duration, named, shorten

# A type, or at level 0 the end of a name such as trans_TransData_3.
CONVERSION = r"(?:^|[_/])(?:Cast|TransData(?:RNN)?|TransposeD?)(?:_?\d+|-op\d+)?$"
NOTABLE, NOTABLE_AI_CPU = 0.05, 0.01  # of the device's compute time
LEAST_US = 50.0
LEAST_ALONE = 0.25  # of NOTABLE_AI_CPU, for the time in which nothing else runs
WIDE_TYPES = "INT64|DOUBLE|COMPLEX"


def conversions(device: Device) -> Iterator[Advice]:
    ops = device.ops[kind_names(device.ops).str.contains(CONVERSION)]
    if max(LEAST_US, NOTABLE * device.compute_us) < (time_us := ops["time_us"].sum()) and len(ops) < len(device.ops):
        share, top = time_us / device.compute_us, ops.iloc[ops["time_us"].argmax()]
        yield Advice(
            subject="Cast, TransData and Transpose",
            evidence=f"{plural(ops['calls'].sum(), 'launch')} take {share:.0%} of compute time. The costliest is "
            f"{shorten(title(top), 90)}, with {duration(top['time_us'])}.",
            saving_us=time_us,
            action="Keep tensors in one type and layout from op to op, and convert weights once, ahead of time.",
            summary=f"casts and layout changes take {share:.0%} of compute time",
            **place_of(ops, "time_us"),
        )


def ai_cpu(device: Device) -> Iterator[Advice]:
    ops = device.ops[device.ops["engine"] == "AI_CPU"]
    time_us, alone_us = ops["time_us"].sum(), ops["ai_cpu_us"].sum()
    if min(time_us, alone_us / LEAST_ALONE) > NOTABLE_AI_CPU * device.compute_us:
        names = kind_names(ops) + (" of " + ops["input_types"]).where(ops["input_types"] != "", "")
        launches = plural(ops["calls"].sum(), "launch")
        action = "Replace these ops with ones that the AI cores have, or compute their results once, ahead of time."
        if names.str.contains(WIDE_TYPES).iloc[ops["ai_cpu_us"].argmax()]:
            action = "Give these ops a 32-bit type: with a wider one, many have no kernel for the AI cores."
        yield Advice(
            subject="AI CPU",
            evidence=f"The AI CPU takes {duration(time_us)} for {launches}, and for {duration(alone_us)} of that "
            f"nothing else runs: {leaders(names, ops['ai_cpu_us'])}.",
            saving_us=alone_us,
            action=action,
            summary=f"the AI CPU runs {launches}",
            **place_of(ops, "ai_cpu_us"),
        )


def tiny_ops(device: Device) -> Iterator[Advice]:
    if (saving_us := device.ops["tiny_us"].sum()) > max(LEAST_US, NOTABLE * device.compute_us):
        ops = device.ops[device.ops["tiny"] > 0]
        launches = f"{plural(ops['tiny'].sum(), 'launch')} of under {TINY_NS // 1000} \N{MICRO SIGN}s"
        yield Advice(
            subject="tiny ops",
            evidence=f"{launches} come {TINY_RUN} or more in a row: {leaders(kind_names(ops), ops['tiny'])}.",
            saving_us=saving_us,
            action="Fuse each run into one kernel, or give each launch more data.",
            summary=f"{launches} come in runs",
            **place_of(ops, "tiny_us"),
        )


def unfused_chains(device: Device) -> Iterator[Advice]:
    if (saving_us := device.ops["chained_us"].sum()) > NOTABLE * device.compute_us:
        ops = device.ops[device.ops["chained"] > 0]
        tensor = shorten(max(ops["input_shapes"].iloc[ops["chained_us"].argmax()].split(";"), key=len), 40)
        launches = plural(ops["chained"].sum(), "launch")
        yield Advice(
            subject="large tensors",
            evidence=f"{launches} pass one after another over tensors too large for the cache, such as [{tensor}]: "
            f"{leaders(kind_names(ops), ops['chained_us'], 5)}. Fused, a chain might take as long as its longest.",
            saving_us=saving_us,
            action="Use a fused op for the chain, such as a fused loss or optimiser, or compile this part.",
            summary=f"unfused ops pass again and again over tensors such as {named(f'[{tensor}]')}",
            **place_of(ops, "chained_us"),
        )


def slow_clock(device: Device) -> Iterator[Advice]:
    if slow := slow_clocks(device.run.tables["devices"]).get(device.device):
        share, clock = slow
        yield Advice(
            subject="clock",
            evidence=f"The cores of {device} ran at {clock}.",
            saving_us=device.compute_us * (1 - share),
            action=WARM_UP,
            summary=f"the clock ran at {clock}",
        )
