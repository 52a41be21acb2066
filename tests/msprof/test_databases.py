import json
import sqlite3
from contextlib import closing

import pandas as pd
import pytest

from opsweep.msprof.context import Hardware, host_of, read_hardware
from opsweep.msprof.database import scan
from opsweep.msprof.find.run_files import locate_run
from opsweep.msprof.locate import locate_captures
from opsweep.msprof.ops import read_launches
from opsweep.msprof.tables.communication import read_collectives
from opsweep.msprof.tables.counters import read_counted
from opsweep.problems import InputError
from opsweep.runs.model import Run, Task
from tests.capture.chain import STUDY, Alone, messages, summarise, timed
from tests.msprof.databases import Text, at, database, op_database
from tests.msprof.files import EXPORTED, OTHER_PROF, PROF, launch, op_table, write
from tests.support.sweeps import merged, prof, write_tiling

CSV, DB = f"{PROF}/{EXPORTED}/op_summary_20250615120005.csv", f"{PROF}/msprof_20250615120005.db"
TORCH = "rank3_ascend_pt/ASCEND_PROFILER_OUTPUT"
TORCH_DB = f"{TORCH}/ascend_pytorch_profiler_3.db"
TEXT = ("op_name", "op_type", "engine", "input_shapes", "input_types", "output_shapes")


def matmul(start_us, mac_us, device=0):
    counters = {"aicore_time(us)": 20, "aic_mac_time(us)": mac_us, "aic_mac_ratio": mac_us / 20, "Block Num": 24}
    tensors = {"Input Data Types": "FLOAT16;FLOAT16", "Output Shapes": '"8,32"'}
    return launch("mm", start_us, 20.125, device, kind="MatMul", shapes="8,16;16,32", counters=counters | tensors)


def job(engine="COMMUNICATION"):
    collective = {"engine": engine, "kind": "hcom_allReduce_", "counters": {"Block Num": 0}}
    return [
        matmul(0.001, 5),
        launch("hcom_allReduce__7_0_1", 10, 50, **collective),
        matmul(70, 0),
        launch("求和", 100, 3.5, engine="AI_CPU", counters={"Block Num": 1}),
        matmul(2, 10, device=1),
        launch("hcom_allReduce__7_0_1", 30, 30, device=1, **collective),
    ]


def read(path, text=TEXT, numeric=("blocks",)):
    [capture] = locate_captures(str(path))
    launches, problems = read_counted(capture, text, numeric)
    return launches.frame.astype(dict.fromkeys(text, "str")), [problem.message for problem in problems]


def located(run):
    return locate_run(Task(STUDY, Run(run.name, "key", (str(run),))))


@pytest.mark.parametrize(("first_schema", "engine"), [(True, "HCCL"), (False, "COMMUNICATION")])
@pytest.mark.parametrize(("replayed", "chunk_rows"), [(False, 2), (False, 1000), (True, 2), (True, 1000)])
def test_a_database_gives_the_launches_and_counters_of_its_csv(
    tmp_path, monkeypatch, first_schema, engine, replayed, chunk_rows
):
    monkeypatch.setattr(scan, "CHUNK_ROWS", chunk_rows)
    if chunk_rows < 1000:
        monkeypatch.setattr(scan, "paged", lambda *_: int("unfit"))
    stored, problems = read(op_database(tmp_path / "renamed.db", job(engine), first_schema, replayed))
    pd.testing.assert_frame_equal(stored, read(op_table(tmp_path / "op_summary.csv", job(engine)))[0])
    assert (stored["busy:aic_mac"].dropna().tolist(), problems) == ([5, 0, 10], [])


def test_the_results_are_the_same_from_either_profilers_database(tmp_path):
    expected = Alone(op_table(tmp_path / "csv/r" / CSV, job()).parents[2])
    assert (expected.ops["calls"].sum(), expected.ops["busy:aic_mac"].max()) == (6, 5)
    for run, db in (("msprof", DB), ("torch", TORCH_DB)):
        op_database(tmp_path / run / "r" / db, job())
        other = Alone(tmp_path / run / "r")
        for table in ("ops", "op_types", "devices", "communication"):
            pd.testing.assert_frame_equal(getattr(other, table), getattr(expected, table))
        assert messages(other) == messages(expected)


@pytest.mark.parametrize(("csv", "db"), [(CSV, DB), (f"{TORCH}/kernel_details.csv", TORCH_DB)])
def test_a_database_beside_its_csv_changes_nothing(tmp_path, csv, db):
    expected, _ = read(op_table(tmp_path / csv, job()))
    op_database(tmp_path / db, job())
    frame, problems = read(tmp_path)
    pd.testing.assert_frame_equal(frame, expected)
    assert (len(frame), problems) == (6, [])


def test_a_sweep_may_have_one_rank_as_csv_and_one_as_a_database(tmp_path):
    write_tiling(tmp_path, (256, 0, 2))
    for device, times in enumerate([(900, 10, 10, 30, 30), (900, 20, 20, 50, 50)]):
        launches = [launch("k", 1000 * number, us, device) for number, us in enumerate(times)]
        if device:
            op_database(prof(tmp_path, device) / "msprof_20260101120100.db", launches)
        else:
            op_table(prof(tmp_path, device) / EXPORTED / "op_summary_20260101120100.csv", launches)
    assert merged(tmp_path, warmup=1, cycles=2).result["Time(us)"].tolist() == [15, 40]


@pytest.mark.parametrize(
    ("kept", "replayed"), [(2, False), (3, False), (3, True)], ids=["kernels", "fewer than its collectives", "graph"]
)
def test_a_csv_that_lost_its_end_gives_way_to_the_database(tmp_path, kept, replayed):
    launches = [*job()[:3], matmul(200, 1)]
    op_table(tmp_path / CSV, launches[:kept])
    op_database(tmp_path / DB, launches, replayed=replayed)
    frame, [message] = read(tmp_path)
    assert len(frame) == 4
    assert f"has only {kept} of the 4 launches in the database" in message


@pytest.mark.parametrize(("damaged", "said"), [(CSV, ".db was read instead"), (DB, "The CSV beside it was read")])
def test_one_of_the_two_stands_in_for_the_other_with_a_warning(tmp_path, damaged, said):
    op_table(tmp_path / CSV, job())
    op_database(tmp_path / DB, job())
    (tmp_path / damaged).write_bytes((tmp_path / damaged).read_bytes()[:-30])
    frame, [message] = read(tmp_path)
    assert (len(frame), said in message) == (6, True)


def _drop_a_name(path):
    with closing(sqlite3.connect(op_database(path, job()))) as file, file:
        file.execute("DELETE FROM STRING_IDS WHERE value = 'mm'")


def _foreign(path):
    with closing(sqlite3.connect(write(path))) as file, file:
        file.execute("CREATE TABLE notes (text)")


DAMAGE = {
    "is empty": write,
    "is not a profiler's database": lambda path: write(path, "<html>Not found</html>" * 9),
    "cut off": lambda path: path.write_bytes(op_database(path, job()).read_bytes()[:-100]),
    "has no STRING_IDS": _foreign,
    "is missing from STRING_IDS": _drop_a_name,
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_rank_whose_database_is_unusable_excludes_the_run(tmp_path, cause):
    op_table(tmp_path / OTHER_PROF / "op_summary.csv", job())
    DAMAGE[cause](tmp_path / DB)
    with pytest.raises(InputError, match=cause):
        summarise(tmp_path)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("rank1.db", "is not a profiler's database"),
        ("op_summary_rank1.csv.gz", "is packed"),
        (f"{OTHER_PROF}.tar.gz", "is packed"),
        ("msprof_20250615130005.db.part", "still being copied"),
        ("kernel_details.xlsx", "is not a .csv file"),
        ("rank1_op_summary.csv", "does not start with its table's"),
    ],
)
def test_a_file_that_is_not_read_is_named_whether_or_not_others_are(tmp_path, name, cause):
    write(tmp_path / name, "something else " * 9)
    with pytest.raises(InputError, match=cause):
        located(tmp_path)
    op_table(tmp_path / CSV, job()[:1])
    [problem] = located(tmp_path).outcome.problems
    assert (problem.severity, cause in problem.message) == ("warning", True)


def test_the_profilers_working_files_are_no_problem(tmp_path):
    op_table(tmp_path / CSV, job()[:1])
    for name in (f"{PROF}/host/sqlite/api_event.db", f"{PROF}/mindstudio_insight_data.db", f"{CSV}.gz"):
        write(tmp_path / name, "something else")
    assert located(tmp_path).outcome.problems == ()


def test_a_database_without_kernels_says_so(tmp_path):
    database(tmp_path / DB, META_DATA=[{"name": "SCHEMA_VERSION", "value": "1.2.0"}])
    assert ["holds no kernel launches" in message for message in messages(timed(tmp_path))] == [True]


def test_reading_changes_nothing_in_the_folder(tmp_path):
    path = op_database(tmp_path / "odd ?#% name" / DB, job())
    with closing(sqlite3.connect(path)) as file:
        file.execute("PRAGMA journal_mode=WAL")
    before = path.read_bytes()
    assert len(read(tmp_path)[0]) == 6
    assert [(file, file.read_bytes()) for file in path.parent.iterdir()] == [(path, before)]


def test_only_the_newest_of_several_exports_counts(tmp_path):
    op_database(tmp_path / DB, job()[:1])
    op_database(tmp_path / PROF / "msprof_20250616090000.db", job())
    assert len(read(tmp_path)[0]) == 6


def test_a_launch_is_in_the_step_that_asked_for_it_however_late_it_ran(tmp_path):
    path = op_database(
        tmp_path / TORCH_DB,
        [launch("a", 10, 200), launch("b", 210, 5), launch("c", 215, 5)],
        STEP_TIME=[{"id": 7, "startNs": at(0), "endNs": at(99)}, {"id": 8, "startNs": at(100), "endNs": at(199)}],
        CANN_API=[{"connectionId": number, "startNs": at(us)} for number, us in ((1, 5), (2, 101), (3, 150))],
        CONNECTION_IDS=[{"id": 40, "connectionId": 2}],
        PYTORCH_API=[{"connectionId": 40, "startNs": str(at(95))}],
    )
    assert read(path, ("step",))[0]["step"].tolist() == ["7", "7", "8"]


def test_the_clock_in_a_database_serves_the_csv_beside_it(tmp_path):
    op_table(tmp_path / CSV, job())
    op_database(
        tmp_path / DB, job(), AICORE_FREQ=[{"deviceId": n, "timestampNs": at(0), "freq": 800 + n} for n in (0, 1)]
    )
    assert read(tmp_path, numeric=("clock_mhz",))[0]["clock_mhz"].tolist() == [800] * 4 + [801] * 2


def test_a_database_tells_its_clock_host_and_rank(tmp_path):
    op_database(
        tmp_path / "mine/ASCEND_PROFILER_OUTPUT/ascend_pytorch_profiler_3.db",
        [launch("a", 10, 5), launch("b", 30, 5)],
        HOST_INFO=[{"hostName": "node7"}],
        AICORE_FREQ=[{"deviceId": 0, "timestampNs": at(us), "freq": mhz} for us, mhz in ((20, 800), (0, 1800))],
    )
    [capture] = locate_captures(str(tmp_path))
    assert (read_hardware(capture), host_of(capture), capture.rank) == (Hardware(rated_mhz=1800), "node7", 3)
    assert read_launches(capture, (), ["clock_mhz"]).frame["clock_mhz"].tolist() == [1800, 800]


def test_launchers_of_collectives_are_listed_and_their_inner_tasks_are_not(tmp_path):
    launches = [launch("notify", 0, 1, engine="HCCL_AI_CPU"), launch("allreduceAicpuKernel", 5, 2, engine="AI_CPU")]
    described = [
        {"name": Text(n), "globalTaskId": i, "taskType": Text(e)} for i, ((_, n, _, e, *_), _) in enumerate(launches, 1)
    ]
    path = op_database(
        tmp_path / DB, launches, COMPUTE_TASK_INFO=described[:1], COMMUNICATION_SCHEDULE_TASK_INFO=described[1:]
    )
    assert read(path)[0]["op_name"].tolist() == ["allreduceAicpuKernel"]


def test_collectives_are_split_alike_by_the_json_and_by_the_analysis_database(tmp_path):
    names = ("Elapse Time(ms)", "Transit Time(ms)", "Wait Time(ms)", "Synchronization Time(ms)", "Idle Time(ms)")
    times = (5, 2, 2.5, 1, 0.5)
    op = {
        "Communication Time Info": {"Start Timestamp(us)": 1750000000000010.25, **dict(zip(names, times, strict=True))},
        "Communication Bandwidth Info": {
            link: {"Transit Size(MB)": mb, "Transit Time(ms)": 2} for link, mb in (("SDMA", 40), ("HCCS", 30))
        },
    }
    ops = {"hcom_allReduce__7_0_1@99": op, "Total Op Info": op}
    write(tmp_path / "json" / TORCH / "communication.json", json.dumps({"step4": {"collective": ops}}))
    key = {"hccl_op_name": "hcom_allReduce__7_0_1", "group_name": "99", "step": "step4", "type": "collective"}
    columns = ("elapse_time", "transit_time", "wait_time", "synchronization_time", "idle_time")
    database(
        tmp_path / "db" / TORCH / "analysis.db",
        CommAnalyzerTime=[key | {"start_timestamp": 1750000000000010.25} | dict(zip(columns, times, strict=True))],
        CommAnalyzerBandwidth=[key | {"transport_type": "HCCS", "transit_size": 30, "transit_time": 2}] * 2,
    )
    for form in ("json", "db"):
        frame, problems = read_collectives(locate_captures(str(tmp_path / form))[0])
        [row] = frame.to_numpy().tolist()
        assert (row, problems) == (["hcom_allReduce__7_0_1", 1750000000000010250, 5000, 2000, 2500, 30, 15], [])


@pytest.mark.parametrize("text", ['{"step4": {"coll', "[]", '{"step4": {"collective": {"a": {}}}}'])
def test_a_bad_communication_file_is_a_warning(tmp_path, text):
    write(tmp_path / TORCH / "communication.json", text)
    frame, [problem] = read_collectives(locate_captures(str(tmp_path))[0])
    assert frame.empty
    assert "transit and waiting times left out" in problem.message


def test_a_real_database_equals_its_csv_in_every_column(reference):
    [path] = (reference / "corpus/ascend").rglob("msprof_*.db")
    [table] = path.parent.rglob("op_summary*")
    columns = ((*TEXT, "input_formats", "stream"), ("blocks", "aic_cycles", "aiv_cycles"))
    pd.testing.assert_frame_equal(read(path, *columns)[0], read(table, *columns)[0], check_like=True)


@pytest.mark.parametrize("rank", [0, 1])
def test_a_real_torch_database_gives_the_vendors_step_times_and_the_ops_of_its_text_twin(reference, rank):
    stored, text = (next(reference.glob(f"corpus/ascend/*/{form}/*/rank{rank}*")) for form in ("db", "text"))
    with closing(sqlite3.connect(f"{next(stored.rglob('analysis.db')).as_uri()}?immutable=1", uri=True)) as file:
        [expected] = file.execute("SELECT computing, communication, overlapped FROM StepTraceTime")
    [found] = timed(stored).devices[["compute_us", "communication_us", "overlap_us"]].to_numpy()
    assert found.tolist() == pytest.approx(expected, abs=0.01)
    ops = [sorted(read(folder)[0][list(TEXT[1:])].to_numpy().tolist()) for folder in (stored, text)]
    assert ops[0] == ops[1]
