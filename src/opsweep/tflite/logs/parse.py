"""Reads a run's files, imported or stored, as profiles."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from opsweep.problems import InputError
from opsweep.runs.files import natural
from opsweep.runs.imported import Paths
from opsweep.runs.model import Task
from opsweep.runs.outcome import Origin, RunOutcome, stored_origin
from opsweep.runs.store import read_record
from opsweep.tflite.logs import layout
from opsweep.tflite.logs.files import read_files
from opsweep.tflite.logs.stored import read_stored
from opsweep.tflite.profile import Profile


@dataclass(frozen=True)
class Parsed:
    outcome: RunOutcome
    profiles: tuple[Profile, ...] = ()


def parse_run(task: Task) -> Parsed:
    profiles = read_run(task.run.paths)
    return Parsed(RunOutcome(origin=stored_origin(task.run.path) or Origin()), tuple(profiles))


def read_run(paths: Paths) -> list[Profile]:
    """Every run in a log, a CSV, a log with its CSV, or a folder of those."""
    if not os.path.isdir(paths[0]):
        profiles = list(_imported(paths))
    elif record := read_record(paths[0]):
        profiles = [read_stored(Path(paths[0]), record)]
    else:
        profiles = list(_in_folder(paths[0]))
    return [_with_gaps_noted(profile) for profile in profiles]


def _in_folder(folder: str) -> Iterator[Profile]:
    files = sorted(filter(layout.is_profile, layout.reads((folder,))), key=natural)
    if not files:
        raise InputError("holds no log or profile CSV of benchmark_model.", folder)
    groups = list(layout.group_files(files))
    if sorted(map(layout.is_csv, files)) == [False, True] and len(set(map(os.path.dirname, files))) == 1:
        groups = [tuple(sorted(files, key=layout.is_csv))]  # a log and a CSV, whatever they are called
    for group in groups:
        yield from _imported(group, f"/{os.path.relpath(group[0], folder)}" if len(groups) > 1 else "")


def _imported(paths: Paths, prefix: str = "") -> Iterator[Profile]:
    profiles = read_files(paths)
    for number, profile in enumerate(profiles, start=1):
        suffix = f"{prefix}#{number}" if len(profiles) > 1 else prefix
        yield replace(profile, suffix=suffix, warnings=(*_doubts(profile), *profile.warnings))


def _doubts(profile: Profile) -> Iterator[str]:
    """Where a run was not, or may not have been, what its command asked for. opsweep stores no such run itself."""
    if profile.why_idle:
        yield f"{profile.why_idle}, so this counts as a run without it"
    for name in profile.unconfirmed_delegates:
        yield f"the {name} delegate was asked for, but the log does not say that it was applied"
    if profile.ignored_flags:
        yield f"benchmark_model ignored the flags {profile.ignored_flags[:200]}"


def _with_gaps_noted(profile: Profile) -> Profile:
    if not profile.missing_ops:
        return profile
    what = "the op times cover only a part of an inference" if profile.tables else "there is no time per operator"
    return replace(profile, warnings=(*profile.warnings, f"{what}, because {profile.missing_ops}"))
