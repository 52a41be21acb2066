"""Find the candidate or the shape that made a round crash, at little cost."""

import math

import numpy as np

from opsweep.sweep.search.budget import Funds
from opsweep.sweep.search.progress import EXPLORING, Progress, Round
from opsweep.sweep.search.space import Indices, Mask

# Four pieces take as many rounds as halving would, and waste a third as many launches.
PIECES = 4
# After this many crashes in a row, a candidate that has run before shows whether the machine still works.
CHECK_EVERY = 4


def after_crash(progress: Progress, funds: Funds, usable: Mask) -> Round | None:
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
        allowed = space.leading(pending, funds.room if crash.stage in EXPLORING else funds.left)
        if len(allowed) and crash.blind:
            return Round(crash.stage, _piece(progress, allowed, crash.asked))
        if not crash.blind and (step := _where_it_ended(progress, place, allowed, funds)):
            return step
    return None


def _where_it_ended(progress: Progress, place: int, pending: Indices, funds: Funds) -> Round | None:
    """The candidate after the last with a time runs alone, and if it is not at fault, so does that last one.

    Leaders that were not reached are then asked for again. New candidates are left to the model, which knows more now.
    """
    crash = progress.rounds[place]
    if not np.isin(crash.asked, list(progress.culprits())).any():
        reached = np.flatnonzero(np.isin(crash.asked, [*crash.measured, *crash.rejected]))
        after = crash.asked[reached[-1] + 1 if len(reached) else 0 :]
        if len(after := after[~progress.invalid[after]]) and after[0] in pending:
            return Round(crash.stage, after[:1])
        if len(last := crash.measured[-1:]) and progress.answered[last[0]] == place and funds.spare:
            return Round("screen", last)
    return Round(crash.stage, pending) if len(pending) and crash.stage not in EXPLORING else None


def safe_size(progress: Progress) -> int | None:
    """If blind crashes recur, rounds shrink to a third of the candidates that ran since the last culprit but one."""
    lost = progress.lost_shapes()[progress.space.shape_of]
    found = sorted(one.number for culprit, one in progress.culprits().items() if one.blind and not lost[culprit])
    if len(found) < 2:
        return None
    return max(PIECES, sum(len(one.measured) for one in progress.rounds if one.number > found[-2]) // 3)


def _piece(progress: Progress, pending: Indices, asked: Indices) -> Indices:
    """Whole shapes while there are several. Where nothing has run yet, one candidate, in case nothing can."""
    space = progress.space
    shape_of, shapes = space.shape_of[pending], np.unique(space.shape_of[asked])
    if not progress.visits.any() or (len(shapes) == 1 and not progress.spent[shapes[0]]):
        guilty = space.per_shape(list(progress.culprits()))
        return pending[np.argmin(guilty[shape_of])][None]
    if len(shapes) > 1:
        return pending[np.isin(shape_of, np.unique(shape_of)[: math.ceil(len(shapes) / PIECES)])]
    return np.sort(pending)[: math.ceil(len(asked) / PIECES)]
