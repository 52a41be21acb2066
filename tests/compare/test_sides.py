import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from opsweep.compare.comparison import compare
from opsweep.evidence.sources import awaited
from opsweep.problems import ConfigError
from opsweep.tables.write import write_parquet
from tests.evidence.simulate import samples

OLD, SLOWER = samples([[99.9, 100, 100.1]]), samples([[119.9, 120, 120.1]])
STUDIES = {
    "v1": {"kind": "sweep", "runs": "v1/*", "label": "Synthetic data"},
    "matmul": {"kind": "sweep", "runs": "v2/*"},
    "net": {"kind": "tflite", "runs": "net/*"},
}


def planned(campaign, **settings):
    study = {"kind": "compare", "baseline": "v1", "candidate": "matmul", **settings}
    return campaign.configure({**STUDIES, "check": study}).plan("check")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"candidate": "matmull"}, 'candidate: should name a study or a samples file; .* Did you mean "matmul"'),
        ({"baseline": "zzz"}, "baseline: .* Studies with samples: v1, matmul, net"),
        ({"baseline": "check"}, 'baseline: should be a .*capture.* or tflite study; "check" is a compare one'),
        ({"candidate": "net"}, 'candidate: should be a sweep study, like "v1"'),
        ({"baseline": "results/matmul/samples.parquet"}, "baseline: .* keep a copy"),
        ({"threshold": 3}, "threshold: should be at most 1"),
        ({"fail_on": ["slow"]}, "fail_on.0: should be one of added, faster"),
    ],
)
def test_a_bad_setting_stops_the_campaign_and_names_its_key(campaign, settings, message):
    with pytest.raises(ConfigError, match=f"^studies.check.{message}"):
        planned(campaign, **settings)


def test_only_studies_are_waited_for(campaign):
    assert awaited(planned(campaign, baseline="kept/{x}.parquet")) == ["results/matmul/samples.parquet"]


def test_a_saved_file_replaced_by_one_of_the_same_size_and_mtime_changes_the_plan(campaign):
    saved = campaign / "kept.parquet"
    saved.write_bytes(b"one")
    before, status = planned(campaign, baseline=saved.name), saved.stat()
    assert planned(campaign, baseline=saved.name) == before
    saved.write_bytes(b"two")
    os.utime(saved, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert planned(campaign, baseline=saved.name) != before


@pytest.mark.parametrize(
    ("save", "message"),
    [
        (lambda path: None, "does not exist"),
        (Path.mkdir, "is not a file"),
        (Path.touch, "is not a Parquet file"),
        (OLD.to_csv, "is not a Parquet file"),
        (lambda path: path.write_bytes(OLD.to_parquet()[:-20]), "or is damaged"),
        (OLD.drop(columns="time_us").to_parquet, "it has item, level, run"),
        (OLD.assign(time_us="fast").to_parquet, 'should have numbers in "time_us"'),
        (OLD.assign(time_us=[1, -2, 3]).to_parquet, 'impossible time, -2, for "item0" in run "r1"'),
        (OLD.assign(time_us=np.inf).to_parquet, "impossible time, inf"),
        (OLD.assign(level="layer").to_parquet, '"layer" under "level"'),
        (OLD.assign(item=["a", None, "a"]).to_parquet, 'rows without "item"'),
        (OLD.assign(time_us=np.nan).to_parquet, "no usable runs"),
        (lambda path: write_parquet(pd.DataFrame(columns=OLD.columns), path), "no usable runs"),
    ],
)
def test_an_unusable_side_is_named_with_its_fault_and_fails_any_check(compared, save, message):
    save(Path("old.parquet"))
    comparison = compared(None, SLOWER, fail_on=["slower"])
    ledger = comparison.ledger
    (problem,) = ledger.problems
    assert (problem.severity, problem.run, problem.file) == ("excluded", "baseline", "old.parquet")
    assert message in problem.message
    assert message in comparison.text()
    assert (comparison.found.gate.status, ledger.failures[0][:27]) == (125, "The baseline cannot be used")


def test_an_unusable_side_fails_nothing_without_fail_on(compared):
    comparison = compared(None, None)
    assert comparison.ledger.failures == ()
    assert comparison.section.headline.startswith("The baseline cannot be used")


def test_other_column_types_and_further_columns_are_accepted(compared):
    old = OLD.assign(run=[1, 2, 3], time_us=[99, 100, 101], host="a").astype({"item": "category"})
    assert compared(old, SLOWER).found.table["verdict"].tolist() == ["slower"]


@pytest.mark.parametrize(
    ("new", "fail_on", "status", "reason"),
    [
        (SLOWER, ["slower"], 1, "`item0` is slower"),
        (SLOWER, ["faster", "inconclusive"], 0, "`item0` is slower"),
        (SLOWER, [], 0, "`item0` is slower"),
        (SLOWER.head(1), ["slower"], 125, "`item0` may be slower"),
        (SLOWER.head(1), ["slower", "inconclusive"], 1, "`item0` may be slower"),
        (pd.concat([OLD, samples([[5, 5]], prefix="new")]), ["added"], 1, "`new0` is new"),
        (SLOWER.assign(item="other"), ["removed"], 1, "`item0` is gone"),
    ],
)
def test_fail_on_names_the_totals_that_have_its_verdicts(compared, new, fail_on, status, reason):
    comparison = compared(OLD, new, fail_on=fail_on)
    assert (comparison.found.gate.status, bool(comparison.ledger.failures)) == (status, bool(status))
    assert comparison.found.gate.reasons[0].startswith(reason)


def test_a_slower_part_fails_nothing(compared):
    comparison = compared(*(pd.concat([OLD, side.assign(level="part")]) for side in (OLD, SLOWER)), fail_on=["slower"])
    assert comparison.found.table["verdict"].tolist() == ["same", "slower"]
    assert comparison.found.gate.outcome == "pass"


@pytest.mark.parametrize(("new", "words"), [(SLOWER.head(1), "Take at least 3 runs"), (OLD, "very same measurements")])
def test_a_comparison_that_cannot_find_a_slowdown_warns_of_that(compared, new, words):
    (warning,) = compared(OLD, new).ledger.problems
    assert words in warning.message


def test_labels_of_a_study_and_of_a_saved_file_reach_the_report_and_the_markdown(campaign, monkeypatch):
    monkeypatch.chdir(campaign.folder)
    write_parquet(OLD, "results/v1/samples.parquet", label="Synthetic data; stand-in")
    pq.write_table(pa.table(SLOWER).replace_schema_metadata({"label": "CPU example"}), "kept.parquet")
    comparison = compare(planned(campaign, candidate="kept.parquet"))
    assert comparison.label == "Synthetic data; stand-in; CPU example"
    assert {one.origin.label for one in comparison.ledger.outcomes} == {"Synthetic data; stand-in", "CPU example"}
    assert "Label: `Synthetic data; stand-in; CPU example`" in comparison.text()


def test_runs_that_are_not_of_the_present_build_do_not_pass(compared, campaign):
    compared(OLD, OLD, fail_on=["slower"])
    gate = compare(replace(campaign.plan("check"), stale=("Its tag is of another build.",))).found.gate
    assert (gate.outcome, gate.reasons) == ("undecided", ("Its tag is of another build.",))
