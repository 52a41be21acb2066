"""After any fault: raw data is untouched, nothing partial counts, no process is left, and the next run is right."""

import errno
import os
import shutil
import signal
import sys

import pytest

from tests.support.campaign import Campaign, wait_until
from tests.support.catccos import (
    MEAN_TIMES,
    STUDY,
    catccos_study,
    processes_in,
    raw_data,
    starts,
    stored_runs,
)
from tests.support.sweeps import launches, write, write_capture, write_run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds left-over processes in /proc")

OPSWEEP_RUN = [sys.executable, "-m", "opsweep", "run", "--cores", "2"]
TO_THE_TABLES = ["--until", "merge_runs"]
ENDINGS = {
    "Ctrl-C": lambda pid: os.killpg(pid, signal.SIGINT),
    "kill -9": lambda pid: os.kill(pid, signal.SIGKILL),
    "kill -INT": lambda pid: os.kill(pid, signal.SIGINT),
}


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    campaign = Campaign(tmp_path_factory.mktemp("undisturbed"))
    campaign.configure({STUDY: catccos_study(campaign)}).execute(OPSWEEP_RUN)
    assert campaign.table(f"{STUDY}/result.csv")["Time(us)"].tolist() == MEAN_TIMES
    return campaign


@pytest.fixture
def measured(undisturbed, campaign):
    """A campaign whose run is stored but not yet analysed."""
    shutil.copytree(undisturbed / "runs", campaign / "runs")
    return campaign.configure({STUDY: catccos_study(campaign)})


def end(launcher, campaign, how):
    pid, status = launcher
    ENDINGS[how](pid)
    assert status.result(timeout=90) != 0
    wait_until(lambda: not processes_in(campaign.folder), seconds=30)


def tables(campaign):
    return {name: data for name, data in campaign.csv_files().items() if name.startswith(STUDY)}


def partial_result(campaign):
    path = campaign / f"results/{STUDY}/.timings.csv.partial"
    path.parent.mkdir(parents=True)
    return path


def test_ending_the_launcher_during_a_measurement(campaign, undisturbed):
    campaign.configure({STUDY: catccos_study(campaign, timeout=900)})
    (campaign / "FAULT").write_text("hang")
    for how in ENDINGS:
        with campaign.launched(OPSWEEP_RUN) as launcher:
            wait_until((campaign / "HANGING").exists)
            if how == "kill -9":
                refusal = campaign.execute(OPSWEEP_RUN, status=1).output
                assert f"already running (process {launcher[0]} on" in refusal
            end(launcher, campaign, how)
        assert stored_runs(campaign) == [], how
        (campaign / "HANGING").unlink()

    (campaign / "FAULT").unlink()
    campaign.execute([*OPSWEEP_RUN, *TO_THE_TABLES])
    assert tables(campaign) == tables(undisturbed)
    assert len(list(campaign.folder.glob(f"runs/{STUDY}/.failed/*/logs"))) == len(ENDINGS)


@pytest.mark.parametrize("how", ["Ctrl-C", "kill -9"])
def test_ending_the_launcher_during_a_merge(measured, undisturbed, how):
    obstacle = partial_result(measured)
    os.mkfifo(obstacle)  # the merge writes its first table, and then waits here
    with measured.launched(OPSWEEP_RUN) as launcher:
        wait_until((measured / f"results/{STUDY}/result.csv").exists)
        end(launcher, measured, how)
    obstacle.unlink(missing_ok=True)
    measured.execute([*OPSWEEP_RUN, *TO_THE_TABLES])
    assert tables(measured) == tables(undisturbed)
    assert (raw_data(measured), starts(measured)) == (raw_data(undisturbed), [])


def test_a_result_that_finds_no_space(measured, undisturbed):
    partial_result(measured).symlink_to("/dev/full")
    output = measured.execute(OPSWEEP_RUN, status=1).output
    assert os.strerror(errno.ENOSPC) in output
    assert "stopped before its report" in output
    assert measured.csv_files() == {}
    measured.execute([*OPSWEEP_RUN, *TO_THE_TABLES])
    assert tables(measured) == tables(undisturbed)
    assert (raw_data(measured), starts(measured)) == (raw_data(undisturbed), [])


def test_a_harness_that_fails(campaign, undisturbed):
    for fault in ("hang", "no space"):
        study = catccos_study(campaign, timeout=3 if fault == "hang" else 120)
        (campaign / "FAULT").write_text(fault)
        output = campaign.configure({STUDY: study}).execute([*OPSWEEP_RUN, *TO_THE_TABLES], status=1).output
        assert "the measurement failed" in output, fault
        assert (stored_runs(campaign), processes_in(campaign.folder)) == ([], []), fault
    (campaign / "FAULT").unlink()
    campaign.configure({STUDY: catccos_study(campaign)}).execute([*OPSWEEP_RUN, *TO_THE_TABLES])
    assert tables(campaign) == tables(undisturbed)


def test_nothing_that_clears_results_measures_again(measured, undisturbed, tmp_path):
    def check(campaign, *flags):
        campaign.execute([*OPSWEEP_RUN, *flags, *TO_THE_TABLES])
        assert tables(campaign) == tables(undisturbed)
        assert (raw_data(campaign), starts(campaign)) == (raw_data(undisturbed), [])

    check(measured, "--forceall")
    measured.execute([*OPSWEEP_RUN, "--delete-all-output"])
    assert measured.csv_files() == {}
    check(measured)
    shutil.rmtree(measured / "results")
    shutil.rmtree(measured / ".snakemake")
    check(measured)
    moved = Campaign(measured.folder.rename(tmp_path / "moved"))
    moved.env = measured.env
    assert moved.run(*TO_THE_TABLES).jobs == {}
    assert (tables(moved), raw_data(moved)) == (tables(undisturbed), raw_data(undisturbed))


def test_a_run_that_is_still_being_copied(campaign):
    write(write_run(campaign / "runs/a", [10, 20]) / "DONE", "")
    write_capture(write_run(campaign / "runs/b", [30, 40]), 0, launches([30]))
    planned = campaign.configure({"s": {"kind": "sweep", "runs": "runs/*", "ready": "DONE"}}).plan("s")
    assert [run.name for run in planned.runs] == ["a"]
    assert [(one.severity, str(one)) for one in planned.problems] == [
        ("warning", "runs/b: waits until its DONE file is there.")
    ]

    write(write_run(campaign / "runs/b", [30, 40]) / "DONE", "")
    assert ([run.name for run in campaign.plan("s").runs], campaign.plan("s").problems) == (["a", "b"], ())


def test_odd_names_in_a_linked_read_only_folder(tmp_path):
    names = ["a b", "{run}", 'it\'s "x"', "$(touch hit) $HOME", "矩阵乘", "[1]"]
    for number, name in enumerate(names):
        write_run(tmp_path / "archive" / name, [10 + number, 20])
    archive = [tmp_path / "archive", *(tmp_path / "archive").rglob("*")]
    for path in archive:
        path.chmod(0o555)
    before = [path.stat().st_ctime_ns for path in archive]

    campaign = Campaign(tmp_path / "my {own} 'camp' \"aign\" $HOME 测试")
    (campaign / "runs").symlink_to(tmp_path / "archive")
    study = 'it\'s $5 "扫描"'
    campaign.configure({study: {"kind": "sweep", "runs": "runs/*"}}, strict=True).execute(OPSWEEP_RUN)
    assert campaign.table(f"{study}/result.csv")["Time(us)"].tolist() == [12.5, 20]
    assert set(campaign.table(f"{study}/samples.parquet")["run"]) == set(names)
    assert [path.stat().st_ctime_ns for path in archive] == before
    assert not (campaign / "hit").exists()
