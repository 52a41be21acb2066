"""Taking runs with the shipped catccos config, against stand-ins for its binary and for msprof."""

import json

import pytest

from opsweep.runs.quality import mixed_origins
from opsweep.sweep.locate import Locator
from opsweep.sweep.protocol import Protocol
from opsweep.sweep.run.average import average_run
from opsweep.workflow import direct
from tests.support.campaign import Campaign
from tests.support.catccos import MEAN_TIMES, STUDY, catccos_study, processes_in, starts, stored_runs
from tests.support.sweeps import write


@pytest.fixture
def measure(monkeypatch):
    def take(campaign, study):
        monkeypatch.chdir(campaign.folder)
        for name, value in campaign.env.items():
            monkeypatch.setenv(name, value)
        planned = campaign.configure({STUDY: study}).plan(STUDY)
        return planned, list(direct.measure(planned).values())

    return take


def mean_times(campaign):
    averaged = [average_run(Locator().locate(str(run)), Protocol()) for run in stored_runs(campaign)]
    return sorted(time for one in averaged for time in one.result["Time(us)"])


def test_the_example_drives_the_binary_on_all_ranks_at_once(campaign, measure):
    campaign.env |= {"OMP_NUM_THREADS": "8", "OPENBLAS_NUM_THREADS": "8"}
    _, failures = measure(campaign, catccos_study(campaign, devices=[4, 6]))
    assert failures == []
    assert mean_times(campaign) == sorted(MEAN_TIMES)
    assert sorted((start["rank"], start["start"], start["rows"]) for start in starts(campaign)) == [
        (0, 0, 3),
        (1, 0, 3),
    ]
    env = starts(campaign)[0]["env"]
    assert (env["WARM_UP_TIMES"], env["PERF_TEST_CYCLE_TIMES"], env["SEARCH_PARAMS"]) == ("10", "3", "1")
    assert not {"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"} & set(env)
    record = json.loads((stored_runs(campaign)[0] / "run.json").read_text())
    assert record["format_version"] == 1
    assert record["settings"]["devices"] == [4, 6]
    assert list(record["inputs"]) == ["dynamic_tiling"]
    assert record["details"]["exit_statuses"] == [0, 0]


def test_a_folder_that_msprof_would_refuse_still_works(tmp_path, measure):
    campaign = Campaign(tmp_path / 'it\'s {a} $HOME "测试"')
    assert measure(campaign, catccos_study(campaign))[1] == []
    assert mean_times(campaign) == sorted(MEAN_TIMES)


def test_more_shapes_and_more_repeats_measure_only_what_is_new(campaign, measure):
    study = catccos_study(campaign, devices=[0], batches={"file": "test_shapes.csv", "rows": 2})
    measure(campaign, study)
    with (campaign / "test_shapes.csv").open("a") as shapes:
        shapes.write("64,64,64,0,0\n")
    measure(campaign, study)
    study["profile"] |= {"repeats": 2, "timeout": 99, "partition": "npu"}
    measure(campaign, study)
    assert [(start["start"], start["rows"]) for start in starts(campaign)] == [(0, 2), (2, 1), (2, 2), (0, 2), (2, 2)]


@pytest.mark.parametrize("change", ["input", "tag", "setting"])
def test_a_changed_measurement_starts_new_runs_and_keeps_the_old_ones_out(campaign, measure, change):
    study = catccos_study(campaign, devices=[0]) | {"runs": f"runs/{STUDY}/*"}
    [old] = measure(campaign, study)[0].runs
    if change == "input":
        (campaign / "dynamic_tiling").write_text((campaign / "dynamic_tiling").read_text() + "# rebuilt\n")
    study["profile"] |= {"tag": "cann-9.1"} if change == "tag" else {}
    study |= {"cycles": 4} if change == "setting" else {}
    [new] = measure(campaign, study)[0].runs
    assert new.name != old.name
    assert {run.name for run in stored_runs(campaign)} == {old.name, new.name}
    pooled = [Locator().locate(str(run)).outcome for run in stored_runs(campaign)]
    assert "different versions of settings and inputs" in mixed_origins(pooled)[0].message


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("exit 3", 'rank 1 (device 1) exited with status 3; logs/rank1.log ends with "aclrtMalloc failed"'),
        ("crash", "rank 1 (device 1) exited with status 139 (SIGSEGV)"),
        ("hang", "timed out after 2 s"),
        ("silent", "only 1 of 2 ranks"),
        ("short", "device 1: 56 launches, expected 57"),
        ("one shape", "lists only 1 of the batch's 3 shapes"),
        ("export", "no op_summary"),
    ],
)
def test_a_failed_attempt_is_named_and_kept_aside(campaign, measure, fault, cause):
    study = catccos_study(campaign, **({"timeout": 2} if fault == "hang" else {}))
    (campaign / "FAULT").write_text(fault)
    campaign.env["STAND_IN_EXPORT"] = "fail" if fault == "export" else ""
    _, [failure] = measure(campaign, study)
    assert cause in failure.message
    assert (campaign / failure.file / "logs/rank1.log").exists()
    assert stored_runs(campaign) == []
    assert processes_in(campaign.folder) == []


def test_a_failed_attempt_is_tried_again(campaign, measure):
    (campaign / "FAULT").write_text("short")
    failed, [_] = measure(campaign, catccos_study(campaign))
    (campaign / "FAULT").unlink()
    retried, failures = measure(campaign, catccos_study(campaign))
    assert failures == []
    assert mean_times(campaign) == sorted(MEAN_TIMES)
    assert failed.runs[0].key != retried.runs[0].key == campaign.plan(STUDY).runs[0].key


def test_a_program_that_cannot_start_is_named(campaign, measure):
    _, [failure] = measure(campaign, {"kind": "sweep", "profile": {"command": ["./missing"], "profiler": "none"}})
    assert 'cannot start "./missing"' in failure.message


def test_a_store_that_cannot_be_written_is_a_problem_not_a_crash(campaign, measure):
    (campaign / "runs").write_text("a file where the folder should be")
    _, [failure] = measure(campaign, catccos_study(campaign))
    assert "could not be stored" in failure.message
    assert starts(campaign) == []


def test_setup_runs_once_before_each_batch(campaign, measure):
    setup = ["sh", "-c", 'echo "{start} {rows} {ranks} $SEARCH_PARAMS $(cat starts.jsonl | wc -l)" >> setups']
    study = catccos_study(campaign, setup=setup, batches={"file": "test_shapes.csv", "rows": 2})
    assert measure(campaign, study)[1] == []
    assert (campaign / "setups").read_text().splitlines() == ["0 2 2 1 0", "2 1 2 1 2"]


def test_a_failed_setup_is_quoted_and_nothing_is_launched(campaign, measure):
    _, [failure] = measure(campaign, catccos_study(campaign, setup=["sh", "-c", "echo no table; exit 2"]))
    assert 'the setup command exited with status 2; logs/setup.log ends with "no table"' in failure.message
    assert starts(campaign) == []


@pytest.mark.parametrize(
    "listing",
    [
        "NPU ID  Chip ID  Chip Logic ID  Chip Name\n\t5  0  0  Ascend 910B3\n\t5  1  -  Mcu\n\t6  0  1  Ascend 310P3",
        "NPU ID  Chip ID  Chip Logic ID  Chip Phy-ID  Chip Name\n\t0  0  0  8  Ascend 910B3\n\t0  2  -  -  Mcu",
    ],
)
def test_a_run_records_the_versions_of_cann_the_driver_and_the_chip(campaign, measure, monkeypatch, listing):
    study = catccos_study(campaign, devices=[0])
    write(campaign / "cann/aarch64-linux/ascend_toolkit_install.info", "innerversion=V100\nversion=8.3.RC1\n")
    write(campaign / "hdk/driver/version.info", "Version=25.2.0\nascendhal_version=7.35.23\n")
    record = write(campaign / "install.info", f"Driver_Install_Path_Param={campaign / 'hdk'}\n")
    write(campaign / "bin/npu-smi", f"#!/bin/sh\necho '{listing}'\n").chmod(0o755)
    monkeypatch.setattr("opsweep.msprof.measure.versions.INSTALL_RECORD", record)
    campaign.env |= {"ASCEND_HOME_PATH": str(campaign / "cann"), "PATH": f"{campaign / 'bin'}:{campaign.env['PATH']}"}
    measure(campaign, study)
    tools = json.loads((stored_runs(campaign)[0] / "run.json").read_text())["tools"]
    assert (tools["CANN"], tools["driver"], tools["chip"]) == ("8.3.RC1", "25.2.0", "Ascend 910B3")
