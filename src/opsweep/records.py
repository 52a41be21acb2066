"""Files that are whole or absent, and frozen dataclasses stored in them as JSON."""

import dataclasses
import hashlib
import json
import types
import typing
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
StrPath = str | PathLike[str]


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Give a temporary path to write, which takes the place of `path` only if the block succeeds."""
    final = Path(path)
    final.parent.mkdir(parents=True, exist_ok=True)
    partial = final.with_name(f".{final.name}.partial")
    try:
        yield partial
        partial.replace(final)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: StrPath, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace")


def to_json(record: Any, indent: int | None = None) -> str:
    return json.dumps(record, default=vars, indent=indent)


def from_json(kind: type[T], text: str | bytes) -> T:
    return _build(kind, json.loads(text))


def save(path: StrPath, record: Any) -> None:
    write_text(path, to_json(record))


def load(kind: type[T], path: StrPath) -> T:
    return from_json(kind, Path(path).read_bytes())


def digest(*values: Any) -> str:
    """A short hash of JSON-like values and records, whatever the order of their keys."""
    return hashlib.sha256(json.dumps(values, default=vars, sort_keys=True).encode()).hexdigest()[:16]


_field_types = cache(typing.get_type_hints)


def _build(kind: Any, value: Any) -> Any:
    """Rebuild dataclasses, `tuple[X, ...]`, `dict[str, X]` and `X | None` from plain JSON values."""
    if not isinstance(value, dict | list):
        return value
    if isinstance(kind, type) and dataclasses.is_dataclass(kind) and isinstance(value, dict):
        fields = _field_types(kind)
        return kind(**{name: _build(fields[name], item) for name, item in value.items() if name in fields})
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is tuple:
        return tuple(_build(arguments[0], item) for item in value)
    if origin is dict and isinstance(value, dict):
        return {key: _build(arguments[1], item) for key, item in value.items()}
    if origin is types.UnionType:
        return _build(arguments[0], value)
    return value
