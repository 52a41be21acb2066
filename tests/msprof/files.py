"""Made-up files in the forms that msprof and torch_npu write."""

import csv
import sqlite3
from contextlib import closing

EPOCH_NS = 1_750_000_000_123_456_789
PROF = "PROF_000001_20250615120000123_00004242ABCDEFGH"
OTHER_PROF = "PROF_000001_20250615130000123_00004243ABCDEFGH"
EXPORTED = "mindstudio_profiler_output"
OP_SUMMARY = ("Device_id", "Op Name", "OP Type", "Task Type", "Task Start Time(us)", "Task Duration(us)")
KERNEL_DETAILS = ("Device_id", "Name", "Type", "Accelerator Core", "Start Time(us)", "Duration(us)")


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def write_rows(path, rows, newline="\n"):
    with write(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator=newline).writerows(rows)
    return path


def stamp(after_us):
    ns = EPOCH_NS + round(after_us * 1000)
    return f"{ns // 1000}.{ns % 1000:03}\t"


def launch(name, start_us, duration_us, device=0, engine="AI_CORE", kind=None, shapes=None, counters=None):
    """`start_us` counts from EPOCH_NS, unless it is text."""
    start = start_us if isinstance(start_us, str) else stamp(start_us)
    cells = (device, name, kind or name, engine, start, duration_us)
    return cells, {"Input Shapes": "N/A" if shapes is None else f'"{shapes}"', **(counters or {})}


def op_table(path, launches, with_device=True):
    """An op_summary, or a kernel_details if the file is called so."""
    torch = "kernel_details" in path.name
    more = list(dict.fromkeys(name for _, own in launches for name in own))
    rows = [[*(KERNEL_DETAILS if torch else OP_SUMMARY), *more]]
    rows += [[*cells, *(own.get(name, "N/A") for name in more)] for cells, own in launches]
    return write_rows(path, [row[0 if with_device else 1 :] for row in rows], "\r\n" if torch else "\n")


def npu_mem(path, samples, unit="KB"):
    """`samples` are (device, event, time as for `launch`, size)."""
    header = ["Device_id", "event", f"ddr({unit})", f"hbm({unit})", f"memory({unit})", "timestamp(us)"]
    rows = [[d, event, 0.0, float(n), float(n), t if isinstance(t, str) else stamp(t)] for d, event, t, n in samples]
    return write_rows(path, [header, *rows])


def memory_database(path, rows):
    """`rows` are (event, ddr, hbm, timestamp, memory); with None there is no table."""
    with closing(sqlite3.connect(write(path))) as database, database:
        database.execute("PRAGMA journal_mode=WAL")
        if rows is not None:
            database.execute("CREATE TABLE NpuMem(event TEXT, ddr INT, hbm INT, timestamp NUMERIC, memory INT)")
            database.executemany("INSERT INTO NpuMem VALUES (?, ?, ?, ?, ?)", rows)
    return path
