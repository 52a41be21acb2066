"""Tell memory that keeps growing from memory that ramps up once, or comes and goes."""

import numpy as np
from numpy.typing import NDArray

MIN_SAMPLES = 10
WINDOWS = 6
SLOWEST_STEP = 0.25
NOTABLE_SHARE, NOTABLE_KB = 0.01, 32 * 1024


def steady_growth_kb(sizes_kb: NDArray[np.float64]) -> float:
    """How far usage rose, if it rose throughout; otherwise 0. The samples are in order of time.

    A leak lifts the floor under whatever else is allocated and freed, so each window counts by its lowest sample.
    The first window is left out, since programs load their data then.
    """
    if len(sizes_kb) < MIN_SAMPLES:
        return 0.0
    floors = np.array([window.min() for window in np.array_split(sizes_kb, WINDOWS)[1:]])
    steps, growth = np.diff(floors), float(floors[-1] - floors[0])
    notable = growth > min(NOTABLE_SHARE * floors[0], NOTABLE_KB)
    return growth if notable and steps.min() >= SLOWEST_STEP * steps.mean() else 0.0
