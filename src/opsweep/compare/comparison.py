"""Compare a study's two sides."""

from dataclasses import dataclass

import pandas as pd

from opsweep.compare.planning import sources_of
from opsweep.compare.samples import Side, read_side
from opsweep.compare.verdicts import judge
from opsweep.config.study import Study
from opsweep.runs.model import StudyPlan


@dataclass(frozen=True)
class Comparison:
    """`table` is comparison.csv, whose columns docs/compare.md lists."""

    study: Study
    baseline: Side
    candidate: Side
    table: pd.DataFrame

    @property
    def sides(self) -> tuple[Side, Side]:
        return self.baseline, self.candidate

    @property
    def label(self) -> str:
        """The comparison's own label and those of its sides."""
        return "; ".join(dict.fromkeys(filter(None, [self.study.label, self.baseline.label, self.candidate.label])))

    def rows(self, level: str, *verdicts: str) -> pd.DataFrame:
        """The items of a level that have one of these verdicts, or all of them."""
        chosen = self.table["level"] == level
        return self.table[chosen & self.table["verdict"].isin(verdicts) if verdicts else chosen]

    def matched(self, level: str) -> pd.DataFrame:
        """The items of a level that both sides have."""
        return self.rows(level, "slower", "faster", "same", "inconclusive")


def compare(planned: StudyPlan) -> Comparison:
    baseline, candidate = map(read_side, sources_of(planned))
    table = judge(baseline.samples, candidate.samples, planned.study.settings["threshold"])
    return Comparison(planned.study, baseline, candidate, table)
