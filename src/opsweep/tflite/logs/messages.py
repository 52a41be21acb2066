"""Reads what a log says besides its times: the parameters, which delegates ran, and what went wrong."""

import re
from collections.abc import Sequence
from dataclasses import replace

from opsweep.tflite.logs.op_table import NUMBER, to_float
from opsweep.tflite.profile import DROPPED_EVENTS, Profile, shapes_text

START = re.compile(r"STARTING!\W*$")
GRAPH = re.compile(r"\bGraph ?: \[(.+)\]|\bModel path: (.+)|\bbenchmark_litert_model: Model: +(.+)")
THREADS = re.compile(r"(?:\bNum threads|\bNumber of threads|#threads used for CPU inference) ?: +\[?(-?\d{1,9})")
FAILED = re.compile(r"Benchmarking failed")

_PARAMETER = re.compile(r"(?!ERROR|WARN|VERBOSE)([A-Za-z#][^:\[\]]{0,120}?) ?: \[(.*)\]$")
_LOADED = re.compile(r"\bLoaded model (.+)|\bLoading model from: (.+)")
_SIZE = re.compile(rf"model file size \(MB\): ({NUMBER})")
_MEMORY = re.compile(rf"emory footprint.{{0,40}}\(MB\): init=\S+ overall=({NUMBER})|Overall footprint: +({NUMBER}) MB")
_SIGNATURE = re.compile(r"(?:Using signature|Signature name): +(?!<placeholder)(\S.*)")
_SHAPES = re.compile(r"\d{1,9}(?:[,:]\d{1,9})*")
_UNCONSUMED = re.compile(r"Unconsumed cmdline flags: (.*\w.*)")
_DROPPED = re.compile(r"Dropping ProfileBuffer event")
_UNREPORTED = re.compile(r"failed to get XNNPACK profile information")
_ERROR = re.compile(r"ERROR|Error:|[Ff]ailed|Could not|not found|Segmentation fault|Aborted|Killed|Illegal instruction")
_NO_CAUSE = re.compile(
    r"Benchmarking failed|XNNPACK profile information|^WARNING: \[|^└|^--\w+=|usage: |\.(cc|h):\d+\]$"
)
_PROFILE_FILE = re.compile(r"profiling.*(file|data)")
# Parameters that have a field of their own, or that say how to measure and report rather than what to run.
_NOT_OPTIONS = re.compile(
    r"^graph$|threads|^use (xnnpack|gpu|nnapi|hexagon|coreml|npu)$|runs|warmup|profil|output|verbos|memory footprint"
    r"|benchmark name|print|report|available|^input (layers|shapes)$|^signature to run$|to be benchmarked"
)

_APPLIED = re.compile(r"(?:[Aa]pplied|Though) (\w+) delegate(.*)")
_REPLACED = re.compile(r"Replacing [1-9]\d* (?:out of \d+ )?node\(s\) with delegate \((.+?)\)")
_XNNPACK_CREATED = re.compile(r"XNNPACK delegate (for CPU|created|applied)")
_ACCELERATORS = re.compile(r"\bAccelerators: +([A-Z |]+)$")
_REQUESTS = {
    "use gpu": "gpu",
    "use nnapi": "nnapi",
    "use hexagon": "hexagon",
    "use coreml": "coreml",
    "use npu": "npu",
    "external delegate path": "external",
}
# A delegate's name by what the runtime calls it. Flex runs TensorFlow's operators, and is no accelerator.
_RUNTIME_NAMES = {
    "xnnpack": r"XNNPack|CpuAccelerator",
    "": r"Flex",
    "gpu": r"Gpu|LITERT_(CL|GL|OPENGL|METAL|WEBGPU|VULKAN)|ML_?DRIFT",
    "npu": r"Dispatch",
    "nnapi": r"Nnapi",
    "hexagon": r"Hexagon",
    "coreml": r"CoreMl",
    "external": r"",
}
# With these words the tool goes on without the delegate, and measures the CPU.
_REFUSALS = {
    "gpu": r"GPU acceleration is unsupported|GPU delegate .*only supported|GPU accelerator could not be loaded",
    "nnapi": r"NNAPI acceleration is unsupported",
    "hexagon": r"Hexagon acceleration is unsupported|Could not create Hexagon delegate",
    "coreml": r"CoreML acceleration is unsupported",
    "npu": r"Failed to apply compiler plugins|NPU accelerator could not be loaded(?!.*NotFound)",
    "external": r"Unable to load external delegate|External delegate .*(?:unsupported|not supported)",
}
_REFUSAL = re.compile("|".join(f"(?P<{name}>{words})" for name, words in _REFUSALS.items()))


def last(pattern: re.Pattern[str], messages: Sequence[str]) -> str:
    """What the pattern captures in the last message that it matches."""
    found = next(filter(None, map(pattern.search, reversed(messages))), None)
    return found[found.lastindex or 0] if found else ""


def causes(messages: Sequence[str]) -> str:
    """The first complaints. The cause comes first, and "Benchmarking failed" only closes every failure."""
    errors = dict.fromkeys(line[:200] for line in messages if _ERROR.search(line) and not _NO_CAUSE.search(line))
    return " / ".join(list(errors)[:3])


def profile_went_to_file(messages: Sequence[str]) -> bool:
    return any(value for name, value in _parameters(messages).items() if _PROFILE_FILE.search(name))


def missing_ops(messages: Sequence[str]) -> str:
    if last(_DROPPED, messages):
        return DROPPED_EVENTS
    return "XNNPACK ran, but failed to report its kernels to the profiler" if last(_UNREPORTED, messages) else ""


def read_setting(messages: Sequence[str]) -> Profile:
    parameters = _parameters(messages)
    threads, size, memory = int(last(THREADS, messages) or 0), last(_SIZE, messages), last(_MEMORY, messages)
    profiling, shapes = parameters.get("enable op profiling"), parameters.get("input shapes", "")
    profile = Profile(
        graph=last(GRAPH, messages) or last(_LOADED, messages),
        num_threads=threads if threads > 0 else None,
        options=tuple(
            sorted(f"{name}={value}" for name, value in parameters.items() if value and not _NOT_OPTIONS.search(name))
        ),
        model_size_mb=to_float(size) if size else None,
        memory_footprint_mb=to_float(memory) if memory else None,
        # Every build echoes this flag when it is set, and litert-benchmark has no profiler.
        profiled=profiling == "1" if profiling or last(START, messages) or last(_ACCELERATORS, messages) else None,
        signature=last(_SIGNATURE, messages) or parameters.get("signature to run", ""),
        input_shapes=shapes_text(s.split(",") for s in shapes.split(":")) if _SHAPES.fullmatch(shapes) else shapes,
        missing_ops=missing_ops(messages),
        ignored_flags=last(_UNCONSUMED, messages),
    )
    return _with_delegates(profile, messages, parameters)


def _parameters(messages: Sequence[str]) -> dict[str, str]:
    return {found[1].lower(): found[2] for found in map(_PARAMETER.match, messages) if found}


def _with_delegates(profile: Profile, messages: Sequence[str], parameters: dict[str, str]) -> Profile:
    replaced = {_delegate_called(found[1]): True for found in map(_REPLACED.search, messages) if found}
    outcomes = (found for found in map(_APPLIED.search, messages) if found)
    applied = {found[1].lower(): "will not be executed" not in found[2] for found in outcomes}
    with_xnn = applied.pop("xnnpack", None)
    if with_xnn is None:
        seen = "xnnpack" in replaced or last(_XNNPACK_CREATED, messages) or last(_UNREPORTED, messages)
        with_xnn = bool(seen) or {"0": False, "1": True}.get(parameters.get("use xnnpack", ""))
    applied = applied or {name: True for name in replaced if name not in ("", "xnnpack")}
    requested = [name for label, name in _REQUESTS.items() if parameters.get(label, "") not in ("", "0")]
    requested += [name.lower() for name in re.findall(r"[GN]PU", last(_ACCELERATORS, messages))]
    idle = {name: "took no part of the model" for name, took in applied.items() if not took}
    said = (found for found in map(_REFUSAL.search, messages) if found)
    refusals = {str(found.lastgroup): found.string[:200] for found in said if found.lastgroup not in applied}
    idle |= {name: f'was not available ("{refusals[name]}")' for name in requested if name in refusals}
    return replace(
        profile,
        delegate="+".join(sorted({*applied, *requested} - set(idle))),
        unconfirmed_delegates=tuple(name for name in requested if name not in applied and name not in idle),
        refusals=tuple(refusals.items()),
        with_xnn=with_xnn,
        xnnpack_stated=with_xnn is not None,
        why_idle=" and ".join(f"the {name} delegate {why}" for name, why in idle.items()),
    )


def _delegate_called(runtime_name: str) -> str:
    return next(name for name, pattern in _RUNTIME_NAMES.items() if re.search(pattern, runtime_name, re.IGNORECASE))
