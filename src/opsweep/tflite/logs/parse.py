"""Reads a run's files, imported or stored, as profiles."""

import json
import os
from dataclasses import dataclass, replace
from pathlib import Path

from opsweep.problems import InputError, Problem, plural
from opsweep.runs.attempts import raise_if_failed
from opsweep.runs.files import natural
from opsweep.runs.imported import Paths
from opsweep.runs.model import Run
from opsweep.runs.outcome import Origin, RunOutcome, attempt, stored_origin
from opsweep.runs.store import RunRecord, read_record
from opsweep.text import read_text
from opsweep.tflite.logs import layout
from opsweep.tflite.logs.detect import is_profile
from opsweep.tflite.logs.log import read_profiles, with_tables
from opsweep.tflite.profile import Op, Profile, Table

MAX_LOG_BYTES = 200_000_000


@dataclass(frozen=True)
class Parsed:
    outcome: RunOutcome
    profiles: tuple[Profile, ...] = ()


def parse_run(run: Run, receipts: list[str]) -> Parsed:
    def work() -> Parsed:
        raise_if_failed(run, receipts)
        return Parsed(RunOutcome(origin=stored_origin(run.path) or Origin()), tuple(read_run(run.paths)))

    result = attempt(work, run.path)
    return Parsed(RunOutcome((result,))) if isinstance(result, Problem) else result


def read_run(paths: Paths) -> list[Profile]:
    """Every run in a log, a CSV, a log with its CSV, or a folder of those."""
    if not os.path.isdir(paths[0]):
        return _numbered(_read_files(paths))
    if record := read_record(paths[0]):
        return [_read_stored(Path(paths[0]), record)]
    files = sorted(filter(is_profile, layout.reads(paths)), key=natural)
    if not files:
        raise InputError("holds no log or profile CSV of benchmark_model.", paths[0])
    if sorted(map(layout.is_csv, files)) == [False, True] and len(set(map(os.path.dirname, files))) == 1:
        return _numbered(_read_files(tuple(sorted(files, key=layout.is_csv))))
    groups = list(layout.group_files(files))
    return [
        profile
        for group in groups
        for profile in _numbered(_read_files(group), f"/{os.path.relpath(group[0], paths[0])}" * (len(groups) > 1))
    ]


def read_passes(folder: Path) -> tuple[Profile, Profile]:
    """The latency pass and the profiled pass of a measurement through benchmark_model."""
    profiled = [layout.OPS_LOG, *[layout.OPS_CSV] * (folder / layout.OPS_CSV).exists()]
    passes = [_read_files(tuple(str(folder / name) for name in names))[0] for names in ([layout.LATENCY_LOG], profiled)]
    for profile in passes:
        if profile.failure:
            raise InputError(profile.failure, profile.file)
    if not passes[1].tables:
        raise InputError("benchmark_model wrote no op profile", passes[1].file)
    return passes[0], passes[1]


def _numbered(profiles: list[Profile], prefix: str = "") -> list[Profile]:
    several = len(profiles) > 1
    return [replace(p, suffix=prefix + f"#{number}" * several) for number, p in enumerate(profiles, start=1)]


def _read_file(path: str, tables_apart: bool = False) -> list[Profile]:
    try:
        if os.path.getsize(path) > MAX_LOG_BYTES:
            raise InputError(f"is larger than the limit of {MAX_LOG_BYTES // 10**6} MB for a log")
        profiles = read_profiles(read_text(path), tables_apart=tables_apart)
    except InputError as error:
        profiles = [Profile(failure=error.message)]
    return [replace(profile, file=path) for profile in profiles]


def _read_files(paths: Paths) -> list[Profile]:
    if len(paths) == 1:
        return [_with_missing_tables_noted(profile) for profile in _read_file(paths[0])]
    logs, csvs = _read_file(paths[0], tables_apart=True), _read_file(paths[1])
    if len(logs) == len(csvs):
        return [_join(log, csv) for log, csv in zip(logs, csvs, strict=True)]
    note = (
        f"{paths[0]} holds {plural(len(logs), 'run')} but the CSV {len(csvs)}, so they cannot be paired; "
        "give each run a CSV of its own"
    )
    return [*logs, *(replace(csv, warnings=(*csv.warnings, note)) for csv in csvs)]


def _with_missing_tables_noted(profile: Profile) -> Profile:
    if profile.profiled and not (profile.tables or profile.failure or profile.warnings):
        note = "the op profile went to a file; put that CSV beside the log, under the same name, to see its layers"
        return replace(profile, warnings=(note,))
    return profile


def _join(log: Profile, csv: Profile) -> Profile:
    if log.failure or csv.failure:
        return log if log.failure else csv
    warnings = [*log.warnings, *csv.warnings]
    counts = [table.inferences for table in csv.tables]
    if log.profiled and log.inferences and counts and log.inferences not in counts:
        warnings.append(
            f"the log timed {log.inferences:,} inferences, but {csv.file} covers {counts[0]:,}; "
            "check that they come from the same run"
        )
    joined = with_tables(log, csv.tables)
    return replace(joined, warnings=tuple(warnings), profiled=joined.profiled if log.profiled is None else log.profiled)


def _read_stored(folder: Path, record: RunRecord) -> Profile:
    if record.kind != "tflite":
        raise InputError(f"is a run of a {record.kind} study, not a TFLite profile.", folder)
    point = record.point
    if "benchmark_model" in record.settings:
        latency, profiled = read_passes(folder)
        warnings = tuple(dict.fromkeys([*latency.warnings, *profiled.warnings]))
        profile = replace(latency, tables=profiled.tables, with_xnn=profiled.with_xnn, warnings=warnings)
    else:
        profile = _read_litert(folder, point["xnnpack"])
    return replace(
        profile,
        file=str(folder),
        graph=point["model"],
        model_size_mb=record.details["model_size_mb"],
        device=record.details["device"],
        delegate=point["delegate"],
        num_threads=point["threads"],
        options=(
            f"model sha256={point['sha256'][:8]}",
            f"tag={record.settings.get('tag', '')}",
            f"benchmark_model={record.settings.get('benchmark_model', '')}",
            f"flags={' '.join(point['flags'])}",
        ),
        profiled=False,
    )


def _read_litert(folder: Path, xnnpack: bool) -> Profile:
    try:
        latency, ops = (json.loads((folder / name).read_bytes()) for name in (layout.LATENCY_JSON, layout.OPS_JSON))
        return Profile(
            with_xnn=xnnpack,
            memory_footprint_mb=latency["memory_footprint_mb"],
            inference_time_us=latency["inference_time_us"],
            inferences=latency["inferences"],
            tables=(Table(ops["subgraph"], ops["inferences"], tuple(Op(**op) for op in ops["ops"])),),
        )
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"is damaged ({error!r}). Move the run away to measure it again.", folder) from error
