"""A history's settings. config/schemas/history.schema.yaml checks them."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class HistorySettings:
    of: str | list[str]
    threshold: float = 0.03
    fail_on: tuple[str, ...] = ()
    start: str | int | None = None
    parts: bool = True
