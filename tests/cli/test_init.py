import pytest
import yaml

from opsweep.cli import main
from tests.support.campaign import Campaign
from tests.support.sweeps import launches, prof, write, write_capture, write_run, write_tiling

TFLITE_LOG = "STARTING!\nInference timings in us: Init: 1, First inference: 9, Warmup (avg): 8, Inference (avg): 7\n"


@pytest.fixture
def survey(tmp_path):
    def studies(*sources):
        """Each study that `init --from` writes, as its kind and the runs that its config finds."""
        assert main(["init", str(tmp_path / "new"), "--from", *map(str, sources)]) == 0
        campaign = Campaign(tmp_path / "new")
        written = yaml.safe_load((campaign / "config/config.yaml").read_text())["studies"]
        return {
            name: (study["kind"], [run.name for run in campaign.plan(name).runs]) for name, study in written.items()
        }

    return studies


def test_each_kind_of_output_gets_its_study(tmp_path, survey):
    data = tmp_path / "my [data]"
    for batch in ("line0", "line10"):
        for device in (0, 1):
            write_capture(data / "catccos/output/msprof" / batch, device, launches([10]))
    write_tiling(data / "catccos/output/tiling", (256, 0, 1))
    write_run(data / "own/r1", [10], [10])
    for step in ("step1", "step2"):
        for device in (0, 1):
            write_capture(data / "training" / step, device, launches([10]))
    for started in ("20260101120000", "20260101130000"):
        write_capture(data / "alone", 0, launches([10]), started=started)
    write(data / "phone/a.log", TFLITE_LOG)
    write(data / "phone/notes.txt", "not a profile")
    assert survey(data) == {
        "catccos": ("sweep", ["line0", "line10"]),
        "own": ("sweep", ["r1"]),
        "training": ("capture", ["step1", "step2"]),
        "alone": ("capture", [f"PROF_000001_202601011{hour}0000123_00000000ABCDEFGH" for hour in (2, 3)]),
        "phone": ("tflite", ["a.log"]),
    }


def test_rank_folders_are_one_run_and_damaged_batches_still_count(tmp_path, survey):
    batches = tmp_path / "output/msprof"
    for rank in (0, 1):
        write_capture(batches / f"b0/rank{rank}", rank, launches([10]))
    (prof(batches / "b1", 0) / "host").mkdir(parents=True)
    write(prof(batches / "b2", 0) / "mindstudio_profiler_output/op_summary_slice_1_20260101120100.csv", "")
    write_tiling(tmp_path / "output/tiling", (256, 0, 1))
    assert list(survey(tmp_path / "output").values()) == [("sweep", ["b0", "b1", "b2"])]


def test_single_files_and_single_runs_can_be_named(tmp_path, survey):
    table = write_capture(tmp_path, 0, launches([10])).rename(tmp_path / "renamed.csv")
    found = survey(table, write(tmp_path / "logs/b.txt", TFLITE_LOG), write_run(tmp_path / "x/r1", [10]))
    assert sorted(found.values()) == [("capture", ["renamed.csv"]), ("sweep", ["r1"]), ("tflite", ["b.txt"])]


def test_the_real_corpus_is_recognised(reference, survey):
    found = survey(reference / "corpus")
    assert {kind for kind, _ in found.values()} == {"capture", "tflite"}
    assert all(runs for _, runs in found.values())
    assert ("capture", ["level2"]) in found.values()


def test_a_folder_without_profiler_output_is_refused(tmp_path, capsys):
    assert main(["init", str(tmp_path / "new"), "--from", str(write(tmp_path / "a/b.csv", "x,y\n").parent)]) == 1
    assert "holds no msprof or TFLite" in capsys.readouterr().err
    assert not (tmp_path / "new").exists()


def test_an_existing_campaign_is_left_alone(tmp_path, capsys):
    config = write(tmp_path / "config/config.yaml", "mine")
    assert main(["init", str(tmp_path)]) == 1
    assert "already exists" in capsys.readouterr().err
    assert config.read_text() == "mine"


def test_a_missing_profile_is_refused_and_not_ignored(capsys):
    assert main(["run", "--workflow-profile", "profiles/slrum"]) == 1
    assert "there is no profile profiles/slrum" in capsys.readouterr().err
