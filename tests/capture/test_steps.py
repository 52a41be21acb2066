import pytest

from opsweep.problems import ConfigError, InputError
from opsweep.workflow import direct
from tests.capture.chain import merge, messages, rows, timed
from tests.msprof.files import launch, op_table, write


def training(path, steps=range(1, 6), device=0):
    """Step n has two ops of n and 10 µs with 20 µs between them, and starts 1,000 µs after the one before."""
    launches = []
    for step in steps:
        own = {"Step Id": step}
        launches += [
            launch("a", 1000 * step, step, device, counters=own),
            launch("b", 1001 * step + 20, 10, device, counters=own),
        ]
    return op_table(path / "kernel_details.csv", launches)


@pytest.mark.parametrize(
    ("steps", "busy_us", "idle_us"),
    [(3, 13, 20), ("2-3", 25, 40 + 968), ([1, 5], 26, 40), (["1 - 2", 4], 37, 60 + 969)],
)
def test_only_the_chosen_steps_count_and_those_between_are_not_idle_time(tmp_path, steps, busy_us, idle_us):
    assert rows(timed(training(tmp_path), steps=steps).devices, "busy_us", "idle_us") == [(busy_us, idle_us)]


def test_each_step_has_its_times(tmp_path):
    times = timed(training(tmp_path, [7, 8])).step_times
    assert rows(times, "step", "launches", "compute_us", "idle_us", "span_us") == [
        (7, 2, 17, 20, 37),
        (8, 2, 18, 20, 38),
    ]


def test_a_run_without_the_steps_is_refused_with_those_that_it_has(tmp_path):
    with pytest.raises(InputError, match="holds steps 1 to 5"):
        timed(training(tmp_path), steps=9)
    with pytest.raises(InputError, match="has no step numbers"):
        timed(op_table(tmp_path / "r.csv", [launch("a", 0, 1)]), steps=9)


def test_a_rank_without_the_steps_is_named(tmp_path):
    training(tmp_path / "rank0"), training(tmp_path / "rank1", [1], device=1)
    assert messages(timed(tmp_path, steps=2)) == ['has none of the "steps", so it is left out: it holds step 1.']


@pytest.mark.parametrize("steps", ["last", "9-2", [], -1, [1.5]])
def test_steps_that_mean_nothing_stop_the_plan(campaign, steps):
    with pytest.raises(ConfigError, match="steps"):
        campaign.configure({"s": {"kind": "capture", "runs": "x", "steps": steps}}).plan("s")


def test_a_run_is_analysed_again_when_steps_or_peaks_change(campaign):
    training(campaign / "kept")
    keys = {
        campaign.configure({"s": {"kind": "capture", "runs": "kept", **more}}).plan("s").runs[0].key
        for more in ({}, {"steps": 1}, {"steps": 2}, {"peaks": {"tflops": 300}})
    }
    assert len(keys) == 4


def test_a_comparison_gets_the_samples_of_the_chosen_steps_as_the_merge_does(campaign, monkeypatch):
    training(campaign / "kept")
    planned = campaign.configure({"s": {"kind": "capture", "runs": "kept", "steps": "2-3"}}).plan("s")
    monkeypatch.chdir(campaign.folder)
    for samples in (direct.sampled(planned.study)[0].table.to_pandas(), merge(campaign / "kept", steps="2-3").samples):
        assert rows(samples, "item", "time_us")[:2] == [("step time", 32.5 + 968), ("busy time", 12.5)]


def test_a_device_does_not_take_the_time_before_the_first_kernel_from_another(tmp_path):
    own = {"Step Id": 7}
    op_table(tmp_path / "kernel_details.csv", [launch("a", 900, 17, device, counters=own) for device in (0, 1)])
    write(tmp_path / "step_trace_time.csv", "Device_id,Step,Computing,Preparing\n0,7,17,500\n1,7,17,0\n")
    assert rows(timed(tmp_path).devices, "device", "idle_us") == [("0", 500), ("1", 0)]


def test_without_a_trace_the_profilers_totals_give_the_time_before_the_first_kernel(tmp_path):
    training(tmp_path, [7, 8])
    write(tmp_path / "step_trace_time.csv", "Step,Computing,Preparing\n7,17,500.25\n8,18,2000\n")
    whole, last = timed(tmp_path), timed(tmp_path, steps=8)
    assert rows(whole.step_times, "preparing_us", "step_us") == [(500.25, 537.25), (963, 1001)]
    assert rows(whole.idle_causes, "cause", "idle_us") == [("unknown", 500.25 + 20 + 963 + 20)]
    assert rows(last.devices, "idle_us", "span_us") == [(963 + 20, 1001)]  # the device was busy when step 8 began
