"""Let `git bisect` choose the commits, and the gate judge each."""

import math
import sys
from dataclasses import dataclass, field
from typing import Any

from opsweep.bisect.checkout import Checkout
from opsweep.bisect.commits import Commits, Unmeasurable
from opsweep.config.study import Study
from opsweep.evidence.checked import KEY, Checked, check
from opsweep.evidence.comparison import Comparison, compare_sides
from opsweep.problems import Problem
from opsweep.runs.measured import profile_of
from opsweep.runs.repeats import looks

WORSE = ("slower", "larger")
# Fewer runs seldom give a verdict. The most are those of a study without `max_repeats`.
LEAST_REPEATS, MOST_REPEATS = 3, 12


@dataclass
class Walk:
    """`suspects` may be the first slow commit: several if some were skipped, and none if the last is not slower.

    `step` holds the newest of them against the last good commit, or else the two ends against each other.
    """

    step: Comparison
    suspects: list[str] = field(default_factory=list)
    skipped: list[Problem] = field(default_factory=list)


class Bisection:
    def __init__(self, study: Study, checkout: Checkout, build: str | None, threshold: float) -> None:
        profile = profile_of(study)
        limits = {"repeats": max(profile.repeats, LEAST_REPEATS), "max_repeats": profile.max_repeats or MOST_REPEATS}
        self._looks, self._threshold = looks(study.but_profile(**limits)), threshold
        self._checkout, self._commits = checkout, Commits(study, checkout, build)
        self._sides: dict[str, tuple[int, Checked]] = {}

    def run(self, good: str, bad: str) -> Walk:
        with self._checkout.borrowed(good, bad) as home, self._commits.tidied(home):
            for repeats in self._looks:
                if (ends := self._compare(good, bad, repeats)).gate.outcome == "fail":
                    return self._walk(good, bad, ends)
                # It is said to be slower, so a pass that could have missed more than the threshold settles nothing.
                if not ends.gate.needs_runs and (ends.gate.missed or 0) <= self._threshold:
                    break
            return Walk(ends)

    def _walk(self, good: str, bad: str, ends: Comparison) -> Walk:
        skipped, last_good = [], good
        while len(self._suspects()) > 1:
            commit = self._checkout.commit("BISECT_HEAD")
            try:
                verdict = self._judge(good, commit, bad, ends)
            except Unmeasurable as error:
                verdict = "skip"
                skipped.append(Problem("warning", f"skipped {error}"))
            print(f"{verdict:>4}  {self._checkout.describe(commit)}", file=sys.stderr, flush=True)
            last_good = commit if verdict == "good" else last_good
            said = self._checkout.git("bisect", verdict, commit, allowed=(0, 2))
            if "only 'skip'ped commits left" in said:
                break
        first = self._checkout.commit("refs/bisect/bad")
        for repeats in self._looks:
            if not (step := self._compare(last_good, first, repeats)).gate.needs_runs:
                break
        if step.gate.outcome != "fail":  # it crept, and this commit took it past the threshold
            step = self._compare(good, first)
        return Walk(step, self._suspects(), skipped)

    def _suspects(self) -> list[str]:
        return self._checkout.git("rev-list", "refs/bisect/bad", "--not", "--glob=refs/bisect/good-*").split()

    def _judge(self, good: str, commit: str, bad: str, ends: Comparison) -> str:
        """Only the total that got worse counts. One wrong answer sends git astray, so good means: unlike `bad` too."""
        for repeats in self._looks:
            row = _row(found := self._compare(good, commit, repeats), ends)
            if row["verdict"] in WORSE:
                return "bad"
            if row["verdict"] == "removed" or (found.gate.outcome == "undecided" and not found.gate.needs_runs):
                break
            share = math.log(row["ratio"]) / math.log(ends.top.ratio) if ends.top.ratio and row["ratio"] else 0
            if row["verdict"] == "same" or (
                share < 0.5
                and row["suspect"] not in WORSE
                and (repeats == self._looks[-1] or _row(self._compare(commit, bad, repeats), ends)["verdict"] in WORSE)
            ):
                return "good"
        raise Unmeasurable(f"it stays undecided. {found.gate.reasons[0]}", self._checkout.describe(commit))

    def _compare(self, old: str, new: str, repeats: int = 0) -> Comparison:
        """By all the runs that they have, and at least these. The commit that is built goes first, to spare a build."""
        for commit in sorted((old, new), key=lambda commit: commit != self._commits.built):
            if commit not in self._sides or self._sides[commit][0] < repeats:
                self._sides[commit] = repeats, check(self._commits.samples(commit, repeats))
        sides = self._sides[old][1], self._sides[new][1]
        return compare_sides(*sides, self._threshold, WORSE, len(self._looks))


def _row(found: Comparison, ends: Comparison) -> Any:
    """That of the total which is worse between the `ends`."""
    rows = found.table.merge(ends.table.loc[[ends.top.Index], KEY])
    return rows.iloc[0] if len(rows) else {"verdict": "removed"}
