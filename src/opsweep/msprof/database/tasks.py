"""A database's launches, as the rows and under the names that op_summary would have."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from opsweep.msprof.database.connect import Columns, Database, opened, require_export
from opsweep.msprof.database.context import CLOCKS, STEPS, clocks_of, steps_of
from opsweep.msprof.database.counters import counter_keys, read_counters
from opsweep.msprof.database.scan import NULL, Integers, Rows, looked_up, picked, scan, stacked, texts
from opsweep.msprof.tables.columns import COMMUNICATION_ENGINES, SPELLINGS

TASKS, KERNELS, COLLECTIVES = "TASK", "COMPUTE_TASK_INFO", "COMMUNICATION_OP"
DESCRIBED = (KERNELS, "COMMUNICATION_SCHEDULE_TASK_INFO")
# These tables name their columns as op_summary does, but for spaces and capitals.
TENSORS = [f"{side}_{trait}" for side in ("input", "output") for trait in ("shapes", "types", "formats")]
TEXT, NUMBERS = ("op_name", "op_type", "engine", *TENSORS, "hf32"), ("blocks", "mix_blocks")
# op_summary leaves out the tasks of these engines, but for the kernel that carries a collective on the vector cores.
UNLISTED, LISTED = ("WRITE_BACK", "INVALID", "HCCL_AI_CPU", *COMMUNICATION_ENGINES), "*AivKernel"
COLLECTIVE_ENGINE, COLLECTIVE_API = -2, 5500


def column_names(path: str) -> tuple[str, ...]:
    """The header that the database's op_summary would have."""
    with opened(path) as database:
        require_export(database)
        stored = database.spelt(KERNELS, {name: SPELLINGS[name] for name in TEXT + NUMBERS})
        described = [name for name, column in stored.items() if column != "NULL"]
        beside = [name for name, table in (("step", STEPS), ("clock_mhz", CLOCKS)) if database.has(table)]
        always = ("device", "stream", "op_name", "op_type", "engine", "start_ns", "duration_us")
        names = dict.fromkeys((*always, *described, *beside))
        return (*(SPELLINGS[name][0] for name in names), *counter_keys(database))


def may_hold_more(path: str, launches: int, last_start_ns: int) -> bool:
    """Whether the database describes more kernels than a table has launches, or goes on after the table's last row.

    That is quicker to tell than its launches are to count. A replayed graph describes each kernel only once.
    """
    with opened(path) as database:
        require_export(database)
        later = f"startNs > {last_start_ns}"
        described = database.first(KERNELS, "count(*)")
        of_kernel = f"globalTaskId IN (SELECT globalTaskId FROM {KERNELS})"
        if described and (described > launches or database.first(TASKS, "1", f"{later} AND {of_kernel}")):
            return True
        return bool(database.first(COLLECTIVES, "1", later))


def read_tasks(path: str, own: Mapping[str, str], device: int) -> dict[str, np.ndarray | pa.ChunkedArray]:
    """Each name's `own` one of `column_names`, by device and start: text as categories, the start in integer
    nanoseconds, and other numbers as floats. `device` is for collectives whose device nothing states."""
    with opened(path) as database:
        counters = {name: key for name, key in counter_keys(database).items() if name in own.values()}
        ours = [name for name, spellings in SPELLINGS.items() if spellings[0] in own.values()]
        described = [name for name in ours if name in TEXT + NUMBERS]
        rows = _launches(database, described, device)
        values: dict[str, np.ndarray | pa.ChunkedArray] = {}
        engine = {COLLECTIVE_ENGINE: _collective_engine(database)}
        for name in described:
            values[name] = texts(database, rows.pop(name), engine) if name in TEXT else _floats(rows.pop(name))
        if "step" in ours:
            values["step"] = _floats(steps_of(database, rows["connection"], rows["start"]))
        if "clock_mhz" in ours:
            values["clock_mhz"] = clocks_of(database, rows["device"], rows["start"])
        values["duration_us"] = (rows["end"] - rows["start"]) / 1000
        values["duration_us"][(rows["start"] == NULL) | (rows.pop("end") == NULL)] = np.nan
        values["start_ns"], values["device"] = rows["start"], rows.pop("device").astype(np.int32)
        values["stream"] = _floats(rows.pop("stream"))
        values = {SPELLINGS[name][0]: cells for name, cells in values.items()}
        values |= read_counters(database, counters, rows["task"])
        return {name: values[found] for name, found in own.items()}


def _launches(database: Database, described: Sequence[str], device: int) -> Rows:
    times: Columns = {"start": "startNs", "end": "endNs", "connection": ("connectionId",)}
    about = {name: SPELLINGS[name] for name in (*described, "engine", "op_name")}
    tasks = scan(database, TASKS, {**times, "task": "globalTaskId", "device": "deviceId", "stream": ("streamId",)})
    alike = {"task": "NULL", "stream": "NULL", "engine": str(COLLECTIVE_ENGINE), "blocks": "0"}
    collectives = scan(database, COLLECTIVES, {**times, "device": ("deviceId",), **about, **alike})
    if (collectives["device"] == NULL).any():
        collectives["device"] = _devices(database, collectives["connection"], tasks, device)

    kernels = stacked([scan(database, table, {"task": "globalTaskId", **about}) for table in DESCRIBED])
    listed = ~np.isin(kernels["engine"], list(database.strings(f"value IN {UNLISTED}")))
    listed |= np.isin(kernels["op_name"], list(database.strings(f"value GLOB '{LISTED}'")))
    places = looked_up(tasks["task"], kernels.pop("task")[listed], np.flatnonzero(listed))
    tasks = picked(tasks, places != NULL)
    tasks |= {name: kernels.pop(name)[places[places != NULL]] for name in described}
    rows = stacked([tasks, collectives])
    order = np.lexsort((rows["start"], rows["device"]))
    return {name: rows.pop(name)[order] for name in list(rows)}


def _devices(database: Database, connections: Integers, tasks: Rows, default: int) -> Integers:
    """The first schema has no device for a collective. Its tasks have one, and most processes use only one."""
    stated = tasks["device"][0] if len(tasks["device"]) else database.first("RANK_DEVICE_MAP", "deviceId")
    devices = looked_up(connections, tasks["connection"], tasks["device"])
    return np.where(devices != NULL, devices, default if stated is None else stated)


def _collective_engine(database: Database) -> str:
    """HCCL was renamed COMMUNICATION in the CSV and in this table alike."""
    name = str(database.first("ENUM_API_TYPE", "name", f"id = {COLLECTIVE_API}")).upper()
    return name if name in COMMUNICATION_ENGINES else COMMUNICATION_ENGINES[-1]


def _floats(values: Integers) -> np.ndarray:
    return np.where(values == NULL, np.nan, values)
