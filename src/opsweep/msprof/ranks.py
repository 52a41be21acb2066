"""Run a `profile` command on all its devices at once, under msprof or bare."""

import os
import re
import shlex
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from opsweep.launch.processes import Children, children, last_words, wait_for_all
from opsweep.msprof.command import fill
from opsweep.problems import InputError
from opsweep.runs.take import RunDetails

# msprof refuses quotes and shell characters in its output path, and may split the program's path at spaces.
SAFE_PATH = re.compile(r"[\w/.+=,@-]+", re.ASCII)
CANN_VARIABLES = ("ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME")


def run_ranks(
    profile: Mapping[str, Any], folder: Path, values: Mapping[str, Any], env: Mapping[str, str]
) -> RunDetails:
    """Fill `folder` with rank<N>/ (msprof's output) and logs/. Raises InputError unless every rank's program succeeds.

    `values` fill the command's placeholders, besides those that follow from the devices.
    """
    devices = profile["devices"]
    shared = {"ranks": len(devices), "devices": ",".join(map(str, devices)), "port": _free_port()}
    shared |= {"run_dir": folder.absolute(), **values}
    (folder / "logs").mkdir()
    statuses, logs, commands = {}, {}, []
    with _msprof_stage(folder) as stage, children() as family:
        for rank, device in enumerate(devices):
            filled = shared | {"rank": rank, "device": device}
            command = [fill(word, filled) for word in profile["command"]]
            rank_env = {**env, **{name: fill(value, filled) for name, value in profile["env"].items()}}
            who = f"rank {rank} (device {device})"
            logs[who] = folder / "logs" / f"rank{rank}.log"
            commands.append(command)
            with logs[who].open("wb") as log:
                options: dict[str, Any] = {"env": rank_env, "stdout": log, "stderr": subprocess.STDOUT}
                if profile["profiler"] == "msprof":
                    statuses[who] = _under_msprof(family, command, stage / f"rank{rank}", profile, options)
                else:
                    statuses[who] = family.start(command, **options).poll
        failure = wait_for_all(statuses, profile["timeout"])
        codes = [] if failure else [status() for status in statuses.values()]
    if failure:
        who, how = failure
        said = last_words(logs[who])
        raise InputError(f"{who} {how}; logs/{logs[who].name} " + (f'ends with "{said}"' if said else "is empty"))
    return RunDetails(_tools(profile), {"commands": commands, "exit_statuses": codes})


def _under_msprof(
    family: Children, command: list[str], output: Path, profile: Mapping[str, Any], options: dict[str, Any]
) -> Callable[[], int | None]:
    """msprof exits with 0 after most failures of its program, so a wrapper records the program's own status."""
    wrapper, status_file = output.with_suffix(".sh"), output.with_suffix(".status")
    target = shlex.quote(str(status_file))
    wrapper.write_text(f'#!/bin/sh\n{shlex.join(command)}\nstatus=$?\necho "$status" > {target}\nexit "$status"\n')
    wrapper.chmod(0o750)
    arguments = ["msprof", f"--output={output}", *map(str, profile["msprof_args"]), str(wrapper)]
    msprof = family.start(arguments, umask=0o027, **options)

    def status() -> int | None:
        ended = msprof.poll()
        own = status_file.read_text().strip() if status_file.exists() else ""
        if own not in ("", "0"):
            return int(own)
        if ended is not None and (ended or not own):
            what = "after" if own else "without seeing the end of"
            raise InputError(f"msprof exited with status {ended} {what} the program; see logs/{output.name}.log")
        return ended

    return status


@contextmanager
def _msprof_stage(folder: Path) -> Iterator[Path]:
    """A path for msprof to write to: the run's own if msprof would accept it, else a temporary one that is moved in."""
    real = folder.resolve()
    if SAFE_PATH.fullmatch(str(real)):
        yield real
        return
    with tempfile.TemporaryDirectory(prefix="opsweep-") as stage:
        try:
            yield Path(stage).resolve()
        finally:
            for path in Path(stage).iterdir():
                shutil.move(path, folder / path.name)


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _tools(profile: Mapping[str, Any]) -> dict[str, str]:
    """msprof prints no version, but the real paths of it and of the toolkit hold CANN's."""
    if profile["profiler"] != "msprof":
        return {}
    places = {"msprof": shutil.which("msprof"), "CANN": next(filter(None, map(os.getenv, CANN_VARIABLES)), None)}
    return {tool: os.path.realpath(place) for tool, place in places.items() if place}
