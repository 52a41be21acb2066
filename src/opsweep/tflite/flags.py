"""What benchmark_model's flags mean to a study. It only warns of a flag that it cannot use, and measures anyway."""

import re
from collections.abc import Iterable, Sequence

from opsweep.tflite.config import GridPoint
from opsweep.tflite.profile import Profile, mode_mismatch

# The flags that opsweep passes itself, and what to write instead. Of two with one name, the binary takes the first.
_OURS = {
    "graph": 'set "model"',
    "num_threads": 'set "threads"',
    "min_secs": 'set "seconds"',
    "use_xnnpack": 'set "xnnpack"',
    "signature_to_run_for": 'set "signatures"',
    "input_layer": 'set "input_shapes"',
    "input_layer_shape": 'set "input_shapes"',
    **dict.fromkeys(
        ("enable_op_profiling", "profiling_output_csv_file", "op_profiling_output_mode", "op_profiling_output_file"),
        "leave it out",
    ),
    "use_profiler": "leave it out",
}
# Older builds lack some of these. What they do is checked in other ways, or changes no time.
_DISPENSABLE = {
    "use_xnnpack",
    "min_secs",
    "enable_op_profiling",
    "profiling_output_csv_file",
    "max_profiling_buffer_entries",
    "allow_dynamic_profiling_buffer_increase",
}
_DELEGATE_FLAG = re.compile(
    r"--use_(gpu|nnapi|hexagon|coreml|npu)(?:v3)?=(?:true|1)|--(external|stable)_delegate_(?:path|settings_file)=.+"
)


def name_of(flag: str) -> str:
    return flag.lstrip("-").partition("=")[0]


def value_of(flags: Iterable[str], name: str) -> str:
    return next((flag.partition("=")[2] for flag in flags if name_of(flag) == name), "")


def delegates_asked(flags: Iterable[str]) -> dict[str, str]:
    """The flag that turns each delegate on, by the delegate's name."""
    return {found[1] or found[2]: found[0] for found in map(_DELEGATE_FLAG.fullmatch, flags) if found}


def objection_to_flags(flags: Sequence[str], passed: Iterable[str] = _OURS) -> str:
    """Why the binary would not take the user's flags as written. `passed` names those that come before them."""
    seen, ours = set(), set(passed)
    for flag in flags:
        name = name_of(flag)
        if not re.match(r"--[\w-]+=", flag):
            return f'benchmark_model would ignore "{flag}", because a flag needs the form --name=value'
        if name in ours:
            advice = _OURS.get(name, 'leave it out, or leave out "data"')
            return f"benchmark_model would ignore {flag}, because opsweep sets --{name} itself; {advice}"
        if name in seen:
            return f"benchmark_model would ignore {flag}, because --{name} is given twice"
        seen.add(name)
    return ""


def objection_to_run(passes: Sequence[Profile], flags: Sequence[str], point: GridPoint) -> str:
    """How a run's passes, the profiled one last, differ from what was asked for. `flags` are the user's."""
    ran, asked = passes[-1], delegates_asked(flags)
    # A build that knows no signatures runs the first.
    dispensable = _DISPENSABLE | ({"signature_to_run_for"} if not point.signature else set())
    dispensable -= set(map(name_of, flags))
    for taken in passes:
        if ignored := [flag for flag in taken.ignored_flags.split() if name_of(flag) not in dispensable]:
            return (
                f'benchmark_model said "Unconsumed cmdline flags: {" ".join(ignored)[:200]}", and measured without '
                "them. Check the spelling, and that this build has the flag or its delegate"
            )
        if taken.why_idle:
            return taken.why_idle
    for name, flag in asked.items():
        if name not in ran.delegate.split("+") and (refusal := dict(ran.refusals).get(name)):
            return f'the {name} delegate was not available ("{refusal}")'
        if not ran.delegate or ran.unconfirmed_delegates:
            return f"{flag} was passed, but neither the log nor the op table shows that a delegate ran"
    if not asked and value_of(flags, "use_xnnpack") in ("true", "1") and ran.with_xnn is False:
        return "--use_xnnpack=true was passed, but XNNPACK ran no operator"
    if point.xnnpack is not None and ran.with_xnn not in (None, point.xnnpack):
        if "--use_xnnpack" in ran.ignored_flags:
            only = str(ran.with_xnn).lower()
            return f'this build of benchmark_model has no --use_xnnpack to choose its kernels; set "xnnpack" to {only}'
        return mode_mismatch(point.xnnpack)
    if ran.num_threads not in (None, point.threads):
        return f"{point.threads} threads were asked for, but benchmark_model used {ran.num_threads}"
    return ""
