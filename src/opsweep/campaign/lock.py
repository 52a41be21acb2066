"""Locks that the kernel drops when their owner dies, so that kill -9 needs no cleaning up."""

import atexit
import fcntl
import os
import shutil
import socket
import tempfile
import threading
from functools import cache
from pathlib import Path
from typing import IO

from opsweep.problems import ConfigError

LIFELINE = "OPSWEEP_LIFELINE"


@cache
def claim(campaign: Path) -> IO[str]:
    """Be the campaign's only invocation until this process ends, and clear Snakemake's lock if the last one died."""
    state = campaign / ".snakemake"
    state.mkdir(exist_ok=True)
    lock = (state / "opsweep.lock").open("a+")
    lock.seek(0)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        with lock:
            owner = lock.read().strip() or "starting up"
        raise ConfigError(f"this campaign is already running ({owner}). Wait for it to end, or stop it.") from None
    if lock.read():
        shutil.rmtree(state / "locks", ignore_errors=True)
    lock.truncate(0)
    lock.write(f"process {os.getpid()} on {socket.gethostname()}")
    lock.flush()
    atexit.register(lock.truncate, 0)
    return lock


@cache
def offer_lifeline() -> IO[bytes]:
    """In a Snakemake process: hold a lock that its jobs can wait on."""
    lifeline = tempfile.NamedTemporaryFile(prefix="opsweep-lifeline-")  # noqa: SIM115 - open for the process's life
    fcntl.flock(lifeline, fcntl.LOCK_EX)
    os.environ[LIFELINE] = lifeline.name
    return lifeline


def end_with_launcher() -> None:
    """In a job: exit as soon as the Snakemake process that started it is gone."""
    try:
        lifeline = os.open(os.environ.pop(LIFELINE), os.O_RDONLY)
    except (KeyError, OSError):
        return  # started some other way, or in a container with its own temporary folder

    def wait() -> None:
        fcntl.flock(lifeline, fcntl.LOCK_SH)
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
