"""Compare a study's two sides."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import pandas as pd

from opsweep.changes.conditions import Difference, differences
from opsweep.changes.timer import TIMER_STEPS, timer_step_us
from opsweep.compare.config import CompareSettings
from opsweep.compare.samples import Side, read_side
from opsweep.compare.setting import paired
from opsweep.compare.source import sources_of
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
    def settings(self) -> CompareSettings:
        return self.study.typed(CompareSettings)

    @property
    def has_verdicts(self) -> bool:
        """False with only one run on a side."""
        return bool(self.table["p_adjusted"].notna().any())

    @property
    def differences(self) -> list[Difference]:
        return differences(self.baseline.conditions, self.candidate.conditions)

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


def compare(planned: StudyPlan, tag_files: Mapping[str, Mapping[str, str]] | None = None) -> Comparison:
    """`tag_files` has the samples of each tag, for the studies that the plan follows."""
    baseline, candidate = (read_side(source, (tag_files or {}).get(source.name)) for source in sources_of(planned))
    return compare_sides(planned.study, baseline, candidate, planned.extra.get(TIMER_STEPS, {}))


def compare_sides(study: Study, baseline: Side, candidate: Side, timer_steps: Mapping[str, float]) -> Comparison:
    if baseline.source.setting or candidate.source.setting:
        old, new = paired(baseline.samples, candidate.samples)
        baseline, candidate = replace(baseline, samples=old), replace(candidate, samples=new)
    step_us = timer_step_us(timer_steps, (baseline.kind, candidate.kind))
    table = judge(baseline.samples, candidate.samples, study.typed(CompareSettings).threshold, step_us)
    return Comparison(study, baseline, candidate, table)
