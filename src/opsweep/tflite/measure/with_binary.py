"""Measures a setting with the user's benchmark_model binary, once for the latency and once for the operators."""

import shlex
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from opsweep.problems import InputError
from opsweep.runs.take import RunDetails
from opsweep.tflite.logs import layout
from opsweep.tflite.logs.parse import read_passes
from opsweep.tflite.measure.targets import Target
from opsweep.tflite.model.graph import Model
from opsweep.tflite.profile import Profile, mode_mismatch

PROFILE_EVENTS = 100_000  # the default of 1,024 loses the operators of large models and of loops


def measure(
    target: Target, profile: Mapping[str, Any], point: Mapping[str, Any], model: Model, folder: Path
) -> RunDetails:
    binary = profile["benchmark_model"]
    identity = target.identity(binary)
    graph, csv = f"{target.folder}/{point['sha256'][:16]}.tflite", f"{target.folder}/{layout.OPS_CSV}"
    target.ask(f"mkdir -p {shlex.quote(target.folder)} && rm -f {shlex.quote(csv)}")
    if not _exists(target, graph):
        # Renamed when whole, so that a copy that was cut short is never taken for the model.
        target.push(model.path, f"{graph}.partial")
        target.ask(shlex.join(["mv", f"{graph}.partial", graph]))
    command = [binary, f"--graph={graph}", f"--num_threads={point['threads']}", f"--min_secs={profile['seconds']}"]
    if point["xnnpack"] is not None:
        command.append(f"--use_xnnpack={str(point['xnnpack']).lower()}")
    profiling = [
        "--enable_op_profiling=true",
        f"--profiling_output_csv_file={csv}",
        f"--max_profiling_buffer_entries={PROFILE_EVENTS}",
    ]
    for log, flags in ((layout.LATENCY_LOG, []), (layout.OPS_LOG, profiling)):
        time.sleep(profile.get("cooldown", 0))
        target.run([*command, *flags, *point["flags"]], folder / log)
    if _exists(target, csv):  # a build that cannot write it prints the tables instead
        target.pull(csv, folder / layout.OPS_CSV)
    _check_setting(read_passes(folder)[1], point)
    tools = {"benchmark_model": identity.pop("sha256")[:12]} if "sha256" in identity else {}
    return RunDetails(tools, identity, host=identity.get("serial") or identity.get("hostname") or target.name)


def _exists(target: Target, path: str) -> bool:
    return "found" in target.ask(f"if [ -s {shlex.quote(path)} ]; then echo found; fi").split()


def _check_setting(ran: Profile, point: Mapping[str, Any]) -> None:
    if point["xnnpack"] is not None and ran.with_xnn != point["xnnpack"]:
        raise InputError(mode_mismatch(point["xnnpack"]))
    if ran.num_threads not in (None, point["threads"]):
        raise InputError(f"{point['threads']} threads were asked for, but benchmark_model used {ran.num_threads}")
    if ran.idle_delegates:
        raise InputError(f"the {ran.idle_delegates[0]} delegate took no part of the model")
