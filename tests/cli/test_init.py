import pytest
import yaml

from opsweep.cli import main
from tests.msprof.databases import op_database
from tests.msprof.files import EXPORTED, OTHER_PROF, PROF, launch, op_table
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


def test_runs_that_say_what_they_are_label_their_study(tmp_path, survey):
    for run, text in (("made_up/r1", "\ufeffSynthetic\r\n data\r\n"), ("made_up/r2", ""), ("real/r1", None)):
        write_capture(tmp_path / "data" / run, 0, launches([10]))
        if text is not None:
            write(tmp_path / "data" / run / "label.txt", text)
    write_capture(tmp_path / "data/real/r2", 0, launches([10]))
    survey(tmp_path / "data")
    written = yaml.safe_load((tmp_path / "new/config/config.yaml").read_text())["studies"]
    assert {name: study.get("label") for name, study in written.items()} == {"made_up": "Synthetic data", "real": None}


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


def program(op, device=0, after_s=0, duration_us=10, shapes="8,8"):
    return [launch(op, after_s * 1e6 + 100 * n, duration_us, device, shapes=shapes) for n in range(3)]


@pytest.mark.parametrize(
    ("second", "studies"),
    [
        ({"op": "_Z4gemmILj256EEvPh", "duration_us": 12}, {"shop": 2}),
        ({"op": "Softmax"}, {"shop_gemm": 1, "shop_Softmax": 1}),
        ({"op": "_Z4gemmILj256EEvPh", "shapes": "512,512"}, {"shop_gemm": 1, "shop_gemm_2": 1}),
    ],
)
def test_only_captures_of_one_program_are_pooled(tmp_path, survey, second, studies):
    op_table(tmp_path / "shop" / PROF / EXPORTED / "op_summary.csv", program("_Z4gemmILj256EEvPh"))
    op_database(tmp_path / "shop" / OTHER_PROF / "msprof_20250615130005.db", program(after_s=3600, **second))
    assert {name: len(runs) for name, (_, runs) in survey(tmp_path / "shop").items()} == studies


def test_without_shapes_the_times_tell_two_sizes_apart(tmp_path, survey):
    for number, us in enumerate((10, 11, 80)):
        op_table(tmp_path / f"a/r{number}/op_summary.csv", program("add", 0, 3600 * number, us, shapes=None))
    assert [runs for _, runs in survey(tmp_path / "a").values()] == [["r0", "r1"], ["r2"]]


def test_a_capture_and_its_own_kernel_details_are_one_run(tmp_path, survey):
    op_table(tmp_path / "a" / PROF / EXPORTED / "op_summary.csv", program("mm"))
    op_table(tmp_path / "a/kernel_details.csv", program("mm"))
    assert list(survey(tmp_path / "a").values()) == [("capture", [PROF])]


@pytest.mark.parametrize("by_shell", [False, True])
def test_a_jobs_ranks_are_one_run_even_if_some_lack_a_table(tmp_path, survey, by_shell):
    ranks = [tmp_path / f"job/node_{40 + rank}_2025061512000{rank}123_ascend_pt" for rank in range(4)]
    for rank, folder in enumerate(ranks):
        write(folder / f"profiler_info_{rank}.json", "{}")
    op_table(ranks[0] / "ASCEND_PROFILER_OUTPUT/kernel_details.csv", program("first_stage", 0))
    op_database(ranks[1] / "ASCEND_PROFILER_OUTPUT/ascend_pytorch_profiler_1.db", program("last_stage", 1))
    write(ranks[2] / "ASCEND_PROFILER_OUTPUT/kernel_details.csv", "")
    assert list(survey(*(ranks if by_shell else [tmp_path / "job"])).values()) == [("capture", ["job"])]


def test_ranks_that_meet_only_in_fused_ops_are_one_run(tmp_path, survey):
    for device, (folder, op) in enumerate((("attention", "PagedAttention"), ("experts", "GroupedMatmul"))):
        fused = launch("MoeDistributeDispatchV2", 900, 50, device, "MIX_AIV")
        op_table(tmp_path / "job" / folder / "op_summary.csv", [*program(op, device), fused])
    assert list(survey(tmp_path / "job").values()) == [("capture", ["job"])]


def test_repeats_of_a_job_are_runs_of_one_study(tmp_path, survey):
    for number in (1, 2):
        for rank in (0, 1):
            op_table(tmp_path / f"a/try{number}/rank{rank}/op_summary.csv", program("mm", rank, 3600 * number))
    assert survey(tmp_path / "a") == {"a": ("capture", ["try1", "try2"])}


def test_a_packed_capture_is_named_and_not_passed_over(tmp_path, survey, capsys):
    write(tmp_path / "a" / f"{OTHER_PROF}.zip", "PK")
    assert main(["init", str(tmp_path / "new"), "--from", str(tmp_path / "a")]) == 1
    assert "is packed. Unpack it." in capsys.readouterr().err
    op_table(tmp_path / "a" / PROF / EXPORTED / "op_summary.csv", program("mm"))
    assert list(survey(tmp_path / "a").values()) == [("capture", [PROF])]
    assert "is packed. Unpack it." in capsys.readouterr().err


def test_the_real_corpus_is_recognised(reference, survey):
    found = survey(reference / "corpus")
    assert {"capture", "tflite"} <= {kind for kind, _ in found.values()}
    # No program in it was captured twice. Four captures are of two ranks, and one table repeats its PROF folder.
    captures = [runs for kind, runs in found.values() if kind == "capture"]
    assert [len(runs) for runs in captures] == [1] * 18
    assert (captures.count(["level1"]), captures.count(["level2"])) == (2, 2)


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
