"""A study, and the settings that several kinds share. A kind's own are in its `config.py`."""

from dataclasses import dataclass, field
from typing import Any, TypeVar

from opsweep import records

T = TypeVar("T")


@dataclass(frozen=True)
class Study:
    """A study's section of the config, checked, with the schema's defaults filled in.

    `settings` is the section as the user wrote it, which stored runs are named after. Code reads it through `typed`.
    `asked_tag` is the campaign's `tag`, if it has one.
    """

    name: str
    kind: str
    settings: dict[str, Any]
    asked_tag: str | None = None

    @property
    def label(self) -> str:
        """Words that go wherever the study's numbers show, such as "Synthetic data"."""
        return self.settings.get("label", "")

    def typed(self, form: type[T]) -> T:
        """The settings as a frozen dataclass, which need not have all of them."""
        return records.convert(self.settings, form)


@dataclass(frozen=True, kw_only=True)
class ProfileSettings:
    """What every kind's `profile` has. `tag` is None unless one was asked for."""

    repeats: int = 1
    timeout: float = 3600
    inputs: tuple[str, ...] = ()
    tag: str | int | None = None
    partition: str | None = None
    resources: dict[str, str | int] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    """Where a study's runs come from. A kind derives its settings from this, and narrows `profile`."""

    runs: str | list[str] | None = None
    ready: str | None = None
    tag_from: str | None = None
    profile: ProfileSettings | None = None


def as_list(value: Any) -> list[Any]:
    """For keys that take one value or a list of them."""
    return [] if value is None else value if isinstance(value, list) else [value]
