"""Which few tilings serve the shapes best together. Costs are by shape and tiling."""

import numpy as np

from opsweep.sweep.selector.grid import Floats
from opsweep.sweep.selector.tree import INVALID

MAX_STEPS = 200_000


def greedy(costs: Floats, size: int) -> list[int]:
    """Add, one by one, the tiling that lowers the shapes' least costs most."""
    chosen: list[int] = []
    least = np.full(len(costs), np.inf)
    while len(chosen) < size:
        totals = np.minimum(costs, least[:, None]).sum(axis=0)
        best = int(totals.argmin())
        if not (costs[:, best] < least).any():
            break
        chosen.append(best)
        least = np.minimum(least, costs[:, best])
    return chosen


def improved(costs: Floats, chosen: list[int]) -> list[int]:
    """An early choice suits all shapes a little. Swap each for the one that best serves what the others leave."""
    for place in range(len(chosen)):
        others = costs[:, chosen[:place] + chosen[place + 1 :]].min(axis=1, initial=np.inf)
        chosen[place] = int(np.minimum(costs, others[:, None]).sum(axis=0).argmin())
    return list(dict.fromkeys(chosen))


def serves_all(costs: Floats, chosen: list[int]) -> bool:
    return bool(costs[:, chosen].min(axis=1).max() < INVALID)


def valid_for_all(costs: Floats, size: int) -> list[int]:
    """At most `size` tilings of which each shape has a valid one, or none if there are no such."""
    chosen = improved(costs, greedy(costs, size))
    if serves_all(costs, chosen):
        return chosen
    # The greedy choice takes the widest tiling first, which may be in no such set. So search, with shapes as bits.
    valid = costs[np.argsort((costs < INVALID).sum(axis=1), kind="stable")] < INVALID
    cheapest = np.argsort(-costs.sum(axis=0), kind="stable").tolist()
    sets = {int.from_bytes(np.packbits(valid[:, own], bitorder="little").tobytes(), "little"): own for own in cheapest}
    widest, steps = max(map(int.bit_count, sets)), 0

    def search(left: int, room: int) -> list[int] | None:
        nonlocal steps
        if not left:
            return []
        if left.bit_count() > room * widest or steps > MAX_STEPS:
            return None
        steps += len(sets) // 10 + 1
        hardest = left & -left
        for shapes in sorted((own for own in sets if own & hardest), key=lambda own: (left & ~own).bit_count()):
            if (rest := search(left & ~shapes, room - 1)) is not None:
                return [sets[shapes], *rest]
        return None

    found = search((1 << len(costs)) - 1, size)
    return improved(costs, found + found[:1] * (size - len(found))) if found else []
