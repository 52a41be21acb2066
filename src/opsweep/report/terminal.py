"""Answers in the terminal: the outcome first, then the few numbers behind it, then the problems."""

import os
import sys
from collections.abc import Iterable, Sequence
from itertools import chain, pairwise, product
from typing import TextIO

from rich import table as rich_table
from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.text import Text

from opsweep.problems import Problem, plural
from opsweep.report.as_json import print_json
from opsweep.report.summary import Finding, StudySummary, Summary, folded
from opsweep.section import Section, Table, printable

STYLES = {"fail": "bold red", "undecided": "bold yellow", "pass": "bold green", "excluded": "red", "warning": "yellow"}
MAX_WIDTH, UNWRAPPED, INDENT = 140, 100_000, 2
MAX_FINDINGS, MAX_TITLE, MIN_HEADLINE = 8, 36, 30
# What a campaign's closing words try to keep within, and how many kinds of problem they name for a study.
MAX_LINES, CAMPAIGN_FINDINGS = 60, 3
# A campaign that is only a little longer is not worth shortening.
MAX_LINES_IN_FULL = 90


class Screen:
    """Turns text and tables into lines for one stream. Only rich's `Text` goes in, so nothing is read as markup.

    A pipe gets each sentence whole on its line, unless COLUMNS is set.
    """

    def __init__(self, stream: TextIO) -> None:
        self._console = Console(file=stream)
        wraps = stream.isatty() or os.environ.get("COLUMNS", "").isdecimal()
        self._console.width = max(20, min(self._console.width, MAX_WIDTH)) if wraps else UNWRAPPED
        self.longest_title = min(self._console.width // 4, MAX_TITLE)

    def text(self, *parts: str | tuple[str, str], indent: int = 0, hang: int = 2 * INDENT) -> list[str]:
        """A paragraph of strings, or of strings with their styles. Its later lines are indented by `hang` more."""
        styled = [(part, "") if isinstance(part, str) else part for part in parts]
        text = Text.assemble(*((printable(words), style) for words, style in styled))
        if not text:
            return []
        text.highlight_regex("`[^`]+`", "cyan")
        first, *_ = text.wrap(self._console, self._console.width - indent)
        rest = text[len(first) :]
        rest = rest[len(rest) - len(rest.plain.lstrip()) :]
        return self._lines(first, indent) + (self._lines(rest, indent + hang) if rest else [])

    def table(self, table: Table | None) -> list[str]:
        if not table or not table.rows:
            return []
        grid = rich_table.Table(box=None, pad_edge=False, header_style="dim")
        for heading, numeric in zip(table.headings, table.numeric, strict=True):
            grid.add_column(Text(printable(heading)), justify="right" if numeric else "left", overflow="fold")
        for row in table.rows:
            grid.add_row(*(Text(printable(cell)) for cell in row))
        constants = ", ".join(f"{heading}={text}" for heading, text in table.constants.items())
        below = self.text((f"In every row: {constants}", "dim"), indent=INDENT) if constants else []
        return self._lines(grid, INDENT) + below

    def headline(self, study: StudySummary, title_width: int = 0, tally: str = "", cut: bool = False) -> list[str]:
        """The title is padded to `title_width`. `cut` shortens the headline to the rest of the line."""
        gap = " " * max(2, 2 + title_width - cell_len(_title(study)))
        outcome = (f"{study.outcome.upper()}  ", STYLES[study.outcome]) if study.outcome else ""
        title = (study.name, "bold"), (_title(study).removeprefix(study.name), "dim")
        after = f"  ({tally})" if tally else ""
        hang = max(title_width + 2, 2 * INDENT)
        words = Text(printable(study.section.headline))
        if cut:
            room = self._console.width - cell_len(f"{_title(study)}{gap}{outcome and outcome[0]}{after}")
            words.truncate(max(room, MIN_HEADLINE), overflow="ellipsis")
        lines = self.text(*title, gap, outcome, words.plain, (after, STYLES["warning"]), hang=hang)
        if after.strip() in lines[-1]:
            return lines
        lines = self.text(*title, gap, outcome, words.plain, hang=hang)
        return lines + self.text((after.strip(), STYLES["warning"]), indent=hang)

    def findings(self, findings: Sequence[Finding], most: int, indent: int = INDENT) -> list[str]:
        lines = []
        for finding in findings[:most]:
            lines += self.text((f"{finding.severity}: ", STYLES[finding.severity]), str(finding), indent=indent)
        if more := sum(len(finding.problems) for finding in findings[most:]):
            lines += self.text((f"and {plural(more, 'more problem')}, which --json lists", "dim"), indent=indent)
        return lines

    def failures(self, failures: Iterable[str], indent: int = INDENT) -> list[str]:
        return [line for why in failures for line in self.text(("check failed: ", STYLES["fail"]), why, indent=indent)]

    def _lines(self, shown: RenderableType, indent: int) -> list[str]:
        with self._console.capture() as captured:
            self._console.print(Padding(shown, (0, 0, 0, indent), expand=False))
        return [line.rstrip() for line in captured.get().splitlines()]


def _title(study: StudySummary) -> str:
    return study.name + (f" at {study.tag}" if study.tag else "") + (f" [{study.label}]" if study.label else "")


def answer(
    name: str,
    section: Section,
    problems: Iterable[Problem] = (),
    as_json: bool = False,
    *,
    kind: str = "",
    label: str = "",
    failures: Iterable[str] = (),
    tables: Iterable[Table] = (),
) -> None:
    """Print a one-shot command's answer. As text, `tables` follow it in full and the problems go to standard error."""
    study = StudySummary(name, section, folded(problems), tuple(failures), kind, label=label)
    if as_json:
        print_json(Summary((study,)))
        return
    screen, errors = Screen(sys.stdout), Screen(sys.stderr)
    blocks = [screen.headline(study), screen.table(section.brief), screen.text(study.rest, indent=INDENT, hang=0)]
    blocks += [screen.text((table.title, "bold")) + screen.table(table) for table in tables if table.rows]
    print("\n\n".join("\n".join(block) for block in blocks if block), flush=True)
    if said := errors.findings(study.findings, MAX_FINDINGS, 0) + errors.failures(study.reasons, 0):
        print("", *said, sep="\n", file=sys.stderr)


def campaign_lines(summary: Summary, last_words: Sequence[str]) -> list[str]:
    """Every study has its headline, the urgent ones first. They get more in that order, while MAX_LINES allows."""
    screen = Screen(sys.stdout)
    studies = sorted(summary.studies, key=lambda study: study.urgency)
    start = screen.failures(summary.own_failures, 0)
    end = [line for words in last_words for line in screen.text(words)]

    def joined(blocks: Iterable[list[str]]) -> list[str]:
        """Without two empty lines in a row."""
        lines = ["", *start, "", *chain(*blocks), "", *end]
        return ["", *(line for before, line in pairwise(lines) if before or line)]

    if len(spacious := joined([*_forms(screen, study, 0)[-1], ""] for study in studies)) <= MAX_LINES_IN_FULL:
        return spacious
    width = max((size for study in studies if (size := cell_len(_title(study))) <= screen.longest_title), default=0)
    forms = [_forms(screen, study, width) for study in studies]
    blocks = [shortest for shortest, *_ in forms]
    # What fails gets all its lines before any other study gets its second.
    urgent = [bool(study.failures) or study.outcome in ("fail", "undecided") for study in studies]
    steps = product(range(1, len(forms[0])), range(len(studies)))
    for form, place in sorted(steps, key=lambda step: not urgent[step[1]]):
        tried = [*blocks[:place], forms[place][form], *blocks[place + 1 :]]
        if len(joined(tried)) <= max(MAX_LINES, len(joined(blocks))):
            blocks = tried
        elif form > 1 and not urgent[place]:
            break  # or a later study would get a table only because its own is short
    return joined(blocks)


def _forms(screen: Screen, study: StudySummary, title_width: int) -> list[list[str]]:
    """A study's lines, from the shortest form to the whole. None leaves out why it failed."""
    reasons, brief = screen.failures(study.reasons), screen.table(study.section.brief)
    counted, head = screen.headline(study, title_width, study.tally), screen.headline(study, title_width)
    shortest = counted if study.outcome else screen.headline(study, title_width, study.tally, cut=True)
    left_out = screen.findings([finding for finding in study.findings[:1] if finding.severity == "excluded"], 1)
    findings = screen.findings(study.findings, CAMPAIGN_FINDINGS)
    return [
        shortest + reasons,
        counted + reasons,
        counted + reasons + left_out,
        [*counted, *reasons, *brief, *left_out, ""] if brief else counted + reasons + left_out,
        [*head, *reasons, *brief, *findings, ""] if brief or findings else head + reasons,
    ]
