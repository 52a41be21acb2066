import random
import sqlite3
from contextlib import closing, suppress

import pytest

from opsweep.msprof.database import pages
from opsweep.msprof.database.connect import opened
from opsweep.msprof.database.scan import scan
from opsweep.problems import InputError

COLUMNS = {"key": "key", "a": "a", "b": "b * 1000", "none": "NULL"}
QUERY = "SELECT key, ifnull(CAST(a AS INTEGER), -1), ifnull(CAST(b * 1000 AS INTEGER), -1), -1 FROM T ORDER BY key"
ODD = {
    "nothing": "SELECT 1",
    "text": "UPDATE T SET a = '1736412474712651500' WHERE key > 90000000",
    "a long row": "UPDATE T SET note = printf('%900d', 1) WHERE key > 90000000",
    "a huge float": "UPDATE T SET a = 1.8e19 WHERE key > 90000000",
    "a later column": "ALTER TABLE T ADD COLUMN later",
    "a negative key": "INSERT INTO T VALUES (-5, '', 1, 1)",
    "freed pages": "DELETE FROM T WHERE key % 3 OR key < 40000000",
}


def table(path, change, page_size=512):
    """Has integers of every width, in a tree three pages deep."""
    chance = random.Random(0)
    widths = [None, 0, 1, *(sign * 2**bits + 1 for bits in range(1, 63, 5) for sign in (1, -1))]
    rows = [
        (key, "x" * (key % 9), chance.choice(widths), chance.choice([None, 7, chance.uniform(-9, 9)]))
        for key in [*range(200), *chance.sample(range(200, 10**8), 3000)]
    ]
    with closing(sqlite3.connect(path)) as file, file:
        file.executescript(f"PRAGMA page_size = {page_size}; CREATE TABLE T (key INTEGER PRIMARY KEY, note, a, b REAL)")
        file.executemany("INSERT INTO T VALUES (?, ?, ?, ?)", rows)
        file.execute(change)
        return file.execute(QUERY).fetchall()


@pytest.mark.parametrize(("odd", "page_size"), [*((odd, 512) for odd in ODD), ("nothing", 65536)])
def test_pages_give_what_sqlite_does_and_leave_it_the_rest(tmp_path, monkeypatch, odd, page_size):
    monkeypatch.setattr("opsweep.msprof.database.scan.CHUNK_ROWS", 10**7)
    expected = table(tmp_path / "t.db", ODD[odd], page_size)
    with opened(str(tmp_path / "t.db")) as database:
        found = scan(database, "T", COLUMNS)
        direct = 0
        with suppress(*pages.UNFIT):
            direct = sum(len(values["a"]) for values in pages.paged(database, "T", {"a": "a"}))
    assert list(zip(*(found[name].tolist() for name in COLUMNS), strict=True)) == expected
    assert (direct == len(expected)) == (odd in ("nothing", "freed pages"))


def test_a_blanked_page_is_reported(tmp_path):
    table(path := tmp_path / "t.db", ODD["nothing"])
    data = path.read_bytes()
    path.write_bytes(data[: 512 * 40] + bytes(512) + data[512 * 41 :])
    with pytest.raises(InputError, match="damaged"), opened(str(path)) as database:
        scan(database, "T", COLUMNS)
