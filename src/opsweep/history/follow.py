"""Follow a study's items over its tags."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from opsweep.changes.checked import Checked, check
from opsweep.changes.conditions import Difference, differences
from opsweep.changes.parts import owners
from opsweep.changes.timer import TIMER_STEPS, timer_step_us
from opsweep.changes.words import quoted
from opsweep.config.study import Study
from opsweep.history.config import HistorySettings
from opsweep.history.detect import Detected, detect
from opsweep.history.series import Series, series_of
from opsweep.problems import InputError, Problem, plural
from opsweep.runs.copies import Evidence, copies
from opsweep.runs.model import StudyPlan
from opsweep.runs.outcome import attempt
from opsweep.samples import REQUIRED, read_samples

UNTAGGED = "untagged"


@dataclass(frozen=True)
class Tag:
    """What is known of a tag besides its times. `fault` says why it has none."""

    name: str
    path: str
    runs: int = 0
    label: str = ""
    kind: str = ""
    conditions: dict[str, str] = field(default_factory=dict)
    copies: int = 0
    fault: str = ""


@dataclass(frozen=True)
class History:
    """`tags` has an entry for each of the series' tags. A `fault` says why there are none."""

    study: Study
    tags: tuple[Tag, ...]
    series: Series
    detected: Detected
    problems: tuple[Problem, ...] = ()
    fault: str = ""

    @property
    def settings(self) -> HistorySettings:
        return self.study.typed(HistorySettings)

    @property
    def label(self) -> str:
        return "; ".join(dict.fromkeys(filter(None, [self.study.label, *(tag.label for tag in self.tags)])))

    @cached_property
    def owners(self) -> NDArray[np.intp]:
        """The number of each part's total."""
        return owners(self.series.items)

    @cached_property
    def names(self) -> list[str]:
        return self.series.items["item"].to_list()

    def changed_between(self, before: int, since: int) -> list[Difference]:
        return differences(self.tags[before].conditions, self.tags[since].conditions)


def follow(planned: StudyPlan, files: Mapping[str, str]) -> History:
    """`files` has each tag's samples, oldest first. A tag that cannot be used is a gap, and stops nothing."""
    settings, fault = planned.study.typed(HistorySettings), ""
    tags: list[Tag] = []
    try:
        series = series_of(_read(_from_start(files, settings.start), settings.parts, tags))
    except InputError as error:
        series, tags, fault = series_of([]), [], error.message
    step_us = timer_step_us(planned.extra.get(TIMER_STEPS, {}), {tag.kind for tag in tags})
    problems = (*planned.problems, *([Problem("excluded", fault)] if fault else []), *_problems(tags))
    problems += tuple(_copied(series))
    return History(planned.study, tuple(tags), series, detect(series, settings.threshold, step_us), problems, fault)


def _from_start(files: Mapping[str, str], start: str | int | None) -> list[tuple[str, str]]:
    names = [tag or UNTAGGED for tag in files]
    if start is not None and str(start) not in names:
        raise InputError(
            f'"start" should be a tag; found "{start}". The newest are {", ".join(map(quoted, names[-5:]))}.'
        )
    return list(zip(names, files.values(), strict=True))[0 if start is None else names.index(str(start)) :]


def _read(files: list[tuple[str, str]], parts: bool, tags: list[Tag]) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each tag's samples in turn. What else is known of it is added to `tags`."""

    def checked(path: str) -> Checked | Problem:
        return attempt(lambda: check(read_samples(path)), path)

    for name, path in files:
        own, tag = checked(path), Tag(name, path)
        if isinstance(own, Problem):
            tags.append(replace(tag, fault=own.message))
            yield name, REQUIRED.empty_table().to_pandas()
        else:
            tags.append(Tag(name, path, len(own.runs), own.label, own.kind, own.conditions, len(own.copies)))
            yield name, own.frame if parts else own.frame[own.frame["level"] == "total"]


def _copied(series: Series) -> Iterator[Problem]:
    """Such tags stay in, as computed times do repeat exactly."""
    times = (np.append(series.time_us[:, place], series.low_us[:, place]) for place in range(len(series.tags)))
    if found := list(copies({tag: Evidence(own) for tag, own in zip(series.tags, times, strict=True)})):
        copy, original = map(quoted, found[0])
        others = f", and so for {plural(len(found) - 1, 'more tag')}" if len(found) > 1 else ""
        yield Problem(
            "warning",
            f"{copy} has exactly the times of {original}{others}. A copied night can make a bad one look like a step: "
            "remove it, and measure each night under a tag of its own.",
        )


def _problems(tags: list[Tag]) -> Iterator[Problem]:
    """Warnings only: an old night that failed must not fail a strict campaign for good."""
    for tag in tags:
        if tag.fault:
            yield Problem("warning", f"is left out, as it {tag.fault}", tag.path, tag.name)
        if tag.copies:
            yield Problem("warning", f"has {plural(tag.copies, 'copied run')}, left out here.", tag.path, tag.name)
