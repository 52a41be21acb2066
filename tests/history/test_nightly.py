"""The manual's nightly recipe, on a program whose launches the stand-in for msprof exports."""

import json
import os
import sys

import pytest

from opsweep.report.closing import Closing
from opsweep.report.summary import StudySummary, Summary
from opsweep.section import Section
from opsweep.workflow import direct
from tests.support.campaign import CHECKOUT

PROGRAM = """#!/bin/sh
echo >> calls
call=$(wc -l < calls)
echo "0,attention,$(cat attention_us).$((call * 3 % 7))
0,matmul,500.$((call * 4 % 9))" > "$STAND_IN_LAUNCHES"
"""
STUDIES = {
    "step": {"kind": "capture", "profile": {"command": ["./train"], "repeats": 2, "inputs": ["attention_us"]}},
    "nightly": {
        "kind": "compare",
        "baseline": {"study": "step", "tag": ""},
        "candidate": "step",
        "fail_on": ["slower"],
    },
    "trend": {"kind": "history", "of": "step", "fail_on": ["slower"]},
}


def test_a_plain_run_after_failing_nights_still_fails_and_says_since_when_and_which_op(campaign, monkeypatch):
    monkeypatch.chdir(campaign.folder)
    monkeypatch.setenv("PATH", f"{CHECKOUT / 'tests/support/bin'}{os.pathsep}{os.environ['PATH']}")
    (campaign / "train").write_text(PROGRAM)
    (campaign / "train").chmod(0o755)
    for tag, attention_us in ((None, 500), ("tue", 600), ("wed", 600), ("thu", 600)):
        (campaign / "attention_us").write_text(str(attention_us))
        planned = campaign.configure(STUDIES, **({"tag": tag} if tag else {})).plan("step")
        assert not direct.measure(planned)

    # The old build is back, so the untagged runs are of the present inputs, and would pass.
    (campaign / "attention_us").write_text("500")
    plain = campaign.configure(STUDIES).run("results/nightly/gate.json", "results/trend/gate.json")
    assert "run_profiling_capture" not in plain.jobs
    for name in ("nightly", "trend"):
        gate = json.loads((campaign / f"results/{name}/gate.json").read_text())
        assert (gate["outcome"], gate["blame"]) == ("fail", ["attention"])
    assert "`step` at `thu` (2 runs) with `step`" in (campaign / "results/nightly/comparison.md").read_text()
    steps = (campaign / "results/trend/steps.md").read_text()
    assert "`span` is slower since `tue`" in steps
    assert "Also changed at that tag: the input `attention_us`." in steps

    old_tags = {path: path.stat().st_mtime_ns for path in campaign.folder.glob("results/.cache/*/step/tags/*")}
    night = campaign.run("results/trend/history.csv", "--config", "tag=fri")
    assert set(night.jobs) == {
        "run_profiling_capture",
        "locate_op_summary",
        "summarise_capture",
        "merge_captures",
        "history",
    }
    assert len(old_tags) == 4
    assert all(path.stat().st_mtime_ns == written for path, written in old_tags.items())
    tags = campaign.table("trend/history.csv")["tag"].unique().tolist()
    assert tags == ["untagged", "tue", "wed", "thu", "fri"]
    assert campaign.table("trend/unconfirmed.csv")["since"][0] == "fri"


@pytest.mark.parametrize(
    ("outcomes", "other_failure", "status"),
    [(["pass", ""], False, 0), (["pass"], True, 1), (["undecided"], True, 125), (["undecided", "fail"], False, 1)],
)
def test_the_worst_gate_gives_the_exit_status(outcomes, other_failure, status):
    studies = tuple(StudySummary("s", Section("", gate=outcome)) for outcome in outcomes)
    assert Summary(studies, ("strict",) * other_failure).status == status


def test_asking_for_the_gate_file_alone_gives_its_status_also_when_it_is_up_to_date(campaign):
    (campaign / "nights.csv").write_text("item,tag,time_us\nstep,n1,100\nstep,n2,300\n")
    campaign.configure({"trend": {"kind": "history", "of": "nights.csv", "fail_on": ["slower"]}})
    said = campaign.execute([sys.executable, "-m", "opsweep", "run", "results/trend/gate.json"], status=125).output
    assert "`step` may be slower" in said
    assert Closing(campaign.folder, ["results/trend/gate.json"]).say(succeeded=True, whole=False).status == 125


def test_where_a_gate_is_set_a_campaign_that_stops_early_is_undecided_and_keeps_no_old_pass(campaign):
    (campaign / "results/trend").mkdir(parents=True)
    (campaign / "results/trend/gate.json").write_text('{"outcome": "pass"}')
    campaign.configure({"trend": {"kind": "history", "of": "n/*.parquet", "fail_on": ["slower"]}})
    command = [sys.executable, "-m", "opsweep", "run"]
    campaign.execute([*command, "no_such_target"], status=125)
    assert not (campaign / "results/trend/gate.json").exists()
    (campaign / "config/config.yaml").write_text("studies:\n  a: {fail_on: [slower]\n")
    campaign.execute(command, status=125)
