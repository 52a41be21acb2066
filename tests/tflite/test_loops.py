"""Loops and branches, in the output of a real benchmark_model and in made-up profiles."""

from pathlib import Path

import pytest

from opsweep.tflite.api import load_run
from opsweep.tflite.layers.attribute import attribute
from opsweep.tflite.profile import Op, Profile, Table
from tests.tflite.model_builder import with_a_branch
from tests.tflite.pipeline import RNN

REAL = Path(__file__).parent / "cases/benchmark-model-2.14"


def test_loops_whose_outputs_are_unknown_get_their_layers_and_the_time_of_their_own_bodies():
    run = load_run(REAL / "rnn.log", model=RNN)
    assert {op.layer for op in run.ops} == {"lstm", "gru", "dense"}
    # The footers of each loop's condition and body, less their AllocateTensors rows. Its own row has 1,922 or 885 us.
    expected = {"lstm": 185.8 - 12.02 + 666.1 - 21.76, "gru": 14.92 - 4.04 + 393.9 - 15.66}
    assert {op.layer: op.time_us for op in run.ops if op.op_type == "WHILE"} == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("with_model", [True, False])
def test_a_branch_around_a_tiny_addition_takes_next_to_no_time(tmp_path, with_model):
    run = load_run(REAL / "branch.log", model=with_a_branch(tmp_path / "branch.tflite") if with_model else None)
    assert run.ops[-1].op_type == "IF" and run.ops[-1].time_us == pytest.approx(4.04 * 0.11386, rel=0.01)


@pytest.mark.parametrize(
    ("of_body", "latency_us", "expected"),
    [(False, 114, 0), (False, 140, 24), (False, 300, 76), (True, 96, 38), (True, 180, 71.25)],
)
def test_a_caller_gets_no_more_than_the_latency_without_the_profiler_leaves(of_body, latency_us, expected):
    ops = (Op("CONV_2D", "m/conv/Conv2D", 116, 0), Op("IF", "m/cond/If", 76, 1, of_body=of_body))
    profile = Profile(tables=(Table(0, 10, ops),), inference_time_us=latency_us, profiled=False)
    assert [row.time_us for row in attribute(profile, None, None).rows] == pytest.approx([116, expected])


def test_a_loop_whose_body_has_no_table_is_said_to_be_inflated():
    profile = Profile(tables=(Table(0, 10, (Op("WHILE", "m/rnn/while", 3000, 0),)),), profiled=True)
    assert "includes the profiler's own" in attribute(profile, None, None).warnings[0]
