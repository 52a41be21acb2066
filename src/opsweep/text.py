"""Bytes to text: UTF-8, or what a byte order mark says."""

from os import PathLike
from pathlib import Path

import webencodings


def decode(data: bytes) -> tuple[str, str]:
    """The text, and the name of its encoding. A byte that is not valid in it becomes U+FFFD."""
    text, encoding = webencodings.decode(data, "utf-8")
    return text, encoding.name


def read_text(path: str | PathLike[str]) -> str:
    return decode(Path(path).read_bytes())[0]
