"""What changed in each item's series, and when: steps, creep, and changes that are too new to tell."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from opsweep.history.course import Course, Piece, course_of
from opsweep.history.levels import constant_levels
from opsweep.history.noise import Floats, estimate
from opsweep.history.series import Series
from opsweep.stats import CONFIDENCE, false_discovery_rates, t_quantile, t_tail

# The share of a level's changes that may be noise, and the most that the chance of any one of them may be.
FALSE_ALARMS, MOST = 0.02, 0.005


class Change(NamedTuple):
    """An item's move from the log time `old` at the tag `before` to `new` at the tag `until`. Tags are numbers.

    `kind` is step, creep or unconfirmed; shift, for a step within the threshold; or net, from the first level to the
    present one. `since` is the first tag that shows it.
    """

    number: int
    kind: str
    before: int
    since: int
    until: int
    old: float
    new: float
    variance: float

    @property
    def size(self) -> float:
        return abs(self.new - self.old)

    @property
    def deviations(self) -> float:
        return self.size / math.sqrt(self.variance) if self.variance else 0.0


@dataclass(frozen=True)
class Detected:
    """`changes` has the fields of Change and `before_us, since_us, added_us, ratio, low, high, certain`.

    `courses` is by item number, and lacks the items whose noise nothing tells.
    """

    changes: pd.DataFrame
    courses: dict[int, Course]

    def of_kind(self, *kinds: str) -> pd.DataFrame:
        return self.changes[self.changes["kind"].isin(kinds)]


def detect(series: Series, threshold: float, timer_step_us: float = 0.0) -> Detected:
    """A time below the timer's step has no ratio, so it counts as missing."""
    logs = np.log(np.where((series.time_us > 0) & (series.time_us >= timer_step_us), series.time_us, np.nan))
    weights, freedom = _noise(series, logs, timer_step_us)
    levels = constant_levels(logs, weights)
    courses = {}
    for number in np.flatnonzero(weights.any(axis=1)).tolist():
        (tags,) = weights[number].nonzero()
        courses[number] = course_of(tags, logs[number, tags], weights[number, tags], levels[number, tags])
    sure = t_quantile(1 - _allowed_chances(courses, freedom, series.is_total) / 2, freedom)
    likely = t_quantile(1 - MOST / 2, freedom)
    limit = math.log1p(threshold) + 1e-9
    found: list[Change] = []
    for number, course in courses.items():
        found += _lasting(number, course.pieces, limit, sure[number])
        if course.newest and course.newest.last == len(series.tags) - 1:
            change = _jump(number, "unconfirmed", course.pieces[-1], course.newest, course.newest.centre)
            found += [change] if change.size > limit and change.deviations > likely[number] else []

    changes = pd.DataFrame(found, columns=Change._fields).astype(Change.__annotations__)
    size, error = changes["new"] - changes["old"], np.sqrt(changes["variance"])
    margin = t_quantile((1 + CONFIDENCE) / 2, freedom)[changes["number"]] * error.where(error > 0)
    changes = changes.assign(
        before_us=np.exp(changes["old"]),
        since_us=np.exp(changes["new"]),
        added_us=np.exp(changes["new"]) - np.exp(changes["old"]),
        ratio=np.exp(size),
        low=np.exp(size - margin),
        high=np.exp(size + margin),
        certain=size.abs() > sure[changes["number"]] * error,
    )
    return Detected(changes, courses)


def _noise(series: Series, logs: Floats, timer_step_us: float) -> tuple[Floats, Floats]:
    """Each time's weight, and each item's degrees of freedom."""
    weights, freedom = np.zeros(logs.shape), np.zeros(len(logs))
    rounding = (timer_step_us / np.exp(np.fmax.reduce(logs, axis=1, initial=np.nan))) ** 2 / 12
    run_variance = np.where(np.isnan(logs), np.nan, series.run_variance())
    for level in filter(np.any, (series.is_total, ~series.is_total)):
        noise = estimate(logs[level], series.runs[level], run_variance[level], rounding[level])
        weights[level], freedom[level] = np.nan_to_num(1 / noise.variance), noise.freedom
    return weights, freedom


def _allowed_chances(courses: dict[int, Course], freedom: Floats, is_total: NDArray[np.bool_]) -> Floats:
    """Benjamini and Hochberg's bar within each level, which is the lower the more items have clearly changed."""
    clearest = np.zeros(len(freedom))
    for number, course in courses.items():
        clearest[number] = max(change.deviations for change in _lasting(number, course.pieces, 0, 0))
    p_values, chances = np.nan_to_num(2 * t_tail(clearest, freedom), nan=1), np.full(len(freedom), MOST)
    for level in filter(np.any, (is_total, ~is_total)):
        changed = (false_discovery_rates(p_values[level]) <= FALSE_ALARMS).sum()
        chances[level] = min(MOST, FALSE_ALARMS * max(changed, 1) / level.sum())
    return chances


def _lasting(number: int, pieces: Sequence[Piece], limit: float, sure: float) -> Iterator[Change]:
    """The steps, shifts and creep that stand `sure` deviations out of the noise, and the net change."""
    stretches = [[pieces[0]]]
    for old, new in pairwise(pieces):
        step = _jump(number, "step", old, new, (old.last + new.first) / 2)
        if step.deviations > sure:
            large = min(step.size, abs(new.ends[0] - old.ends[1])) > limit
            yield step if large else step._replace(kind="shift")
            stretches += [[]] if large else []
        stretches[-1].append(new)
    # Whatever adds up between two steps is creep, be it a slope or shifts that are each within the threshold.
    for stretch in stretches:
        creep = _across(number, "creep", stretch[0], stretch[-1])
        if creep.deviations > sure and creep.size > limit:
            began = stretch[0].first if stretch[0].slope else stretch[0].last
            ended = stretch[-1].last if stretch[-1].slope else stretch[-1].first
            yield creep._replace(before=began, since=began + 1, until=ended)
    yield _across(number, "net", pieces[0], pieces[-1])


def _jump(number: int, kind: str, old: Piece, new: Piece, tag: float) -> Change:
    variance = old.variance_at(tag) + new.variance_at(tag)
    return Change(number, kind, old.last, new.first, new.last, old.at(tag), new.at(tag), variance)


def _across(number: int, kind: str, old: Piece, new: Piece) -> Change:
    """From the start of one piece to the end of another, or of the same."""
    if old is new:
        variance = old.slope_variance * (old.last - old.first) ** 2
    else:
        variance = old.variance_at(old.first) + new.variance_at(new.last)
    return Change(number, kind, old.first, new.first, new.last, old.at(old.first), new.at(new.last), variance)
