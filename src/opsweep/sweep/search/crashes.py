"""Find the candidate or the shape that made a round crash, at little cost."""

import math

import numpy as np
from numpy.typing import NDArray

from opsweep.sweep.search.budget import Funds
from opsweep.sweep.search.progress import EXPLORING, Progress, Round
from opsweep.sweep.search.space import Indices

# Four pieces take as many rounds as halving would, and waste a third as many launches.
PIECES = 4
# After this many crashes in a row, a candidate that has run before shows whether the machine still works.
CHECK_EVERY = 4


def after_crash(progress: Progress, funds: Funds, usable: NDArray[np.bool_]) -> Round | None:
    """The next step in splitting a crashed round, the latest first. None if none is left that the funds allow."""
    space = progress.space
    proven = usable & (progress.visits > 0)
    if progress.streak >= CHECK_EVERY and proven.any() and funds.spare:
        return Round("check", np.array([np.where(proven, progress.answered, -1).argmax()]))
    suspect = usable.copy()
    for place in reversed(progress.crashes):
        crash = progress.rounds[place]
        pending = crash.asked[suspect[crash.asked] & (progress.answered[crash.asked] < place)]
        suspect[crash.asked] = False
        if len(pending) and len(
            pending := space.leading(pending, funds.room if crash.stage in EXPLORING else funds.left)
        ):
            return Round(crash.stage, _piece(progress, pending, crash.asked))
    return None


def safe_size(progress: Progress) -> int | None:
    """Where crashes keep coming, rounds shrink to a third of the candidates that ran since the last culprit but one."""
    lost = progress.lost_shapes()[progress.space.shape_of]
    found = sorted(one.number for culprit, one in progress.culprits().items() if not lost[culprit])
    if len(found) < 2:
        return None
    return max(PIECES, sum(len(one.measured) for one in progress.rounds if one.number > found[-2]) // 3)


def _piece(progress: Progress, pending: Indices, asked: Indices) -> Indices:
    """Whole shapes while there are several. Where nothing has run yet, one candidate, in case nothing can."""
    space = progress.space
    shape_of, shapes = space.shape_of[pending], np.unique(space.shape_of[asked])
    if not progress.visits.any() or (len(shapes) == 1 and not progress.spent[shapes[0]]):
        guilty = space.per_shape(np.array(list(progress.culprits()), np.intp))
        return pending[np.argmin(guilty[shape_of])][None]
    if len(shapes) > 1:
        return pending[np.isin(shape_of, np.unique(shape_of)[: math.ceil(len(shapes) / PIECES)])]
    return np.sort(pending)[: math.ceil(len(asked) / PIECES)]
