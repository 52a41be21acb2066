"""Hash a script together with the library code that it uses, so that an edit reruns just the steps it affects."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
# This runs at every start, and parsing the files would take many times as long. A match in prose does no harm.
FROM_IMPORT = re.compile(r"from (opsweep[\w.]*|\.[\w.]*) import (\([^)]*\)|.*)")
PLAIN_IMPORT = re.compile(r"import (opsweep[\w.]*)")


def code_hash(script: Path, module: str = "") -> str:
    """Covers the opsweep modules that the script imports, directly or not, and the data files beside them.

    `module` is one more, which the script imports by name. A script that does not exist imports nothing.
    """
    source = script.read_text(encoding="utf-8") if script.exists() else ""
    used, pending = set[str](), {*_imported(source, ""), *_with_packages(module)}
    while pending:
        used.add(name := pending.pop())
        pending |= _scanned(name)[1] - used
    folders = {os.path.dirname(_modules()[name]) for name in used} - {str(PACKAGE)}
    hashes = [*(_scanned(name)[0] for name in sorted(used)), *map(_data_hash, sorted(folders))]
    return hashlib.sha256(b"".join([source.encode(), *hashes])).hexdigest()


@cache
def _modules() -> dict[str, str]:
    """The library's files, by their dotted names."""
    found = {}
    for folder, inner, files in os.walk(PACKAGE):
        inner[:] = set(inner) - {"__pycache__"}
        package = os.path.relpath(folder, PACKAGE.parent).replace(os.sep, ".")
        for file in files:
            if file.endswith(".py"):
                found[f"{package}.{file[:-3]}".removesuffix(".__init__")] = os.path.join(folder, file)
    return found


@cache
def _scanned(name: str) -> tuple[bytes, set[str]]:
    """A module's hash, and the modules that it imports."""
    file = _modules()[name]
    with open(file, "rb") as opened:
        source = opened.read()
    package = name if file.endswith("__init__.py") else name.rpartition(".")[0]
    return hashlib.sha256(source).digest(), _imported(source.decode(), package)


def _imported(source: str, package: str) -> set[str]:
    names = PLAIN_IMPORT.findall(source)
    for origin, members in FROM_IMPORT.findall(source):
        with suppress(ImportError):  # prose, such as "from ... import"
            names += [f"{resolve_name(origin, package)}.{member}" for member in re.findall(r"\w+", members)]
    return {module for name in names for module in _with_packages(name)}


def _with_packages(name: str) -> Iterator[str]:
    """The module of this dotted name, if it is one of ours, and the packages above it."""
    while name:
        if name in _modules():
            yield name
        name = name.rpartition(".")[0]


@cache
def _data_hash(folder: str) -> bytes:
    """Of the other files in a package's folder, and in those within it that are no packages."""
    digest = hashlib.sha256()
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.startswith((".", "__")) or entry.name.endswith(".py"):
            continue
        if entry.is_file():
            digest.update(Path(entry).read_bytes())
        elif entry.is_dir() and not os.path.exists(f"{entry.path}/__init__.py"):
            digest.update(_data_hash(entry.path))
    return digest.digest()
