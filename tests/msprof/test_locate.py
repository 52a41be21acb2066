import os

import pytest

from opsweep.msprof.context import host_of
from opsweep.msprof.find.run_files import RunFiles
from opsweep.msprof.locate import locate_captures
from opsweep.problems import InputError
from tests.msprof.files import EXPORTED, OTHER_PROF, PROF, write

OUT = f"{PROF}/{EXPORTED}"
TORCH = "node7_4242_20250615120000123_ascend_pt"
OLD, NEW, LATER = "20250615120005", "20250616090000", "20250616090002"


def locate(root, *names):
    for name in names:
        write(root / name)
    return locate_captures(str(root))


# A layout: the op files of each capture in the order of reading, and the files that must be passed over.
LAYOUTS = {
    "current": ([[f"{OUT}/op_summary_{OLD}.csv"]], [f"{OUT}/op_statistic_{OLD}.csv", f"{OUT}/task_time_{OLD}.csv"]),
    "two processes": ([[f"{OUT}/op_summary_{OLD}.csv"], [f"{OTHER_PROF}/{EXPORTED}/op_summary_{OLD}.csv"]], []),
    "no PROF parent": ([[f"{EXPORTED}/op_summary_{OLD}.csv"]], []),
    "exported again": ([[f"{OUT}/op_summary_{NEW}.csv"]], [f"{OUT}/op_summary_{OLD}.csv"]),
    "slices in numeric order": ([[f"{OUT}/op_summary_slice_{i}_{OLD}.csv" for i in range(12)]], []),
    "a stamp per slice": ([[f"{OUT}/op_summary_slice_0_{NEW}.csv", f"{OUT}/op_summary_slice_1_{LATER}.csv"]], []),
    "a slice left from an older export": (
        [[f"{OUT}/op_summary_slice_{i}_{NEW}.csv" for i in range(2)]],
        [f"{OUT}/op_summary_slice_{i}_{OLD}.csv" for i in range(3)],
    ),
    "sliced only in the older export": (
        [[f"{OUT}/op_summary_{NEW}.csv"]],
        [f"{OUT}/op_summary_slice_{i}_{OLD}.csv" for i in range(2)],
    ),
    "staged, first slice untagged": (
        [[f"{PROF}/device_0/summary/op_summary_{OLD}.csv", f"{PROF}/device_0/summary/op_summary_slice_1_{OLD}.csv"]],
        [],
    ),
    "staged and merged": ([[f"{OUT}/op_summary_{OLD}.csv"]], [f"{PROF}/device_0/summary/op_summary_{NEW}.csv"]),
    "old, two iterations": ([[f"{PROF}/device_3/summary/op_summary_3_1_{i}.csv" for i in (2, 10)]], []),
    "old JOB folder": ([["JOBABC/summary/op_summary_0_1.csv"]], []),
    "a copy in msprof's folder": ([[f"{OUT}/op_summary_{OLD}.csv"]], [f"{OUT}/op_summary_{OLD} - Copy.csv"]),
    "torch_npu beside its PROF folder": (
        [[f"{TORCH}/ASCEND_PROFILER_OUTPUT/kernel_details.csv"]],
        [f"{TORCH}/{OUT}/op_summary_{OLD}.csv"],
    ),
    "torch_npu folder renamed": ([["mine/ASCEND_PROFILER_OUTPUT/kernel_details.csv"]], [f"mine/{OUT}/op_summary.csv"]),
    "a stray kernel_details hides nothing": ([["kernel_details.csv"], [f"{EXPORTED}/op_summary_{OLD}.csv"]], []),
    "renamed ranks": ([["op_summary_rank2.csv"], ["op_summary_rank10.csv"]], []),
    "msprof op": ([["OPPROF_20250615120000_ABCDEFGHIJKLMNOP/OpBasicInfo.csv"]], []),
    "msprof op, two kernels": (
        [[f"OPPROF_20250615120000_ABCDEFGHIJKLMNOP/{kernel}/0/OpBasicInfo_{OLD}123.csv" for kernel in "ab"]],
        [],
    ),
    "raw data and hidden files": ([["op_summary.csv"]], ["host/data/op_summary.csv", "._op_summary.csv"]),
}  # fmt: skip


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_exactly_its_op_files(tmp_path, layout):
    expected, others = LAYOUTS[layout]
    captures = locate(tmp_path, *others, *(name for names in expected for name in names))
    assert [[os.path.relpath(f, tmp_path) for source in c.ops for f in source.files] for c in captures] == expected


@pytest.mark.parametrize(("present", "missing"), [((0, 2), 1), ((1, 2), 0)])
def test_a_missing_slice_is_named(tmp_path, present, missing):
    with pytest.raises(InputError, match=f"slice {missing} of this table is missing"):
        locate(tmp_path, *(f"{OUT}/op_summary_slice_{i}_{OLD}.csv" for i in present))


def test_passing_over_an_older_file_outside_msprofs_folder_is_a_warning(tmp_path):
    [capture] = locate(tmp_path, f"op_summary_{OLD}.csv", f"op_summary_{NEW}.csv")
    assert "taken for earlier exports" in capture.problems[0].message


@pytest.mark.parametrize(("name", "device"), [("device_3/summary/op_summary_3_1_1.csv", 3), ("op_summary_5_1.csv", 5)])
def test_old_layouts_have_the_device_in_the_path(tmp_path, name, device):
    assert locate(tmp_path, f"{PROF}/{name}")[0].ops[0].device == device


def test_a_prof_folder_gives_its_device_host_and_times(tmp_path):
    write(tmp_path / PROF / "device_6/info.json.6", '{"hostName": "node3", "rank_id": -1}')
    [capture] = locate(tmp_path, f"{OUT}/op_summary_{OLD}.csv", f"{OUT}/op_summary_{NEW}.csv")
    assert (capture.device, host_of(capture), capture.started, capture.exported) == (6, "node3", "20250615120000", OLD)


def test_a_torch_folder_gives_its_rank_and_host(tmp_path):
    [capture] = locate(tmp_path, f"{TORCH}/ASCEND_PROFILER_OUTPUT/kernel_details.csv", f"{TORCH}/profiler_info_9.json")
    assert (capture.rank, host_of(capture)) == (9, "node7")


def test_a_runs_versions_are_those_that_its_ranks_note(tmp_path):
    notes = {
        "a/profiler_info.json": '{"cann_version": "8.2.RC1", "torch_npu_version": "2.6.0"}',
        "b/profiler_info_1.json": '{"cann_version": "8.3.RC1", "torch_npu_version": "2.6.0", "ms_version": null}',
        "c/profiler_info_2.json": '{"cann_vers',
    }
    for name, text in notes.items():
        write(write(tmp_path / name, text).parent / "ASCEND_PROFILER_OUTPUT/kernel_details.csv")
    located = RunFiles.of(str(tmp_path), locate_captures(str(tmp_path)))
    assert located.outcome.origin.tools == {"CANN": "8.2.RC1, 8.3.RC1", "torch_npu": "2.6.0"}


@pytest.mark.parametrize(("folder", "rank"), [("rank_2_ascend_pt", 2), (f"rank3/{PROF}", 3), ("frank1", None)])
def test_a_folder_name_may_give_the_rank(tmp_path, folder, rank):
    assert locate(tmp_path, f"{folder}/op_summary.csv")[0].rank == rank


def test_the_memory_tables_are_told_apart(tmp_path):
    names = [f"{OUT}/npu_mem_{OLD}.csv", f"{OUT}/npu_module_mem_{OLD}.csv", f"{PROF}/device_1/sqlite/npu_mem.db"]
    [capture] = locate(tmp_path, *names, f"{OUT}/npu_memory_notes.csv")
    assert [(source.table, os.path.relpath(*source.files, tmp_path)) for source in capture.others] == list(
        zip(["npu_mem", "npu_module_mem", "npu_mem.db"], names, strict=True)
    )


@pytest.mark.parametrize(("name", "table"), [("tuesday.csv", "op_summary"), ("my_npu_mem.csv", "npu_mem")])
def test_a_bare_file_is_a_capture_whatever_it_is_called(tmp_path, name, table):
    [capture] = locate_captures(str(write(tmp_path / name)))
    assert [source.table for source in capture.ops + capture.others] == [table]


def test_a_prof_folder_that_was_never_exported_is_a_capture_without_ops(tmp_path):
    assert [capture.ops for capture in locate(tmp_path, f"{PROF}/host/end_info")] == [()]
