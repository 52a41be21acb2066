"""A comparison's settings. config/schemas/compare.schema.yaml checks them."""

from dataclasses import dataclass

VERDICTS = ("slower", "faster", "inconclusive", "removed", "added", "same")
THRESHOLD = 0.03


@dataclass(frozen=True, kw_only=True)
class SideSettings:
    """A study or a saved file, narrowed to one of its tags, or to the items that have these words in their setting."""

    study: str
    setting: str | list[str] | None = None
    tag: str | int | None = None


@dataclass(frozen=True, kw_only=True)
class CompareSettings:
    baseline: str | SideSettings
    candidate: str | SideSettings
    threshold: float = THRESHOLD
    fail_on: tuple[str, ...] = ()
