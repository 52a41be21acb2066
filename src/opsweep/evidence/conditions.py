"""What differs between the conditions under which two sets of runs were taken."""

from collections.abc import Iterable, Mapping

from opsweep.evidence.words import code
from opsweep.runs.quality import CLOCK

SETTINGS = "settings"
# How the names of files start, whose values are hashes.
FILES = ("input ", "model ")
MAX_NAMED = 4


def of_machine(name: str) -> bool:
    """Unlike a new build or a new driver, this is never what a gate is there to test."""
    return name in ("host", "chip") or (name.endswith(CLOCK) and not name.startswith(FILES))


def differences(old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, str]:
    """The machine first and files last. What only one side records is unknown, except a file that came or went."""
    both_measured = SETTINGS in old and SETTINGS in new
    names = sorted({**old, **new}, key=lambda name: (not of_machine(name), name.startswith(FILES)))
    known = (name for name in names if (name in old and name in new) or (both_measured and name.startswith(FILES)))
    return {name: _words(name, old, new) for name in known if old.get(name) != new.get(name)}


def listed(found: Iterable[str]) -> str:
    every = list(found)
    more = f"; and {len(every) - MAX_NAMED:,} more" if len(every) > MAX_NAMED else ""
    return "; ".join(every[:MAX_NAMED]) + more


def _words(name: str, old: Mapping[str, str], new: Mapping[str, str]) -> str:
    """Files and settings are known by their hashes, which would tell a reader nothing."""
    if name == SETTINGS or name.startswith(FILES):
        what, _, path = name.partition(" ")
        return f"the {what} {code(path)}" if path else "the settings"
    return f"{name if name.replace(' ', '').isalnum() else code(name)} from {code(old[name])} to {code(new[name])}"
