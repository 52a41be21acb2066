"""Decide a search's next round: by the prior, random, guided, a second look at the leaders, and their repeats."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from opsweep.sweep.config import GUIDED_ROUNDS
from opsweep.sweep.search.budget import Funds, funds_of
from opsweep.sweep.search.crashes import after_crash, safe_size
from opsweep.sweep.search.progress import LEAST_RANDOM, Progress, Round
from opsweep.sweep.search.space import Indices, Mask, Space, places_in

if TYPE_CHECKING:
    from opsweep.sweep.search.model import Model

RANDOM_SHARE = 1 / 8
# Each round costs a shape its warm-ups, so it should get this many candidates if it can.
LEAST_STEP = 4
# Shapes that can explore fewer candidates than FEW start in waves that double, each guided by those before it.
FEW, FIRST_WAVE = 12, 6
# A round that is killed is lost, so a shape takes no more than this many at once.
AT_ONCE = 256
SCRIPT_FINALISTS = 4


class Search:
    """Call `ask`, measure the round, and hand it to `progress.record`, until `ask` gives None.

    `batch_of` numbers each shape's batch. A round stays within one, and each is finished before the next. A `script`'s
    rounds cannot crash, so a shape that can afford all its candidates takes them at once. Its repeats cost little
    beside its builds, so it has more finalists.
    """

    def __init__(
        self,
        space: Space,
        budget: float,
        repeats: int,
        seed: int = 0,
        batch_of: Indices | None = None,
        guided_rounds: int = GUIDED_ROUNDS,
        script: bool = False,
    ) -> None:
        self.space, self.budget, self.repeats, self.seed = space, budget, repeats, seed
        self.batch_of = np.zeros(len(space.sizes), np.intp) if batch_of is None else batch_of
        self.guided_rounds, self.progress = guided_rounds, Progress(space)
        self.script = script

    @cached_property
    def _model(self) -> "Model":
        from opsweep.sweep.search.model import Model  # scikit-learn takes a second to load

        return Model(self.space)

    def ask(self) -> Round | None:
        """The candidates of a shape come together, in a random order."""
        random = np.random.default_rng([self.seed, len(self.progress.rounds)])
        funds = funds_of(self.progress, self.budget, self.repeats, SCRIPT_FINALISTS if self.script else 2)
        usable = ~(self.progress.invalid | self.progress.crashed())
        if not (chosen := after_crash(self.progress, funds, usable) or self._new_round(funds, usable, random)):
            return None
        asked = self._in_turn(chosen.asked) if chosen.stage == "final" else random.permutation(chosen.asked)
        number = 1 + max((one.number for one in self.progress.rounds), default=0)
        return replace(chosen, asked=asked[np.argsort(self.space.shape_of[asked], kind="stable")], number=number)

    def _in_turn(self, finalists: Indices) -> Indices:
        """Each repeat starts further along one order, so a finalist comes early, midway and late: drift cancels."""
        space = self.space
        order = finalists[np.argsort(np.random.default_rng(self.seed).random(len(space))[finalists])]
        count = space.per_shape(order)[space.shape_of[order]]
        shift = (self.progress.repeats[space.shape_of[order]] * count / self.repeats + 0.5).astype(np.intp)
        return order[np.argsort((space.places(order) + shift) % count, kind="stable")]

    def _new_round(self, funds: Funds, usable: Mask, random: np.random.Generator) -> Round | None:
        for batch in np.unique(self.batch_of[funds.left > 0]):
            own = usable & (self.batch_of == batch)[self.space.shape_of]
            if chosen := self._explore(funds, own, random) or self._screen(funds, own) or self._final(funds, own):
                return chosen
        return None

    def _explore(self, funds: Funds, usable: Mask, random: np.random.Generator) -> Round | None:
        space, progress = self.space, self.progress
        untried = usable & (progress.visits == 0)
        steps = np.ceil(np.maximum(funds.exploring / self.guided_rounds, np.minimum(LEAST_STEP, funds.exploring / 4)))
        room = np.minimum(funds.room, space.per_shape(untried))
        room[space.has(self._owed(usable))] = 0
        room[(progress.valid < 1) & (progress.spent > 0) & (funds.room <= steps // 4)] = 0  # not worth more rounds
        if not room.any():
            return None
        begun, few = space.has(progress.answered >= 0), funds.exploring < FEW
        if space.prior_us is None:
            room[random.permutation(np.flatnonzero((room > 0) & few & ~begun))[max(FIRST_WAVE, begun.sum()) :]] = 0
        untried &= (room > 0)[space.shape_of]
        whole = self.script & (room > 0) & (room == space.per_shape(untried)) & (room <= AT_ONCE)
        draws = np.maximum(np.ceil(funds.exploring * RANDOM_SHARE), np.clip(funds.exploring // 2, 2, LEAST_STEP))
        if space.prior_us is not None:  # the first two rounds share the draws
            draws = np.maximum(draws // 2, np.minimum(draws, LEAST_RANDOM))
        draws = np.where(whole, room, np.minimum(room, draws.astype(np.intp)))
        if space.prior_us is not None and (new := (room > 0) & ~begun & ~whole).any():
            shuffled = random.permutation(np.flatnonzero(untried))
            best = shuffled[np.argsort(space.prior_us[shuffled], kind="stable")]
            chosen = Round("prior", space.leading(best, draws * new))
        elif (drawing := (room > 0) & ~progress.drawn & (whole | ~(few & progress.visits.any()))).any():
            chosen = Round("random", space.leading(random.permutation(np.flatnonzero(untried)), draws * drawing))
        else:
            steps = np.ceil(steps / np.maximum(progress.valid, 0.1)).astype(np.intp)  # invalid ones cost nothing
            counts = np.where(room < 1.5 * steps, room, steps)
            chosen = Round("guided", self._model.choose(progress, np.flatnonzero(untried), counts, random))
        neediest = np.lexsort((-room[space.shape_of[chosen.asked]], space.places(chosen.asked)))
        return replace(chosen, asked=chosen.asked[neediest[: safe_size(progress)]])

    def _screen(self, funds: Funds, usable: Mask) -> Round | None:
        """A second visit keeps a candidate that was lucky once out of the final.

        Rounds may have met the machine at different paces, so half the places go to the best of each round. That of the
        random draws is sure of one, since the winner's speedup rests on their pace.
        """
        space, progress = self.space, self.progress
        timed = usable & (progress.visits > 0) & ~progress.champion
        counts = np.minimum(funds.screened, funds.left - funds.finalists * self.repeats)
        places = (funds.left - counts) // self.repeats
        counts[space.has(progress.screened | (progress.finals > 0)) | (counts <= places)] = 0
        if not counts.any():
            return None
        leaders = np.flatnonzero(timed)[np.argsort(progress.log_time[timed], kind="stable")]
        rounds = progress.answered[leaders]
        ranks = places_in(rounds * len(space.sizes) + space.shape_of[leaders])
        drawn = np.array([one.stage == "random" for one in progress.rounds])[rounds]
        ahead = space.places(leaders) < counts[space.shape_of[leaders]] // 2
        sure = ahead | (drawn & (ranks == 0))
        asked = space.leading(leaders[np.lexsort((ranks, ~sure))], counts)
        return Round("screen", asked) if len(asked) else None

    def _final(self, funds: Funds, usable: Mask) -> Round | None:
        """Finalists are measured afresh, side by side, and as many as can have all their repeats."""
        space, progress = self.space, self.progress
        owed = self._owed(usable)
        begun = space.has(owed)[space.shape_of]
        waiting = np.flatnonzero(owed | (usable & (progress.visits > 0) & (progress.finals == 0) & ~begun))
        if not len(waiting):
            return None
        merits = (progress.log_time, ~progress.screened, ~progress.champion, progress.final_log_time)
        waiting = waiting[np.lexsort([merit[waiting] for merit in merits])]
        fewest = np.minimum.reduceat(np.where(owed, progress.finals, self.repeats), space.starts) % self.repeats
        counts = funds.left // (self.repeats - fewest)
        counts[(counts == 0) & (funds.left > 0) & (fewest > 0)] = 1
        asked = space.leading(waiting, counts)
        return Round("final", asked) if len(asked) else None

    def _owed(self, usable: Mask) -> Mask:
        """The finalists that still lack repeats."""
        return usable & (self.progress.finals > 0) & (self.progress.finals < self.repeats)
