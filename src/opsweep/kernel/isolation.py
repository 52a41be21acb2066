"""Run a user's script in a process forked for it.

So one point cannot see what another did to the script's globals, and one that hangs, exits or crashes the interpreter
takes only itself along.
"""

import multiprocessing
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import TypeVar

from opsweep.launch.processes import describe_exit
from opsweep.predict.script import explain

T = TypeVar("T")
MAX_MESSAGE = 2000


@dataclass(frozen=True)
class Failure:
    message: str
    timed_out: bool = False


def isolated(
    work: Callable[[Callable[[T | OSError], None]], None], timeout_s: float, what: str
) -> Iterator[T | Failure]:
    """What `work` sends, and then a Failure unless it ends well. An OSError that it sends is raised here."""
    context = multiprocessing.get_context("fork")
    reports, sender = context.Pipe(duplex=False)
    process = context.Process(target=_child, args=(work, what, sender))
    process.start()
    sender.close()
    deadline = time.monotonic() + timeout_s
    try:
        while time.monotonic() < deadline and reports.poll(deadline - time.monotonic()):
            report = reports.recv()
            if report is None:
                return
            if isinstance(report, OSError):
                raise report
            yield report
        yield Failure(f'ran for more than {timeout_s:g} s; raise "timeout" if it is only slow', timed_out=True)
    except EOFError:
        process.join(1)
        yield Failure(f"the script {describe_exit(process.exitcode or 0)}")
    finally:
        with suppress(OSError):
            os.killpg(process.pid or 0, signal.SIGKILL)
        process.kill()
        process.join()
        process.close()
        reports.close()


def _child(work: Callable[[Callable[[object], None]], None], what: str, sender: Connection) -> None:
    os.setpgid(0, 0)  # so that what the script starts can be ended with it
    try:
        work(sender.send)
    except BaseException as error:
        print(f"{what}:\n{traceback.format_exc()}")
        sender.send(Failure(explain(error)[:MAX_MESSAGE]))
    sys.stdout.flush()
    sender.send(None)
