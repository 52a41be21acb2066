"""How bad input is raised and how findings are recorded."""

from dataclasses import dataclass
from os import PathLike
from typing import Literal


class InputError(ValueError):
    """Data that cannot be used. The message says what was expected, what was found and what to do."""

    def __init__(self, message: str, file: str | PathLike[str] = "") -> None:
        super().__init__(f"{file}: {message}" if file else message)
        self.message = message
        self.file = str(file)


class ConfigError(ValueError):
    """A setting that stops the campaign before any job. The message starts with the key."""


@dataclass(frozen=True)
class Problem:
    """One row of problems.csv, less its study. `run` is empty for a finding about a whole study."""

    severity: Literal["excluded", "warning"]
    message: str
    file: str = ""
    run: str = ""

    def __post_init__(self) -> None:
        for name in ("message", "file", "run"):
            object.__setattr__(self, name, readable(getattr(self, name)))

    def __str__(self) -> str:
        return f"{self.file}: {self.message}" if self.file else self.message


def readable(name: str) -> str:
    """Text with the undecodable bytes of file names spelt out in hex, so that it can go into tables and pages."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def plural(count: int, noun: str) -> str:
    """`1 run`, `1,200 runs`, `2 launches`."""
    ending = "" if count == 1 else "es" if noun.endswith(("ch", "s")) else "s"
    return f"{count:,} {noun}{ending}"
