"""Read npu_mem and npu_module_mem tables, and the database from which msprof exports the first."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd

from opsweep.msprof.locate import Capture, Source
from opsweep.msprof.names import MEMORY_DB
from opsweep.msprof.ops import device_numbers, implied_device
from opsweep.problems import InputError
from opsweep.tables.cells import numbers, stamps
from opsweep.tables.read import Header, read_columns, read_header

NPU_MEM, MODULE_MEM = "npu_mem", "npu_module_mem"
MEMORY_TABLES = (NPU_MEM, MODULE_MEM, MEMORY_DB)
# For each table: the column that says whose memory a row is, and the sizes by their names less the unit.
LAYOUTS = {
    NPU_MEM: ("event", {"size_kb": "memory", "ddr_kb": "ddr", "hbm_kb": "hbm"}),
    MODULE_MEM: ("Component", {"size_kb": "Total Reserved"}),
}
KB_PER_UNIT = {"KB": 1, "MB": 1024}
STAMP = "timestamp(us)"
EVENTS = {"0": "APP", "1": "Device"}


@dataclass(frozen=True)
class Usage:
    """Samples of memory in use, in the file's order.

    `frame` has `device`, `event` (or component), `time_ns` and `size_kb`; for npu_mem also `ddr_kb` and `hbm_kb`.
    `rounded` says that a spreadsheet has dropped the last digits of the stamps.
    """

    table: str
    frame: pd.DataFrame
    rounded: bool = False


def read_usage(capture: Capture, source: Source) -> Usage:
    """Rows without a size are left out: msprof writes -1 where it has none."""
    device = implied_device(capture, source)
    if source.table == MEMORY_DB:
        parts = [Usage(NPU_MEM, _read_database(source.files[0]).assign(device=device))]
    else:
        parts = [_read_table(path, source.table, device) for path in source.files]
    frame = pd.concat([part.frame for part in parts], ignore_index=True)
    return Usage(parts[0].table, frame[frame["size_kb"].between(0, np.inf, "left")], any(p.rounded for p in parts))


def _read_table(path: str, table: str, device: int) -> Usage:
    whose, stems = LAYOUTS[table]
    header = read_header(path, (whose, STAMP, "Device_id"))
    header.require(*(f"{stems['size_kb']}({unit})" for unit in KB_PER_UNIT))
    sizes = {name: found for name, stem in stems.items() if (found := _size_column(header, stem))}
    event, stamp, number = header.require(whose), header.require(STAMP), header.find("Device_id")
    card = None if number else header.find("Device")
    read = read_columns(header, filter(None, [stamp, event, number, card, *(own for own, _ in sizes.values())]))
    times = stamps(read[stamp])
    frame = pd.DataFrame({"event": read[event].cells.to_pandas(), "time_ns": times.ns, "device": device})
    if (blank := frame["event"] == "").any():
        raise InputError(f'data row {blank.argmax() + 1} has no "{event}".', path)
    if number:
        frame["device"] = device_numbers(read[number], device)
    elif card:  # such as NPU:0
        frame["device"] = read[card].cells.to_pandas().str.extract(r"(\d+)$")[0].fillna(str(device)).astype(int)
    for name in stems:
        frame[name] = numbers(read[sizes[name][0]]) * sizes[name][1] if name in sizes else np.nan
    return Usage(table, frame, times.rounded)


def _size_column(header: Header, stem: str) -> tuple[str, int] | None:
    return next(((own, kb) for unit, kb in KB_PER_UNIT.items() if (own := header.find(f"{stem}({unit})"))), None)


def _read_database(path: str) -> pd.DataFrame:
    """The database has bytes and nanoseconds. Without the table, memory was not collected."""
    try:
        with _untouched(path) as database:
            collected = database.execute("PRAGMA table_info(NpuMem)").fetchall()
            query = "SELECT event, timestamp, memory, ddr, hbm FROM NpuMem"
            rows = database.execute(query).fetchall() if collected else []
        if collected and not rows:
            raise InputError("its NpuMem table is empty, so collecting memory failed. Take the capture again.", path)
        return pd.DataFrame(
            {
                "event": pd.Series([EVENTS.get(str(row[0]), "Unknown") for row in rows], dtype="str"),
                "time_ns": np.array([int(Decimal(row[1])) for row in rows], np.int64),
                **{
                    name: np.array([row[place] for row in rows], float) / 1024
                    for place, name in enumerate(LAYOUTS[NPU_MEM][1], start=2)
                },
            }
        )
    except InputError:
        raise
    except (sqlite3.Error, ArithmeticError, TypeError, ValueError) as error:
        raise InputError(f"is not msprof's memory database, or is damaged ({error}). Copy it again.", path) from error


@contextmanager
def _untouched(path: str) -> Iterator[sqlite3.Connection]:
    """Even a read-only connection leaves files beside a database in WAL mode; an immutable one misses its log."""
    with tempfile.TemporaryDirectory(prefix="opsweep-") as scratch:
        uri = f"{Path(path).absolute().as_uri()}?mode=ro&immutable=1"
        if os.path.exists(f"{path}-wal"):
            for ending in ("", "-wal"):
                shutil.copyfile(path + ending, Path(scratch, MEMORY_DB + ending))
            uri = f"{Path(scratch, MEMORY_DB).as_uri()}?mode=ro"
        with closing(sqlite3.connect(uri, uri=True)) as database:
            yield database
