"""Reads a log, a profile CSV or a result JSON, and joins a log with the file that goes with it."""

import os
from dataclasses import replace

from opsweep.problems import InputError, plural
from opsweep.runs.imported import Paths
from opsweep.text import read_text
from opsweep.tflite.logs import layout
from opsweep.tflite.logs.log import read_profiles, with_tables
from opsweep.tflite.logs.options_summary import SUMMARY_MARK
from opsweep.tflite.logs.result_json import read_result
from opsweep.tflite.profile import Profile

MAX_LOG_BYTES = 200_000_000


def read_files(paths: Paths) -> list[Profile]:
    if len(paths) == 1:
        return [_with_missing_tables_noted(profile) for profile in _read_file(paths[0])]
    if layout.is_json(paths[1]):  # the same run again, for when the log lacks the part that went to stderr
        logs = _read_file(paths[0])
        return logs if logs[0].graph or len(logs) > 1 else _read_file(paths[1])
    logs, csvs = _read_file(paths[0], tables_apart=True), _read_file(paths[1])
    if len(logs) == len(csvs):
        return [_join(log, csv) for log, csv in zip(logs, csvs, strict=True)]
    note = (
        f"{paths[0]} holds {plural(len(logs), 'run')} but the CSV {len(csvs)}, so they cannot be paired; "
        "give each run a CSV of its own"
    )
    return [*logs, *(replace(csv, warnings=(*csv.warnings, note)) for csv in csvs)]


def _read_file(path: str, tables_apart: bool = False) -> list[Profile]:
    try:
        if os.path.getsize(path) > MAX_LOG_BYTES:
            raise InputError(f"is larger than the limit of {MAX_LOG_BYTES // 10**6} MB for a log")
        if not (text := read_text(path)).strip():
            raise InputError("is empty, so it is not benchmark_model output; save stderr as well as stdout")
        profiles = [read_result(text)] if layout.is_json(path) else read_profiles(text, tables_apart=tables_apart)
    except InputError as error:
        profiles = [Profile(failure=error.message)]
    # The settings of one summary are of one model, which only the file can stand for.
    return [replace(profile, file=path, graph=profile.graph.replace(SUMMARY_MARK, path)) for profile in profiles]


def _with_missing_tables_noted(profile: Profile) -> Profile:
    if profile.profiled and not (profile.tables or profile.failure or profile.warnings or profile.missing_ops):
        note = "the op profile went to a file; put that CSV beside the log, under the same name, to see its layers"
        return replace(profile, warnings=(note,))
    return profile


def _join(log: Profile, csv: Profile) -> Profile:
    if log.failure or csv.failure:
        return log if log.failure else csv
    joined = with_tables(log, csv.tables)
    warnings = [*joined.warnings, *csv.warnings]
    counts = [table.inferences for table in csv.tables]
    if log.profiled and log.inferences and counts and log.inferences not in counts:
        warnings.append(
            f"the log timed {log.inferences:,} inferences, but {csv.file} covers {counts[0]:,}; "
            "check that they come from the same run"
        )
    return replace(joined, warnings=tuple(warnings), profiled=joined.profiled if log.profiled is None else log.profiled)
