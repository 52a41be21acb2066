import pytest

from opsweep.msprof.locate import locate_captures
from opsweep.msprof.ops import read_launches
from opsweep.msprof.tables.columns import UNKNOWN_DEVICE
from opsweep.msprof.tables.counters import read_cores
from opsweep.problems import InputError
from tests.msprof.files import EPOCH_NS, launch, op_table, write

TEXT = ("op_name", "op_type", "engine", "input_shapes")


def read(path, text=TEXT, counters=()):
    return read_launches(locate_captures(str(path))[0], text, counters)


@pytest.mark.parametrize("name", ["op_summary.csv", "kernel_details.csv"])
def test_both_tables_give_the_same_columns_and_every_digit_of_a_stamp(tmp_path, name):
    launches = read(op_table(tmp_path / name, [launch("mm", 0.001, 2.5, device=4, kind="MatMul", shapes="8,16;;1")]))
    assert launches.frame.to_dict("records") == [
        {
            **{"device": 4, "start_ns": EPOCH_NS + 1, "duration_us": 2.5},
            **{"op_name": "mm", "op_type": "MatMul", "engine": "AI_CORE", "input_shapes": "8,16;;1"},
        }
    ]
    assert (launches.clock, launches.blurred) == ("exact", False)


def test_launches_are_sorted_by_device_and_start_across_slices(tmp_path):
    op_table(tmp_path / "op_summary_slice_0.csv", [launch("d", 9, 1, device=1), launch("b", 0.002, 1)])
    op_table(tmp_path / "op_summary_slice_1.csv", [launch("a", 0.001, 1), launch("c", 5, 1, device=1)])
    assert list(read(tmp_path).frame["op_name"]) == ["a", "b", "c", "d"]


@pytest.mark.parametrize(("folder", "device"), [("device_3/summary", 3), ("rank5", 5), ("plain", UNKNOWN_DEVICE)])
def test_without_a_device_column_the_folder_decides(tmp_path, folder, device):
    op_table(tmp_path / folder / "op_summary.csv", [launch("a", 0, 1)], with_device=False)
    assert list(read(tmp_path).frame["device"]) == [device]


def test_the_frame_can_be_edited(tmp_path):
    frame = read(op_table(tmp_path / "op_summary.csv", [launch("mm", 0, 2.5)]), counters=["blocks"]).frame
    frame.loc[0, ["device", "start_ns", "duration_us", "blocks"]] = 7
    assert frame.select_dtypes("number").to_numpy().tolist() == [[7] * 4]


def test_columns_that_a_table_lacks_are_not_stated(tmp_path):
    launches = read(write(tmp_path / "t.csv", "Name,Duration(us)\na,3\n"), counters=["mac_ratio"])
    assert list(launches.frame.loc[0, list(TEXT)]) == ["a", "N/A", "N/A", "N/A"]
    assert launches.frame["mac_ratio"].isna().all()
    assert launches.clock == "absent"


@pytest.mark.parametrize(
    ("heading", "cell", "clock", "blurred"),
    [
        ("Start Time(us)", '"1750000000123456.780\t"', "exact", False),
        ("Start Time(us)", "1750000000123456.8", "exact", True),
        ("Start Time(us)", "1750000000123450", "rounded", False),
        ("Start Time(us)", "1.75E+15", "rounded", False),
        ("Start Time(us)", "5.12346E+11", "rounded", False),
        ("Start Time(us)", "512345678901.5", "exact", False),
        ("Task Start Time", "512345678901.125", "unitless", False),
        ("Task Start Time", "1750000000123456789", "unitless", False),
    ],
)
def test_the_clock_says_what_the_stamps_are_worth(tmp_path, heading, cell, clock, blurred):
    launches = read(write(tmp_path / "t.csv", f"Name,{heading},Duration(us)\na,{cell},3\n"))
    assert (launches.clock, launches.blurred) == (clock, blurred)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Name,Type\na,b\n", 'expected a column "Task Duration'),
        ("Name,Duration(us)\na,1\nb,fast\n", 'data row 2: "Duration.us." is "fast"'),
        ("Device_id,Name,Duration(us)\n0,a,1\n1,a,1\nN/A,a,1\n", 'data row 3 has no "Device_id"'),
        ("Name,Duration(us),Block Dim\na,1,8\nb,1", "cut off"),
    ],
)
def test_a_bad_table_is_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(write(tmp_path / "t.csv", text))


def test_a_table_of_cores_that_has_only_its_header_gives_no_cores(tmp_path):
    write(tmp_path / "OpBasicInfo.csv", "Op Name,Task Duration(us),\ngemv,400,\n")
    write(tmp_path / "PipeUtilization.csv", "block_id,sub_block_id,aiv_time(us),aiv_vec_ratio,\n")
    assert read_cores(locate_captures(str(tmp_path))[0]).empty
