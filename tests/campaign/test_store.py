"""Runs that a released version stored must open, and be recognised as measured, in every later one."""

import shutil
from pathlib import Path

import pytest

from opsweep.problems import InputError
from opsweep.runs.store import read_record
from opsweep.sweep.locate import Locator
from opsweep.sweep.protocol import Protocol
from opsweep.sweep.run.average import average_run
from opsweep.tflite.logs.parse import read_run
from tests.support.campaign import CHECKOUT

FORMAT_1 = Path(__file__).parent / "format_1"


@pytest.fixture
def stored(campaign):
    shutil.copytree(FORMAT_1, campaign.folder, dirs_exist_ok=True)
    [run] = (campaign / "runs/stored").iterdir()
    return run


def test_a_format_1_run_is_the_one_that_its_config_asks_for_and_opens_whole(campaign, stored):
    assert [run.name for run in campaign.plan("stored").runs] == [stored.name]
    located = Locator().locate(str(stored))
    assert (located.outcome.origin.host, located.outcome.origin.label) == ("npu-host", "Synthetic test data")
    assert average_run(located, Protocol(warmup=1, cycles=2)).result["Time(us)"].tolist() == [11, 21]


def test_a_format_1_tflite_run_is_the_one_that_its_config_asks_for_and_opens_whole(campaign, stored):
    shutil.copytree(CHECKOUT / "examples/models", campaign / "examples/models")
    [run] = campaign.plan("tiny_cnn").runs
    [profile] = read_run((str(campaign / run.path),))
    assert profile.inference_time_us == pytest.approx(151.374)
    assert len(profile.tables[0].ops) == 20


@pytest.mark.parametrize(
    ("old", "new", "cause"), [('"format_version": 1', '"format_version": 2', "Upgrade"), ("}", "", "damaged")]
)
def test_a_record_that_cannot_be_read_says_why(stored, old, new, cause):
    (stored / "run.json").write_text((stored / "run.json").read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        read_record(str(stored))
