"""Grow a tree that picks the cheapest tiling for each shape.

A library's tree predicts a label, and takes all mistakes alike. This one weighs a mistake by the time that it loses.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from opsweep.sweep.selector.estimate import BAD, Probes
from opsweep.sweep.selector.grid import Floats, Mask, Places

# Costs are log regrets. That of a tiling that is known to be invalid outweighs all else.
INVALID = 1e4
# A cut is judged by all tilings within about this regret of each side's best, which sees gains that take two cuts.
SOFTNESS = 0.1
# A region must save this much regret on average over all shapes, and this much in sum.
LEAST_MEAN_GAIN, LEAST_GAIN = 4e-4, 0.025
# What an invalid pick for a new shape weighs, as a log regret.
RISK = 1.0
# A border keeps away from shapes at which a tiling has this risk of being invalid.
DOUBTFUL = 0.25
# The probes count as much as the measured shapes, up to this many.
PROBES_WEIGHT = 120
MAX_DEPTH, TRIED_FEATURES = 14, 3


@dataclass(frozen=True)
class Cut:
    """Points whose `feature` is at most `at_most` go to `low`. A leaf is the number of a tiling."""

    feature: int
    at_most: float
    low: "Tree"
    high: "Tree"


Tree = Cut | int
Judge = Callable[[Floats, Floats], Floats]


class _Gap(NamedTuple):
    """Two neighbouring values of a feature, between which a cut may go."""

    feature: int
    last: float
    first: float


def fit_tree(
    points: Floats, weights: Floats, costs: Floats, risk: Floats, probes: Probes, whole: Sequence[bool]
) -> Tree:
    """`costs` and `risk` are by point and tiling. `whole` says which features are whole numbers.

    A region reaches beyond its measured shapes, so the probes between them together count too.
    """
    price = max(LEAST_MEAN_GAIN * len(points), LEAST_GAIN)
    weights = np.concatenate([weights, probes.shares * min(len(points), PROBES_WEIGHT)])
    costs = np.vstack([costs, probes.log_regret + RISK * probes.risk * (1 + probes.risk)])
    beyond = _beyond(points, risk < DOUBTFUL, probes.points)
    doubtful = np.vstack([risk >= DOUBTFUL, (probes.risk >= DOUBTFUL) | beyond])
    grower = _Grower(np.vstack([points, probes.points]), costs, doubtful, weights, price, whole)
    return tidied(grower.grow(np.arange(len(weights)))[1])


def tidied(tree: Tree) -> Tree:
    """The same picks, with each run of cuts on one feature in rising order, and no cut between like neighbours."""
    if isinstance(tree, int):
        return tree
    *ranges, (_, rest) = _ranges(tree, tree.feature, math.inf)
    above = rest
    for at_most, part in reversed(ranges):
        rest, above = rest if part == above else Cut(tree.feature, at_most, part, rest), part
    return rest


def _ranges(tree: Tree, feature: int, at_most: float) -> list[tuple[float, Tree]]:
    if isinstance(tree, int) or tree.feature != feature:
        return [(at_most, tidied(tree))]
    return _ranges(tree.low, feature, tree.at_most) + _ranges(tree.high, feature, at_most)


def _picks(tree: Tree, points: Floats) -> Places:
    if isinstance(tree, int):
        return np.full(len(points), tree)
    return np.where(points[:, tree.feature] <= tree.at_most, _picks(tree.low, points), _picks(tree.high, points))


def leaves(tree: Tree) -> list[int]:
    return [tree] if isinstance(tree, int) else leaves(tree.low) + leaves(tree.high)


class _Grower:
    """Trees for subsets of the points, given as sorted `rows`. Looking ahead meets many subsets twice."""

    def __init__(
        self, points: Floats, costs: Floats, doubtful: Mask, weights: Floats, price: float, whole: Sequence[bool]
    ) -> None:
        self.points, self.weights, self.price, self.whole = points, weights, price, whole
        self.costs, self.profiles = costs * weights[:, None], np.minimum(costs, BAD) * weights[:, None]
        self.doubtful, self._least = doubtful, self.costs.min(axis=1)
        self._greedy_costs: dict[bytes, float] = {}

    def grow(self, rows: Places, depth: int = 0) -> tuple[float, Tree]:
        """A tree, and its cost with a price for each leaf. Each cut is the one after which greedy cuts end cheapest."""
        leaf = self._leaf(rows)
        if not (gaps := self._gaps(rows, leaf[0], depth, self.profiles, _unlikeness)):
            return leaf
        gaps += self._gaps(rows, leaf[0], depth, self.costs, _soft_least)
        gap = min(dict.fromkeys(gaps), key=lambda gap: self._after(rows, gap, depth))
        below, above = self._sides(rows, gap)
        (low_cost, low), (high_cost, high) = self.grow(below, depth + 1), self.grow(above, depth + 1)
        if low_cost + high_cost >= leaf[0]:
            return leaf
        border = _border(gap, self.whole[gap.feature], self._fails(low, above), self._fails(high, below))
        return low_cost + high_cost, Cut(gap.feature, border, low, high)

    def _leaf(self, rows: Places) -> tuple[float, int]:
        totals = self.costs[rows].sum(axis=0)
        return float(totals.min()) + self.price, int(totals.argmin())

    def _sides(self, rows: Places, gap: _Gap) -> tuple[Places, Places]:
        below = self.points[rows, gap.feature] <= gap.last
        return rows[below], rows[~below]

    def _after(self, rows: Places, gap: _Gap, depth: int) -> float:
        return sum(self._greedy_cost(side, depth + 1) for side in self._sides(rows, gap))

    def _greedy_cost(self, rows: Places, depth: int) -> float:
        key = rows.tobytes()
        if key not in self._greedy_costs:
            cost = self._leaf(rows)[0]
            gaps = self._gaps(rows, cost, depth, self.profiles, _unlikeness)
            self._greedy_costs[key] = min(cost, self._after(rows, gaps[0], depth)) if gaps else cost
        return self._greedy_costs[key]

    def _gaps(self, rows: Places, leaf_cost: float, depth: int, table: Floats, judge: Judge) -> list[_Gap]:
        """A few features' cuts whose sides' sums of the `table` are judged lowest. The best is first."""
        if depth >= MAX_DEPTH or leaf_cost - self._least[rows].sum() <= 2 * self.price:
            return []
        # Arrays are by place in the order, feature and tiling.
        order = rows[self.points[rows].argsort(axis=0, kind="stable")]
        values = self.points[order, np.arange(order.shape[1])]
        sums, weights = table[order].cumsum(axis=0), self.weights[order].cumsum(axis=0)
        scores = judge(sums[:-1], weights[:-1]) + judge(sums[-1] - sums[:-1], weights[-1] - weights[:-1])
        scores[values[1:] == values[:-1]] = np.inf
        best = sorted(zip(scores.min(axis=0).tolist(), itertools.count(), scores.argmin(axis=0).tolist()))
        ends = [(feature, end) for score, feature, end in best[:TRIED_FEATURES] if score < math.inf]
        return [_Gap(feature, values.item(end, feature), values.item(end + 1, feature)) for feature, end in ends]

    def _fails(self, tree: Tree, rows: Places) -> bool:
        """Whether the tree would pick a doubtful tiling for any of these rows from across the cut."""
        rows = rows[self.doubtful[rows].any(axis=1)]
        return bool(self.doubtful[rows, _picks(tree, self.points[rows])].any())


def _beyond(points: Floats, valid: Mask, probes: Floats) -> Mask:
    """By probe and tiling, whether a size is larger or smaller than any at which the tiling was valid.

    Where two sizes grew together, the estimated risk blames only one of them.
    """
    seen = np.where(valid[:, :, None], points[:, None], np.nan)
    return np.any((probes[:, None] < np.fmin.reduce(seen)) | (probes[:, None] > np.fmax.reduce(seen)), axis=2)


def _unlikeness(sums: Floats, weights: Floats) -> Floats:
    """The variance of the shapes' costs, over all tilings and less a constant, as a regression tree has it."""
    return -np.einsum("ijk,ijk->ij", sums, sums) / weights


def _soft_least(costs: Floats, weights: Floats) -> Floats:
    least, scale = costs.min(axis=2), SOFTNESS * weights
    excess = (costs - least[..., None]) / scale[..., None]
    return least - scale * np.log(np.exp(-np.minimum(excess, 50).astype(np.float32)).sum(axis=2))


def _border(gap: _Gap, whole: bool, low_fails: bool, high_fails: bool) -> float:
    """Where to cut the gap. It goes to a side whose tilings are valid across it."""
    _, last, first = gap
    if low_fails and not high_fails:
        return last
    if high_fails and not low_fails:
        return first - 1 if whole else math.nextafter(first, last)
    if not whole:
        return (last + first) / 2
    if low_fails or last <= 0:
        return _roundest(int(last), int(first) - 1)
    step = (first / last) ** (1 / 3)
    return _roundest(min(math.ceil(last * step), int(first) - 1), min(math.ceil(first / step), int(first) - 1))


def _roundest(least: int, most: int) -> int:
    """The number in this range with the most factors of two, where tiles tend to end."""
    return next(rounded for bits in range(52, -1, -1) if (rounded := most >> bits << bits) >= least)
