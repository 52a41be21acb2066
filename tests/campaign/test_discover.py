import pytest

from opsweep.problems import ConfigError
from opsweep.runs import files
from opsweep.sweep.locate import Locator
from tests.support.sweeps import launches, write, write_capture, write_run, write_tiling


def runs(campaign, patterns="runs/*"):
    return campaign.configure({"s": {"kind": "sweep", "runs": patterns}}).plan("s").runs


def test_runs_come_in_natural_order_with_more_of_their_path_where_names_clash(campaign):
    for path in ("a/r10", "a/r2", "b/r2"):
        write_run(campaign / "runs" / path, [10])
    assert [run.name for run in runs(campaign, "runs/*/*")] == ["a/r2", "r10", "b/r2"]


def test_a_run_counts_once_however_it_is_reached(campaign):
    (campaign / "runs/latest").parent.mkdir()
    (campaign / "runs/latest").symlink_to(write_run(campaign / "runs/a", [10]))
    assert [run.name for run in runs(campaign, ["runs/*", "runs/a/"])] == ["a"]


def test_a_key_follows_only_the_files_that_are_read(campaign):
    run = campaign / "output/msprof/batch0"
    write_capture(run, 0, launches([10]))
    tiling = write_tiling(campaign / "output/tiling", (256, 0, 1))
    [before] = runs(campaign, "output/msprof/*")
    write(run / "result.csv", "written by opsweep average")
    write_tiling(campaign / "output/tiling", (512, 0, 1), stamp="20260101130000")
    assert runs(campaign, "output/msprof/*") == (before,)
    write(tiling, tiling.read_text().replace("256", "128"))
    assert runs(campaign, "output/msprof/*") != (before,)


def test_a_folder_that_links_to_itself_is_walked_once(tmp_path):
    (write_run(tmp_path, [10]) / "again").symlink_to(tmp_path)
    assert len(Locator().locate(str(tmp_path)).captures) == 1


def test_too_many_runs_are_refused_before_any_is_looked_at(campaign):
    (campaign / "runs").mkdir()
    for number in range(files.MAX_MATCHES + 1):
        (campaign / f"runs/{number}").touch()
    with pytest.raises(ConfigError, match=r"studies\.s\.runs: matches more than the limit of 20,000"):
        runs(campaign)
