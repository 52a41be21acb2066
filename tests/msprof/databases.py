"""Made-up databases in the form that msprof and torch_npu export, from the same launches as the CSV files."""

import sqlite3
from contextlib import closing

from tests.msprof.files import EPOCH_NS, write

DESCRIBED = {
    "inputShapes": "Input Shapes",
    "inputDataTypes": "Input Data Types",
    "inputFormats": "Input Formats",
    "outputShapes": "Output Shapes",
    "outputDataTypes": "Output Data Types",
}
COUNTER_NAMES = {"aicore_time(us)": "aic_total_time", "aiv_time(us)": "aiv_total_time"}
MB = 1024 * 1024


class Text(str):
    """A cell that the database holds as a key of STRING_IDS."""


def at(after_us):
    return EPOCH_NS + round(after_us * 1000)


def database(path, **tables):
    """Each table is a list of rows, and each row a dict. One without rows is absent, as in a real export."""
    keys = {}
    with closing(sqlite3.connect(write(path))) as file, file:
        for name, rows in tables.items():
            if rows:
                columns = list(rows[0])
                cells = [[row.get(column) for column in columns] for row in rows]
                coded = [[keys.setdefault(c, len(keys)) if isinstance(c, Text) else c for c in row] for row in cells]
                file.execute(f"CREATE TABLE {name} ({', '.join(columns)})")
                file.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * len(columns))})", coded)
        file.execute("CREATE TABLE STRING_IDS (id INTEGER PRIMARY KEY, value TEXT)")
        file.executemany("INSERT INTO STRING_IDS VALUES (?, ?)", [(key, str(text)) for text, key in keys.items()])
    return path


def op_database(path, launches, first_schema=False, replayed=False, **more):
    """The launches of `files.launch`. In a `replayed` graph, all launches of one name are one task."""
    tasks = [{"startNs": at(-5), "endNs": at(-4), "deviceId": launches[0][0][0], "connectionId": 0, "globalTaskId": -7}]
    kernels, collectives, counters = {}, [], []
    for number, ((device, name, kind, engine, start, duration_us), own) in enumerate(launches, start=1):
        start_ns = int(start.strip().replace(".", ""))
        times = {"startNs": start_ns, "endNs": start_ns + round(duration_us * 1000), "connectionId": number}
        task = {**times, "deviceId": device, "globalTaskId": number}
        if engine in ("HCCL", "COMMUNICATION"):  # its own tasks are in TASK too, but no table describes them as kernels
            where = {} if first_schema else {"deviceId": device}
            collectives.append({"opName": Text(name), "opType": Text(kind), **times, **where})
        else:
            about = {
                **{"name": Text(name), "globalTaskId": number, "opType": Text(kind), "taskType": Text(engine)},
                "blockDim" if first_schema else "blockNum": own.get("Block Num", 0),
                **{column: Text(own.get(heading, "N/A")) for column, heading in DESCRIBED.items()},
            }
            task["globalTaskId"] = kernels.setdefault(name if replayed else number, about)["globalTaskId"]
            counters += [_counter(task, *pair) for pair in own.items() if pair[0].startswith("ai")]
        tasks.append(task)
    tables = {
        "TASK": tasks[::-1],
        "COMPUTE_TASK_INFO": list(kernels.values()),
        "COMMUNICATION_OP": collectives,
        "TASK_PMU_INFO": counters,
        "ENUM_API_TYPE": [{"id": 5500, "name": "hccl" if first_schema else "communication"}],
    }
    return database(path, **tables | more)


def _counter(task, heading, value):
    name = COUNTER_NAMES.get(heading, heading.removesuffix("(us)"))
    scale = 1000 if heading.endswith("(us)") else 1
    return {"globalTaskId": task["globalTaskId"], "name": Text(name), "value": value * scale}
