"""Run a user's script in a process forked for it, so that no point sees what another did to the script's globals."""

import errno
import pickle
import tempfile
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from opsweep.launch.workers import Failure, forked
from opsweep.predict.chip import Host
from opsweep.predict.errors import ParameterError
from opsweep.predict.outputs.files import Outcome
from opsweep.predict.script import defines_kernel, explain, kernel_parameters, run_script

T = TypeVar("T")
MAX_MESSAGE = 2000


@dataclass(frozen=True)
class Request:
    """A script, and what it is predicted on. Paths are absolute, since a script may change folder."""

    script: Path
    chip: str
    chips: Path
    cache_hit_ratio: float | None = None
    timeout_s: float = 60

    def parameters(self) -> list[str] | Failure:
        """The names that kernel() takes."""
        return self._isolated(lambda host, send: send(kernel_parameters(self.script, host)), "On loading")[-1]

    def run(self, params: Mapping[str, Any], keep: Callable[[Outcome, int], T]) -> list[T | Failure]:
        """What `keep` makes of each Chip block's outcome and number, and then a Failure unless all ends well."""
        blocks = count(1)

        def work(host: Host, send: Callable[[object], None]) -> None:
            def receive(outcome: Outcome) -> None:
                block = next(blocks)
                # An empty block would win any ranking.
                send(
                    keep(outcome, block) if outcome.schedule.ends else Failure("the Chip block queued no instructions")
                )

            host = replace(host, receive=receive)
            if params or defines_kernel(self.script):
                try:
                    return run_script(self.script, self.chip, host, params, write_files=False)
                except ParameterError:
                    if params:
                        raise
            # There is no kernel(), or it needs arguments that only the script's own main block can give.
            run_script(self.script, self.chip, host, write_files=False)

        return self._isolated(work, f"At {params}")

    def _isolated(self, work: Callable[[Host, Callable[[object], None]], None], what: str) -> list[Any]:
        """What `work` sends goes through files, so that it is kept if the script crashes later."""
        numbers = count()

        def send(value: object) -> None:
            Path(folder, f"{next(numbers):09}.pickle").write_bytes(pickle.dumps(value))

        def guarded() -> None:
            try:
                work(Host(self.chips, Path(folder), self.cache_hit_ratio), send)
            except BaseException as error:
                if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                    raise  # not the point's fault, and must not be cached as such
                print(f"{what}:\n{traceback.format_exc()}")
                send(Failure(explain(error)[:MAX_MESSAGE]))

        with tempfile.TemporaryDirectory(prefix="opsweep-", ignore_cleanup_errors=True) as folder:
            failure = forked(guarded, self.timeout_s)
            sent = []
            for file in sorted(Path(folder).glob("*.pickle")):
                try:
                    sent.append(pickle.loads(file.read_bytes()))
                except (EOFError, pickle.UnpicklingError):  # the script was ended as this was written
                    break
        if failure:
            advice = '; raise "timeout" if it is only slow' * failure.timed_out
            sent.append(replace(failure, message=f"the script {failure.message}{advice}"))
        return sent
