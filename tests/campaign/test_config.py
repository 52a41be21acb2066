import datetime
import re
import subprocess
import sys
from types import SimpleNamespace

import pytest

from opsweep.config.source import as_typed, check_yaml
from opsweep.history.config import HistorySettings
from opsweep.problems import ConfigError
from opsweep.sweep.config import SweepSettings
from opsweep.sweep.search.planning import grid_rows
from opsweep.workflow.kind import kinds
from opsweep.workflow.plan import read_studies
from opsweep.workflow.resources import check_cluster_names

SWEEP = {"kind": "sweep", "runs": "runs/*"}


def profiled(**profile):
    return {"kind": "sweep", "profile": {"command": ["./sweep"], **profile}}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({}, "config/config.yaml is missing"),
        ({"study": {}}, 'study: unknown key. Did you mean "studies"?'),
        ({"studies": {}}, "studies: should hold from 1 to 200"),
        ({"studies": {"s": SWEEP}, "strict": "yes"}, 'strict: should be true or false; found "yes"'),
        ({"studies": {"s": None}}, "studies.s: should be a mapping; found nothing"),
        ({"studies": {"s": {"kind": "swep"}}}, "studies.s.kind: should be one of .*sweep"),
        ({"studies": {"../s": SWEEP}}, "no slashes"),
        ({"studies": {"{s}": SWEEP}}, "no braces"),
    ],
)
def test_a_bad_campaign_is_refused_with_its_key(config, message):
    with pytest.raises(ConfigError, match=message):
        read_studies(config)


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ({"kind": "sweep"}, 'studies.s: needs "runs" .* or "profile"'),
        (SWEEP | {"cycles": 0}, "studies.s.cycles: should be at least 1; found 0"),
        (SWEEP | {"rank_by": "fastest"}, "studies.s.rank_by: should be one of mean, slowest"),
        (SWEEP | {"kernel": "("}, "studies.s.kernel: should be a regular expression"),
        (profiled(command="./sweep 1"), "studies.s.profile.command: should be a list"),
        (profiled(repeat=2), 'studies.s.profile.repeat: unknown key. Did you mean "repeats"?'),
        (profiled(tag=9.1), "tag: should be text. Put quotes"),
        (profiled(repeats=10**9), "studies.s.profile.repeats: should be at most 1,000"),
        (profiled(devices=[0, 0]), "different devices"),
        (profiled(command=["./sweep", "{rnak}"]), r"command: \{rnak\} is not one of"),
        (profiled(command=["./sweep", "{start}"]), r"command: \{start\} is not one of"),
        (profiled(inputs=["lib/*.so"]), 'inputs: "lib/\\*.so" matches no file'),
        (profiled(env={"WARM_UP_TIMES": 12}), 'set "warmup" and "cycles" instead'),
        (profiled(batches={"file": "none.csv", "rows": 1}), "batches.file: cannot read none.csv"),
        (profiled(batches={"file": "many.csv", "rows": 1}, repeats=1000), "30,000 runs; the limit is 20,000"),
        (profiled() | {"ranks": 2}, "ranks: should equal the number of profile.devices"),
    ],
)
def test_a_bad_study_is_refused_with_its_key(campaign, study, message):
    (campaign / "many.csv").write_text("M\n" + "64\n" * 30)
    with pytest.raises(ConfigError, match=message):
        campaign.configure({"s": study}).plan("s")


def test_the_campaigns_tag_overrides_a_studys():
    assert (
        read_studies({"tag": "night", "studies": {"s": profiled(tag="day")}})["s"].typed(SweepSettings).profile.tag
        == "night"
    )


def test_what_goes_to_a_program_stays_as_it_was_typed(campaign):
    (campaign / "config/config.yaml").write_text(
        "studies:\n  s:\n    kind: sweep\n    cycles: 010\n    profile:\n"
        "      command: [./sweep, '{tilings}', 0x10, 1:30, 16]\n      env: {FAST: off}\n"
        "      search: {space: {params: {a: [NO, on, 010, 1.10, 1_0, null, 16, true], 'b,c': [[+1, 2e3]]}}}\n"
    )
    settings = campaign.plan("s").study.typed(SweepSettings)
    [(_, single), (_, pairs)] = grid_rows(settings.search.space)
    assert [value for [value] in single] == ["NO", "on", "010", "1.10", "1_0", "null", "16", "true"]
    assert pairs == [["+1", "2e3"]]
    assert (settings.profile.command[2:], settings.profile.env) == (("0x10", "1:30", 16), {"FAST": "off"})


@pytest.mark.parametrize("axis", ["[1.10, 010]", "{1.10: 1.10, 8: 010}"])
def test_so_does_a_value_of_a_matrix_and_its_study_keeps_its_name(campaign, axis):
    (campaign / "config/config.yaml").write_text(
        f"studies:\n  s:\n    kind: sweep\n    matrix: {{v: {axis}, fast: [true], land: [NO]}}\n"
        "    runs: 'old/{v}/*'\n"
        "    profile: {command: [./sweep, '{v}', '--fast={fast}'], env: {LAND: '{land}'}, timeout: '{v}'}\n"
    )
    for name, typed, number in (("s-1.1-True-False", "1.10", 1.1), ("s-8-True-False", "010", 8)):
        settings = campaign.plan(name).study.typed(SweepSettings)
        assert (settings.runs, settings.profile.command) == (f"old/{typed}/*", ("./sweep", typed, "--fast=true"))
        assert (settings.profile.env, settings.profile.timeout) == ({"LAND": "NO"}, number)


@pytest.mark.parametrize("tag", ["0123456", "9.10", "12:30", "NO", "2026-03-01T10:00:00", "7"])
def test_so_does_a_tag_wherever_it_stands(campaign, tag):
    studies = (
        f"studies:\n  s: {{kind: sweep, profile: {{command: [./sweep], tag: {tag}}}}}\n"
        f"  h: {{kind: history, of: s, start: {tag}, accept: {{step: {tag}}}}}\n"
    )
    (campaign / "config/config.yaml").write_text(studies)
    history = campaign.plan("h").study.typed(HistorySettings)
    assert (campaign.plan("s").tag, str(history.start), str(history.accept["step"])) == (tag, tag, tag)
    (campaign / "config/config.yaml").write_text(f"tag: {tag}\n{studies.replace(f', tag: {tag}', '')}")
    assert campaign.plan("s").tag == tag


def test_a_whole_number_may_be_written_with_a_point(campaign):
    assert len(campaign.configure({"s": profiled(repeats=3.0)}).plan("s").runs) == 3


def test_values_from_the_command_line_are_taken_as_typed():
    assert as_typed({"tag": 9.1, "strict": "true"}, ["tag=9.10", "strict=true"]) == {"tag": "9.10", "strict": True}


def test_a_date_serves_as_a_tag():
    study = read_studies({"studies": {"s": profiled(tag=datetime.date(2026, 1, 2))}})["s"]
    assert study.typed(SweepSettings).profile.tag == "2026-01-02"


@pytest.mark.parametrize(
    ("text", "message"),
    [("studies:\n  a: {}\n  a: {}\n", 'line 3: "a" is given twice'), ("a: 1\nruns: */msprof\n", "line 2")],
)
def test_a_slip_in_the_yaml_gets_its_line(tmp_path, text, message):
    (tmp_path / "config.yaml").write_text(text)
    with pytest.raises(SystemExit, match=message):
        check_yaml(str(tmp_path / "config.yaml"))


def test_the_environment_gives_the_counts_that_the_config_leaves_open(campaign, monkeypatch):
    monkeypatch.setenv("WARM_UP_TIMES", "4")
    monkeypatch.setenv("PERF_TEST_CYCLE_TIMES", "9")
    settings = campaign.configure({"s": SWEEP | {"cycles": 2}}).plan("s").study.typed(SweepSettings)
    assert (settings.warmup, settings.cycles) == (4, 2)


@pytest.mark.parametrize("name", ["it's $5", "`a` b's", "a,b"])
def test_a_study_name_that_a_cluster_job_would_garble_is_refused(name):
    with pytest.raises(SystemExit, match=re.escape(f"cannot pass {name} to")):
        check_cluster_names(SimpleNamespace(studies=["$5 {fine}", "it's fine", name]))


def test_planning_and_help_import_nothing_heavy():
    modules = ["workflow.plan", "workflow.resources", *(f"{kind}.kind" for kind in kinds())]
    modules += [f"cli.{command}" for command in ("init", "run", "average", "predict")]
    code = "".join(f"import opsweep.{module};" for module in modules) + "import sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"pandas", "numpy", "matplotlib", "pyarrow", "snakemake"} & set(loaded)
