"""How fast the machine ran in each round, which must be known before times of different rounds are compared."""

from collections.abc import Sequence

import numpy as np

from opsweep.sweep.search.space import Floats, Indices, Space

# A leader is about so many deviations ahead of its round, be that by merit or by luck.
LEAD = 2
# Times stay as they were measured unless the pace changed by this share, and by so many deviations of a time.
LEAST_CHANGE, DEVIATIONS = 0.05, 3
MAD_TO_DEVIATION = 1.48


def paces(space: Space, rounds: Sequence[tuple[Indices, Floats]]) -> Floats:
    """For each round and shape, the log of how many times as long a launch took as in the last round.

    A round is its candidates and their times. Those that were timed again later tell its pace. A shape without any
    goes with the others, and a round without any with the next.
    """
    found = np.zeros((len(rounds) + 1, len(space.sizes)))
    sums, visits = np.zeros((2, len(space)))
    scatter: list[float] = []
    for place, (timed, time_us) in reversed(list(enumerate(rounds))):
        found[place], logs = found[place + 1], np.log(time_us)
        if (again := visits[timed] > 0).any():
            links = timed[again]
            gaps = logs[again] - found[place, space.shape_of[links]] - sums[links] / visits[links]
            change = _medians(space, links, gaps)
            scatter += [rest for rest in abs(gaps - change[space.shape_of[links]]).tolist() if rest]
            deviation = MAD_TO_DEVIATION * np.median(scatter or 0)  # which a few slow visits do not move

            # They were timed again for their low times. As far as these were luck, the round was not as fast.
            # That never makes it a slow one.
            lead = np.fmax(_medians(space, timed, logs) - _medians(space, links, logs[again]), 1e-9)
            change = np.minimum(change + np.minimum(lead, (LEAD * deviation) ** 2 / lead), np.maximum(change, 0))

            # A change that would undo much of their lead counts even where it is in doubt.
            least = np.maximum(LEAST_CHANGE, np.minimum(DEVIATIONS * deviation, lead / 2 + deviation))
            change[abs(change) < least] = 0
            found[place] += np.where(np.isnan(change), np.nanmedian(change), change)
        sums[timed] += logs - found[place, space.shape_of[timed]]
        visits[timed] += 1
    return found[:-1]


def _medians(space: Space, candidates: Indices, values: Floats) -> Floats:
    """Each shape's, or NaN."""
    ordered, counts = values[np.lexsort((values, space.shape_of[candidates]))], space.per_shape(candidates)
    middle = np.cumsum(counts) - counts + np.array([counts - 1, counts]) // 2
    return np.where(counts > 0, ordered.take(middle, mode="clip").mean(axis=0), np.nan)
