"""Note where Python looks for a script's modules, so that editing or adding one has the script predicted again."""

import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


class _ImportLog:
    """A finder that finds nothing. It writes as it goes, since the script may crash or be ended."""

    def __init__(self, file: str) -> None:
        self._file = file

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> None:
        top, last = name.partition(".")[0], name.rpartition(".")[2]
        if top not in sys.stdlib_module_names and top != "opsweep":
            stems = [os.path.abspath(os.path.join(folder, last)) for folder in path or sys.path]
            files = [f"{stem}{ending}" for stem in stems for ending in (".py", "/__init__.py")]
            files += [stem for stem in stems if not os.path.isdir(stem)]
            with open(self._file, "ab") as log:
                log.write(b"".join(os.fsencode(f"{file}\0") for file in files))


def with_imports(work: Callable[[], T]) -> tuple[T, tuple[str, ...]]:
    """Its result, and the files that were looked for, also in the processes that it forks."""
    with tempfile.NamedTemporaryFile(prefix="opsweep-") as file:
        sys.meta_path.insert(0, log := _ImportLog(file.name))
        try:
            return work(), tuple(sorted(set(map(os.fsdecode, file.read().split(b"\0")[:-1]))))
        finally:
            sys.meta_path.remove(log)
