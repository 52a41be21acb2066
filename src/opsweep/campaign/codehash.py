"""Hash a script together with the library code that it uses, so that an edit reruns just the steps it affects."""

import ast
import hashlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]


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


@cache
def _hash(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


@cache
def _imports(path: Path) -> frozenset[Path]:
    found = set()
    for name in _imported_names(path):
        top, *parts = name.split(".")
        for depth in range(len(parts) + 1 if top == PACKAGE.name else 0):
            place = PACKAGE.joinpath(*parts[:depth])
            found |= {file for file in (place / "__init__.py", place.with_suffix(".py")) if file.is_file()}
    return frozenset(found)


def _imported_names(path: Path) -> Iterator[str]:
    pending: list[ast.AST] = [ast.parse(path.read_bytes(), path)]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = path.parents[node.level - 1].relative_to(PACKAGE.parent).parts if node.level else ()
            yield from (".".join(filter(None, [*base, node.module, alias.name])) for alias in node.names)
        else:
            pending += [child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr)]


@cache
def _data_files(folder: Path) -> frozenset[Path]:
    found = set()
    for path in folder.iterdir():
        if path.is_file() and path.suffix != ".py" and not path.name.startswith("."):
            found.add(path)
        elif path.is_dir() and path.name != "__pycache__" and not (path / "__init__.py").exists():
            found |= _data_files(path)
    return frozenset(found)
