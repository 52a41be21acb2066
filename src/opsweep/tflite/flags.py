"""What benchmark_model's flags mean to a study. It only warns of a flag that it cannot use, and measures anyway."""

import re
from collections.abc import Iterable, Sequence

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
    r"--use_(gpu|gpuv3|nnapi|hexagon|coreml|npu)=(true|1)|--(external_delegate_path|stable_delegate_settings_file)=.+"
)


def name_of(flag: str) -> str:
    return flag.lstrip("-").partition("=")[0]


def objection_to_flags(flags: Sequence[str], passed: Iterable[str] = _OURS) -> str:
    """Why the binary would not take the user's flags as written. `passed` names those that come before them."""
    seen, ours = set(), set(passed)
    for flag in flags:
        name = name_of(flag)
        if not re.match(r"--[\w-]+=", flag):
            return f'benchmark_model would ignore "{flag}", because a flag needs the form --name=value'
        if name in ours:
            return f"benchmark_model would ignore {flag}, because opsweep sets --{name} itself; {_OURS[name]}"
        if name in seen:
            return f"benchmark_model would ignore {flag}, because --{name} is given twice"
        seen.add(name)
    return ""


def objection_to_run(passes: Sequence[Profile], flags: Sequence[str], threads: int, xnnpack: bool | None) -> str:
    """How a run's passes, the profiled one last, differ from what was asked for. `flags` are the user's."""
    ran, own = passes[-1], set(map(name_of, flags))
    for taken in passes:
        if ignored := [f for f in taken.ignored_flags.split() if name_of(f) not in _DISPENSABLE - own]:
            return (
                f'benchmark_model said "Unconsumed cmdline flags: {" ".join(ignored)[:200]}", and measured without '
                "them. Check the spelling, and that this build has the flag or its delegate"
            )
        if taken.idle_delegates:
            return taken.why_idle
    asked = next(filter(_DELEGATE_FLAG.fullmatch, flags), "")
    if asked and (not ran.delegate or ran.unconfirmed_delegates):
        return f"{asked} was passed, but neither the log nor the op table shows that a delegate ran"
    if xnnpack is not None and ran.with_xnn not in (None, xnnpack):
        return mode_mismatch(xnnpack)
    if ran.num_threads not in (None, threads):
        return f"{threads} threads were asked for, but benchmark_model used {ran.num_threads}"
    return ""
