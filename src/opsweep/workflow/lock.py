"""Locks that the kernel drops when their owner dies, so that kill -9 needs no cleaning up."""

import atexit
import fcntl
import os
import shutil
import signal
import socket
import tempfile
import threading
import time
from functools import cache
from pathlib import Path
from types import FrameType
from typing import IO

from opsweep.problems import ConfigError

LIFELINE = "OPSWEEP_LIFELINE"
CLEAN_UP_S = 5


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
    except OSError as error:
        raise ConfigError(f"cannot lock {lock.name}: {error.strerror}. Its file system must support flock.") from None
    if lock.read():
        shutil.rmtree(state / "locks", ignore_errors=True)
    lock.truncate(0)
    lock.write(f"process {os.getpid()} on {socket.gethostname()}")
    lock.flush()
    atexit.register(lock.truncate, 0)
    return lock


@cache
def offer_lifeline() -> IO[bytes]:
    """In a Snakemake process: hold a lock that its jobs can wait on, until the process ends or is interrupted."""
    lifeline = tempfile.NamedTemporaryFile(prefix="opsweep-lifeline-")  # noqa: SIM115 - open for the process's life
    fcntl.flock(lifeline, fcntl.LOCK_EX)
    os.environ[LIFELINE] = lifeline.name

    def interrupt(number: int, frame: FrameType | None) -> None:
        fcntl.flock(lifeline, fcntl.LOCK_UN)  # Snakemake itself would wait for a measurement to end
        raise KeyboardInterrupt

    interruptible = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if interruptible and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, interrupt)
    return lifeline


def end_with_launcher() -> None:
    """In a job: raise KeyboardInterrupt, once, on Ctrl-C or when the Snakemake process that started it is gone."""

    def interrupt(number: int, frame: FrameType | None) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C arrives both ways, and must not cut the clean-up short
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    try:
        lifeline = os.open(os.environ.pop(LIFELINE), os.O_RDONLY)
    except (KeyError, OSError):
        return  # started some other way, or in a container with its own temporary folder

    def wait() -> None:
        fcntl.flock(lifeline, fcntl.LOCK_SH)
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
        time.sleep(CLEAN_UP_S)
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
