"""A synthetic training capture of any length, as msprof's CSV slices and as its database."""

import random
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from benchmarks.sweep_data import COUNTERS, OP_HEADER

PROF, STAMP = "PROF_000001_20260101120000000_00000001ABCDEFGH", "20260101120100"
FIRST_NS, GAP_NS = 1_767_268_800_000_000_000, 1500
STEP_LAUNCHES, SLICE_LAUNCHES = 1000, 1_000_000
STORED_COUNTERS = {"aicore_time(us)": "aic_total_time", "aiv_time(us)": "aiv_total_time"}
# A database also has zeros for the pipes that a core lacks, so that each launch has 28 rows.
LACKING = ("aiv_mac_time", "aiv_mac_ratio", "aiv_mte1_time", "aiv_mte1_ratio")
SCHEMA = """
PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
CREATE TABLE STRING_IDS (id INTEGER PRIMARY KEY, value TEXT);
CREATE TABLE TASK (startNs INTEGER, endNs INTEGER, deviceId INTEGER, connectionId INTEGER, globalTaskId INTEGER,
    streamId INTEGER);
CREATE TABLE COMPUTE_TASK_INFO (name INTEGER, globalTaskId INTEGER PRIMARY KEY, blockNum INTEGER, taskType INTEGER,
    opType INTEGER, inputShapes INTEGER, inputDataTypes INTEGER, inputFormats INTEGER, outputShapes INTEGER,
    outputDataTypes INTEGER, outputFormats INTEGER);
CREATE TABLE TASK_PMU_INFO (globalTaskId INTEGER, name INTEGER, value NUMERIC);
CREATE TEMP TABLE step (number, start, duration, name, engine, type, a, b, c, d, e, f);
CREATE TEMP TABLE counters (number, name, value, PRIMARY KEY (name, number)) WITHOUT ROWID;
"""
NEXT_STEP = (
    "INSERT INTO TASK SELECT :ns + start, :ns + start + duration, 0, :task + number, :task + number, 2 FROM step",
    "INSERT INTO COMPUTE_TASK_INFO SELECT name, :task + number, 20, engine, type, a, b, c, d, e, f FROM step",
)
NEXT_VALUES = "INSERT INTO TASK_PMU_INFO SELECT ? + number, name, value FROM counters WHERE name = ?"


@dataclass(frozen=True)
class Launch:
    """`tensors` are the shapes, types and formats of the inputs, and then those of the outputs."""

    start_ns: int
    duration_ns: int
    name: str
    engine: str
    type: str
    tensors: tuple[str, ...]
    counters: dict[str, float]


def write_csv(run: Path, launches: int) -> None:
    folder = run / PROF / "mindstudio_profiler_output"
    folder.mkdir(parents=True)
    step, step_ns = _step()
    around = [(one.start_ns, *_around_start(task, one)) for task, one in enumerate(step)]
    for number, first in enumerate(range(0, launches, SLICE_LAUNCHES)):
        with (folder / f"op_summary_slice_{number}_{STAMP}.csv").open("w") as file:
            file.write(OP_HEADER)
            for count in range(first // STEP_LAUNCHES, min(launches, first + SLICE_LAUNCHES) // STEP_LAUNCHES):
                stamps = ((before, str(FIRST_NS + count * step_ns + ns), after) for ns, before, after in around)
                file.writelines(f"{before}{stamp[:-3]}.{stamp[-3:]}{after}" for before, stamp, after in stamps)


def write_database(run: Path, launches: int) -> None:
    (run / PROF).mkdir(parents=True)
    step, step_ns = _step()
    keys: dict[str, int] = {}

    def key(text: str) -> int:
        return keys.setdefault(text, len(keys))

    with closing(sqlite3.connect(run / PROF / f"msprof_{STAMP}.db")) as file, file:
        file.executescript(SCHEMA)
        for number, one in enumerate(step):
            texts = map(key, (one.name, one.engine, one.type, *one.tensors))
            file.execute(f"INSERT INTO step VALUES (?{', ?' * 11})", (number, one.start_ns, one.duration_ns, *texts))
            for name, value in (one.counters | dict.fromkeys(LACKING, 0)).items():
                stored = key(STORED_COUNTERS.get(name, name.removesuffix("(us)")))
                scale = 1000 if name.endswith("(us)") else 1
                file.execute("INSERT INTO counters VALUES (?, ?, ?)", (number, stored, value * scale))
        file.executemany("INSERT INTO STRING_IDS VALUES (?, ?)", enumerate(keys))
        for count in range(launches // STEP_LAUNCHES):
            for statement in NEXT_STEP:
                file.execute(statement, {"ns": FIRST_NS + count * step_ns, "task": count * STEP_LAUNCHES})
        # msprof writes all values of one counter before those of the next.
        for (name,) in file.execute("SELECT DISTINCT name FROM counters").fetchall():
            file.executemany(NEXT_VALUES, ((task, name) for task in range(0, launches, STEP_LAUNCHES)))


def _step() -> tuple[list[Launch], int]:
    """The launches of one step, and how long it takes."""
    chance, launches, start_ns = random.Random(0), [], 0
    for _ in range(STEP_LAUNCHES):
        kind, rows = chance.choice(("MatMulV3", "Add", "Mul", "Cast", "RmsNorm")), 256 * chance.randint(1, 40)
        engine, core = ("AI_CORE", "aic") if kind == "MatMulV3" else ("AI_VECTOR_CORE", "aiv")
        duration_ns = round(rows * chance.uniform(9, 11))
        counters = {name: _counter(name, duration_ns / 1000) if name.startswith(core) else 0 for name in COUNTERS[:-1]}
        tensors = (f'"{rows},1024;1024,1024"', "DT_BF16;DT_BF16", "ND;ND", f'"{rows},1024"', "DT_BF16", "ND")
        launches.append(Launch(start_ns, duration_ns, f"aclnn{kind}_{kind}", engine, kind, tensors, counters))
        start_ns += duration_ns + GAP_NS
    return launches, start_ns


def _counter(name: str, duration_us: float) -> float:
    share = 0.9 if name in STORED_COUNTERS else 0.7 if "mte2" in name else 0.2
    if name.endswith("cycles"):
        return round(0.9 * duration_us * 1800 * 20)
    return round(share * duration_us, 3) if name.endswith("(us)") else share


def _around_start(task: int, one: Launch) -> tuple[str, str]:
    tensors = ",".join(f'""{text}""' if text.startswith('"') else text for text in one.tensors)
    counters = ",".join(map(str, one.counters.values()))
    return (
        f"0,4294967295,{task},2,{one.name},{one.type},dynamic,{one.engine},",
        f"\t,{one.duration_ns / 1000:.3f},1.5,20,0,NO,{tensors},N/A,{counters},0\n",
    )
