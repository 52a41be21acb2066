"""One section of the config for several kernels, data types and rank counts."""

import re

import pytest

from opsweep.config import matrix as matrices
from opsweep.problems import ConfigError

MATRIX = {"kernel": ["mmar", "agmm"], "dtype": {"fp16": 1, "bf16": 27}, "devices": [[0, 1], [4, 5, 6, 7]]}
COMMAND = ["./sweep", "{kernel}", "--type={dtype}", "{ranks}", "{devices}", "{{kernel}}", "${kernel}"]


def expand_matrices(sections):
    return matrices.expand_matrices(sections, {name: own.get("matrix") for name, own in sections.items()}, {})


def study(matrix=MATRIX, **more):
    return {"kind": "sweep", "matrix": matrix, "profile": {"command": COMMAND}, **more}


def test_each_combination_is_a_study_with_its_own_command_and_devices():
    studies = expand_matrices({"coc": study(label="{kernel} on the bench"), "plain": {"runs": "{kernel}/*"}})
    assert list(studies)[:3] == ["coc-mmar-fp16-2ranks", "coc-mmar-fp16-4ranks", "coc-mmar-bf16-2ranks"]
    assert len(studies) == 9
    assert studies["plain"] == {"runs": "{kernel}/*"}
    assert studies["coc-agmm-bf16-4ranks"] == {
        "kind": "sweep",
        "label": "agmm on the bench",
        "profile": {"command": ["./sweep", "agmm", "--type=27", *COMMAND[3:]], "devices": [4, 5, 6, 7]},
    }


def test_a_study_that_is_named_is_taken_at_the_same_combination():
    shipped = {"kind": "sweep", "matrix": {"kernel": ["agmm", "mmar"]}, "runs": "old/{kernel}/*"}
    studies = expand_matrices({"coc": study(select={"against": "shipped"}), "shipped": shipped})
    assert studies["coc-mmar-bf16-2ranks"]["select"] == {"against": "shipped-mmar"}
    assert studies["shipped-mmar"]["runs"] == "old/mmar/*"


def test_imported_runs_must_differ_by_every_axis_that_is_measured():
    studies = expand_matrices({"coc": study(runs="old/{kernel}-{dtype}/{ranks}/*", label="{ranks} ranks")})
    assert [studies["coc-agmm-bf16-4ranks"][key] for key in ("runs", "label")] == ["old/agmm-27/4/*", "4 ranks"]
    with pytest.raises(ConfigError, match=re.escape("runs: needs {ranks}, or the same runs would be pooled")):
        expand_matrices({"coc": study(runs="old/{kernel}-{dtype}/*")})


def test_each_combination_is_stored_apart_and_a_new_value_renames_no_run(campaign):
    def folders(matrix):
        campaign.configure({"coc": study(matrix, profile={"command": COMMAND[:5], "repeats": 1})})
        names = expand_matrices({"coc": study(matrix)})
        return {name: [run.path for run in campaign.plan(name).runs] for name in names}

    before = folders(MATRIX | {"kernel": ["mmar"]})
    assert len({path for paths in before.values() for path in paths}) == 4
    assert before.items() < folders(MATRIX).items()


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [
        (["mmar"], "should map names to lists"),
        ({"kernel": "mmar"}, "matrix.kernel: should list values"),
        ({"kernal": ["mmar"]}, "no setting has {kernal}"),
        ({"ranks": [2, 4]}, "For rank counts, write"),
        ({"devices": [0, 1]}, "should be a list of devices"),
        ({"devices": [[0, 1], [2, 3]]}, "would give their studies one name"),
        ({"kernel": ["a-b", "a"], "dtype": ["c", "b-c"]}, '"coc-a-b-c", whose name is taken'),
        ({"kernel": list(range(1000)), "dtype": list(range(1000))}, "makes 1,000,000 studies; the limit is 200"),
    ],
)
def test_a_matrix_that_cannot_be_meant_is_refused_with_its_cause(matrix, cause):
    with pytest.raises(ConfigError, match=re.escape(cause)):
        expand_matrices({"coc": study(matrix)})
