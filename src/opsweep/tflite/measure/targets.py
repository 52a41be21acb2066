"""The machines that benchmark_model can run on: this one, or one reached with the user's own ssh or adb."""

import os
import secrets
import shlex
import shutil
import signal
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from opsweep.launch.processes import Children, describe_exit, last_words
from opsweep.problems import InputError
from opsweep.text import read_text

CLEAN_UP_TIMEOUT_S = 30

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
    """A program on a target failed. `status` is None if it ran out of time."""

    def __init__(self, failure: str, words: str, status: int | None) -> None:
        super().__init__(failure + (f": {words}" if words else ""))
        self.failure, self.words, self.status = failure, words, status


class Target(ABC):
    """`folder` is a scratch folder on the target. Its name is plain, whatever the user's files are called."""

    name = "this machine"

    def __init__(self, family: Children, timeout_s: float, scratch: str) -> None:
        self._family = family
        self._timeout_s = timeout_s
        self.folder = f"{scratch}/opsweep-{secrets.token_hex(6)}"

    @abstractmethod
    def _shell(self, script: str) -> list[str]:
        """The local command that runs a shell script on the target."""

    @abstractmethod
    def push(self, local: Path, remote: str) -> None: ...

    @abstractmethod
    def pull(self, remote: str, local: Path) -> None: ...

    def run(self, command: Sequence[str], log: Path) -> None:
        """Run a program on the target, so that it ends if this process does."""
        self._execute(self._shell(f"exec {shlex.join(command)}"), command[0], log)

    def ask(self, script: str, timeout_s: float | None = None) -> str:
        with tempfile.TemporaryDirectory() as scratch, open(answer := Path(scratch, "answer"), "wb") as file:
            self._execute(self._shell(script), "the connection", stdout=file, timeout_s=timeout_s)
            return read_text(answer)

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


class Local(Target):
    def __init__(self, family: Children, timeout_s: float) -> None:
        super().__init__(family, timeout_s, tempfile.gettempdir())

    def _shell(self, script: str) -> list[str]:
        return ["sh", "-c", script]

    def run(self, command: Sequence[str], log: Path) -> None:
        self.run_as(command[0], [os.path.expanduser(command[0]), *command[1:]], log)

    def run_as(self, what: str, command: Sequence[str], log: Path) -> None:
        self._execute(command, what, log)

    def push(self, local: Path, remote: str) -> None:
        os.symlink(local.absolute(), remote)

    def pull(self, remote: str, local: Path) -> None:
        shutil.copyfile(remote, local)


class Ssh(Target):
    def __init__(self, family: Children, timeout_s: float, address: str) -> None:
        super().__init__(family, timeout_s, "/tmp")
        self.name = address

    def _shell(self, script: str) -> list[str]:
        options = ["-oBatchMode=yes", "-oConnectTimeout=20", "-oServerAliveInterval=15", "-T"]
        return ["ssh", *options, self.name, f"sh -c {shlex.quote(script)}"]

    def run(self, command: Sequence[str], log: Path) -> None:
        """sshd leaves a command running when its client is gone, but closes its input. A watcher waits for that."""
        program = command[0].replace("~/", "./", 1) if command[0].startswith("~/") else command[0]
        script = (
            f"exec 3<&0; {shlex.join([program, *command[1:]])} & job=$!; "
            f"(read -r _ <&3; kill -9 $job; rm -rf {self.folder}; kill -9 -$$) >/dev/null 2>&1 & watcher=$!; "
            "wait $job; status=$?; kill $watcher 2>/dev/null; exit $status"
        )
        self._execute(self._shell(script), command[0], log, stdin=subprocess.PIPE)

    def push(self, local: Path, remote: str) -> None:
        with local.open("rb") as file:
            self._execute(self._shell(f"cat > {shlex.quote(remote)}"), f"copying {local}", stdin=file)

    def pull(self, remote: str, local: Path) -> None:
        with local.open("wb") as file:
            self._execute(self._shell(f"cat {shlex.quote(remote)}"), f"fetching {remote}", stdout=file)


class Adb(Target):
    def __init__(self, family: Children, timeout_s: float, address: str) -> None:
        super().__init__(family, timeout_s, "/data/local/tmp")
        self.name = address
        serial = address.removeprefix("adb://")
        self._adb = ["adb", "-s", serial] if serial else ["adb"]

    def identity(self, binary: str | None = None) -> dict[str, str]:
        """A measurement begins with this, so it sees to the server first."""
        self._start_server()
        return super().identity(binary)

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


def open_target(address: str | None, family: Children, timeout_s: float) -> Target:
    if not address:
        return Local(family, timeout_s)
    return (Adb if address.startswith("adb://") else Ssh)(family, timeout_s, address)


def device_name(identity: dict[str, str]) -> str:
    """The kind of machine rather than the machine, so that a cluster's identical nodes count as one device."""
    return next((identity[fact] for fact in ("product", "board", "cpu", "architecture") if fact in identity), "")
