"""What differs between the conditions under which two sets of runs were taken."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from opsweep.runs.quality import CLOCK

SETTINGS = "settings"
# How the names of files start, whose values are hashes.
FILES = ("input ", "model ")
MAX_NAMED = 4


@dataclass(frozen=True)
class Difference:
    name: str
    old: str
    new: str

    @property
    def is_clock(self) -> bool:
        return self.of_machine and self.name.endswith(CLOCK)

    @property
    def of_machine(self) -> bool:
        """A host, a tool or a clock, and not the work that was measured."""
        return self.name != SETTINGS and not self.name.startswith(FILES)

    def title(self, quote: Callable[[str], str]) -> str:
        return self.name if self.name.replace(" ", "").isalnum() else quote(self.name)

    def words(self, quote: Callable[[str], str]) -> str:
        """Files and settings are known by their hashes, which would tell a reader nothing."""
        if self.of_machine:
            return f"{self.title(quote)} from {quote(self.old)} to {quote(self.new)}"
        what, _, path = self.name.partition(" ")
        return f"the {what} {quote(path)}" if path else "the settings"


def differences(old: Mapping[str, str], new: Mapping[str, str]) -> list[Difference]:
    """The clock first and inputs last. What only one side records is unknown, except a file that came or went."""
    both_measured = SETTINGS in old and SETTINGS in new
    found = [
        Difference(name, old.get(name, ""), new.get(name, ""))
        for name in {**old, **new}
        if old.get(name) != new.get(name)
        and ((name in old and name in new) or (both_measured and name.startswith(FILES)))
    ]
    return sorted(found, key=lambda difference: (not difference.is_clock, not difference.of_machine))


def listed(found: Sequence[Difference], quote: Callable[[str], str]) -> str:
    more = f"; and {len(found) - MAX_NAMED:,} more" if len(found) > MAX_NAMED else ""
    return "; ".join(difference.words(quote) for difference in found[:MAX_NAMED]) + more
