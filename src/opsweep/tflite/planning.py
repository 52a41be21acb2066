"""Finds a tflite study's runs: those that it imports, and those that its `profile` asks for."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from opsweep import records
from opsweep.config.study import Study
from opsweep.problems import ConfigError
from opsweep.runs.files import fingerprint
from opsweep.runs.imported import imported_runs
from opsweep.runs.measured import Point, identity_of, measured_runs, stored_run
from opsweep.runs.model import StudyPlan
from opsweep.runs.store import Stored, stored_runs
from opsweep.runs.tags import tagged_plan
from opsweep.tflite import config
from opsweep.tflite.calls import call_at
from opsweep.tflite.config import GridPoint, TfliteSettings, in_key
from opsweep.tflite.grid import grid, point_of
from opsweep.tflite.layers.keras import read_layers
from opsweep.tflite.logs.layout import group_files, reads
from opsweep.tflite.model.graph import runnable_model
from opsweep.workflow.paths import cached


def plan(study: Study, _: Mapping[str, Study]) -> StudyPlan:
    key, settings = f"studies.{study.name}", study.typed(TfliteSettings)
    models, layers, data = config.model_paths(study), config.layer_files(study), config.data_path(study)
    with in_key(f"{key}.layers"):
        for file in dict.fromkeys(layers.values()):
            read_layers(Path(file))
    reference, candidates = config.reference_path(study), config.estimate_paths(study)
    if reference and not set(models) - {reference}:
        raise ConfigError(f'{key}.reference: needs another file under "model" to hold against it.')
    if candidates and not models:
        raise ConfigError(f'{key}.estimate: needs "model", whose operators it learns from.')
    sources = [*models, *dict.fromkeys(layers.values())]
    others = [*filter(None, [reference, data]), *candidates]
    analysis = [models, layers, fingerprint(sources)]
    runs, problems = imported_runs(study, reads, analysis, partial(group_files, ignore={*sources, *others}))
    unshaped: list[Stored] = []
    if settings.profile:
        identity, points = identity_of(study, type(settings.profile)), grid(settings.profile, models, data, key)
        points, unshaped = _beside_unshaped(study, points)
        unshaped = [stored for stored in unshaped if stored.record.settings == identity]
        runs += measured_runs(study, reads, analysis, identity, points, job_per_repeat=True)
    runs += [stored_run(stored, reads, analysis) for stored in unshaped]
    planned = tagged_plan(study, runs, problems, reads, analysis)
    return replace(planned, reads=records.digest(others, fingerprint([*sources, *others]), layers) if others else "")


def _beside_unshaped(study: Study, points: Sequence[Point]) -> tuple[list[Point], list[Stored]]:
    """A run that was stored without a shape had 1 for each open dimension, yet has the name of the usual shape's.

    Such a point gets another name, and those runs are kept beside the new ones.
    """
    shapeless = [stored for stored in stored_runs(study.name) if "input_shapes" not in stored.record.details]
    renamed, unshaped = [], []
    for point in points:
        own = records.convert(point.values, GridPoint)
        namesakes = [
            stored for stored in shapeless if stored.record.point | {"repeat": 0} == point.values | {"repeat": 0}
        ]
        model = runnable_model(Path(own.model)) if namesakes else None
        is_other = bool(model and call_at(model, own).resized)
        renamed.append(point_of(replace(own, again=True)) if is_other else point)
        unshaped += namesakes if is_other else []
    return renamed, unshaped


def later_problems(planned: StudyPlan) -> list[str]:
    """The files in which the steps that the study asks for, besides its merge, leave their problems."""
    settings = planned.study.typed(TfliteSettings)
    asked = {"errors": settings.reference, "estimates": settings.estimate}
    return [cached(f"{name}.json", planned.study.name) for name, key in asked.items() if key]
