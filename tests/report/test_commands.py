"""`--json` leaves standard output to one object, however the command ends."""

import json
import sys

from opsweep.cli import main
from tests.support.sweeps import write_run


def test_init(tmp_path, capsys):
    write_run(tmp_path / "runs/a", [10, 20])
    command = ["init", str(tmp_path / "new"), "--from", str(tmp_path / "runs"), "--json"]
    assert main(command) == 0
    [study] = json.loads(capsys.readouterr().out)["studies"]
    assert study["facts"]["config"] == str(tmp_path / "new/config/config.yaml")
    assert [(found["kind"], found["runs"]) for found in study["facts"]["studies"]] == [("sweep", 1)]
    assert main(command) != 0
    assert "already exists" in json.loads(capsys.readouterr().out)["errors"][0]


def test_run(campaign):
    def answered(study):
        campaign.configure({"s": {"kind": "sweep", "runs": "runs/*"} | study})
        status, printed = campaign.standard_output([sys.executable, "-m", "opsweep", "run", "--json"])
        assert status
        return json.loads(printed)

    write_run(campaign / "runs/a", [10, 20])
    assert "warmups" in answered({"warmups": 3})["errors"][0]
    document = answered({"warmup": 1000})
    assert (document["report"], document["errors"]) == ("results/report.html", [])
    assert document["failures"] == ["s: every run was left out."]
    [study] = document["studies"]
    assert (study["name"], study["kind"], study["outcome"], study["problems"][0]["run"]) == ("s", "sweep", "fail", "a")
