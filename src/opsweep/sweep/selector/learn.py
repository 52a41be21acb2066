"""Choose how many tilings a rule gets and which, and measure it on shapes that it did not learn from."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from opsweep.sweep.selector.estimate import Places, probes_between, untried_cells
from opsweep.sweep.selector.grid import Feature, Floats, Grid, features_of, seen_in, type_of, values_of
from opsweep.sweep.selector.rule import Node, Rule
from opsweep.sweep.selector.tree import INVALID, RISK, Tree, fit_tree, leaves, picks

SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
DEFAULT_MAX_TILINGS = 32
FOLDS, FOLDS_OF_MANY, MANY_SHAPES = 10, 5, 150
# More tilings must save more regret than this.
TOLERANCE = 0.001
# Of a search, a tiling is considered if it is among a shape's fastest few, up to so many.
# A pick that was not tried, or that looks good by luck, costs extra.
LEADERS, MAX_LEADERS, UNTRIED = 3, 128, 0.01


@dataclass(frozen=True)
class Fit:
    """A rule, the tiling of the grid that it `picked` for each shape, and that of a rule learnt without the shape.

    `held_out` is None if there is only one shape.
    """

    rule: Rule
    picked: Places
    held_out: Places | None


class Outcomes:
    """What picks come to. Where a search did not try a pick, estimates stand in."""

    def __init__(self, grid: Grid, fits: Sequence[Fit]) -> None:
        self.grid = grid
        self._tilings = np.unique([own for fit in fits for own in (fit.picked, fit.held_out) if own is not None])
        self._regret, self._risk = untried_cells(grid, np.arange(len(grid.shapes)), self._tilings)

    def log_regret(self, picked: Places) -> Floats:
        """NaN for an invalid pick."""
        return self._regret[np.arange(len(picked)), np.searchsorted(self._tilings, picked)]

    def risk(self, picked: Places) -> Floats:
        return self._risk[np.arange(len(picked)), np.searchsorted(self._tilings, picked)]

    def invalid(self, picked: Places) -> int:
        return int(self.grid.invalid[np.arange(len(picked)), picked].sum())

    def loss(self, fit: Fit) -> float:
        """A rule meets both measured shapes and new ones."""
        both = [own for own in (fit.picked, fit.held_out) if own is not None]
        return float(np.mean([np.nan_to_num(self.log_regret(own)) + RISK * self.risk(own) for own in both]))

    def choose(self, fits: Sequence[Fit], tolerance: float = TOLERANCE) -> Fit:
        """The first that is about as good as any, among those with the fewest invalid picks for measured shapes."""
        fewest = min(self.invalid(fit.picked) for fit in fits)
        safe = [fit for fit in fits if self.invalid(fit.picked) == fewest]
        least = min(map(self.loss, safe))
        return next(fit for fit in safe if self.loss(fit) <= least + tolerance)


def fit_rules(grid: Grid, max_tilings: int | None = None, ignore: Collection[str] = ()) -> list[Fit]:
    """A rule for each of several numbers of tilings, from 1 up. None of them looks at the columns to `ignore`."""
    most = min(max_tilings or DEFAULT_MAX_TILINGS, len(grid.tilings))
    features, points = features_of(grid.shapes.drop(columns=list(ignore)))
    every = np.arange(len(points))
    learner = _Learner(grid, features, points, every, most)
    enough = learner.enough(most)
    sizes = [*(size for size in SIZES if size < enough), enough]
    held_out = np.zeros((len(sizes), len(points)), np.intp)
    for fold in _folds(grid.shapes):
        without = _Learner(grid, features, points, np.setdiff1d(every, fold), most)
        for place, size in enumerate(sizes):
            tree, tilings = without.fit(size)
            held_out[place, fold] = tilings[picks(tree, points[fold])]
    return [
        Fit(_rule(grid, features, tree, tilings), tilings[picks(tree, points)], held if len(points) > 1 else None)
        for (tree, tilings), held in zip(map(learner.fit, sizes), held_out, strict=True)
    ]


class _Learner:
    """All that is learnt from some of the shapes. Nothing of the others may enter, not even which tilings are good."""

    def __init__(self, grid: Grid, features: Sequence[Feature], points: Floats, shapes: Places, most: int) -> None:
        tilings = _candidates(grid, shapes)
        regret, risk = untried_cells(grid, shapes, tilings)
        part = np.ix_(shapes, tilings)
        doubt = grid.untried[part] * (UNTRIED + RISK * risk) + UNTRIED * grid.lucky[part]
        costs = np.where(grid.invalid[part], INVALID, regret + doubt)
        kept = np.union1d(_cover(costs, 2 * most), _cover(_lenient(costs), 2 * most))
        self.points, self.tilings, self.costs, self.risk = points[shapes], tilings[kept], costs[:, kept], risk[:, kept]
        self.whole = [text is not None or type_of(grid.shapes[name]) == "int" for name, text in features]
        columns = grid.shapes.columns.get_indexer(pd.Index([name for name, _ in features]))
        self.probes = probes_between(self.points, columns, regret[:, kept], self.risk)

    def enough(self, most: int) -> int:
        """How many tilings leave next to no regret, if each shape gets the best of them."""
        least = np.minimum.accumulate(self.costs[:, _cover(self.costs, most)], axis=1).sum(axis=0)
        slack = min(TOLERANCE / 2 * len(self.costs), INVALID / 2)
        return int(np.argmax(least <= least[-1] + slack)) + 1

    def fit(self, size: int) -> tuple[Tree, Places]:
        """A tree whose leaves are places in the array of at most `size` tilings that comes with it."""
        costs = self.costs
        chosen = _improve(costs, _cover(costs, size))
        if costs[:, chosen].min(axis=1).max() >= INVALID:  # so few can't serve every shape: serve most of them well
            chosen = _improve(_lenient(costs), _cover(_lenient(costs), size))
        tree = fit_tree(self.points, costs[:, chosen], self.risk[:, chosen], self.probes.of(chosen), self.whole)
        return tree, self.tilings[chosen]


def _candidates(grid: Grid, shapes: Places) -> Places:
    """The tilings that were timed for any of these shapes. Each costs estimates in a search, so there, its leaders."""
    regret = grid.log_regret[shapes]
    if not grid.untried[shapes].any():
        return np.flatnonzero(~np.isnan(regret).all(axis=0))
    points = pd.DataFrame(regret).rank(axis=1, method="first").rsub(LEADERS + 1).clip(lower=0).sum().to_numpy()
    return np.sort(np.argsort(-points, kind="stable")[: min(MAX_LEADERS, np.count_nonzero(points))])


def _lenient(costs: Floats) -> Floats:
    return np.where(costs >= INVALID, 3 * RISK, costs)


def _cover(costs: Floats, size: int) -> list[int]:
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


def _improve(costs: Floats, chosen: list[int]) -> list[int]:
    """An early choice suits all shapes a little. Swap each for the one that best serves what the others leave."""
    for place in range(len(chosen)):
        others = costs[:, chosen[:place] + chosen[place + 1 :]].min(axis=1, initial=np.inf)
        chosen[place] = int(np.minimum(costs, others[:, None]).sum(axis=0).argmin())
    return chosen


def _folds(shapes: pd.DataFrame) -> Iterator[Places]:
    """Shapes that differ only in a flag or a name are near copies, so they are held out together."""
    sizes = [name for name in shapes if type_of(shapes[name]) != "text" and not shapes[name].isin(["0", "1"]).all()]
    groups = shapes.groupby(sizes).ngroup().to_numpy() if sizes else np.zeros(1, int)
    groups = groups if groups.any() else np.arange(len(shapes))
    fold = np.random.default_rng(0).permutation(groups.max() + 1)[groups]
    fold %= FOLDS_OF_MANY if len(shapes) > MANY_SHAPES else FOLDS
    if fold.any():
        yield from (np.flatnonzero(fold == number) for number in range(fold.max() + 1))


def _rule(grid: Grid, features: Sequence[Feature], tree: Tree, tilings: Places) -> Rule:
    used = list(dict.fromkeys(tilings[leaves(tree)]))
    shape = {name: seen_in(grid.shapes[name]) for name in grid.shapes.columns}

    def node(part: Tree) -> Node:
        if isinstance(part, int):
            return Node(used.index(tilings[part]))
        column, text = features[part.feature]
        at_most = None if text is not None else int(part.at_most) if shape[column].type == "int" else part.at_most
        return Node(None, column, at_most, text, node(part.low), node(part.high))

    values = {name: values_of(grid.tilings[name]) for name in grid.tilings.columns}
    return Rule(shape, tuple({name: own[place] for name, own in values.items()} for place in used), node(tree))
