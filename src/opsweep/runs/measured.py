"""Decide which runs a study's `profile` asks for, and which of them are still owed."""

import os
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from opsweep.config.study import Study
from opsweep.problems import ConfigError, InputError
from opsweep.records import digest
from opsweep.runs.files import MAX_MATCHES, content_hashes, fingerprint
from opsweep.runs.imported import Reads, run_key, state_of
from opsweep.runs.model import Measurement, Run
from opsweep.runs.store import read_record, store_of

# These say how often, where or how patiently to measure, not what: changing them keeps the stored runs.
NOT_IDENTITY = frozenset({"repeats", "timeout", "partition", "resources", "batches", "inputs"})


@dataclass(frozen=True)
class Point:
    """One thing to measure in each repeat: a batch, say, or a setting. `name` goes into its folders' names."""

    name: str = ""
    values: dict[str, Any] = field(default_factory=dict)


def measured_runs(
    study: Study,
    reads: Reads,
    analysis: Any = None,
    identity: Mapping[str, Any] | None = None,
    points: Sequence[Point] = (Point(),),
    job_per_repeat: bool = False,
) -> list[Run]:
    """A run for each repeat and point, stored or not.

    A folder's name holds a hash of `identity` (by default the profile's settings), the inputs and the point, so that
    a change to any of them starts new runs. `job_per_repeat` gives a repeat's points to one job, to interleave them.
    """
    profile = study.settings["profile"]
    if profile["repeats"] * len(points) > MAX_MATCHES:
        raise ConfigError(
            f"studies.{study.name}.profile: asks for {profile['repeats'] * len(points):,} runs; "
            f"the limit is {MAX_MATCHES:,}."
        )
    settings = dict(identity_of(profile) if identity is None else identity)
    inputs = content_hashes(profile.get("inputs", []), f"studies.{study.name}.profile.inputs")
    stems = ["-".join(filter(None, [digest(settings, inputs, point.values)[:10], point.name])) for point in points]
    runs = []
    for repeat in range(1, profile["repeats"] + 1):
        folders = [os.path.join(store_of(study.name), f"{stem}-r{repeat}") for stem in stems]
        tokens = [_token(folder, reads) for folder in folders]
        shared_job = run_key(f"repeat{repeat}", folders, tokens)
        for point, folder, token in zip(points, folders, tokens, strict=True):
            job = shared_job if job_per_repeat else run_key(folder, folder, token)
            measurement = Measurement(token, job, settings, {**point.values, "repeat": repeat}, inputs)
            runs.append(Run(os.path.basename(folder), run_key(folder, folder, token, analysis), (folder,), measurement))
    return runs


def identity_of(profile: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that define a measurement. Empty ones don't count, so that a new optional key changes no name."""
    chosen = {key: value for key, value in profile.items() if key not in NOT_IDENTITY and value not in ([], {}, "")}
    return chosen | ({"tag": str(chosen["tag"])} if "tag" in chosen else {})


def stored_state(folder: str, reads: Reads) -> str:
    """A fingerprint of a stored run that survives the renaming of its folder."""
    return fingerprint(reads((folder,)), root=folder)


def _token(folder: str, reads: Reads) -> str:
    """Fresh while the run is absent, so that a failed attempt is retried; its own for as long as it is unchanged."""
    if not os.path.lexists(folder):
        return secrets.token_hex(8)
    try:
        record = read_record(folder)
        if record and record.fingerprint == stored_state(folder, reads):
            return record.token
    except (OSError, InputError):
        pass  # the run's own job reports the cause
    return state_of((folder,), reads)
