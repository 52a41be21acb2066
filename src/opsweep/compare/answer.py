"""A comparison for its readers: comparison.csv, comparison.md, the section and the problems."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from opsweep import records
from opsweep.compare.config import CompareSettings
from opsweep.compare.kind import KIND
from opsweep.compare.planning import Source
from opsweep.config.study import Study
from opsweep.evidence.answer import by_level, in_microseconds, markdown, section_of, table_of
from opsweep.evidence.checked import Checked
from opsweep.evidence.comparison import Comparison
from opsweep.evidence.conditions import differences, listed
from opsweep.evidence.sources import has_settings
from opsweep.evidence.words import code, percent, some_of, tally
from opsweep.problems import Problem, plural
from opsweep.runs.outcome import Origin, RunOutcome, StudyOutcome
from opsweep.section import Section
from opsweep.tables.write import write_csv

Sides = Sequence[tuple[Source, Checked]]


@dataclass(frozen=True)
class Compared:
    name: str
    label: str
    found: Comparison
    section: Section
    ledger: StudyOutcome

    def csv(self) -> pd.DataFrame:
        times = {f"{name}_us": name for name in ("baseline", "candidate", "added")}
        return in_microseconds(self.found.table, **times)[KIND.columns("comparison.csv")]

    def text(self) -> str:
        warnings = [problem.message for problem in self.ledger.problems if problem.severity == "warning"]
        return markdown(f"Comparison {code(self.name)}", self.label, self.section, by_level(self.found.table), warnings)


def answer_of(study: Study, found: Comparison, sides: Sides) -> Compared:
    """The sides' runs stand in for runs of its own, which brings their labels into the report."""
    outcomes = tuple(
        RunOutcome(origin=Origin(label=side.source.label), run=f"{source.role}: {run}", path=source.path)
        for source, side in sides
        for run in side.runs
    )
    problems = [Problem("excluded", side.fault, source.path, source.role) for source, side in sides if side.fault]
    problems += [Problem("warning", message) for message in _warnings(found, sides)]
    ledger = StudyOutcome(outcomes, tuple(problems), found.gate.failures, needs_runs=found.gate.needs_runs)
    return Compared(study.name, ledger.label(study), found, _section(study, found, sides), ledger)


def write(compared: Compared, output: Mapping[str, str]) -> None:
    levels = by_level(compared.found.table)
    tables = tuple(table_of(title, rows, output["comparison"]) for title, rows in levels.items())
    write_csv(compared.csv(), output["comparison"])
    records.write_text(output["comparison_md"], compared.text())
    records.write_text(output["gate"], records.to_json(compared.found.gate, indent=2))
    records.save(output["answer"], replace(compared.section, tables=tables))
    records.save(output["ledger"], compared.ledger)


def _section(study: Study, found: Comparison, sides: Sides) -> Section:
    totals, limit = found.totals, percent(study.typed(CompareSettings).threshold)
    ratios = totals.loc[(totals["ratio"] > 0) & (totals["metric"] == getattr(found.top, "metric", "")), "ratio"]
    mean = float(np.exp(np.log(ratios).mean())) if len(ratios) else None
    sentences = list(found.blame.sentences)
    if len(ratios) > 1:
        if tally(totals) not in found.gate.reasons[0]:
            sentences.append(f"{tally(totals)}.")
        sentences.append(f"The geometric mean of the {len(ratios):,} ratios is {mean:.3f}.")
    legend = (
        f"A verdict such as slower means a change of more than {limit} that is significant over runs, allowing for the "
        f"number of items. Same means that the whole 95% interval lies within {limit}, and inconclusive neither."
    )
    return section_of(found, [*sentences, *_grounds(found, sides)], legend, mean_ratio=mean)


def _grounds(found: Comparison, sides: Sides) -> Iterator[str]:
    """What was held against what."""
    old, new = (
        code(" ".join([source.name, *source.setting]))
        + f"{f' at {code(side.source.tag)}' if side.source.tag else ''} ({plural(len(side.runs), 'run')})"
        for source, side in sides
    )
    yield f"This compares {new} with {old}."
    if found.dated and found.top:
        yield f"The {found.dated} has the earlier form, so the measure is {code(found.top.item)} as that holds it."
    if paired := found.table["paired"].sum():
        yield f"Lest a search's luck count, {plural(paired, 'shape')} went by the tilings that both sides timed."
    if changed := differences(*(side.source.conditions for side in found.sides)):
        yield f"Also changed: {listed(changed.values())}."


def _warnings(found: Comparison, sides: Sides) -> Iterator[str]:
    (old, new), totals = found.sides, found.totals
    if old.values.size and np.array_equal(old.values, new.values, equal_nan=True):
        yield "the two sides hold the very same measurements. To measure the candidate afresh, give it a new tag."
    if (totals["p_adjusted"].isna() & totals["ratio"].notna()).any():
        yield "with only one run on a side, there is no verdict. Take at least 3 runs a side."
    if totals["ratio"].isna().all() and old.source.kind == new.source.kind and has_settings(old.source.kind):
        yield 'to hold one setting against another, give each side a "setting", or use --settings.'
    for source, side in sides:
        if side.copies:
            yield f"the {source.role} has {plural(len(side.copies), 'copied run')}, left out: {some_of(side.copies)}."
        if len(wild := totals[totals[f"{source.role}_wild"] != ""]):
            runs = some_of(wild[f"{source.role}_wild"].unique())
            yield f"{runs} of the {source.role} is far from its other runs, and left out of {some_of(wild['name'])}."
