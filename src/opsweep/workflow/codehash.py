"""Hash a script together with the library code that it uses, so that an edit reruns just the steps it affects."""

import ast
import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
IMPORT = re.compile(r"^ *((?:from (?:opsweep|\.)\S* import (?:\([^)]*\)|.*))|import .*opsweep.*)", re.MULTILINE)


@cache
def code_hash(script: Path) -> str:
    """Covers the opsweep modules that the script imports, directly or not, and the data files beside them."""
    modules: set[Path] = set()
    pending = [script]
    while pending:
        new = _imports(pending.pop()) - modules
        modules |= new
        pending += new
    folders = {module.parent for module in modules} - {PACKAGE}
    files = sorted(modules.union(*map(_data_files, folders)))
    return hashlib.sha256(b"".join(map(_hash, [script, *files]))).hexdigest()


def module_hash(name: str) -> str:
    """The same for a module that a script imports by name."""
    return "".join(map(code_hash, _files_run_by(name)[:1]))


@cache
def _hash(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


@cache
def _imports(path: Path) -> frozenset[Path]:
    return frozenset(file for name in _imported_names(path) for file in _files_run_by(name))


@cache
def _files_run_by(name: str) -> tuple[Path, ...]:
    """The module of this dotted name, if it is one of ours, and the packages above it."""
    top, *parts = name.split(".")
    place = PACKAGE.joinpath(*parts)
    own = (file for file in (place / "__init__.py", place.with_suffix(".py")) if file.is_file())
    return (*own, *_files_run_by(name.rpartition(".")[0])) if top == PACKAGE.name else ()


def _imported_names(path: Path) -> Iterator[str]:
    """Parsing just the import statements is ten times as fast as parsing the file, and this runs at every start."""
    for statement in IMPORT.findall(path.read_text(encoding="utf-8")):
        with suppress(SyntaxError):  # prose in a docstring
            node = ast.parse(statement).body[0]
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = path.parents[node.level - 1].relative_to(PACKAGE.parent).parts if node.level else ()
                yield from (".".join(filter(None, [*base, node.module, alias.name])) for alias in node.names)


@cache
def _data_files(folder: Path) -> frozenset[Path]:
    found = set()
    for path in folder.iterdir():
        if path.is_file() and path.suffix != ".py" and not path.name.startswith("."):
            found.add(path)
        elif path.is_dir() and path.name != "__pycache__" and not (path / "__init__.py").exists():
            found |= _data_files(path)
    return frozenset(found)
