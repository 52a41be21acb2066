"""Start Snakemake or opsweep as a fork of a process that has everything imported, since importing is most of a run."""

import atexit
import os
import pkgutil
import runpy
import signal
import socket
import sys
from functools import cache

import psutil

import opsweep
from opsweep.launch import forks
from opsweep.workflow.warm import MODULES

SNAKEMAKE = "snakemake.cli", "snakemake.api", "snakemake.workflow", "snakemake_executor_plugin_slurm"


@cache
def warm():
    server = forks.Forks([*SNAKEMAKE, *MODULES, f"{__package__}.preload"], os.environ)
    server.settle()
    atexit.register(server.close)
    return server


class Copy(forks.Forks):
    """Serves a launcher's jobs from a copy of this process, where a real one would import their libraries anew."""

    def __init__(self):
        self._control, theirs = socket.socketpair()
        if not (pid := os.fork()):
            self._control.close()
            os.dup2(theirs.detach(), 0)
            forks._serve([])
            os._exit(0)
        theirs.close()
        self._server = psutil.Process(pid)


def launch(command, folder, library, log, timeout, pid_file="", stdout=""):
    """In the fork. With a `pid_file`, the test will send signals, so the launcher gets a session and a real server."""
    for stream, file in ((1, stdout or log), (2, log)):
        os.dup2(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_APPEND), stream)
    if library not in opsweep.__file__:
        sys.path.insert(0, library)
        for name in [name for name in sys.modules if name.partition(".")[0] == "opsweep"]:
            del sys.modules[name]
    if pid_file:
        os.setsid()
        with open(pid_file, "w") as file:
            print(os.getpid(), file=file)
    else:
        server = Copy()
        pkgutil.resolve_name("opsweep.workflow.warm").Forks = lambda modules, env: server
    os.chdir(folder)
    signal.alarm(timeout)
    sys.orig_argv, sys.argv = command, command[2:]
    try:
        runpy.run_module(command[2], run_name="__main__")
    except SystemExit as ending:
        if not isinstance(ending.code, str):
            raise
        print(ending.code, end="", file=sys.stderr)
        raise SystemExit(1) from None
    finally:
        atexit._run_exitfuncs()
