"""Open a profiler's database without touching it."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from opsweep.problems import InputError
from opsweep.text import column_key

ENDINGS = (".db", ".sqlite", ".sqlite3")
LOG = "-wal"
# Every export of msprof or torch_npu has this table, and none of their other databases does.
STRINGS = "STRING_IDS"

Columns = Mapping[str, str | tuple[str, ...]]
"""By our name: an SQL expression, or the spellings of a column that a table may lack."""


class Database:
    """An open file. A table without data is absent from it, and later schemas add and rename columns."""

    def __init__(self, path: str, logged: bool, connection: sqlite3.Connection) -> None:
        self.path, self.logged, self._connection = path, logged, connection
        self._tables = {name.casefold() for (name,) in self.rows("SELECT name FROM sqlite_master WHERE type = 'table'")}

    def has(self, *tables: str) -> bool:
        return all(table.casefold() in self._tables for table in tables)

    def spelt(self, table: str, columns: Columns) -> dict[str, str]:
        """As SQL for this table, with NULL for what it lacks. torch_npu once wrote deviceId as device_id."""
        own = {column_key(name): name for (name,) in self.rows("SELECT name FROM pragma_table_info(?)", table)}
        spelt = {}
        for name, cell in columns.items():
            spellings, otherwise = ((cell,), cell) if isinstance(cell, str) else (cell, "NULL")
            spelt[name] = next((own[key] for key in map(column_key, spellings) if key in own), otherwise)
        return spelt

    def strings(self, where: str) -> dict[int, str]:
        """Those rows of STRING_IDS."""
        return dict(self.rows(f"SELECT id, value FROM {STRINGS} WHERE {where}"))

    def rows(self, query: str, *values: object) -> list[Any]:
        return self._connection.execute(query, values).fetchall()

    def first(self, table: str, expression: str, where: str = "1") -> Any:
        """The expression for the first such row of the table. None if there is no such row, or no such table."""
        found = self.rows(f"SELECT {expression} FROM {table} WHERE {where} LIMIT 1") if self.has(table) else []
        return found[0][0] if found else None


def is_database(path: str) -> bool:
    return path.lower().endswith(ENDINGS)


@contextmanager
def opened(path: str) -> Iterator[Database]:
    """Raises InputError, also from within the block, if SQLite can't read the file."""
    if not os.path.getsize(path):
        raise InputError("the file is empty. Copy or export it again.", path)
    try:
        with ExitStack() as stack:
            # Even a read-only connection leaves files beside a database in WAL mode; an immutable one misses its log.
            uri = f"{Path(path).absolute().as_uri()}?mode=ro&immutable=1"
            if logged := os.path.exists(path + LOG) and os.path.getsize(path + LOG) > 0:
                copy = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="opsweep-")), "copy.db")
                for ending in ("", LOG):
                    shutil.copyfile(path + ending, f"{copy}{ending}")
                uri = f"{copy.as_uri()}?mode=ro"
            connection = stack.enter_context(closing(sqlite3.connect(uri, uri=True)))
            connection.text_factory = lambda text: text.decode(errors="replace")
            database = Database(path, logged, connection)
            [(size,)] = database.rows("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
            if not logged and size > os.path.getsize(path):  # SQLite would fill up the last page with zeros
                raise sqlite3.DatabaseError("it is cut off")
            yield database
    except sqlite3.Error as error:
        raise InputError(f"is not a profiler's database, or is damaged ({error}). Copy it again.", path) from error


def require_export(database: Database) -> None:
    if not database.has(STRINGS):
        raise InputError(
            f"is not a database that msprof or torch_npu exports: it has no {STRINGS} table. "
            "Use msprof_*.db or ascend_pytorch_profiler_*.db.",
            database.path,
        )
