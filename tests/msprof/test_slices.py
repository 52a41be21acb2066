"""msprof sorts a long trace by time, and cuts it into files of equally many events."""

import json

import pytest

from opsweep.msprof.host.read import read_host
from opsweep.msprof.locate import capture_files, locate_captures
from tests.capture.chain import Alone, rows
from tests.capture.program import QUEUE, Program
from tests.msprof.files import EPOCH_NS, EXPORTED, PROF, op_table, write


def sliced(run, kept=(0, 1, 2)):
    """Three tasks of 100 µs, a millisecond apart. The runtime compiles for the first 800 µs of each gap."""
    program = Program()
    for start in (1000, 2000, 3000):
        program.add("AscendCL", "aclopCompileAndExecute", start - 900, start - 100, QUEUE)
        program.task("mm", start, start + 100, launched=start - 5)
    events = sorted((event for event in program.events() if event["ph"] in "Xsf"), key=lambda event: event["ts"])
    for number in kept:  # the first two end within a flow
        part = events[(0, 3, 13)[number] : (3, 13, 15)[number]]
        write(run / PROF / EXPORTED / f"msprof_slice_{number}_2025061512001{number}.json", json.dumps(part))
    return op_table(run / PROF / EXPORTED / "op_summary_20250615120005.csv", program.launches())


@pytest.mark.parametrize("as_file", [False, True])
def test_the_slices_of_the_newest_trace_are_read_as_one(tmp_path, as_file):
    table = sliced(tmp_path)
    write(table.with_name("msprof_slice_3_20250101000000.json"), "left from an older export")
    run = str(table if as_file else tmp_path)
    events, _, problems = read_host(locate_captures(run)[0])
    assert ((events.launched.to_time - EPOCH_NS).tolist(), problems) == ([1_000_000, 2_000_000, 3_000_000], [])
    assert str(table.with_name("msprof_slice_2_20250615120012.json")) in capture_files([run])


def test_idle_time_after_the_last_slice_that_is_there_is_unknown(tmp_path):
    sliced(tmp_path, kept=(0, 1))
    causes = dict(rows(Alone(tmp_path).idle_causes, "cause", "idle_us"))
    assert causes == {"compiling": 800, "dispatch": 15, "unknown": 85 + 900}


def test_torch_npus_trace_comes_before_msprofs_which_stands_in_for_it(tmp_path):
    whole = write(sliced(tmp_path).with_name("trace_view.json"), "[]")
    [capture] = locate_captures(str(tmp_path))
    assert read_host(capture)[1:] == (str(whole), [])
    write(whole, "[{")
    events, _, [problem] = read_host(capture)
    assert (len(events.launched.time), problem.file) == (3, str(whole))


def test_a_missing_slice_costs_only_the_hosts_events(tmp_path):
    sliced(tmp_path, kept=(0, 2))
    events, _, [problem] = read_host(locate_captures(str(tmp_path))[0])
    assert (events, problem.severity) == (None, "warning")
    assert problem.message.startswith("slice 1 of this table is missing.")
