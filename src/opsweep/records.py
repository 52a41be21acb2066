"""Files that are whole or absent, and frozen dataclasses stored in them as JSON."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import msgspec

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


def convert(plain: Any, kind: type[T]) -> T:
    """JSON-like values as the dataclass `kind`. Raises ValueError if they do not fit its annotations."""
    try:
        return msgspec.convert(plain, kind)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from error


def from_json(kind: type[T], text: str | bytes) -> T:
    return convert(json.loads(text), kind)  # json, unlike msgspec's parser, keeps NaN and undecodable file names


def save(path: StrPath, record: Any) -> None:
    write_text(path, to_json(record))


def load(kind: type[T], path: StrPath) -> T:
    return from_json(kind, Path(path).read_bytes())


def digest(*values: Any) -> str:
    """A short hash of JSON-like values and records, whatever the order of their keys."""
    return hashlib.sha256(json.dumps(values, default=vars, sort_keys=True).encode()).hexdigest()[:16]
