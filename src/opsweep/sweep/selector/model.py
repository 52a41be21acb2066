"""What selector.json holds: the rule, and how good it is."""

import json
from dataclasses import asdict, dataclass

from opsweep.problems import plural
from opsweep.sweep.selector.rule import Rule


@dataclass(frozen=True)
class Score:
    """How picks fare. `regret` is the geometric mean over the valid ones, and `worst` their largest.

    `invalid` and `untried` count picks. For untried ones, which only a search has, `regret` uses an estimate.
    """

    regret: float | None = None
    worst: float | None = None
    invalid: int = 0
    untried: int = 0

    def __str__(self) -> str:
        parts = [plural(self.invalid, "invalid pick")]
        if self.regret is not None:
            parts.insert(0, f"{self.regret:.1%} slower than the best tiling (at worst {self.worst:.0%})")
        if self.untried:
            parts.append(f"{plural(self.untried, 'untried pick')} estimated")
        return ", ".join(parts)


@dataclass(frozen=True)
class Trial:
    """A rule with so many tilings, on the shapes that it learnt from and on shapes that were held out."""

    tilings: int
    regions: int
    measured: Score
    held_out: Score | None = None


@dataclass(frozen=True)
class Gain:
    """The rule's held-out picks against another choice, on the `shapes` for which both have a time.

    `speedup` is the geometric mean of the other's time over the rule's. `slower` counts where the rule loses clearly.
    """

    name: str
    shapes: int = 0
    speedup: float | None = None
    slower: int = 0


@dataclass(frozen=True)
class Quality:
    """`curve` has a trial for each number of tilings. Its first is the best single tiling, which `single` names.

    With a workload, `saved_share` is the share of its time that the rule saves against `saved_against`, and
    `workload_regret` is how much longer it takes than with each shape's winner.
    """

    shapes: int
    chosen: Trial
    curve: tuple[Trial, ...]
    single: Gain
    against: Gain | None = None
    saved_share: float | None = None
    saved_against: str | None = None
    workload_regret: float | None = None


@dataclass(frozen=True)
class Selector:
    """Without a rule, `problem` says why there is none. With one, it says what the rule could not take into account."""

    study: str
    label: str = ""
    rule: Rule | None = None
    quality: Quality | None = None
    problem: str = ""
    format: int = 1

    def to_json(self) -> str:
        plain = asdict(self, dict_factory=lambda items: {key: v for key, v in items if v is not None and v != ()})
        return json.dumps(plain, indent=1) + "\n"

    def about(self) -> list[str]:
        """The sentences that head each written form."""
        lines = [f'Written by opsweep from the study "{self.study}". Do not edit: it is rewritten with the study.']
        lines += [f"Data: {self.label}"] if self.label else []
        if not (self.rule and self.quality):
            return [*lines, f"There is no selector: {self.problem}"]
        chosen, seen = self.quality.chosen, "; ".join(f"{name} {seen}" for name, seen in self.rule.shape.items())
        lines += [
            f"{plural(chosen.tilings, 'tiling')} in {plural(chosen.regions, 'region')}, learnt from "
            f"{plural(self.quality.shapes, 'shape')}{': ' if seen else ''}{seen}.",
            f"On those shapes: {chosen.measured}.",
        ]
        lines += [f"On shapes held out in cross-validation: {chosen.held_out}."] if chosen.held_out else []
        lines += [self.problem] if self.problem else []
        lines += ["Where in_range is false the rule is a guess, and a tiling may be invalid. Check before a launch."]
        return lines
