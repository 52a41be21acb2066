"""Share a budget out among the shapes, and within a shape among exploring, screening and the final."""

import math
from dataclasses import dataclass

import numpy as np

from opsweep.sweep.search.progress import Progress
from opsweep.sweep.search.space import Indices

MAX_FINALISTS = 12
SCREENED_PER_FINALIST = 3


@dataclass(frozen=True)
class Funds:
    """In visits. `spare` is what the whole search has left, and the rest go by shape.

    Of what a shape had after its last final, `exploring` is the part for new candidates, and `room` is still unspent.
    The rest of what is `left` is for `screened` second visits, and for the repeats of the `finalists`.
    """

    spare: int
    left: Indices
    exploring: Indices
    room: Indices
    screened: Indices
    finalists: Indices


def allowed_visits(candidates: int, budget: float, repeats: int) -> int:
    return math.floor(round(budget * candidates * repeats, 6))


def funds_of(progress: Progress, budget: float, repeats: int) -> Funds:
    """Each shape has its share by its number of candidates. What crashes cost is borne by all."""
    space, spent = progress.space, progress.spent
    spare = max(allowed_visits(len(space), budget, repeats) - sum(progress.costs), 0)
    shares = np.diff(np.cumsum(space.sizes) * (spare + spent.sum()) // len(space), prepend=0)
    left = np.maximum(shares - spent, 0)
    if left.sum() > spare:
        left = np.diff(np.cumsum(left) * spare // left.sum(), prepend=0)
    had = left + spent - progress.settled
    finalists = np.minimum(np.clip(np.rint(np.sqrt(had) / 4).astype(np.intp), 2, MAX_FINALISTS), had // (3 * repeats))
    finalists = np.maximum(finalists, np.where(progress.settled > 0, 2, had >= repeats + 2))
    screened = np.minimum(SCREENED_PER_FINALIST * finalists, had // 10)
    screened[screened <= finalists] = 0
    reserved = screened + finalists * repeats
    return Funds(spare, left, np.maximum(had - reserved, 0), np.maximum(left - reserved, 0), screened, finalists)
