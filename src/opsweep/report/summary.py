"""The campaign at a glance: each study's outcome and problems, and what fails the exit check."""

import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from opsweep.config.study import Study
from opsweep.problems import Problem, plural
from opsweep.runs.outcome import StudyOutcome
from opsweep.section import EXIT_STATUS, Section, printable
from opsweep.workflow.paths import PROBLEMS

CLOSES_WITH_SUMMARY = "OPSWEEP_CLOSES_WITH_SUMMARY"
MAX_ANNOUNCED = 20
# The order in which studies are shown, and what the page calls each group.
ATTENTION = {
    "fail": "Failed",
    "undecided": "Undecided",
    "pass": "Passed",
    "excluded": "With data left out",
    "warning": "With warnings",
    "answered": "Other answers",
}


@dataclass(frozen=True)
class StudyReport:
    """All that the report knows of one study. `outputs` are the files that it declares."""

    study: Study
    section: Section
    ledger: StudyOutcome
    outputs: Sequence[str] = ()


@dataclass(frozen=True)
class Finding:
    """Problems of one study that differ only in their runs, files and numbers."""

    problems: tuple[Problem, ...]

    @property
    def severity(self) -> str:
        return self.problems[0].severity

    def __str__(self) -> str:
        first, others = self.problems[0], len(self.problems) - 1
        run = "" if first.file.endswith(first.run) else f"run {first.run}: "
        return f"{run}{first} (and {others:,} more like it)" if others else f"{run}{first}"


@dataclass(frozen=True)
class StudySummary:
    """What is said of one study in the terminal, under `--json` and on the page's first screen."""

    name: str
    section: Section
    findings: tuple[Finding, ...] = ()
    failures: tuple[str, ...] = ()
    kind: str = ""
    tag: str = ""
    label: str = ""

    @property
    def outcome(self) -> str:
        """`fail`, `undecided` or `pass`; empty for a study that has no gate and did not fail."""
        gate = self.section.gate
        return "fail" if self.failures and gate != "undecided" else gate

    @property
    def attention(self) -> str:
        return self.outcome or (self.findings[0].severity if self.findings else "answered")

    @property
    def urgency(self) -> int:
        return list(ATTENTION).index(self.attention)

    @property
    def reasons(self) -> list[str]:
        """The failures that the headline does not give already."""
        return [why for why in self.failures if why.rstrip(".").casefold() not in self.section.headline.casefold()]

    @property
    def rest(self) -> str:
        """The answer, without saying the headline again."""
        answer, sentence = f"{self.section.answer} ", f"{self.section.headline.rstrip('.')}. "
        return (answer[len(sentence) :] if answer.lower().startswith(sentence.lower()) else answer).strip()

    @property
    def problems(self) -> list[Problem]:
        return [problem for finding in self.findings for problem in finding.problems]

    @property
    def tally(self) -> str:
        return _counted(self.problems)


@dataclass(frozen=True)
class Summary:
    """`own_failures` are the campaign's, beside those of its studies."""

    studies: tuple[StudySummary, ...]
    own_failures: tuple[str, ...] = ()

    @property
    def failures(self) -> list[str]:
        return [*(f"{study.name}: {why}" for study in self.studies for why in study.failures), *self.own_failures]

    @property
    def status(self) -> int:
        """A gate speaks first: what else failed may be just why it is undecided."""
        gates = {study.section.gate for study in self.studies}
        worst = next((outcome for outcome in ("fail", "undecided") if outcome in gates), None)
        return EXIT_STATUS[worst or ("fail" if self.failures else "pass")]

    @property
    def tally(self) -> str:
        """As in `8 studies: 1 failed, 2 passed; 3 warnings`."""
        outcomes = Counter(study.outcome for study in self.studies)
        gates = [f"{outcomes[name]} {title.lower()}" for name, title in ATTENTION.items() if outcomes[name]]
        problems = _counted(problem for study in self.studies for problem in study.problems) or "no problems"
        studies = f"{len(self.studies):,} {'study' if len(self.studies) == 1 else 'studies'}"
        return f"{studies}: {', '.join(gates)}; {problems}" if gates else f"{studies}: {problems}"


def _counted(problems: Iterable[Problem]) -> str:
    counts = Counter("exclusion" if problem.severity == "excluded" else "warning" for problem in problems)
    return ", ".join(plural(count, noun) for noun, count in sorted(counts.items()))


def summarise(reports: Sequence[StudyReport], strict: bool) -> Summary:
    studies = tuple(
        StudySummary(
            report.study.name,
            replace(report.section, tables=(), pictures=(), notes=(), listings=()),
            folded(report.ledger.problems),
            report.ledger.failures,
            report.study.kind,
            report.ledger.tag,
            report.ledger.label(report.study),
        )
        for report in reports
    )
    excluded = dict.fromkeys(
        f"{study.name}/{p.run}".rstrip("/") for study in studies for p in study.problems if p.severity == "excluded"
    )
    if not (strict and excluded):
        return Summary(studies)
    named = ", ".join(list(excluded)[:5]) + (", ..." if len(excluded) > 5 else "")
    return Summary(studies, (f'"strict" allows no exclusion; found {len(excluded):,} ({named}). See {PROBLEMS}.',))


def folded(problems: Iterable[Problem]) -> tuple[Finding, ...]:
    """The exclusions come first."""
    alike: dict[tuple[str, str], list[Problem]] = {}
    for problem in sorted(dict.fromkeys(problems), key=lambda problem: problem.severity):
        alike.setdefault((problem.severity, re.sub(r"\d[\d,.]*", "0", problem.message)), []).append(problem)
    return tuple(Finding(tuple(group)) for group in alike.values())


def problem_lines(summary: Summary) -> list[str]:
    """For a plain `snakemake`, which has no closing words."""
    lines = sorted(
        (f"{finding.severity}: {study.name}, {finding}" for study in summary.studies for finding in study.findings),
        key=lambda line: line.partition(":")[0],
    )
    more = len(lines) - MAX_ANNOUNCED
    return [*lines[:MAX_ANNOUNCED], f"{more:,} more in {PROBLEMS}"] if more > 0 else lines


def announce(lines: Iterable[str]) -> None:
    """Name problems in the terminal from within a job, unless `opsweep run` is about to."""
    if not os.environ.get(CLOSES_WITH_SUMMARY):
        sys.stderr.writelines(f"opsweep: {printable(line)}\n" for line in lines)
