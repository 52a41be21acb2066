"""What the data suggests where nothing was measured. Forests estimate it; they steer the rule but are no part of it."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from opsweep.sweep.selector.grid import Floats, Grid, Places, features_of

TREES, MAX_EXAMPLES = 24, 12_000
PROBES_PER_SHAPE, MIN_PROBES, MAX_PROBES = 4, 500, 1200
# Log regret beyond this is simply bad, and would swamp the differences among good tilings.
BAD = 1.0


@dataclass(frozen=True)
class Probes:
    """Made-up shapes between the measured ones, with each tiling's likely `log_regret` and `risk` of being invalid."""

    points: Floats
    shares: Floats
    log_regret: Floats
    risk: Floats

    def of(self, tilings: list[int]) -> "Probes":
        return replace(self, log_regret=self.log_regret[:, tilings], risk=self.risk[:, tilings])


def untried_cells(grid: Grid, shapes: Places, tilings: Places) -> tuple[Floats, Floats]:
    """Log regret and the risk of being invalid for this part of the grid, estimated where a search did not try.

    The estimates draw on all tilings of these shapes, and on no other shape.
    """
    part = np.ix_(shapes, tilings)
    regret, risk, untried = grid.log_regret[part], grid.invalid[part].astype(float), grid.untried
    rows, columns = np.nonzero(untried[part])
    if not len(rows):
        return regret, risk
    of_shape, of_tiling = (_scaled(own, own) for _, own in map(features_of, (grid.shapes, grid.tilings)))
    wanted = np.hstack([of_shape[shapes[rows]], of_tiling[tilings[columns]]])
    for estimates, truth, known in (
        (regret, np.minimum(grid.log_regret, BAD), ~np.isnan(grid.time_us)),
        (risk, grid.invalid, ~untried),
    ):
        row, column = np.nonzero(known[shapes])
        # Of too many examples, those of the tilings in question matter most.
        kept = np.lexsort((np.random.default_rng(0).random(len(row)), ~np.isin(column, tilings)))[:MAX_EXAMPLES]
        row, column = shapes[row[kept]], column[kept]
        examples = np.hstack([of_shape[row], of_tiling[column]])
        estimates[rows, columns] = _predict(examples, truth[row, column].astype(float), wanted)
    return regret, risk


def probes_between(points: Floats, columns: Places, log_regret: Floats, risk: Floats) -> Probes:
    """Each probe is a measured shape with about half its columns taken from others. `columns` has each feature's."""
    if not points.size:
        return Probes(points[:0], np.zeros(0), risk[:0], risk[:0])
    count = min(max(PROBES_PER_SHAPE * len(points), MIN_PROBES), MAX_PROBES)
    random, size = np.random.default_rng(0), (count, columns.max() + 1)
    own, other = random.integers(len(points), size=(count, 1)), random.integers(len(points), size=size)
    drawn = points[np.where(random.random(size) < 0.5, own, other)[:, columns], np.arange(len(columns))]
    probes, counts = np.unique(drawn, axis=0, return_counts=True)
    measured, wanted, regret = _scaled(points, points), _scaled(probes, points), np.minimum(log_regret, BAD)
    regret = np.where(np.isnan(regret), np.nanmean(regret, axis=0), regret)  # the risk covers these
    return Probes(probes, counts / count, _predict(measured, regret, wanted), _predict(measured, risk, wanted))


def _scaled(points: Floats, measured: Floats) -> Floats:
    """Sizes are alike by their ratio. This is a logarithm that takes 0 and negative numbers too."""
    return np.arcsinh(points / np.abs(measured).min(axis=0, initial=1, where=measured != 0))


def _predict(examples: Floats, truth: Floats, wanted: Floats) -> Floats:
    shape = (len(wanted), *truth.shape[1:])
    if (truth == truth[0]).all():
        return np.broadcast_to(truth[0], shape)
    forest = ExtraTreesRegressor(TREES, random_state=0).fit(examples, truth.squeeze())
    return np.reshape(forest.predict(wanted), shape)
