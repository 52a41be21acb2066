"""Measure and merge a searched study as its jobs would, without starting Snakemake."""

from contextlib import chdir
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from opsweep.runs.model import StudyPlan
from opsweep.runs.series import with_rounds
from opsweep.sweep.merge import Merged
from opsweep.sweep.search.account import rounds_table, unmeasured_table
from opsweep.sweep.search.history import replay
from opsweep.workflow import direct


@dataclass
class Searched:
    folder: Path
    planned: StudyPlan
    merged: Merged

    @property
    def said(self):
        return "\n".join(problem.message for problem in self.merged.ledger.problems)

    @cached_property
    def progress(self):
        with chdir(self.folder):
            return replay(with_rounds(self.planned), self.merged.analyses)

    @cached_property
    def rounds(self):
        return rounds_table(self.progress, self.planned.study)

    @cached_property
    def unmeasured(self):
        return unmeasured_table(self.progress)


def searched(campaign, study, **others):
    planned = campaign.configure({"s": study, **others}).plan("s")
    with chdir(campaign.folder):
        return Searched(campaign.folder, planned, direct.merged(planned))
