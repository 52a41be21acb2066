"""Text as people save it: UTF-8 or what a byte order mark says, and column names in any spelling."""

import re
import unicodedata
from functools import lru_cache
from os import PathLike
from pathlib import Path

import webencodings


def decode(data: bytes) -> tuple[str, str]:
    """The text, and the name of its encoding. A byte that is not valid in it becomes U+FFFD."""
    text, encoding = webencodings.decode(data, "utf-8")
    return text, encoding.name


def read_text(path: str | PathLike[str]) -> str:
    return decode(Path(path).read_bytes())[0]


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """What two spellings of one column name have in common: case, spaces and underscores don't count."""
    folded = unicodedata.normalize("NFKC", name).casefold().replace("\N{GREEK SMALL LETTER MU}", "u")
    return re.sub(r"[\s_]+", "", folded)
