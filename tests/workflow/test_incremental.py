"""Work is done once, and results never go stale."""

import json
import os
import shutil
import socket
import zipfile
from operator import itemgetter

from tests.support.campaign import CHECKOUT, Campaign
from tests.support.catccos import STUDY, catccos_study, starts, stored_runs
from tests.support.sweeps import launches, prof, write, write_capture, write_run

SWEEP = {"kind": "sweep", "runs": "runs/*"}
FROM_THE_MERGE = {"merge_runs": 1, "plot_sweep": 1, "report": 1, "check": 1}
LONG_AGO = (1_000_000_000, 1_000_000_000)


def backdate(folder):
    for path in [folder, *folder.rglob("*")]:
        os.utime(path, LONG_AGO)


def times(campaign):
    return campaign.table("s/result.csv")["Time(us)"].tolist()


def test_only_what_changed_runs_again(campaign):
    write_run(campaign / "runs/a", [10, 20])
    for number in range(30):
        write_run(campaign / f"other/{number}", [1 + number, 2])
    first = campaign.configure({"s": SWEEP, "other": {"kind": "sweep", "runs": "other/*"}}).run()
    assert (first.jobs["average_tilings"], campaign.run().jobs) == (2, {})
    assert campaign.run("-n", "--forcerun", "average_tilings").jobs["average_tilings"] == 2
    assert campaign.run().jobs == {}

    backdate(write_run(campaign / "runs/b", [30, 40]))
    assert campaign.run().jobs == {"locate_op_summary": 1, "average_tilings": 1, **FROM_THE_MERGE}
    assert times(campaign) == [20, 30]

    write_capture(campaign / "runs/b", 0, launches([50, 60]))
    backdate(campaign / "runs/b")
    shutil.rmtree(campaign / ".snakemake")
    campaign.run("results/s/result.csv")
    assert times(campaign) == [30, 40]

    shutil.rmtree(campaign / "runs/a")
    assert campaign.run().jobs == FROM_THE_MERGE
    assert times(campaign) == [50, 60]
    assert [path.name[:2] for path in (campaign / "results/.cache/studies/s/runs").iterdir()] == ["b-"] * 2


def test_a_library_edit_reruns_only_the_analysis_that_uses_it(tmp_path):
    checkout = tmp_path / "checkout"
    for name in ("config", "profiles", "rules", "scripts", "src", "workflow"):
        shutil.copytree(CHECKOUT / name, checkout / name)
    shutil.copy(CHECKOUT / "Snakefile", checkout)
    campaign = Campaign(tmp_path / "campaign", checkout)
    campaign.configure({STUDY: catccos_study(campaign)}).run(table := f"results/{STUDY}/best.csv")

    def jobs_after_editing(module):
        with (checkout / "src/opsweep" / module).open("a") as file:
            file.write("# edited\n")
        return campaign.run(table).jobs

    assert jobs_after_editing("sweep/ranking/rank.py") == {"merge_runs": 1}
    assert jobs_after_editing("msprof/measure/ranks.py") == {}
    assert jobs_after_editing("tables/cells.py") == {"average_tilings": 1, "merge_runs": 1}
    assert len(starts(campaign)) == 2


def test_a_bad_run_is_excluded_and_named_and_strict_fails_after_the_report(campaign):
    write_run(campaign / "runs/good", [10, 20])
    write_capture(write_run(campaign / "runs/cut", [10, 20]), 0, launches([10]))
    studies = {"s": SWEEP, "empty": {"kind": "sweep", "runs": "nowhere/*"}}
    assert "excluded: s, run cut: runs/cut/" in campaign.configure(studies).run().output
    assert times(campaign) == [10, 20]
    assert campaign.problems()[["study", "run", "severity"]].values.tolist() == [
        ["s", "cut", "excluded"],
        ["empty", "", "warning"],
    ]

    campaign.configure(studies, strict=True)
    for _ in range(2):
        assert '"strict" allows no exclusion; found 1 (s/cut)' in campaign.run(status=1).output
        assert "13 launches, expected 16" in (campaign / "results/report.html").read_text()

    shutil.rmtree(campaign / "runs/good")
    (campaign / "results/report.html").unlink()
    assert "check failed: s: every run was left out." in campaign.configure(studies).run(status=1).output
    assert "every run was left out" in (campaign / "results/report.html").read_text()


def test_a_failed_measurement_stops_no_other_study_and_is_tried_until_it_succeeds(campaign):
    write_run(campaign / "imported/a", [10, 20])
    campaign.configure({STUDY: catccos_study(campaign), "s": {"kind": "sweep", "runs": "imported/*"}})
    (campaign / "FAULT").write_text("exit 3")
    output = campaign.run(status=1).output
    assert "rank 1 (device 1) exited with status 3" in output
    assert f"check failed: {STUDY}: every measurement failed" in output
    assert times(campaign) == [10, 20]
    assert campaign.problems("excluded")["study"].tolist() == [STUDY]

    (campaign / "FAULT").unlink()
    assert campaign.run().jobs == {"run_profiling": 1, "locate_op_summary": 1, "average_tilings": 1, **FROM_THE_MERGE}
    assert campaign.problems().empty
    assert campaign.run().jobs == {}


def test_a_sweep_reports_npu_memory_and_snakemakes_own_report_holds_its_figures(campaign):
    samples = "".join(f"0,APP,0.0,{kb}.0,{kb}.0,176000000000{at}000.125\t\n" for at, kb in enumerate([100, 700, 400]))
    table = "Device_id,event,ddr(KB),hbm(KB),memory(KB),timestamp(us)\n" + samples
    write(prof(write_run(campaign / "runs/a", [10, 20]), 0) / "mindstudio_profiler_output/npu_mem.csv", table)
    campaign.configure({"s": SWEEP}).run()
    assert campaign.table("s/memory.csv")[["run", "event", "peak_kb", "mean_kb"]].values.tolist() == [
        ["a", "APP", 700, 400]
    ]
    assert (campaign / "results/s/npu_mem/a.csv").read_text() == table
    assert "memory_use.png" in (campaign / "results/report.html").read_text()

    campaign.run("--report", "own.zip")
    packed = {os.path.basename(name) for name in zipfile.ZipFile(campaign / "own.zip").namelist()}
    assert {"best_times.png", "best.csv", "problems.csv"} <= packed


def test_a_measurement_takes_every_core_so_that_nothing_runs_beside_it(campaign):
    planned = campaign.configure({STUDY: catccos_study(campaign)}).execute([*campaign.command("-n"), "--cores", "7"])
    assert "threads: 7" in planned.output.partition("rule run_profiling:")[2].partition("\n\n")[0]


def test_the_example_does_not_leak_into_another_config(campaign):
    shutil.copy(CHECKOUT / "config/config.yaml", campaign / "config")
    (campaign / "mine.yaml").write_text("studies: {mine: {kind: sweep, runs: 'runs/*'}}")
    output = campaign.run("-n", "--configfile", "mine.yaml").output
    assert "results/mine/best.csv" in output
    assert "cpu_matmul" not in output


def test_a_bad_config_stops_before_any_job(campaign):
    done = campaign.configure({"s": SWEEP | {"warmups": 3}}).run(status=1)
    assert 'studies.s.warmups: unknown key. Did you mean "warmup"?' in done.output
    assert "Traceback" not in done.output
    assert not (campaign / "results").exists()


def test_an_older_tag_keeps_its_analysis_and_samples_name_tag_time_and_host(campaign):
    study = catccos_study(campaign)
    campaign.configure({STUDY: study}).run(f"results/{STUDY}/best.csv", "--config", "tag=n1")
    campaign.run("--config", "tag=n2")
    assert "tag n2" in (campaign / "results/report.html").read_text()
    back = campaign.run(f"results/{STUDY}/best.csv", "--config", "tag=n1")
    assert back.jobs == {"merge_runs": 1}
    samples = campaign.table(f"{STUDY}/samples.parquet")
    record = min(
        (json.loads((run / "run.json").read_text()) for run in stored_runs(campaign)), key=itemgetter("started")
    )
    assert samples[["tag", "taken_at", "host"]].drop_duplicates().values.tolist() == [
        ["n1", record["started"], socket.gethostname()]
    ]
