"""Choose how many tilings a rule gets and which, and measure it on shapes that it did not learn from."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from opsweep.sweep.selector.cover import greedy, improved, serves_all, valid_for_all
from opsweep.sweep.selector.estimate import probes_between, untried_cells
from opsweep.sweep.selector.grid import NOT_TRIED, Feature, Floats, Grid, Places, features_of
from opsweep.sweep.selector.model import Score, Trial
from opsweep.sweep.selector.rule import Node, Rule
from opsweep.sweep.selector.tree import INVALID, RISK, Tree, fit_tree, leaves
from opsweep.sweep.selector.validity import Validity

SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
DEFAULT_MAX_TILINGS = 32
FOLDS, FOLDS_OF_MANY, MANY_SHAPES = 10, 5, 150
# More tilings must save more regret than this.
TOLERANCE = 0.001
# Of a search, a tiling is considered if it is among a shape's fastest few, up to so many.
# A pick that was not tried, or that looks good by luck, costs extra.
LEADERS, MAX_LEADERS, UNTRIED = 3, 128, 0.01
# So many tilings are considered only because they are valid for more shapes. One must save this much on average.
SPARES, SPARE_GAIN = 8, 0.005


@dataclass(frozen=True)
class Picks:
    """The grid's tiling for each shape, and what it comes to. Where a search did not try it, estimates stand in.

    `log_regret` is NaN for an invalid pick. `loss` also counts the risk of one.
    """

    tilings: Places
    status: NDArray[np.object_]
    log_regret: Floats
    loss: Floats

    def score(self) -> Score:
        regret = self.log_regret[~np.isnan(self.log_regret)]
        mean, worst = np.expm1([regret.mean(), regret.max()]).tolist() if len(regret) else (None, None)
        return Score(mean, worst, int((self.status == "invalid").sum()), int((self.status == NOT_TRIED).sum()))


@dataclass(frozen=True)
class Fit:
    """A rule, its picks for the `measured` shapes, and those of rules learnt without each, unless there is only one."""

    rule: Rule
    measured: Picks
    held_out: Picks | None

    def trial(self) -> Trial:
        held_out = self.held_out.score() if self.held_out else None
        return Trial(len(self.rule.tilings), len(self.rule.regions()), self.measured.score(), held_out)

    def loss(self, weights: Floats) -> float:
        """A rule meets both measured shapes and new ones. Weight above 1 is a workload's, and so a measured shape's."""
        both = (self.measured.loss + (self.held_out or self.measured).loss) / 2
        return float((both + (weights - 1) * self.measured.loss).sum() / weights.sum())


def choose(fits: Sequence[Fit], weights: Floats, tolerance: float = TOLERANCE) -> Fit:
    """The first that is about as good as any, among those with the fewest invalid picks for measured shapes."""
    fewest = min(fit.measured.score().invalid for fit in fits)
    safe = [fit for fit in fits if fit.measured.score().invalid == fewest]
    least = min(fit.loss(weights) for fit in safe)
    return next(fit for fit in safe if fit.loss(weights) <= least + tolerance)


def fit_rules(grid: Grid, validity: Validity, max_tilings: int | None, columns: Collection[str]) -> list[Fit]:
    """The best single tiling, and then a rule on these shape columns for each of several numbers of tilings."""
    most = min(max_tilings or DEFAULT_MAX_TILINGS, len(grid.tilings))
    features, points = features_of(grid.shapes[[name for name in grid.seen if name in columns]])
    every = np.arange(len(points))
    learner = _Learner(grid, validity, features, points, every, most)
    enough = learner.enough(most)
    sizes = [(1, 1), *((size, most) for size in SIZES if size < enough), (enough, most)]
    rules = [learner.fit(size, room) for size, room in sizes]
    measured = np.array([[used[rule.place(shape)] for shape in grid.measured] for rule, used in rules])
    held_out = measured.copy()
    for fold in _folds(grid):
        without = _Learner(grid, validity, features, points, np.setdiff1d(every, fold), most)
        for picked, (size, room) in zip(held_out, sizes, strict=True):
            rule, used = without.fit(size, room)
            picked[fold] = [used[rule.place(grid.measured[row])] for row in fold]

    tilings = np.union1d(measured, held_out)
    regret, risk = untried_cells(grid, every, tilings)
    loss = np.nan_to_num(grid.cost(regret)) + RISK * risk

    def outcome(picked: Places) -> Picks:
        status = np.where(grid.invalid[every, picked], "invalid", "measured").astype(object)
        status[grid.untried[every, picked]] = NOT_TRIED
        cells = every, np.searchsorted(tilings, picked)
        return Picks(picked, status, regret[cells], loss[cells])

    return [
        Fit(rule, outcome(own), outcome(held) if len(every) > 1 else None)
        for (rule, _), own, held in zip(rules, measured, held_out, strict=True)
    ]


class _Learner:
    """All that is learnt from some of the shapes. Nothing of the others may enter, not even which tilings are good."""

    def __init__(
        self, grid: Grid, validity: Validity, features: Sequence[Feature], points: Floats, shapes: Places, most: int
    ) -> None:
        self.grid, self.features, self.points, self.weights = grid, features, points[shapes], grid.weights[shapes]
        tilings = _candidates(grid, shapes)
        regret, risk = untried_cells(grid, shapes, tilings)
        part = np.ix_(shapes, tilings)
        # A search's winner has fresh repeats, so another tiling's one time may lie below it.
        lucky = grid.time_us[part] < grid.best_us[shapes, None]
        doubt = grid.untried[part] * (UNTRIED + RISK * risk) + UNTRIED * lucky
        costs = np.where(grid.invalid[part], INVALID, grid.cost(regret) + doubt)
        conditions = validity.conditions(shapes, tilings)
        usual = np.ma.masked_array(np.minimum(costs, RISK), costs >= INVALID).mean(axis=0).filled(0)
        on_new_shapes = np.where(validity.reach(conditions), usual, 10 * RISK)

        # To choose tilings, an invalid pick either outweighs all else, or is merely bad.
        lenient = np.where(costs >= INVALID, 3 * RISK, costs) * (self.weights / self.weights.mean())[:, None]
        strict = np.where(costs >= INVALID, INVALID, np.minimum(lenient, INVALID / 10))
        shortlist = greedy(strict, 2 * most)
        if not serves_all(strict, shortlist[:most]):
            shortlist += valid_for_all(strict, most)
        if any(conditions):  # tilings that are nowhere the best may be the only valid ones for a new shape
            shortlist += greedy(on_new_shapes, SPARES)
        kept = np.union1d(shortlist, greedy(lenient, 2 * most))
        self.costs, self.strict, self.lenient = costs[:, kept], strict[:, kept], lenient[:, kept]
        self.tilings, self.conditions = tilings[kept], [conditions[place] for place in kept]
        self.on_new_shapes = on_new_shapes[:, kept]
        self.fits = validity.fits(self.conditions)[shapes]
        self.risk = risk[:, kept] * (self.fits | bool(validity.problem))
        columns = grid.shapes.columns.get_indexer(pd.Index([name for name, _ in features]))
        self.probes = probes_between(self.points, columns, regret[:, kept], self.risk)

    def enough(self, most: int) -> int:
        """How many tilings leave next to no regret, if each shape gets the best of them."""
        least = np.minimum.accumulate(self.strict[:, greedy(self.strict, most)], axis=1).sum(axis=0)
        if least[-1] >= INVALID and valid_for_all(self.strict, most):
            return most
        slack = min(TOLERANCE / 2 * len(self.points), INVALID / 2)
        return int(np.argmax(least <= least[-1] + slack)) + 1

    def fit(self, size: int, room: int) -> tuple[Rule, Places]:
        """A rule, and its tilings in the grid: `size`, and up to `room` with spares for where those don't fit."""
        # If so few can't serve every shape, they serve most of them well.
        chosen = valid_for_all(self.strict, size) or improved(self.lenient, greedy(self.lenient, size))
        while any(self.conditions) and len(chosen) < room:
            least = self.on_new_shapes[:, chosen].min(axis=1, keepdims=True)
            gains = np.maximum(least - self.on_new_shapes, 0).mean(axis=0)
            if gains.max() < SPARE_GAIN:
                break
            chosen.append(int(gains.argmax()))
        fits = self.fits[:, chosen]
        where_valid = np.ma.masked_array(self.strict[:, chosen], ~fits).mean(axis=0).filled(INVALID)
        fallbacks = np.argsort(where_valid, kind="stable")
        # A first choice that does not fit costs what its stand-in does, if there is one.
        costs = self.costs[:, chosen]
        stand_in = np.take_along_axis(costs, fallbacks[fits[:, fallbacks].argmax(axis=1), None], axis=1)
        costs = np.where(~fits & fits.any(axis=1, keepdims=True), stand_in, costs)
        whole = [self.grid.seen[name].type != "float" for name, _ in self.features]
        tree = fit_tree(self.points, self.weights, costs, self.risk[:, chosen], self.probes.of(chosen), whole)
        return self._rule(tree, self.tilings[chosen], [self.conditions[own] for own in chosen], fallbacks.tolist())

    def _rule(self, tree: Tree, tilings: Places, conditions: list[str], order: list[int]) -> tuple[Rule, Places]:
        """The tree's leaves and the `order` of the stand-ins are places in `tilings`. Only those in use are kept."""
        fallbacks: list[int] = []
        if any(conditions[leaf] for leaf in leaves(tree)):
            for place in order:
                if all(conditions[earlier] not in ("", conditions[place]) for earlier in fallbacks):
                    fallbacks.append(place)
        used = list(dict.fromkeys([*leaves(tree), *fallbacks]))

        def node(part: Tree) -> Node:
            if isinstance(part, int):
                return Node(used.index(part))
            column, text = self.features[part.feature]
            at_most = part.at_most if self.grid.seen[column].type == "float" else int(part.at_most)
            return Node(None, column, at_most if text is None else None, text, node(part.low), node(part.high))

        rule = Rule(self.grid.seen, tuple(map(self.grid.tiling, tilings[used])), node(tree))
        if fallbacks:
            places = tuple(map(used.index, dict.fromkeys([*fallbacks, *used])))
            rule = replace(rule, conditions=tuple(conditions[place] for place in used), fallbacks=places)
        return rule, tilings[used]


def _candidates(grid: Grid, shapes: Places) -> Places:
    """The tilings that were timed for any of these shapes. Each costs estimates in a search, so there, its leaders."""
    regret = grid.log_regret[shapes]
    if not grid.untried[shapes].any():
        return np.flatnonzero(~np.isnan(regret).all(axis=0))
    points = pd.DataFrame(regret).rank(axis=1, method="first").rsub(LEADERS + 1).clip(lower=0).sum().to_numpy()
    return np.sort(np.argsort(-points, kind="stable")[: min(MAX_LEADERS, np.count_nonzero(points))])


def _folds(grid: Grid) -> Iterator[Places]:
    """Shapes that differ only in a flag or a name are near copies, so they are held out together."""
    shapes = grid.shapes
    sizes = [name for name in grid.seen if grid.seen[name].type != "text" and not shapes[name].isin(["0", "1"]).all()]
    groups = shapes.groupby(sizes).ngroup().to_numpy() if sizes else np.zeros(1, int)
    groups = groups if groups.any() else np.arange(len(shapes))
    fold = np.random.default_rng(0).permutation(groups.max() + 1)[groups]
    fold %= FOLDS_OF_MANY if len(shapes) > MANY_SHAPES else FOLDS
    if fold.any():
        yield from (np.flatnonzero(fold == number) for number in range(fold.max() + 1))
