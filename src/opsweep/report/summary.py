"""The campaign in a few lines: each study's answer, the problems, and what fails the exit check."""

import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from opsweep import records
from opsweep.config.study import Study
from opsweep.problems import Problem
from opsweep.runs.outcome import StudyOutcome
from opsweep.section import Section
from opsweep.workflow.paths import CACHE, PROBLEMS, REPORT, SUMMARY

CLOSES_WITH_SUMMARY = "OPSWEEP_CLOSES_WITH_SUMMARY"
MAX_LINES = {"excluded": 20, "warning": 5}


@dataclass(frozen=True)
class StudyReport:
    """All that the report knows of one study."""

    study: Study
    section: Section
    ledger: StudyOutcome
    outputs: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return self.ledger.label(self.study)

    @property
    def title(self) -> str:
        """The study's name, and what its answer is of: the tag, and any label."""
        tag = f" at {self.ledger.tag}" if self.ledger.tag else ""
        return f"{self.study.name}{tag}{f' [{self.label}]' if self.label else ''}"


@dataclass(frozen=True)
class StudyProblem:
    study: str
    problem: Problem

    def __str__(self) -> str:
        where = ", run ".join(filter(None, [self.study, self.problem.run]))
        return f"{self.problem.severity}: {where}: {self.problem}"


@dataclass(frozen=True)
class Summary:
    """`findings` has the exclusions first."""

    answers: tuple[str, ...]
    findings: tuple[StudyProblem, ...]
    failures: tuple[str, ...]


def summarise(chapters: Sequence[StudyReport], strict: bool) -> Summary:
    findings = [
        StudyProblem(chapter.study.name, problem) for chapter in chapters for problem in chapter.ledger.problems
    ]
    findings.sort(key=lambda finding: finding.problem.severity)
    failures = [f"{chapter.study.name}: {failure}" for chapter in chapters for failure in chapter.ledger.failures]
    excluded = dict.fromkeys(
        f"{f.study}/{f.problem.run}".rstrip("/") for f in findings if f.problem.severity == "excluded"
    )
    if strict and excluded:
        named = ", ".join([*excluded][:5] + ["..."] * (len(excluded) > 5))
        failures.append(f'"strict" allows no exclusion; found {len(excluded):,} ({named}). See {PROBLEMS}.')
    answers = [f"{chapter.title}: {chapter.section.answer}" for chapter in chapters]
    return Summary(tuple(answers), tuple(findings), tuple(failures))


def folded(findings: Iterable[StudyProblem]) -> list[StudyProblem]:
    """What several runs of a study have in common is said once, for the first of them and the number of others."""
    alike: dict[tuple[str, str, str], list[StudyProblem]] = {}
    for finding in findings:
        problem = finding.problem
        alike.setdefault((finding.study, problem.severity, problem.message), []).append(finding)
    shown = []
    for first, *others in alike.values():
        if more := len({other.problem.run for other in others} - {first.problem.run, ""}):
            run = f"{first.problem.run} and {more:,} more" if first.problem.run else ""
            shown.append(StudyProblem(first.study, replace(first.problem, run=run)))
        else:
            shown += [first, *others]
    return shown


def current_summary(campaign: Path, trusted: bool) -> Summary | None:
    """The summary beside the report, unless the plan or the code has moved on since and the report has not."""
    path = campaign / SUMMARY
    keys = (campaign / CACHE).glob("**/*.key")
    if path.exists() and (trusted or all(key.stat().st_mtime <= path.stat().st_mtime for key in keys)):
        return records.load(Summary, path)
    return None


def closing_lines(summary: Summary, campaign: Path) -> list[str]:
    return [
        *map(printable, summary.answers),
        *(problem_lines(summary) or ["No problems."]),
        *(printable(f"Check failed: {failure}") for failure in summary.failures),
        f"Report: {campaign / REPORT}",
    ]


def announce(lines: Iterable[str]) -> None:
    """Name problems in the terminal from within a job, unless `opsweep run` is about to."""
    if not os.environ.get(CLOSES_WITH_SUMMARY):
        sys.stderr.writelines(f"opsweep: {printable(line)}\n" for line in lines)


def problem_lines(summary: Summary) -> list[str]:
    lines = []
    for severity, most in MAX_LINES.items():
        findings = folded(finding for finding in summary.findings if finding.problem.severity == severity)
        lines += [printable(str(finding)) for finding in findings[:most]]
        lines += [f"{severity}: {len(findings) - most:,} more in {PROBLEMS}"] if len(findings) > most else []
    return lines


def printable(line: str) -> str:
    """Names from users' files must not be able to steer the terminal."""
    return "".join(character if character.isprintable() else " " for character in line)
