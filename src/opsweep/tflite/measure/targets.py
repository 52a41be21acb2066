"""The machines that benchmark_model can run on: this one, or one reached with the user's own ssh or adb."""

import os
import re
import secrets
import select
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from opsweep.launch.processes import Children, describe_exit, last_words
from opsweep.problems import InputError
from opsweep.text import read_text

CLEAN_UP_TIMEOUT_S = 30
LEASE_S = 120  # a device that has not heard from the holder of its lock for this long is free again
_STATUS = "opsweep-status="

# Shell commands that print one fact each, or nothing where they do not apply.
_IDENTITY = {
    "product": "getprop ro.product.model",
    "board": "tr -d '\\000' < /proc/device-tree/model",
    "cpu": "sed -n 's/^model name[^:]*: //p' /proc/cpuinfo",
    "soc": "getprop ro.soc.model",
    "architecture": "uname -m",
    "hostname": "uname -n",
    "serial": "getprop ro.serialno",
    "system": "uname -sr",
    "build": "getprop ro.build.fingerprint",
}


class ProgramError(InputError):
    """A program on a target failed. `status` is None if it ran out of time or its link dropped."""

    def __init__(self, failure: str, words: str, status: int | None) -> None:
        super().__init__(failure + (f": {words}" if words else ""))
        self.failure, self.words, self.status = failure, words, status


def python_module(name: str, *arguments: str) -> list[str]:
    """The library's folder goes last, so that the environment's own wheel wins over one that lies beside opsweep."""
    start = f"import runpy, sys; sys.path.append(sys.argv.pop(1)); runpy.run_module('{name}', run_name='__main__')"
    return [sys.executable, "-P", "-c", start, str(Path(__file__).parents[3]), *arguments]


class Target:
    """This machine. Another differs in how it is reached: by `_shell`, `push`, `pull`, `run` and `alone`.

    `folder` is a scratch folder on the target. Its name is plain, whatever the user's files are called.
    """

    scratch = ""

    def __init__(self, family: Children, timeout_s: float, address: str = "") -> None:
        self._family = family
        self._timeout_s = timeout_s
        self.name = address or "this machine"
        self.folder = f"{self.scratch or tempfile.gettempdir()}/opsweep-{secrets.token_hex(6)}"

    def _shell(self, script: str) -> list[str]:
        """The local command that runs a shell script on the target."""
        return ["sh", "-c", script]

    def push(self, local: Path, remote: str) -> None:
        os.symlink(local.absolute(), remote)

    def pull(self, remote: str, local: Path) -> None:
        shutil.copyfile(remote, local)

    def run(self, command: Sequence[str], log: Path, what: str = "") -> None:
        """Run a program on the target, so that it ends if this process does. Errors call it `what`."""
        self._execute([os.path.expanduser(command[0]), *command[1:]], what or command[0], log)

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Wait until nothing else measures on the target, and keep it so. Here a job has all the cores anyway."""
        yield

    def ask(self, script: str, timeout_s: float | None = None) -> str:
        with tempfile.TemporaryDirectory() as scratch:
            self._script(script, "the connection", answer := Path(scratch, "answer"), timeout_s=timeout_s)
            return read_text(answer)

    def _script(self, script: str, what: str, log: Path, **how: Any) -> None:
        self._execute(self._shell(script), what, log, **how)

    def identity(self, binary: str | None = None) -> dict[str, str]:
        """What the target says about itself, and the hash of a program on it."""
        facts = _IDENTITY | ({"sha256": f'sha256sum < "$(command -v {shlex.quote(binary)})"'} if binary else {})
        script = "; ".join(f'echo "{name}=$( ({command}) 2>/dev/null)"' for name, command in facts.items())
        answers = (line.partition("=") for line in self.ask(script).splitlines())
        return {name: value.strip(" -") for name, _, value in answers if name in facts and value.strip()}

    def clean_up(self) -> None:
        with suppress(InputError):  # a lost connection has been reported by the measurement that it cost
            self.ask(f"rm -rf {shlex.quote(self.folder)}", min(self._timeout_s, CLEAN_UP_TIMEOUT_S))

    def _execute(
        self,
        command: Sequence[str],
        what: str,
        log: Path | None = None,
        stdin: IO[bytes] | int = subprocess.DEVNULL,
        stdout: IO[bytes] | None = None,
        timeout_s: float | None = None,
    ) -> None:
        with tempfile.TemporaryDirectory() as scratch, open(log := log or Path(scratch, "log"), "wb") as messages:
            process = self._family.start(command, stdin=stdin, stdout=stdout or messages, stderr=messages)
            status, timeout_s = None, timeout_s or self._timeout_s
            with suppress(subprocess.TimeoutExpired):
                status = process.wait(timeout_s)
            if process.stdin:
                process.stdin.close()
            if status is None:  # it must not disturb the next measurement
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            if status != 0:
                how = f"timed out after {timeout_s:g} s" if status is None else describe_exit(status)
                raise ProgramError(f"on {self.name}, {what} {how}", last_words(log), status)


class Remote(Target):
    scratch = "/tmp"

    def run(self, command: Sequence[str], log: Path, what: str = "") -> None:
        """sshd and adbd leave a program running when the client is gone, but close its input. A watcher awaits that."""
        program = command[0].replace("~/", "./", 1) if command[0].startswith("~/") else command[0]
        script = (
            f"exec 3<&0; {shlex.join([program, *command[1:]])} 2>&1 & job=$!; "
            f"(read -r _ <&3; kill -9 $job; rm -rf {self.folder}; kill -9 -$$) >/dev/null 2>&1 & watcher=$!; "
            "wait $job; status=$?; kill $watcher 2>/dev/null; exit $status"
        )
        self._script(script, what or command[0], log, stdin=subprocess.PIPE)

    @contextmanager
    def alone(self) -> Iterator[None]:
        """The lock is on the device, which jobs on all hosts share. A shell there holds it while it hears from us."""
        lock = f"{self.scratch}/opsweep.lock"
        script = (
            f"touch {lock} 2>/dev/null; exec 3<&0; {{ flock 0; echo held; "
            f"while timeout {LEASE_S} sh -c 'read -r _' <&3; do :; done; }} <{lock}"
        )
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "bufsize": 0}
        holder, done = self._family.start(self._shell(script), env=None, **pipes), threading.Event()
        assert holder.stdin and holder.stdout
        renewal = threading.Thread(target=_keep_writing, args=(holder.stdin, done), daemon=True)
        renewal.start()
        try:
            # A link that is down ends the shell at once, and the next command says why.
            if not select.select([holder.stdout], [], [], self._timeout_s)[0]:
                raise InputError(f"{self.name} was busy with another measurement for {self._timeout_s:g} s")
            yield
        finally:
            done.set()
            renewal.join()
            holder.stdin.close()
            holder.stdout.close()
            holder.kill()
            holder.wait()


def _keep_writing(pipe: IO[bytes], done: threading.Event) -> None:
    with suppress(BrokenPipeError):
        while not done.wait(LEASE_S / 4):
            pipe.write(b"\n")


class Ssh(Remote):
    def _shell(self, script: str) -> list[str]:
        options = ["-oBatchMode=yes", "-oConnectTimeout=20", "-oServerAliveInterval=15", "-T"]
        return ["ssh", *options, self.name, f"sh -c {shlex.quote(script)}"]

    def push(self, local: Path, remote: str) -> None:
        with local.open("rb") as file:
            self._execute(self._shell(f"cat > {shlex.quote(remote)}"), f"copying {local}", stdin=file)

    def pull(self, remote: str, local: Path) -> None:
        with local.open("wb") as file:
            self._execute(self._shell(f"cat {shlex.quote(remote)}"), f"fetching {remote}", stdout=file)


class Adb(Remote):
    scratch = "/data/local/tmp"

    @property
    def _adb(self) -> list[str]:
        serial = self.name.removeprefix("adb://")
        return ["adb", "-s", serial] if serial else ["adb"]

    @contextmanager
    def alone(self) -> Iterator[None]:
        """A measurement begins with this, so it sees to the server first."""
        self._start_server()
        with super().alone():
            yield

    def _script(self, script: str, what: str, log: Path, **how: Any) -> None:
        """`adb shell` can exit with 0 when the link drops, so the device itself says how the script ended."""
        super()._script(f'({script}); echo "{_STATUS}$?"', what, log, **how)
        said = log.read_bytes()
        if not (end := re.search(rf"{_STATUS}(\d+)\r?\n".encode(), said)):
            raise ProgramError(f"the link to {self.name} dropped, which cut {what} short", "", None)
        log.write_bytes(said.replace(end[0], b""))
        if status := int(end[1]):
            raise ProgramError(f"on {self.name}, {what} {describe_exit(status)}", last_words(log), status)

    def clean_up(self) -> None:
        self._start_server()
        super().clean_up()

    def _start_server(self) -> None:
        """adb's first call starts a server that other programs share, so that call is made outside the job's family."""
        with suppress(OSError, subprocess.TimeoutExpired):  # the next call fails too, and gives the cause
            subprocess.run(
                [*self._adb, "start-server"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
                timeout=min(self._timeout_s, CLEAN_UP_TIMEOUT_S),
                check=False,
            )

    def _shell(self, script: str) -> list[str]:
        return [*self._adb, "shell", script]

    def push(self, local: Path, remote: str) -> None:
        self._execute([*self._adb, "push", str(local.absolute()), remote], f"copying {local}")

    def pull(self, remote: str, local: Path) -> None:
        self._execute([*self._adb, "pull", remote, str(local.absolute())], f"fetching {remote}")
