"""What to change in the program, where the capture says what the host was doing."""

from collections.abc import Iterator
from typing import NamedTuple

from opsweep.capture.advice.run import Advice, Device
from opsweep.capture.host import habits
from opsweep.problems import plural
from opsweep.section import duration, named, shorten


class Remedy(NamedTuple):
    """What happens, what to do about it, and the same for the terminal."""

    clause: str
    action: str
    in_short: str


NOTABLE, NOTABLE_IDLE = 0.01, 0.05  # of the device's span
ORDINARY = ("Python between ops", "dispatch")  # every program has some of these, so they need NOTABLE_IDLE
PROFILERS_PART = "The profiler slows the host too, above all with `with_stack`, so confirm a gain without it."
CAUSES = {
    "loading data": Remedy(
        "the host loads data",
        "Give the DataLoader more workers, `pin_memory=True` and `persistent_workers=True`, and keep the data "
        "unpacked on a local disk.",
        "more workers, pinned memory",
    ),
    "compiling": Remedy(
        "ops go through the compiler",
        "Use the prebuilt kernels, with `torch_npu.npu.set_compile_mode(jit_compile=False)` and "
        "`torch_npu.npu.config.allow_internal_format = False`. Ops with dynamic shapes gain most.",
        "set jit_compile=False",
    ),
    "synchronising": Remedy(
        "the host is in a synchronising call",
        "Wait for the device less often. In PyTorch, copy from pinned memory with `non_blocking=True`, and read "
        "results, as with `.item()`, only every few steps.",
        "copy and read without waiting",
    ),
    "garbage collection": Remedy(
        "Python collects garbage",
        "Call `gc.freeze()` after start-up, or `gc.disable()` and collect on all ranks at the same step.",
        "call gc.freeze()",
    ),
    "Python between ops": Remedy(
        "Python runs between ops",
        f"Move this work out of the step, or into the DataLoader's workers, or use graph mode. {PROFILERS_PART}",
        "move it out of the step",
    ),
    "dispatch": Remedy(
        "the host dispatches ops",
        f"Launch less often: use graph mode, fused ops or larger batches. {PROFILERS_PART}",
        "launch less often: graph mode",
    ),
    "waiting for another stream or rank": Remedy(
        "a task waits for another stream or rank",
        "Start the copy or the work that it waits for earlier, or on a stream of its own.",
        "start that work earlier",
    ),
}
HABITS = {
    habits.OPTIMISER: Remedy(
        "the optimiser is not fused",
        "Use torch_npu's fused one, such as `torch_npu.optim.NpuFusedSGD` or `NpuFusedAdamW`.",
        "use a fused op",
    ),
    habits.SYNC_BATCH_NORM: Remedy(
        "SyncBatchNorm makes the ranks meet in every layer",
        "Use plain BatchNorm, if each device's batch is large enough.",
        "use plain BatchNorm",
    ),
    habits.ALLOCATING: Remedy(
        "memory is taken from the driver and given back",
        "Remove calls of `empty_cache()`, set `PYTORCH_NPU_ALLOC_CONF=expandable_segments:True`, or use less memory.",
        "drop empty_cache()",
    ),
    habits.DRAINING: Remedy(
        "a synchronising call keeps the host from running ahead",
        "Keep the value on the device, and read it only every few steps or one step late.",
        "copy and read without waiting",
    ),
    habits.BLOCKING: Remedy(
        "the host waits for every launch", "Unset `ASCEND_LAUNCH_BLOCKING`.", "unset ASCEND_LAUNCH_BLOCKING"
    ),
}


def idle_cause(cause: str, device: Device) -> Iterator[Advice]:
    """A device that idles notably is always told of its largest cause."""
    own = next((own for own in device.causes if own.cause == cause), None)
    if own is None or (cause in ORDINARY and not device.explained):
        return
    least_us = (NOTABLE_IDLE if cause in ORDINARY else NOTABLE) * device.span_us
    if own.idle_us > least_us or (own is device.causes[0] and device.idle_us > NOTABLE_IDLE * device.span_us):
        lines, key, remedy = device.rows("idle_lines"), "source" if own.source else "host_op", CAUSES[cause]
        most = lines[(lines["cause"] == cause) & (lines[key] != "")].groupby(key)["idle_us"].sum().nlargest(3)
        listed = ", ".join(f"{shorten(str(name), 60)} ({duration(us)})" for name, us in most.items())
        yield Advice(
            subject="host",
            evidence=f"Of the {duration(device.idle_us)} for which {device} idles, {own.share:.0%} pass while "
            f"{remedy.clause}." + (f" Most is at {listed}." if listed else ""),
            saving_us=own.idle_us,
            action=remedy.action,
            summary=f"{remedy.clause} while {device} idles",
            module=own.module,
            source=own.source,
        )


def bad_habit(habit: str, device: Device) -> Iterator[Advice]:
    return _habit(habit, device, "host", HABITS[habit].clause, HABITS[habit].action)


def fused_op(device: Device) -> Iterator[Advice]:
    for op in habits.FUSED:
        clause = f"several ops do what {named(op)} does in one"
        yield from _habit(op, device, f"torch_npu.{op}", clause, f"Call `torch_npu.{op}` instead.")


def _habit(habit: str, device: Device, subject: str, summary: str, action: str) -> Iterator[Advice]:
    for own in device.habits:
        if own.habit == habit and (saving_us := own.idle_us + own.device_us) > NOTABLE * device.span_us:
            what = f", such as {shorten(own.host_op, 60)}" if own.host_op else ""
            when = "afterwards" if habit == habits.DRAINING else "meanwhile"
            tasks = f" Their tasks take {duration(own.device_us)}." if own.device_us else ""
            yield Advice(
                subject=subject,
                evidence=f"The host spends {duration(own.host_us)} in {plural(own.calls, 'call')}{what}. The "
                f"device idles for {duration(own.idle_us)} {when}.{tasks}",
                saving_us=saving_us,
                action=action,
                summary=summary,
                module=own.module,
                source=own.source,
            )
