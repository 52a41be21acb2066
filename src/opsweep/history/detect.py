"""What changed in each item's series, and when: steps, creep, and changes that are too new to tell."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from opsweep.evidence.checked import Floats, Mask
from opsweep.evidence.gate import directions, suspicious
from opsweep.history.course import Course, Piece, course_of
from opsweep.history.levels import constant_levels
from opsweep.history.noise import estimate
from opsweep.history.series import Series
from opsweep.samples import MICROSECONDS
from opsweep.stats import CONFIDENCE, false_discovery_rates, t_quantile, t_tail

# The share of a level's changes that may be noise, and the most that the chance of any one of them may be.
FALSE_ALARMS, MOST = 0.02, 0.005
# With fewer degrees of freedom than this, an item's noise counts as unknown.
LEAST_FREEDOM = 2


class Change(NamedTuple):
    """An item's move from the level `old` at the tag `before` to `new` at the tag `until`. `since` first shows it.

    Tags are numbers, and levels are logarithms with the sign that makes higher worse. `kind` is step, creep or
    unconfirmed; loss, from the best level to the present one; net, from the first level to the present one; or latest,
    from the present level to the newest tags, whatever their size.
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
    """`changes` is a table of changes with the fields of Change too, and the tag that `reached` the new level.

    `courses` is by item number, and lacks the items whose noise nothing tells.
    """

    changes: pd.DataFrame
    courses: dict[int, Course]

    def of_kind(self, *kinds: str) -> pd.DataFrame:
        return self.changes[self.changes["kind"].isin(kinds)]


def detect(series: Series, threshold: float, timer_step_us: float, accepted: np.ndarray) -> Detected:
    """`accepted` has, for each item, the tag before which no level counts.

    Among hosts that take turns, a loss on one looks like noise. Such a total goes by that `host` alone.
    """
    changes, courses = _detect(series, threshold, timer_step_us, accepted)
    changes["host"] = ""
    for host, tags in series.in_use.items():
        seen = (series.items[["level"]] == "total").to_numpy() & np.isin(np.arange(len(series.tags)), tags)
        own = replace(series, value=np.where(seen, series.value, np.nan), doubt=np.ones(len(series.tags)))
        alone, own_courses = _detect(own, threshold, timer_step_us, accepted)
        mended = {number for number, it in own_courses.items() if it.newest and it.newest.mean < it.pieces[-1].mean}
        if lost := _lost(alone) - _lost(changes) - mended:
            theirs = alone[alone["number"].isin(lost)].assign(host=host)
            changes = pd.concat([changes[~changes["number"].isin(lost)], theirs], ignore_index=True)
            courses |= {number: own_courses[number] for number in lost}
    return Detected(changes, courses)


def _lost(changes: pd.DataFrame) -> set[int]:
    return set(changes["number"][(changes["kind"] == "loss") & (changes["verdict"] != "steady") & changes["worse"]])


def _detect(
    series: Series, threshold: float, timer_step_us: float, accepted: np.ndarray
) -> tuple[pd.DataFrame, dict[int, Course]]:
    """A time below the timer's step is missing."""
    items, value = series.items, series.value
    is_total, sign = (items["level"] == "total").to_numpy(), np.where(items["better"] == "higher", -1.0, 1.0)
    step = np.where(items["unit"] == MICROSECONDS, timer_step_us, 0)
    # A rate of 0 is the worst there is, and no missing value.
    most = np.fmax.reduce(value, axis=1, initial=1e-9)
    value = np.where((sign[:, None] < 0) & (value == 0), most[:, None] / 1000, value)
    logs = sign[:, None] * np.log(np.where((value > 0) & (value >= step[:, None]), value, np.nan))
    weights, (freedom, likeness) = np.zeros(logs.shape), np.zeros((2, len(logs)))
    rounding = (step / most) ** 2 / 12
    for level in filter(np.any, (is_total, ~is_total)):
        noise = estimate(logs[level], series.runs[level], series.spread[level], rounding[level], series.doubt)
        weights[level], freedom[level], likeness[level] = noise
    levels, courses = constant_levels(logs, weights), {}
    for number in np.flatnonzero(weights.any(axis=1)).tolist():
        own = number, (tags := np.flatnonzero(weights[number]))
        courses[number] = course_of(tags, logs[own], weights[own], levels[own], likeness[number])

    sure = t_quantile(1 - _allowed_chances(courses, freedom, is_total) / 2, freedom)
    likely, limit = t_quantile(1 - MOST / 2, freedom), math.log1p(threshold) + 1e-9
    found: list[Change] = []
    for number, start in enumerate(accepted.tolist()):
        if course := courses.get(number):
            found += [*_lasting(number, course.pieces, limit, sure[number]), *_standing(number, course.pieces, start)]
        if course and course.newest and course.newest.last == logs.shape[1] - 1:
            change = _jump(number, "unconfirmed", course.pieces[-1], course.newest, course.newest.centre)
            if change.size > limit and change.deviations > likely[number]:
                found.append(change)
        if is_total[number]:
            known = weights[number] * (freedom[number] >= LEAST_FREEDOM)
            found += _latest(number, course, logs[number], known, start)
    changes = pd.DataFrame(found, columns=Change._fields).astype(Change.__annotations__).join(items, on="number")
    rows = changes["number"].to_numpy()
    return _judged(changes, sign[rows], freedom[rows], sure[rows], limit), courses


def _judged(changes: pd.DataFrame, sign: Floats, freedom: Floats, sure: Floats, limit: float) -> pd.DataFrame:
    size, error = sign * (changes["new"] - changes["old"]).to_numpy(), np.sqrt(changes["variance"].to_numpy())
    margin = t_quantile((1 + CONFIDENCE) / 2, freedom) * np.where(error > 0, error, np.nan)
    past, direction = np.abs(size) > limit, directions(changes, size > 0)
    proven = past & (np.abs(size) > sure * error) & ~changes["kind"].isin(["latest", "unconfirmed"]).to_numpy()
    doubted = np.zeros(len(changes), bool)
    for kind in ("loss", "latest"):
        totals = ((changes["kind"] == kind) & (changes["level"] == "total")).to_numpy()
        doubted |= past & ~proven & suspicious(size, error, freedom, totals, share=0.5)
    baseline, candidate = np.exp(sign * changes["old"]), np.exp(sign * changes["new"])
    return changes.assign(
        baseline=baseline,
        candidate=candidate,
        added=candidate - baseline,
        ratio=np.exp(size),
        low=np.exp(size - margin),
        high=np.exp(size + margin),
        bound=np.exp(sign * size + margin),
        verdict=np.where(proven, direction, np.where(changes["kind"] == "unconfirmed", "unconfirmed", "steady")),
        suspect=np.where(doubted, direction, ""),
        worse=sign * size > 0,
        reached=changes["until"].where(changes["kind"] == "creep", changes["since"]),
    )


def _allowed_chances(courses: dict[int, Course], freedom: Floats, is_total: Mask) -> Floats:
    """Benjamini and Hochberg's bar within each level, which is the lower the more items have clearly changed."""
    clearest = np.zeros(len(freedom))
    for number, course in courses.items():
        changes = [*_lasting(number, course.pieces, 0, 0), *_standing(number, course.pieces, 0)]
        clearest[number] = max(change.deviations for change in changes)
    p_values, chances = np.nan_to_num(2 * t_tail(clearest, freedom), nan=1), np.full(len(freedom), MOST)
    for level in filter(np.any, (is_total, ~is_total)):
        changed = (false_discovery_rates(p_values[level]) <= FALSE_ALARMS).sum()
        chances[level] = min(MOST, FALSE_ALARMS * max(changed, 1) / level.sum())
    return chances


def _lasting(number: int, pieces: Sequence[Piece], limit: float, sure: float) -> Iterator[Change]:
    """The steps and creep that stand `sure` deviations out of the noise."""
    stretches = [[pieces[0]]]
    for old, new in pairwise(pieces):
        step = _jump(number, "step", old, new, (old.last + new.first) / 2)
        if step.deviations > sure and min(step.size, abs(new.ends[0] - old.ends[1])) > limit:
            yield step
            stretches.append([])
        stretches[-1].append(new)
    # Whatever adds up between two steps is creep, be it a slope or shifts that are each within the threshold.
    for stretch in stretches:
        creep = _across(number, "creep", stretch[0], stretch[0].first, stretch[-1])
        if creep.deviations > sure and creep.size > limit:
            began = stretch[0].first if stretch[0].slope else stretch[0].last
            ended = stretch[-1].last if stretch[-1].slope else stretch[-1].first
            yield creep._replace(before=began, since=began + 1, until=ended)


def _standing(number: int, pieces: Sequence[Piece], start: int) -> Iterator[Change]:
    """The present level against the best since the tag `start`, and against the first."""
    now = pieces[-1]
    ends = [(own, tag) for own in pieces if own.last >= start for tag in (max(own.first, start), own.last)]
    ends = ends or [(now, now.last)]
    best = min(ends, key=lambda end: end[0].at(end[1]) + math.sqrt(end[0].variance_at(end[1])))
    yield from (_across(number, kind, *end, now) for kind, end in (("loss", best), ("net", ends[0])))


def _latest(number: int, course: Course | None, logs: Floats, weights: Floats, start: int) -> Iterator[Change]:
    """The newest tag or two against the level before them. Without `weights`, against the best single tag."""
    last = len(logs) - 1
    earlier = start + np.flatnonzero(np.isfinite(logs[start:last]))
    if not len(earlier) or np.isnan(logs[last]):
        return
    if not course or not weights[last] or course.pieces[-1].last < start:
        before = int(earlier[logs[earlier].argmin()])
        variance = 2 / weights[last] if weights[last] else math.nan
        yield Change(number, "latest", before, before + 1, last, logs[before], logs[last], variance)
    else:
        alone = Piece(last, last, last, logs[last], 1 / weights[last], 0, 0, (0, 0))
        newest = course.newest or alone
        yield _jump(number, "latest", course.pieces[-1], newest, newest.centre)._replace(before=newest.first - 1)


def _jump(number: int, kind: str, old: Piece, new: Piece, tag: float) -> Change:
    variance = old.variance_at(tag) + new.variance_at(tag)
    return Change(number, kind, old.last, new.first, new.last, old.at(tag), new.at(tag), variance)


def _across(number: int, kind: str, old: Piece, tag: int, new: Piece) -> Change:
    """From a tag of one piece to the end of another, or of the same."""
    variance = old.variance_at(tag) + new.variance_at(new.last)
    variance = old.slope_variance * (old.last - tag) ** 2 if old is new else variance
    return Change(number, kind, tag, new.first, new.last, old.at(tag), new.at(new.last), variance)
