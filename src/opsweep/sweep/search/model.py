"""Choose untried candidates with a forest of extra trees, fitted to what all shapes have shown so far."""

from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import lsqr
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from opsweep.sweep.search.progress import Progress
from opsweep.sweep.search.space import Floats, Indices, Mask, Space, places_in

TREES = 32
# Each tree sees at most this many candidates, which bounds the time that a round takes to choose.
TREE_ROWS = 6000
# Products are formed of at most this many parameters, and text gets a feature for each of at most this many values.
PAIRED, CATEGORIES = 6, 12
# The share of a round that goes to rivals of the leader.
RIVALS = 0.5
# Scaling the shapes' terms up all but exempts them from the ridge's penalty.
SHAPE_WEIGHT = 10.0


class Model:
    def __init__(self, space: Space) -> None:
        self.space = space
        codes = (space.frame[name].cat.codes.to_numpy() for name in space.parameters)
        self._varied = [own for own in codes if own.any()]

    def choose(self, progress: Progress, untried: Indices, counts: Indices, random: np.random.Generator) -> Indices:
        """`counts[shape]` of the untried candidates for each shape, the most promising first.

        A forest keeps returning to the region that it knows. So part of each round goes to rivals: the most promising
        candidate with another value of one parameter than the leader has, whatever the forest thinks of that value.
        """
        space, log_time = self.space, progress.log_time
        untried = random.permutation(untried)
        doubtful = self._doubtful(progress, untried, random)
        order = np.lexsort((self._promise(log_time, untried, random), doubtful))
        ordered, sound = untried[order], untried[order][~doubtful[order]]
        leaders = np.lexsort((log_time, space.shape_of))[space.starts]
        rivals = self._rivals(sound, leaders, (counts * RIVALS).astype(np.intp), random)
        return space.leading(pd.unique(np.concatenate([rivals, ordered])), counts)

    def _promise(self, log_time: Floats, untried: Indices, random: np.random.Generator) -> Floats:
        """The predicted log time, less one deviation among the trees. Lower is better."""
        space, timed = self.space, np.isfinite(log_time)
        known = np.flatnonzero(timed & (space.per_shape(timed) > 1)[space.shape_of])
        if not len(known):
            return self._prior[untried]
        loss = log_time[known] - np.minimum.reduceat(log_time, space.starts)[space.shape_of[known]]
        loss -= self._luck(known, loss)
        trend = self._prior if space.prior_us is None else self._trust(known, log_time[known]) * self._prior
        votes = self._votes(known, loss - trend[known], untried, TREES, random)
        return trend[untried] + votes.mean(axis=0) - votes.std(axis=0)

    def _trust(self, known: Indices, log_time: Floats) -> float:
        """How far times have followed the prior within a shape, from 0 to 1. The trees learn what it leaves over."""
        both = pd.DataFrame({"prior": self._prior[known], "time": log_time})
        both -= both.groupby(self.space.shape_of[known]).transform("mean")
        return float(np.clip(both["prior"] @ both["time"] / max(both["prior"] @ both["prior"], 1e-12), 0, 1))

    @cached_property
    def _prior(self) -> Floats:
        """Each candidate's predicted log time above its shape's lowest. One without a prediction counts as typical."""
        if self.space.prior_us is None:
            return np.zeros(len(self.space))
        logs = pd.Series(np.log(self.space.prior_us))
        logs -= logs.groupby(self.space.shape_of).transform("min")
        return np.asarray(logs.fillna(logs.median()).fillna(0), np.float64)

    def _luck(self, known: Indices, loss: Floats) -> Floats:
        """A shape that has met only slow tilings makes them look good. An additive fit puts the shapes on one scale."""
        space = self.space
        if space.has(known).sum() == 1:
            return np.zeros(len(known))
        shape_of, rows = space.shape_of[known], np.arange(len(known))
        terms = [sparse.coo_array((np.ones(len(known)), (rows, codes[known]))) for codes in self._varied]
        shapes = sparse.coo_array((np.full(len(known), SHAPE_WEIGHT), (rows, shape_of)))
        fitted = lsqr(sparse.hstack([shapes, *terms], format="csr"), loss, damp=1)[0]
        return SHAPE_WEIGHT * fitted[shape_of]

    def _doubtful(self, progress: Progress, untried: Indices, random: np.random.Generator) -> Mask:
        """Those that look invalid or likely to crash. They are asked for last, but their times are not guessed at."""
        tiling_of, timed = self.space.tiling_of, progress.visits > 0
        culprits = np.array(list(progress.culprits()), np.intp)
        culprits = culprits[~progress.lost_shapes()[self.space.shape_of[culprits]]]
        failed = progress.invalid.copy()
        failed[culprits] = True
        if not failed.any():
            return np.zeros(len(untried), bool)
        known = np.flatnonzero(failed | timed)
        risk = self._votes(known, failed[known].astype(float), untried, TREES // 2, random).mean(axis=0)
        return (risk > 0.5) | np.isin(tiling_of[untried], np.setdiff1d(tiling_of[culprits], tiling_of[timed]))

    def _votes(
        self, known: Indices, values: Floats, wanted: Indices, trees: int, random: np.random.Generator
    ) -> Floats:
        """Each tree's prediction for the wanted candidates. scikit-learn's forest takes longer to set trees up."""
        tree = ExtraTreeRegressor(max_features=0.5, random_state=np.random.RandomState(random.integers(2**31)))
        rows, asked, votes = self._features[known], self._features[wanted], []
        with config_context(skip_parameter_validation=True):
            for _ in range(trees):
                seen = random.integers(len(known), size=TREE_ROWS) if len(known) > TREE_ROWS else slice(None)
                votes.append(tree.fit(rows[seen], values[seen], check_input=False).tree_.predict(asked)[:, 0])
        return np.array(votes)

    def _rivals(self, ordered: Indices, leaders: Indices, counts: Indices, random: np.random.Generator) -> Indices:
        """Each pick takes the next parameter in turn, and draws one of its other values."""
        if not self._varied:
            return ordered[:0]
        shapes = np.repeat(np.arange(len(counts)), counts)
        turns = (np.arange(len(shapes)) + random.integers(len(self._varied))) % len(self._varied)
        picks = []
        for turn, codes in enumerate(self._varied):
            values, own = int(codes.max()) + 1, shapes[turns == turn]
            drawn = (codes[leaders[own]] + random.integers(1, values, len(own))) % values
            pairs = np.concatenate([own * values + drawn, self.space.shape_of[ordered] * values + codes[ordered]])
            wanted, niches = np.split(pd.factorize(pairs)[0], [len(own)])
            picks.append(ordered[places_in(niches) < np.bincount(wanted, minlength=len(pairs))[niches]])
        return np.concatenate(picks)

    @cached_property
    def _features(self) -> NDArray[np.float32]:
        """Hardware cares for sizes by ratio, for whether they are powers of two, and for their products."""
        features: list[NDArray[Any]] = [self._prior] if self._prior.any() else []
        sizes = []
        for name, cells in self.space.frame.items():
            codes, texts = cells.cat.codes.to_numpy(), cells.cat.categories
            values = pd.to_numeric(texts.to_series(), errors="coerce").to_numpy(float)
            if len(texts) == 1:
                continue
            if not np.isfinite(values).all():
                features += [codes == code for code in range(len(texts))] if len(texts) <= CATEGORIES else [codes]
            elif values.min() <= 0:
                features.append(np.arcsinh(values)[codes])
            else:
                features.append(np.log2(values)[codes])
                sizes += [(len(texts), features[-1])] if name in self.space.parameters else []
                whole = np.clip(values, 1, 2**53).astype(np.int64)
                if np.ptp(odd := np.log2(whole // (whole & -whole))):
                    features.append(odd[codes])
        paired = [logs for _, logs in sorted(sizes, key=lambda size: -size[0])[:PAIRED]]
        features += [one + other for one, other in combinations(paired, 2)]
        return np.ascontiguousarray(np.array(features or [np.zeros(len(self.space))], np.float32).T)
