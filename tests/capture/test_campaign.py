import os
import sys

import pytest

from opsweep import records
from opsweep.capture.measure import measure_capture
from opsweep.problems import ConfigError
from opsweep.runs.outcome import StudyOutcome
from tests.msprof.files import launch, npu_mem, op_table, write
from tests.support.campaign import CHECKOUT

PROFILE = {"command": ["sh", "-c", 'echo "{device},mm,1{rank}" >> "$STAND_IN_LAUNCHES"'], "devices": [4, 5]}


@pytest.fixture
def msprof(monkeypatch):
    monkeypatch.setenv("PATH", f"{CHECKOUT / 'tests/support/bin'}{os.pathsep}{os.environ['PATH']}")


def test_a_campaign_pools_measured_and_imported_runs_and_survives_a_bad_one(campaign, msprof):
    op_table(campaign / "kept/good/op_summary.csv", [launch("mm", 0, 10, 4), launch("mm", 0, 11, 5)])
    npu_mem(campaign / "kept/good/npu_mem.csv", [(4, "APP", 5, 4096)])
    write(campaign / "kept/bad/op_summary.csv")
    campaign.configure({"step": {"kind": "capture", "runs": "kept/*", "profile": PROFILE}})
    campaign.run("results/step/ops.csv")  # the test of the nightly recipe goes on to the figures and the report

    assert campaign.table("step/ops.csv")[["op_name", "calls", "time_us", "runs"]].values.tolist() == [["mm", 2, 21, 2]]
    assert list(campaign.table("step/samples.parquet").query("level == 'total'")["time_us"]) == [11, 11]
    assert campaign.table("step/memory.csv")[["run", "ops_at_peak"]].values.tolist() == [["good", "mm"]]
    assert (campaign / "results/step/npu_mem/good.csv").read_bytes() == (
        campaign / "kept/good/npu_mem.csv"
    ).read_bytes()
    [ledger] = campaign.folder.glob("results/.cache/**/ledger.json")
    problems = records.load(StudyOutcome, ledger).problems
    assert [problem.run for problem in problems if problem.severity == "excluded"] == ["bad"]


def test_a_run_whose_export_failed_is_not_stored(campaign, msprof, monkeypatch):
    planned = campaign.configure({"step": {"kind": "capture", "profile": PROFILE}}).plan("step")
    monkeypatch.setenv("STAND_IN_EXPORT", "fail")
    monkeypatch.chdir(campaign.folder)
    [failure] = measure_capture(planned.study, planned.runs, sys.executable).failures.values()
    assert "only 0 of 2 ranks left an op table" in failure.message
    assert not os.path.exists(planned.runs[0].path)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({}, 'needs "runs"'), ({"runs": "x", "warmup": 3}, "warmup"), ({"profile": {"command": ["{cycles}"]}}, "cycles")],
)
def test_a_bad_setting_stops_the_plan(campaign, settings, cause):
    with pytest.raises(ConfigError, match=cause):
        campaign.configure({"step": {"kind": "capture", **settings}}).plan("step")
