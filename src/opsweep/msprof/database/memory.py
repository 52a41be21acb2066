"""The memory tables of an exported database, and npu_mem.db, from which msprof exports one of them."""

import numpy as np
import pandas as pd

from opsweep.msprof.database.connect import STRINGS, Database, opened
from opsweep.msprof.database.scan import NULL, scan, texts
from opsweep.msprof.find.names import MEMORY_DB, MODULE_MEM, NPU_MEM, OPERATOR_MEM, RECORD_MEM
from opsweep.problems import InputError

RAW_TABLE, OF_MSPROF, MODULES = "NpuMem", "NPU_OP_MEM", "ENUM_MODULE"
RAW_EVENTS = {0: "APP", 1: "Device", 2: "Unknown"}
EVENTS = {"app": "APP", "device": "Device"}
# Until mid-2026, npu_mem.db counted microseconds since the collection began. Now it counts nanoseconds since 1970.
NEWER_STAMPS = 10**17
PARTS = {"ddr_kb": "ddr", "hbm_kb": "hbm"}
# By the CSV's name: the tables that hold the same. The first that a database has is read: torch_npu's include msprof's.
STORED = {
    NPU_MEM: {"NPU_MEM": {"event": "type", "time_ns": "timestampNs", "size_kb": "ddr + hbm", **PARTS}},
    MODULE_MEM: {"NPU_MODULE_MEM": {"event": "moduleId", "time_ns": "timestampNs", "size_kb": "totalReserved"}},
    RECORD_MEM: {
        "MEMORY_RECORD": {"event": "component", "time_ns": "timestamp"}
        | {"size_kb": "totalReserved", "allocated_kb": "totalAllocated"},
        OF_MSPROF: {"event": "component", "time_ns": "timestampNs"}
        | {"size_kb": "totalReserve", "allocated_kb": "totalAllocate"},
    },
    OPERATOR_MEM: {
        "OP_MEMORY": {"op_name": "name", "time_ns": "allocationTime", "freed_ns": "releaseTime"}
        | {"size_kb": "size", "total_kb": "allocationTotalAllocated"},
        OF_MSPROF: {"op_name": "operatorName", "time_ns": "timestampNs", "address": "addr"}
        | {"size_kb": "size", "total_kb": "totalAllocate"}
        | {"allocates": f"type IN (SELECT id FROM {STRINGS} WHERE value = 'allocate')"},
    },
}


def stored_tables(path: str) -> list[str]:
    """The memory tables that a database has, by the names of their CSV files."""
    with opened(path) as database:
        return [name for name, tables in STORED.items() if any(map(database.has, tables))]


def read_stored_memory(path: str, name: str) -> tuple[pd.DataFrame, int]:
    """As `read_memory_table` gives them, but `device` is NULL if unstated; and how many rows could not be read."""
    with opened(path) as database:
        if name == MEMORY_DB:
            return _raw_samples(database)
        table = next(filter(database.has, STORED[name]), next(iter(STORED[name])))
        columns = database.spelt(table, STORED[name][table])
        if name == OPERATOR_MEM:
            return _allocations(database, _read(database, table, columns)), 0
        frame, skipped = _samples(database, table, columns, columns["time_ns"])
        if name == MODULE_MEM:
            modules = dict(database.rows(f"SELECT id, name FROM {MODULES}")) if database.has(MODULES) else {}
            events = frame["event"].map({key: modules.get(key, f"module {key}") for key in frame["event"].unique()})
        else:
            events = texts(database, frame["event"].to_numpy()).to_pandas()
        return frame.assign(event=events.astype("str").replace(EVENTS)), skipped


def _raw_samples(database: Database) -> tuple[pd.DataFrame, int]:
    """Without its table, memory was not collected."""
    latest = database.first(RAW_TABLE, "max(timestamp)", _is_number("timestamp")) or 0
    event = "CASE CAST(event AS TEXT) WHEN '0' THEN 0 WHEN '1' THEN 1 ELSE 2 END"
    time_ns = "timestamp" if latest >= NEWER_STAMPS else "round(timestamp * 1000)"
    columns = {"event": event, "time_ns": time_ns, "size_kb": "memory", **PARTS}
    frame, skipped = _samples(database, RAW_TABLE, columns, "timestamp")
    if database.has(RAW_TABLE) and frame.empty:
        cause = "has no row that can be read" if skipped else "is empty"
        message = f"its {RAW_TABLE} table {cause}, so collecting memory failed. Take the capture again."
        raise InputError(message, database.path)
    return frame.assign(event=frame["event"].map(RAW_EVENTS).astype("str")), skipped


def _samples(database: Database, table: str, columns: dict[str, str], stamp: str) -> tuple[pd.DataFrame, int]:
    frame = _read(database, table, columns, f"{_is_number(stamp)} AND {_is_number(columns['size_kb'])}")
    return frame, (database.first(table, "count(*)") or 0) - len(frame)


def _allocations(database: Database, rows: pd.DataFrame) -> pd.DataFrame:
    if "address" in rows:  # msprof has a row for each allocation and each release. They pair by address
        by_address = rows.sort_values("time_ns", kind="stable").groupby(["device", "address"])
        after = by_address[["time_ns", "allocates"]].shift(-1, fill_value=NULL)
        rows = rows.assign(freed_ns=after["time_ns"].where(after["allocates"] != 1, NULL))[rows["allocates"] == 1]
    time_ns, freed_ns = rows["time_ns"].to_numpy(), rows["freed_ns"].to_numpy()
    timed = time_ns > 0  # where there is no time, older versions wrote 0
    return rows[["size_kb", "total_kb", "device"]].assign(
        op_name=texts(database, rows["op_name"].to_numpy()).to_pandas().array,
        time_ns=pd.arrays.IntegerArray(time_ns, ~timed),
        held_us=np.where(timed & (freed_ns > 0), (freed_ns - time_ns) / 1000, np.nan),
    )


def _read(database: Database, table: str, columns: dict[str, str], where: str = "1") -> pd.DataFrame:
    """Sizes are stored in bytes. msprof's -1 for no size is stored unsigned, which is read as the largest integer."""
    frame = pd.DataFrame(scan(database, table, {"device": ("deviceId",), **columns}, where), copy=False)
    for name in frame.filter(like="_kb"):
        frame[name] = frame[name].where(frame[name].between(0, np.iinfo(np.int64).max, "left")) / 1024
    return frame


def _is_number(expression: str) -> str:
    return f"typeof({expression}) IN ('integer', 'real')"
