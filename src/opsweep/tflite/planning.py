"""Finds a tflite study's runs, and lays out the grid that its `profile` asks for."""

import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from opsweep.config.study import Study, as_list
from opsweep.problems import ConfigError, InputError
from opsweep.runs.files import content_hashes, fingerprint
from opsweep.runs.imported import imported_runs
from opsweep.runs.measured import Point, identity_of, measured_runs
from opsweep.runs.model import StudyPlan
from opsweep.runs.tags import tagged_plan
from opsweep.tflite.config import layer_files, model_paths
from opsweep.tflite.layers.keras import read_layers
from opsweep.tflite.logs.layout import group_files, reads

__all__ = ["MAX_SETTINGS", "layers_path", "model_paths", "plan", "slug"]

MAX_SETTINGS = 1000
# Each setting is stored by itself, so that a larger grid measures only what is new.
_GRID_KEYS = ("threads", "xnnpack", "delegates")
_BINARY_KEYS = ("target", "delegates", "cooldown")


def plan(study: Study, _: Mapping[str, Study]) -> StudyPlan:
    key = f"studies.{study.name}"
    models, layers = model_paths(study), layer_files(study)
    for file in dict.fromkeys(layers.values()):
        try:
            read_layers(Path(file))
        except InputError as error:
            raise ConfigError(f"{key}.layers: {error}.") from error
    sources = [*models, *dict.fromkeys(layers.values())]
    analysis = [models, layers, fingerprint(sources)]
    runs, problems = imported_runs(study, reads, analysis, partial(group_files, ignore=sources))
    if profile := study.settings.get("profile"):
        identity = {name: value for name, value in identity_of(profile).items() if name not in _GRID_KEYS}
        runs += measured_runs(study, reads, analysis, identity, _grid(profile, models, key), job_per_repeat=True)
    return tagged_plan(study, runs, problems, reads, analysis)


def layers_path(study: Study) -> str | None:
    """The layer list that serves every model, if the study has such a one."""
    return layer_files(study).get("")


def _grid(profile: Mapping[str, Any], models: list[str], key: str) -> list[Point]:
    if not models:
        raise ConfigError(f'{key}.model: is missing, and "profile" needs a model to measure.')
    for name in _BINARY_KEYS:
        if name in profile and "benchmark_model" not in profile:
            raise ConfigError(f'{key}.profile.{name}: applies only with "benchmark_model", the binary that measures.')
    modes: list[tuple[str, bool | None, list[str]]] = [("", xnnpack, []) for xnnpack in as_list(profile["xnnpack"])]
    modes += [(str(name), None, list(map(str, flags))) for name, flags in profile.get("delegates", {}).items()]
    threads = [int(count) for count in as_list(profile["threads"])]
    size = len(models) * len(threads) * len(modes)
    if not 0 < size <= MAX_SETTINGS:
        raise ConfigError(
            f"{key}.profile: models x threads x (xnnpack + delegates) gives {size:,} settings; "
            f"it should be 1 to {MAX_SETTINGS:,}."
        )
    hashes = content_hashes(models, f"{key}.model")
    return [
        Point(
            slug(f"{Path(model).stem[-40:]}-{count}t-{delegate[:20] or ('xnnpack' if xnnpack else 'builtin')}"),
            {
                "model": model,
                "sha256": hashes[model],
                "threads": count,
                "xnnpack": xnnpack,
                "delegate": delegate,
                "flags": flags,
            },
            trial=f"{model} {delegate}",
        )
        for model in models
        for count in threads
        for delegate, xnnpack, flags in modes
    ]


def slug(text: str) -> str:
    """Text as part of a file name."""
    return re.sub(r"[^A-Za-z0-9.-]+", "_", text).strip("_.-")
