"""What a search knows after its rounds. It follows from the rounds alone, so a search can be taken up at any time."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from opsweep.problems import Problem
from opsweep.sweep.run.judge import LEAP, too_fast
from opsweep.sweep.search.pace import paces
from opsweep.sweep.search.space import Floats, Indices, Mask, Space

Stage = Literal["prior", "random", "guided", "screen", "final", "check"]
EXPLORING = ("prior", "random", "guided")
# A candidate that is rejected for one of these was never launched, and costs nothing.
UNLAUNCHED = ("invalid", "build failed")
# With nothing measured yet, the harness counts as broken after this many crashes, or this many rounds without a launch.
FIRST_CRASHES, FIRST_BLANKS = 5, 12
# A shape without a time is given up once this many of its candidates have crashed alone.
SHAPE_CRASHES = 6
# The median tiling is that of a shape's random draws, given this many.
LEAST_RANDOM = 3
# Among so many timed candidates of a shape, a real one is hardly ever taken for too fast.
FELLOWS = 20


@dataclass(frozen=True)
class Round:
    """`measured` are those of `asked` that got times, and `rejected` gives others a status and a reason.

    A round that was `stopped` was killed, and blames nobody. One that crashed is `blind` unless its table shows how far
    it got. The results of one that is `checked` were verified.
    """

    stage: Stage
    asked: Indices
    outcome: Literal["measured", "crashed", "stopped"] = "measured"
    measured: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    time_us: Floats = field(default_factory=lambda: np.empty(0))
    fastest_us: Floats = field(default_factory=lambda: np.empty(0))
    cause: Problem | None = None
    run: str = ""
    number: int = 0
    rejected: dict[int, tuple[str, str]] = field(default_factory=dict)
    blind: bool = True
    checked: bool = False


class Progress:
    """Costs are in visits: one candidate's timed cycles in one round.

    Of each candidate: `visits`, its `finals` and whether it was `screened` since its shape was last explored, whether
    it is `invalid` (which the `rejected` are too), and the last round that `answered` for it. Of each shape: the visits
    `spent`, those that were `settled` by its last final, the share of its last exploring round that was `valid`,
    whether it has `drawn` candidates without a prior, and the lowest of its first times, `first_us`. `champion` marks
    the winners of earlier finals. `crashes` are places in `rounds`, and the last `streak` of them came in a row.
    """

    def __init__(self, space: Space) -> None:
        self.space = space
        self.rounds: list[Round] = []
        self.rejected: dict[int, tuple[str, str]] = {}
        self.crashes: list[int] = []
        self.streak = 0
        self.broken: Problem | None = None
        self.visits, self.finals = np.zeros((2, len(space)), np.intp)
        self.invalid, self.screened, self.champion = np.zeros((3, len(space)), bool)
        self.answered = np.full(len(space), -1)
        self.spent, self.settled = np.zeros((2, len(space.sizes)), np.intp)
        self.valid = np.ones(len(space.sizes))
        self.drawn, self.first_us = np.zeros(len(space.sizes), bool), np.full(len(space.sizes), np.nan)
        self._costs: list[int] = []
        self._logs, self._final_logs = np.zeros((2, len(space)))
        self._blanks = 0
        self._ran_last = False

    @property
    def log_time(self) -> Floats:
        """The mean log of each visit's fastest cycle, as cold starts only add time. Infinite without a visit."""
        logs, rounds = self._logs.copy(), [one for one in self.rounds if one.stage != "check"]
        found = paces(self.space, [(one.measured, one.fastest_us) for one in rounds])
        for one, pace in zip(rounds, found, strict=True):
            logs[one.measured] -= pace[self.space.shape_of[one.measured]]
        return np.where(self.visits > 0, logs / np.maximum(self.visits, 1), np.inf)

    @property
    def slowness(self) -> Floats:
        """For each round and shape, how many times as long a launch took as in the shape's last final."""
        found = paces(self.space, [(one.measured, one.time_us) for one in self.rounds])
        final = np.array([self.space.has(one.measured) & (one.stage == "final") for one in self.rounds])
        final &= final[::-1].cumsum(axis=0)[::-1] <= self.repeats
        finals = np.where(final, found, np.where(final.any(axis=0), np.nan, 0))
        return np.exp(found - np.nanmedian(finals, axis=0))

    @property
    def final_log_time(self) -> Floats:
        return np.where(self.finals > 0, self._final_logs / np.maximum(self.finals, 1), np.inf)

    @property
    def repeats(self) -> Indices:
        """How many rounds each shape's last final has had."""
        return np.maximum.reduceat(self.finals, self.space.starts)

    @property
    def costs(self) -> list[int]:
        """Each round's. A blind crash may have come last, until its culprit shows which candidates were not reached."""
        costs, culprits = self._costs.copy(), list(self.culprits())
        for place in self.crashes:
            one = self.rounds[place]
            if one.blind and not one.run and (guilty := np.isin(one.asked, culprits)).any():
                costs[place] = int(np.count_nonzero(~self.invalid[one.asked[: guilty.argmax() + 1]]))
        return costs

    def record(self, one: Round) -> None:
        """Afterwards, `broken` has the cause if this round showed the harness or the machine to be at fault."""
        self.rounds.append(one)
        self.broken, known = None, one.outcome == "measured" or not one.blind
        if one.outcome == "crashed":
            self.crashes.append(len(self.rounds) - 1)
            self.streak += 1
        self._costs.append(self._note_rejected(one) + len(one.measured) if known else len(one.asked))
        if known:
            self._note_times(one)
        if len(one.measured) and not one.checked:
            self._drop_too_fast()
        never_ran = not self.visits.any() and (self.streak >= FIRST_CRASHES or self._blanks >= FIRST_BLANKS)
        if never_ran or (one.stage, one.outcome) == ("check", "crashed"):
            self._forgive()
            self.broken = one.cause

    def culprits(self) -> dict[int, Round]:
        """The candidates that crashed twice, once alone, and not ran since: each with the round that it had alone."""
        rounds = [(place, self.rounds[place]) for place in self.crashes]
        counts = Counter(own for _, one in rounds for own in one.asked.tolist())
        alone = [(place, int(one.asked[0]), one) for place, one in rounds if len(one.asked) == 1]
        return {own: one for place, own, one in alone if counts[own] > 1 and self.answered[own] < place}

    def lost_shapes(self) -> Mask:
        return (self.spent == 0) & (self.space.per_shape(list(self.culprits())) >= SHAPE_CRASHES)

    def crashed(self) -> Mask:
        """The culprits, and all that is left of a shape that was given up."""
        crashed = self.lost_shapes()[self.space.shape_of] & ~self.invalid
        crashed[list(self.culprits())] = True
        return crashed

    def _note_rejected(self, one: Round) -> int:
        """Returns the visits that they cost. Their earlier times no longer count, unless they only lack a new one."""
        new = {own: why for own, why in one.rejected.items() if why[0] != "invalid" or not self.visits[own]}
        out = list(new)
        self.rejected |= new
        self.invalid[out], self.answered[out] = True, len(self.rounds) - 1
        self.visits[out] = self.finals[out] = 0
        launched = [own for own, (status, _) in new.items() if status not in UNLAUNCHED]
        self.spent += self.space.per_shape(launched)
        return len(launched)

    def _drop_too_fast(self) -> None:
        """The merge rejects these, once it sees them beside their fellows. So they must not steer the search."""
        space, timed = self.space, np.flatnonzero(self.visits)
        timed = timed[space.per_shape(timed)[space.shape_of[timed]] >= FELLOWS]
        time_us = np.exp(self._logs[timed] / self.visits[timed])
        if len(timed) and time_us.max() >= LEAP * time_us.min():
            out = timed[too_fast(space.frame[space.shape].iloc[timed], space.shape, time_us) != ""]
            self.invalid[out], self.visits[out], self.finals[out] = True, 0, 0

    def _note_times(self, one: Round) -> None:
        space, counts = self.space, self.space.per_shape(one.measured)
        answered = one.asked if one.outcome == "measured" else one.measured
        self.answered[answered] = len(self.rounds) - 1
        self.invalid[np.setdiff1d(answered, one.measured)] = True
        self.drawn |= space.has(answered) & (one.stage != "prior")
        if len(one.measured):
            self.streak, self._ran_last = 0, True
            new = np.isnan(self.first_us)[space.shape_of[one.measured]]
            np.fmin.at(self.first_us, space.shape_of[one.measured[new]], one.time_us[new])
        elif len(answered) and not one.rejected:
            self._blanks += 1
        if one.stage == "check":
            return
        self.visits[one.measured] += 1
        self._logs[one.measured] += np.log(one.fastest_us)
        self.spent += counts
        if one.stage in EXPLORING:
            asked = space.per_shape(answered)
            self.valid = np.where(asked > 0, counts / np.maximum(asked, 1), self.valid)
            self._reopen(counts > 0)
        elif one.stage == "screen":
            self.screened[one.measured] = True
        else:
            self.finals[one.measured] += 1
            self._final_logs[one.measured] += np.log(one.time_us)
            self.settled = np.where(counts > 0, self.spent, self.settled)

    def _reopen(self, shapes: Mask) -> None:
        """New candidates need a new final, in which the last one's winner defends its place."""
        reopened = shapes[self.space.shape_of]
        finalists = np.flatnonzero(reopened & (self.finals > 0))
        ordered = finalists[np.argsort(self.final_log_time[finalists])]
        self.champion[self.space.has(finalists)[self.space.shape_of]] = False
        self.champion[ordered[self.space.places(ordered) == 0]] = True
        self.finals[reopened], self._final_logs[reopened], self.screened[reopened] = 0, 0, False

    def _forgive(self) -> None:
        """No candidate is to blame for the last crashes. Only the first can have launched much."""
        kept = len(self.crashes) - self.streak
        for place in self.crashes[kept + self._ran_last :]:
            self._costs[place] = 0
        self.crashes, self.streak, self._blanks, self._ran_last = self.crashes[:kept], 0, 0, False
        if not self.visits.any():
            self.invalid = np.isin(np.arange(len(self.space)), list(self.rejected))
