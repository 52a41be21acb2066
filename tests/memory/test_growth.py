import numpy as np
import pytest

from opsweep.memory.summarise import steady_growth_kb

TIME = np.arange(600.0)
SAWTOOTH = 5000 * (TIME % 20)
HELD = 1e6


@pytest.mark.parametrize(
    "other", [0, SAWTOOTH, np.minimum(TIME, 50) * 1e5], ids=["alone", "under steps", "after loading"]
)
def test_a_leak_is_measured_from_the_second_window_to_the_last(other):
    assert steady_growth_kb(HELD + 1000 * TIME + other) == 1000 * (500 - 100)


@pytest.mark.parametrize(
    "sizes",
    [0 * TIME, SAWTOOTH, np.minimum(TIME, 250) * 1e4, (TIME > 300) * 1e6, -100 * TIME, TIME, 1e6 * TIME[:5]],
    ids=["flat", "steps", "slow loading", "one jump", "falling", "negligible", "too short"],
)
def test_other_patterns_are_not_growth(sizes):
    assert steady_growth_kb(HELD + sizes) == 0
