"""Learns one setting's latencies from its models' operators."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.tree import ExtraTreeRegressor

from opsweep import stats
from opsweep.tflite.estimate.features import features_of

TREES, FOLDS = 40, 10
# Until several models bear it out, an estimate is not trusted further than this, which weighs as two models do.
PRIOR_ERROR, PRIOR_MODELS = 0.3, 2
BUSY_RATIO = 1.25
UNSEEN_FACTOR = 4.0  # work this far outside all of its kind is unseen, and unseen work may be this far off


@dataclass(frozen=True)
class Estimate:
    time_us: float
    low_us: float
    high_us: float
    unseen_share: float


def learn(operators: pd.DataFrame, settings: pd.DataFrame) -> "Forest":
    """Both have rows of the result tables, in which a `setting` stands for one model at one shape.

    The fastest stretches are the steadier thing to learn, unless the machine was so busy that large models had none.
    """
    means_us, best_us = (settings.set_index("setting")[name] for name in ("time_us", "best_us"))
    was_busy = (means_us > BUSY_RATIO * best_us).mean() > 0.25
    choices = [best_us.fillna(means_us), means_us] if was_busy else [best_us.fillna(means_us)]
    return min((Forest(operators, own, means_us) for own in choices), key=lambda forest: forest.margin)


class Forest:
    """Extremely randomised trees of an operator's time per unit of work.

    They learn from all models. Further trees each lack some, and show how far off the estimate of a new model is.
    """

    def __init__(self, operators: pd.DataFrame, latency_us: "pd.Series[float]", means_us: "pd.Series[float]") -> None:
        """The trees learn `latency_us`, and one factor leads from that to the mean. Both go by the `setting`."""
        slowdown = operators["setting"].map(means_us / latency_us)
        self._to_mean = float(slowdown.groupby(operators["setting"]).first().median())
        seen = features_of(operators)
        own_us = operators["best_us"].fillna(operators["time_us"]).fillna(0)  # a fused operator has no time
        # A model's operators share all of its latency, so kernels without an operator count too, and only once.
        own_us *= operators["setting"].map(latency_us) / own_us.groupby(operators["setting"]).transform("sum")
        known = seen["work"].notna().to_numpy()
        seen, times_us, models = seen[known], own_us[known].to_numpy(), pd.factorize(operators["setting"][known])[0]
        self._ranges = seen.groupby("kind")["work"].agg(["min", "max"])
        self._types = sorted(set(operators["op_type"]))
        x, work = self._matrix(seen), seen["work"].to_numpy()
        folds = min(models.max() + 1, FOLDS)
        # A large operator says more than a small one, but a large model no more than a small one.
        weights = work / np.bincount(models, work)[models]
        rates = times_us / work + 1e-9

        def grown(count: int, rows: np.ndarray | slice) -> list[ExtraTreeRegressor]:
            trees = (ExtraTreeRegressor(criterion="poisson", max_features=0.5, random_state=n) for n in range(count))
            return [tree.fit(x[rows], rates[rows], weights[rows]) for tree in trees]

        self._trees, errors = grown(TREES, slice(None)), np.empty(0)
        if folds > 1:
            left_out_us = work * self._to_mean
            for out in (models % folds == fold for fold in range(folds)):
                left_out_us[out] *= np.mean([tree.predict(x[out]) for tree in grown(TREES // folds, ~out)], axis=0)
            errors = np.log(np.bincount(models, left_out_us) / np.bincount(models, times_us * slowdown[known]))
        count = len(errors) + PRIOR_MODELS
        spread = np.sqrt((errors @ errors + PRIOR_MODELS * PRIOR_ERROR**2) / count)
        self.margin = float(np.exp(spread * stats.t_quantile((1 + stats.CONFIDENCE) / 2, count)))

    def estimate(self, operators: pd.DataFrame) -> Estimate:
        """For one model, the work of whose operators is known."""
        new = features_of(operators)
        x, ranges = self._matrix(new), self._ranges.reindex(new["kind"]).set_axis(new.index)
        times_us = np.mean([tree.predict(x) for tree in self._trees], axis=0) * new["work"].to_numpy() * self._to_mean
        familiar = new["work"].between(ranges["min"] / UNSEEN_FACTOR, ranges["max"] * UNSEEN_FACTOR).to_numpy()
        whole_us, unseen_us = float(times_us.sum()), float(times_us[~familiar].sum())
        low_us, high_us = (whole_us + unseen_us * (UNSEEN_FACTOR**sign - 1) for sign in (-1, 1))
        return Estimate(whole_us, low_us / self.margin, high_us * self.margin, unseen_us / whole_us)

    def _matrix(self, features: pd.DataFrame) -> np.ndarray:
        types = features["kind"].str.partition(" ")[0].to_numpy()[:, None] == np.array(self._types)
        return np.hstack([features.drop(columns=["kind", "work"]).to_numpy("float32"), types], dtype="float32")
