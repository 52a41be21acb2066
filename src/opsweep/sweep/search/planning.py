"""Check a study's `profile.search`, and plan its series of rounds."""

import glob
import math
import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from opsweep.config.model import as_written
from opsweep.config.shapes import DEFAULT_SHAPE
from opsweep.config.study import Study
from opsweep.msprof.measure.command import uses_placeholder
from opsweep.problems import ConfigError, InputError
from opsweep.records import digest
from opsweep.runs.files import content_hashes
from opsweep.runs.imported import Reads
from opsweep.runs.model import Series, StudyPlan
from opsweep.runs.series import planned_series
from opsweep.runs.store import read_record
from opsweep.sweep.config import DEFAULT_BUDGET, Grid, SweepSettings
from opsweep.sweep.protocol import Protocol
from opsweep.sweep.selector.planning import is_file, workload_of
from opsweep.sweep.table.timed import microseconds_per_unit
from opsweep.sweep.tune.outline import shape_columns
from opsweep.sweep.tune.script import text_of
from opsweep.sweep.tune.sources import hash_of
from opsweep.tables.header import HEAD_BYTES, WORD, read_header
from opsweep.text import column_key
from opsweep.workflow.kind import kind_of, plan_study
from opsweep.workflow.paths import result

MAX_CANDIDATES = 1_000_000
PLACEHOLDERS = ("tilings", "shapes", "start", "rows")
CAPTURE_SHAPE = ("M", "K", "N")
# Where a script's round records the hashes of the other files that it used.
SOURCES = "sources"


def capture_named(study: Study) -> str:
    """The study that `space.shapes` names, if that is no file."""
    search = study.typed(SweepSettings).search
    name = (search.space.shapes if search and isinstance(search.space, Grid) else None) or ""
    return "" if is_file(name) else name


def capture_ops(study: Study) -> str:
    return result("ops.csv", name) if (name := capture_named(study)) else ""


def measuring_inputs(planned: StudyPlan) -> list[str]:
    """The other studies' results that a search waits for."""
    files = {capture_ops(planned.study), workload_of(planned.study)} if planned.series else set()
    return sorted(file for file in files if file and file.startswith("results/"))


def with_defaults(study: Study) -> Study:
    """The study with the settings that follow from its script and from its space's shapes."""
    settings, where = study.typed(SweepSettings), f"studies.{study.name}.profile"
    if not (settings.search and (profile := settings.profile)):
        return study
    space, implied, shape = settings.search.space or Grid(), dict[str, Any](), list[str]()
    if profile.script:
        if unused := [key for key in ("command", "setup", "batches", "msprof_args") if getattr(profile, key)]:
            raise ConfigError(f'{where}.{unused[0]}: is for a harness, and does not go with "script".')
        if profile.devices[1:]:
            raise ConfigError(f"{where}.devices: a script runs on one device.")
        try:
            shape = shape_columns(profile.script)
        except InputError as error:
            raise ConfigError(f"{where}.script: {error}") from None
        implied = {"warmup": 1, "cycles": 5}
        repeats = study.written["profile"].get("repeats", 3)
        study = study.but_profile(repeats=repeats, inputs=[glob.escape(profile.script), *profile.inputs])
    if isinstance(space, Grid) and space.shapes:
        key = f"{where}.search.space.shapes"
        shape = list(CAPTURE_SHAPE) if capture_named(study) else _columns_of(space.shapes, key)
        if not profile.script and set(map(column_key, shape)) <= set(map(column_key, DEFAULT_SHAPE)):
            shape = []
    if shape:
        implied["shape"] = shape
    return study.but(**implied | study.written)


def plan_search(
    study: Study, studies: Mapping[str, Study], reads: Reads, protocol: Protocol, identity: Mapping[str, Any]
) -> Series:
    """The seed and the space's columns name a search. Its budget, repeats and candidates say only how far it goes."""
    settings, where = study.typed(SweepSettings), f"studies.{study.name}.profile"
    profile, search, key = settings.profile, settings.search, f"{where}.search.space"
    assert profile and search
    space, capture = search.space or Grid(), capture_named(study)
    if not profile.script and not uses_placeholder(profile, "tilings"):
        raise ConfigError(f"{where}.search: needs {{tilings}} in the command or its env, to tell it what to launch.")
    if not profile.script and isinstance(space, Grid) and not space.params:
        raise ConfigError(f'{key}: should be a CSV file, or have "params".')
    file = None if capture else space.shapes if isinstance(space, Grid) else space
    columns = [
        *(CAPTURE_SHAPE if capture else _columns_of(file, key) if file else ()),
        *(_grid_columns(space, key) if isinstance(space, Grid) else ()),
    ]
    keys = Counter(map(column_key, columns))
    if twice := [name for name in columns if keys[column_key(name)] > 1]:
        raise ConfigError(f'{key}: has the column "{twice[0]}" twice.')
    if search.prior and not os.path.isfile(search.prior):
        raise ConfigError(f"{where}.search.prior: there is no file {search.prior}.")
    goal = {
        "search": as_written(search if profile.script else replace(search, budget=search.budget or DEFAULT_BUDGET)),
        "file": list(content_hashes([glob.escape(one) for one in (file, search.prior) if one], key).values()),
        "repeats": profile.repeats,
        "shape": list(protocol.shape),
    } | ({"capture": _state_of(capture, studies, f"{key}.shapes")} if capture else {})
    identity = {**identity, "search": {"seed": search.seed, "columns": sorted(keys)}}
    series = planned_series(study, reads, goal, protocol, identity)
    while profile.script and (changed := _changed_sources(series)):
        series = planned_series(study, reads, goal, protocol, identity | {SOURCES: digest(series.stem, changed)})
    return series


def column_names(path: str) -> list[str]:
    header = read_header(path, like=WORD)
    if not any(header.rows(HEAD_BYTES)):
        raise InputError("has no rows below its header.", path)
    return list(filter(WORD.fullmatch, header.names))


def grid_rows(grid: Grid) -> list[tuple[list[str], list[list[str]]]]:
    """For each entry of `params`, its columns and their values as text. `a,b` names two that vary together."""
    return [
        (
            [name.strip() for name in names.split(",")],
            [[text_of(cell) for cell in (value if isinstance(value, list) else [value])] for value in values],
        )
        for names, values in grid.params.items()
    ]


def _changed_sources(series: Series) -> dict[str, str]:
    """Only running a script shows which files it uses. So their changes name a search, on top of the one they ended."""
    records = filter(None, (read_record(run.path) for run in series.rounds))
    used = {pair for record in records for pair in record.details.get(SOURCES, {}).items()}
    return {path: hash_of(path) for path, content in sorted(used) if hash_of(path) != content}


def _state_of(capture: str, studies: Mapping[str, Study], key: str) -> str:
    """Changes when the capture's runs do, which may bring new shapes."""
    with_ops = [name for name, other in studies.items() if "ops.csv" in kind_of(other.kind).tables]
    if capture not in with_ops:
        others = ", ".join(with_ops) or "none"
        raise ConfigError(f'{key}: "{capture}" is neither a file nor a capture study. Capture studies: {others}.')
    return digest([run.key for run in plan_study(studies[capture], studies).runs])


def _columns_of(path: str, key: str) -> list[str]:
    try:
        return [name for name in column_names(path) if not (microseconds_per_unit(name) or column_key(name) == "calls")]
    except OSError as error:
        raise ConfigError(f"{key}: cannot read {path}: {error.strerror}.") from None
    except InputError as error:
        raise ConfigError(f"{key}: {error}") from None


def _grid_columns(grid: Grid, key: str) -> list[str]:
    entries = grid_rows(grid)
    for names, rows in entries:
        if not all(names) or any(len(row) != len(names) for row in rows):
            raise ConfigError(f"{key}.params.{','.join(names)}: each value should have one entry for each name.")
    if (tilings := math.prod(len(rows) for _, rows in entries)) > MAX_CANDIDATES:
        raise ConfigError(f"{key}.params: makes {tilings:,} tilings; the limit is {MAX_CANDIDATES:,} candidates.")
    return [name for names, _ in entries for name in names]
