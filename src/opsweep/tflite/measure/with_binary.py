"""Measures a setting with the user's benchmark_model binary, once for the latency and once for the operators."""

import re
import shlex
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from opsweep.problems import InputError
from opsweep.runs.take import RunDetails
from opsweep.text import read_text
from opsweep.tflite.config import TfliteProfile
from opsweep.tflite.flags import name_of, objection_to_flags, value_of
from opsweep.tflite.logs import layout
from opsweep.tflite.logs.console import clean_lines
from opsweep.tflite.logs.messages import causes, read_setting
from opsweep.tflite.logs.stored import read_passes
from opsweep.tflite.measure.custom_ops import blame
from opsweep.tflite.measure.subject import Subject
from opsweep.tflite.measure.targets import ProgramError, Target
from opsweep.tflite.model.copies import write_with_shapes

# The default of 1,024 entries loses the operators of large models and of loops. A user's own flags replace these.
_BUFFER_FLAGS = ("--max_profiling_buffer_entries=100000", "--allow_dynamic_profiling_buffer_increase=true")
_VALUE_FLAGS = {"input_layer_value_range", "input_layer_value_files"}


def measure(target: Target, profile: TfliteProfile, subject: Subject, folder: Path) -> RunDetails:
    point, model, call = subject.point, subject.model, subject.call
    binary, given = profile.benchmark_model or "", [*profile.flags, *point.flags]
    graph, csv = f"{target.folder}/{point.sha256[:16]}.tflite", f"{target.folder}/{layout.OPS_CSV}"
    ours = [f"--min_secs={profile.seconds}", *_setting_flags(subject, given)]
    inputs, theirs = _input_flags(subject, given, target.folder)
    profiling = ["--enable_op_profiling=true", f"--profiling_output_csv_file={csv}"]
    if objection := objection_to_flags(theirs, map(name_of, ["--graph", *ours, *inputs, *profiling])):
        raise InputError(objection)
    profiling += [flag for flag in _BUFFER_FLAGS if name_of(flag) not in map(name_of, theirs)]
    identity = target.identity(binary)
    if not _exists(target, graph, first=f"mkdir -p {shlex.quote(target.folder)} && rm -f {shlex.quote(csv)}"):
        _send(target, model.path, graph)

    def take(log: str, flags: Sequence[str]) -> set[str]:
        """Returns those of our own flags that the binary did not know."""
        time.sleep(profile.cooldown)
        command = [binary, f"--graph={graph}", *ours, *inputs, *flags, *theirs]
        return _take_pass(target, command, folder / log, subject, [*inputs, *flags])

    with tempfile.TemporaryDirectory() as scratch:
        if subject.samples:
            subject.write_samples(Path(scratch), most=1)
            for file in list(Path(scratch).iterdir()):
                _send(target, file, f"{target.folder}/{file.name}")
        if take(layout.LATENCY_LOG, []):  # LiteRT's own tool takes a model's inputs only as its file has them
            inputs = []
            if call.resized:
                write_with_shapes(model, call.subgraph, call.shapes, copy := Path(scratch, "resized.tflite"))
                _send(target, copy, graph := f"{target.folder}/{copy.name}")
            take(layout.LATENCY_LOG, [])
        if "enable_op_profiling" in take(layout.OPS_LOG, profiling):  # and it has another flag for the profiler
            take(layout.OPS_LOG, ["--use_profiler=true"])
    if _exists(target, csv):  # a build that cannot write it prints the tables instead
        target.pull(csv, folder / layout.OPS_CSV)
    read_passes(folder, theirs, point)  # which refuses a run that is not what was asked for
    tools = {"benchmark_model": identity.pop("sha256")[:12]} if "sha256" in identity else {}
    host = identity.get("serial") or identity.get("hostname") or target.name
    return RunDetails(tools, {"identity": identity, "inputs": "data" if subject.samples and inputs else "random"}, host)


def _setting_flags(subject: Subject, theirs: Sequence[str]) -> list[str]:
    point, flags = subject.point, [f"--num_threads={subject.point.threads}"]
    if point.xnnpack is not None:
        flags.append(f"--use_xnnpack={str(point.xnnpack).lower()}")
    if point.signature or (len(subject.model.entries) > 1 and not value_of(theirs, "signature_to_run_for")):
        flags.append(f"--signature_to_run_for={subject.call.signature}")
    return flags


def _input_flags(subject: Subject, theirs: Sequence[str], folder: str) -> tuple[list[str], list[str]]:
    """Our flags for the inputs' shapes and values, and the user's flags to go with them.

    The flags for values work only on inputs that are listed, and split at each colon, as in `x:0`. The tool takes the
    list by position, so there every input gets a plain name, in the user's flags too.
    """
    call, given = subject.call, set(map(name_of, theirs))
    has_values = bool(subject.samples or ("input_layer" not in given and given & _VALUE_FLAGS))
    if not (subject.point.input_shapes or subject.samples) and (
        "input_layer_shape" in given or not (call.resized or has_values)
    ):
        return [], list(theirs)
    names = [tensor.name.replace(",", "_") for tensor in call.graph.input_tensors]
    if has_values:
        plain = [re.sub("[:,]", "_", name) for name in call.graph.input_names]
        spellings = {
            spelling: own
            for name, own in zip(names, plain, strict=True)
            for spelling in (name.replace(":", "::"), name.replace(":", r"\:"), name, name.removesuffix(":0"))
        }
        spelt = re.compile(rf"(?<=[=:,])(?:{'|'.join(map(re.escape, spellings))})(?=[:,])")
        theirs = [
            spelt.sub(lambda m: spellings[m[0]], flag) if name_of(flag) in _VALUE_FLAGS else flag for flag in theirs
        ]
        names = plain
    shapes = (",".join(map(str, shape)) for shape in call.shapes)
    flags = [f"--input_layer={','.join(names)}", f"--input_layer_shape={':'.join(shapes)}"]
    if subject.samples:
        files = (f"{name}:{folder}/0.{tensor}" for name, tensor in zip(names, call.graph.inputs, strict=True))
        flags.append(f"--input_layer_value_files={','.join(files)}")
    return flags, list(theirs)


def _send(target: Target, local: Path, remote: str) -> None:
    """Renamed when whole, so that a copy that was cut short is never used."""
    target.push(local, f"{remote}.partial")
    target.ask(shlex.join(["mv", f"{remote}.partial", remote]))


def _take_pass(
    target: Target, command: Sequence[str], log: Path, subject: Subject, optional: Sequence[str]
) -> set[str]:
    """Returns the names of the `optional` flags that the binary did not know."""

    def unknown() -> set[str]:
        ignored = read_setting(clean_lines(read_text(log))).ignored_flags.split()
        return set(map(name_of, ignored)) & set(map(name_of, optional))

    try:
        target.run(command, log)
    except ProgramError as error:
        if custom := blame(subject.model, text := read_text(log), subject.point.xnnpack):
            raise InputError(custom) from error
        if error.status is None or "input_layer" not in unknown():  # or else it failed for want of the right shape
            cause = error.status is not None and causes(clean_lines(text))
            raise ProgramError(error.failure, cause or error.words, error.status) from error
    return unknown()


def _exists(target: Target, path: str, first: str = ":") -> bool:
    """`first` is a command to run beforehand, which saves a connection."""
    return "found" in target.ask(f"{first} && if [ -s {shlex.quote(path)} ]; then echo found; fi").split()
