"""Sort a study's runs into tags, and choose the tag that its tables show. Looking at a tag never measures it."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import filterfalse
from typing import Any

from opsweep.config.study import RunSettings, Study
from opsweep.problems import Problem
from opsweep.runs.files import natural
from opsweep.runs.imported import Reads
from opsweep.runs.measured import profile_of, stored_run, tag_of
from opsweep.runs.model import Run, Series, StudyPlan
from opsweep.runs.order import in_order
from opsweep.runs.store import Stored, place_of, stored_runs

REQUEST = "Give a new tag with `--config tag=NAME`"


def tagged_plan(
    study: Study,
    runs: Sequence[Run],
    problems: Sequence[Problem],
    reads: Reads,
    analysis: Any = None,
    series: Sequence[Series] = (),
) -> StudyPlan:
    """The plan for these imported and measured runs, and for what the study has stored under other tags.

    Imported tags come first, by name, and then the measured ones in the order in which they were taken. The last is
    shown, unless another was asked for. Imported runs without a tag go with whichever is shown.
    """
    named = sorted({run.tag for run in runs if run.tag and not run.measurement}, key=natural)
    imported = tuple(in_order(named) or named)
    planned = StudyPlan(study, tuple(runs), tuple(problems), series=tuple(series), tags=imported)
    if study.typed(RunSettings).profile:
        planned = _with_stored_tags(planned, reads, analysis)
    elif imported:
        planned = replace(planned, tag=study.asked_tag if study.asked_tag in imported else imported[-1])
        if study.asked_tag and study.asked_tag != planned.tag:
            missed = f'no run has the tag "{study.asked_tag}" that was asked for, so "{planned.tag}" is shown.'
            planned = _warned(planned, missed)

    def is_shown(run: Run) -> bool:
        return run.tag == planned.tag or not (run.tag or run.measurement)

    shown, others = tuple(filter(is_shown, planned.runs)), tuple(filterfalse(is_shown, planned.runs))
    return replace(planned, runs=shown, other_tags=others, tags=planned.tags or ("",))


def _with_stored_tags(planned: StudyPlan, reads: Reads, analysis: Any) -> StudyPlan:
    """Add the stored runs of other tags. Where the profile's own tag may not be measured, its runs are those stored."""
    study, asked_tag = planned.study, profile_of(planned.study).tag
    current = "" if asked_tag is None else str(asked_tag)
    rounds = [run for one in planned.series for run in one.rounds]
    wanted = {run.path for run in (*planned.runs, *rounds) if run.measurement}
    missing = {path for path in wanted if not os.path.lexists(path)}
    lacks_runs = bool(missing) or not all(one.finished for one in planned.series)
    every = stored_runs(study.name)
    stored = by_tag(every)
    in_turn = [tag_of(run.record.settings) for run in sorted(every, key=lambda run: run.time) if not run.aside]
    newest = current if study.aside or not in_turn else in_turn[-1]

    closed = ""
    if current and current in stored and lacks_runs and not study.remeasure:
        closed = _why_closed(current, planned, missing, stored[current], newest)
    if closed:
        advice = f"{REQUEST}, or add `remeasure=true` to take it anew."
        planned = _warned(planned, f'nothing was measured: "{current}" {closed}. {advice}')
        if newest == current:
            planned = replace(planned, stale=(f"`{study.name}` was not measured: its tag {closed}. Give a new tag.",))
    elif own := [run for run in every if run.folder in wanted]:
        stored[current] = own
    else:
        stored.pop(current, None)

    by_age = sorted(stored, key=lambda tag: min(run.time for run in stored[tag]))
    taken = [tag for tag in by_age if tag == current or tag in in_turn]
    shown = taken[-1] if asked_tag is None and current in taken else current
    if shown != current and lacks_runs:
        planned = _warned(
            planned,
            f'nothing was measured: no tag was asked for, and "{shown}" is newer than the untagged runs. '
            f"{REQUEST}, or complete the untagged runs with `--config tag=`.",
        )
    if closed or shown != current:
        planned = replace(planned, runs=tuple(run for run in planned.runs if not run.measurement), series=())
    else:
        stored.pop(current, None)
    runs = (*planned.runs, *(stored_run(run, reads, analysis) for own in stored.values() for run in own))
    return replace(planned, runs=runs, tag=shown, tags=tuple(dict.fromkeys([*planned.tags, *taken, current])))


def _warned(planned: StudyPlan, message: str) -> StudyPlan:
    return replace(planned, problems=(*planned.problems, Problem("warning", message)))


def by_tag(stored: Sequence[Stored]) -> dict[str, list[Stored]]:
    """Each tag's runs: those of its last settings and inputs."""
    oldest_first = sorted(stored, key=lambda run: run.time)
    last = {tag_of(run.record.settings): run.record for run in oldest_first}
    places: dict[str, dict[str, Stored]] = {}
    for run in oldest_first:
        tag = tag_of(run.record.settings)
        if (run.record.settings, run.record.inputs) == (last[tag].settings, last[tag].inputs):
            places.setdefault(tag, {})[place_of(run.folder)] = run
    return {tag: [own[place] for place in sorted(own, key=natural)] for tag, own in places.items()}


def _why_closed(tag: str, planned: StudyPlan, missing: set[str], own: list[Stored], newest: str) -> str:
    """Why no run may join the tag's `own` stored ones, if it might be of something else."""
    record = own[0].record
    asked = next(filter(None, [one.measurement for one in planned.series] + [one.measurement for one in planned.runs]))
    if (record.settings, record.inputs) != (asked.settings, asked.inputs):
        return f"keeps the runs that were taken with other {'inputs' if record.inputs != asked.inputs else 'settings'}"
    if not {place_of(run.folder) for run in own}.isdisjoint(map(place_of, missing)):
        return "keeps the runs that were taken of other files"
    if newest != tag and not asked.inputs:
        return f'lacks runs, but "{newest}" was measured since, and no "inputs" show that the program is the same'
    return ""
