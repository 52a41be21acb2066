import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from opsweep.capture.advice.host import CAUSES
from opsweep.capture.answer import answer_of
from opsweep.capture.host.causes import NAMES
from opsweep.capture.kind import KIND
from opsweep.capture.merge import TABLES, write_files
from opsweep.capture.plots.overview import device_time
from opsweep.capture.section import plot_study
from opsweep.capture.timeline import write_trace
from opsweep.cli import main
from opsweep.figures import draw
from opsweep.tables.write import write_csv
from tests.capture.chain import STUDY, Alone, merge
from tests.capture.program import training
from tests.capture.test_host import launching
from tests.msprof.files import launch, npu_mem, op_table
from tests.support.campaign import CHECKOUT

EXAMPLES = CHECKOUT / "examples" / "captures"
FIGURES, FEW = KIND.figures, ("top_ops", "memory_use")


def section_of(folder, *runs, figures=FIGURES):
    merged = merge(*runs)
    files = {name: str(folder / name) for name in (*TABLES, "memory", "memory_curves", "npu_mem", "trace")}
    for name in TABLES:
        write_csv(getattr(merged, name), files[name])
    write_files(merged, files, "")
    section = plot_study(STUDY, files, {name: str(folder / f"{name}.png") for name in figures})
    assert {path.stem for path in folder.glob("*.svg")} == set(figures)
    return section


def test_the_example_names_its_laggard_and_labels_every_figure(tmp_path):
    section = section_of(tmp_path, *sorted((EXAMPLES / "before").iterdir())[:1])
    assert "device 1 lags" in section.answer
    assert section.brief.headings[1].endswith(" on 2 devices")
    assert "`Attention_0` at `synthetic/model.py:22`" in section.answer
    assert "card's at 15,200.0 MB" in section.answer  # 9,000 held throughout, 3,400 for an op, 2,800 besides
    assert len(section.pictures) == len(FIGURES) - 1  # only `msprof op` reports each core
    assert all("Synthetic" in Path(picture.path).with_suffix(".svg").read_text() for picture in section.pictures)


def test_the_example_files_are_what_their_generator_writes(tmp_path):
    subprocess.run([sys.executable, EXAMPLES / "generate.py", tmp_path], check=True)
    written, shipped = ({p.relative_to(r): p.read_bytes() for p in r.glob("*/syn*/*")} for r in (tmp_path, EXAMPLES))
    assert written == shipped


def test_of_1000_ops_only_the_top_is_shown_and_names_stay_text(tmp_path):
    launches = [launch(f"=$x^{{{i}$" + "_Z" * 200, 3000 * i, i + 1) for i in range(1000)]
    section = section_of(tmp_path / "out", op_table(tmp_path / "r.csv", launches), figures=FEW[:1])
    assert "Of 1,000 ops, `=$x^{999$" in section.answer and len(section.answer) < 600
    assert [table.total_rows for table in section.tables if table.title == "Ops"] == [1000]
    assert "These 20 of 1,000 ops" in section.pictures[0].caption


def test_of_many_devices_those_that_compute_longest_are_drawn(tmp_path):
    times = dict.fromkeys(("communication_us", "overlap_us", "idle_us", "lags"), 0)
    devices = pd.DataFrame(
        {"run": "r", "device": list(map(str, range(40))), "compute_us": range(40), "span_us": 40, **times}
    )
    assert "32 of 40 devices" in draw(str(tmp_path / "a.png"), "", device_time, devices)
    assert "device 7<" not in (drawn := (tmp_path / "a.svg").read_text()) and "device 8<" in drawn


def test_a_capture_of_memory_alone_still_has_a_section(tmp_path):
    section = section_of(tmp_path / "out", npu_mem(tmp_path / "npu_mem.csv", [(0, "Device", 0, 2048)]), figures=FEW)
    assert section.answer == "No usable run holds kernel launches. The whole card's memory peaks at 2.0 MB."
    assert section.headline == "The whole card's memory peaks at 2.0 MB"
    assert [Path(picture.path).stem for picture in section.pictures] == ["memory_use"]


def test_a_study_without_runs_says_so(tmp_path):
    section = section_of(tmp_path)
    assert (section.answer, section.pictures) == ("No usable run holds kernel launches.", ())


def test_the_answer_says_why_the_device_idles_and_where_the_time_goes(tmp_path):
    section = section_of(tmp_path / "out", training(2).as_trace(tmp_path / "r"), figures=("timeline",))
    assert section.headline == "Each of 2 steps takes 16.00 ms, 72% of it idle; up to 19% could be saved (loading data)"
    assert section.brief.rows[0] == ("loading data", "", "3.000 ms", "train.py:10", "more workers, pinned memory")
    assert section.brief.rows[3] == ("mm", "3.000 ms", "", "Linear_0 model.py:20", "")
    assert section.answer.startswith("In all 2 steps together, up to 6.000 ms")
    assert "idles for 23.20 ms: 26% loading data at `train.py:10`" in section.answer
    assert "Of that, 15.60 ms pass before a step's first kernel" in section.answer
    assert "`Linear_0` at `nets/model.py:20`, with 6.200 ms forward and backward" in section.answer
    assert "with_" not in " ".join([section.answer, *section.notes])
    assert json.loads(json.dumps(section.facts))["idle_causes_us"]["compiling"] == 2 * 1950
    assert all(f">{cause}<" in (tmp_path / "out/timeline.svg").read_text() for cause in NAMES)


@pytest.mark.parametrize("lacking", [{"with_stack"}, {"with_modules"}])
def test_the_option_that_would_say_more_is_named_once(tmp_path, lacking):
    run = training(**dict.fromkeys(lacking, False)).as_trace(tmp_path / "r")
    section = answer_of(vars(merge(run)), [])
    said = " ".join([section.answer, *section.notes])
    assert {option for option in ("with_stack", "with_modules") if said.count(option) == 1} == lacking


def test_every_known_cause_of_idle_time_has_a_remedy():
    assert {*CAUSES, "unknown"} == set(NAMES)


def test_the_small_trace_holds_the_typical_step_and_no_events_that_overlap(tmp_path):
    program = training(3)
    program.task("beside", 16_000 + 8000, 16_000 + 9000, step=2)
    write_trace(Alone(program.as_trace(tmp_path)).timeline, str(tmp_path / "t.json"), "")
    events = pd.DataFrame([e for e in json.loads((tmp_path / "t.json").read_text())["traceEvents"] if e["ph"] == "X"])
    assert events[events["cat"] == "compute"]["dur"].sum() == 4400 + 1000
    assert events[events["name"] == "loading data"][["dur", "args"]].values.tolist()[0][0] == 3000
    for _, own in events.groupby("tid"):
        assert (own["ts"].to_numpy()[1:] >= (own["ts"] + own["dur"]).to_numpy()[:-1] - 1e-6).all()


def test_a_long_capture_has_a_short_timeline_with_the_same_sums(tmp_path, monkeypatch):
    monkeypatch.setattr("opsweep.capture.timeline.MAX_EVENTS", 50)
    monkeypatch.setattr("opsweep.capture.timeline.SLOTS", 20)
    launches = [launch("k", 10 * i, 4) for i in range(500)] + [launch("long", 5000, 3000)]
    lanes = Alone(op_table(tmp_path / "r.csv", launches)).timeline.groupby(["lane", "name"])["duration_us"]
    assert lanes.sum().to_dict() == {
        ("compute", "long"): 3000,
        ("compute", "several short ones"): 2000,
        ("idle", "unknown"): 3000,
    }
    assert np.max(lanes.size()) <= 20


def test_the_hosts_lane_lasts_to_the_end_of_a_step_whose_tasks_are_summed(tmp_path, monkeypatch):
    monkeypatch.setattr("opsweep.capture.timeline.MAX_EVENTS", 10)
    monkeypatch.setattr("opsweep.capture.timeline.SLOTS", 2)
    lanes = Alone(launching(["aten::add"] * 30).as_trace(tmp_path)).timeline.groupby("lane")["duration_us"]
    assert lanes.sum().to_dict() == {"host": 30 * 19, "compute": 30 * 50, "idle": 30 * 50}


def test_explain_answers_without_a_campaign(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    training(2).as_trace(tmp_path / "job [1]")
    assert main(["explain", "job [1]", "--steps", "2", "--json", "--out", "out"]) == 0
    [study] = json.loads(capsys.readouterr().out)["studies"]
    assert (study["facts"]["span_us"], study["facts"]["idle_cause"]) == (16_000, "loading data")
    assert {"modules.csv", "trace.json", "timeline.png"} <= {path.name for path in (tmp_path / "out").iterdir()}
    assert main(["explain", "out"]) == 1
    assert "no op_summary" in " ".join(capsys.readouterr().err.split())


def test_without_the_host_the_answer_goes_by_the_gaps_and_asks_for_the_trace(tmp_path):
    launches = [launch("a", 100 * i, 50) for i in range(20)] + [launch("b", 9000, 50)]
    said = answer_of(vars(merge(op_table(tmp_path / "r.csv", launches))), []).answer
    assert "Going by the gaps alone, the host seems to be the limit" in said and said.count("trace_view.json") == 1
