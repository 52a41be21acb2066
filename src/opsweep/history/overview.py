"""What the plotting step needs besides the tables, so that it need not read every item's history."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Mark:
    """A step, creep or unconfirmed change, between the tags at these places."""

    kind: str
    before: int
    after: int
    ratio: float


@dataclass(frozen=True)
class Trend:
    """One item at the tags that have it. Each of `lines` is a piece of its course: two places and their two times."""

    item: str
    level: str
    places: tuple[int, ...]
    time_us: tuple[float, ...]
    low_us: tuple[float, ...]
    high_us: tuple[float, ...]
    lines: tuple[tuple[int, int, float, float], ...]
    marks: tuple[Mark, ...]


@dataclass(frozen=True)
class Overview:
    answer: str
    label: str
    notes: tuple[str, ...]
    tags: tuple[str, ...]
    trends: tuple[Trend, ...]
