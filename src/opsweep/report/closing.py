"""What `opsweep run` says last: only what this invocation made, or found to be up to date."""

import shutil
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path

from opsweep import records
from opsweep.report.summary import StudyReport, closing_lines, current_summary, printable, problem_lines, summarise
from opsweep.runs.model import Campaign
from opsweep.runs.outcome import StudyOutcome
from opsweep.section import Section
from opsweep.workflow import paths


class Closing:
    """Made before Snakemake starts, so that it can tell afterwards which files were written."""

    def __init__(self, campaign: Path) -> None:
        self._campaign = campaign
        self._before = self._stamps()

    def lines(self, succeeded: bool, whole: bool) -> list[str]:
        """`whole` says that all of the campaign was asked for, and not some targets or rules."""
        written = {path for path, stamp in self._stamps().items() if self._before.get(path) != stamp}
        reported = not written.isdisjoint([paths.SUMMARY, paths.campaign_log("check")])
        if (reported or succeeded) and (summary := current_summary(self._campaign, reported or whole)):
            return closing_lines(summary, self._campaign)
        if not succeeded:
            return ["The campaign stopped before its report. `opsweep run` goes on from here."]
        found = self._of_studies(written) or ["What was asked for is up to date."]
        return [*found, "The report is not up to date. A plain `opsweep run` makes it."]

    def _of_studies(self, written: set[str]) -> list[str]:
        reports = []
        for name, planned in records.load(Campaign, self._campaign / paths.PLAN).studies.items():
            section, ledger = (paths.cached(file, name) for file in ("section.json", "ledger.json"))
            if written & {section, ledger}:
                tables = Section(f"Its tables are in {self._campaign / paths.result('', name)}.")
                found = records.load(Section, self._campaign / section) if section in written else tables
                reports.append(StudyReport(planned.study, found, records.load(StudyOutcome, self._campaign / ledger)))
        summary = summarise(reports, strict=False)
        return [*map(printable, summary.answers), *problem_lines(summary)]

    def _stamps(self) -> dict[str, int]:
        patterns = [paths.SUMMARY, paths.campaign_log("check"), paths.cached("*.json", "*")]
        files = (file for pattern in patterns for file in self._campaign.glob(pattern))
        return {str(file.relative_to(self._campaign)): file.stat().st_mtime_ns for file in files}


def say(lines: Sequence[str]) -> None:
    """On a terminal, each line is wrapped under its first words. A pipe gets them whole."""
    width = min(shutil.get_terminal_size().columns, 120)
    wrapper = textwrap.TextWrapper(width, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False)
    print("", *(map(wrapper.fill, lines) if sys.stdout.isatty() else lines), sep="\n")
