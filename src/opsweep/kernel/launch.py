"""The predicting steps. They work under the launcher's Python, so a script finds what `opsweep predict` would."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path

from opsweep.kernel import grid
from opsweep.kernel.batch import Batch
from opsweep.kernel.config import KernelSettings
from opsweep.kernel.imports import with_imports
from opsweep.kernel.planning import fitted_chips, sources_of
from opsweep.kernel.worker import predict_batch
from opsweep.launch.interpreter import call_under
from opsweep.predict.isolation import Request
from opsweep.predict.model.hardware import default_chip
from opsweep.runs.model import Run, StudyPlan


def request_of(planned: StudyPlan) -> Request:
    settings, sources = planned.study.typed(KernelSettings), sources_of(planned)
    script, chips = Path(settings.script).expanduser().absolute(), Path(sources.chips).absolute()
    return Request(script, sources.chip, chips, settings.cache_hit_ratio, settings.timeout)


def predict_run(planned: StudyPlan, run: Run, python: str, trace_json: str, log: str) -> Batch:
    """A study that waits for a calibration has only its first point predicted here. It stands for all in the cache."""
    most = 1 if sources_of(planned).fitted_by else None
    return _predict(planned, request_of(planned), planned.runs.index(run), most, python, trace_json, log)


def predict_calibrated(planned: StudyPlan, batch: int, python: str, trace_json: str, log: str) -> Batch:
    """Predict a batch on the chip that a study of this campaign has fitted."""
    chips = Path(*fitted_chips(planned)).absolute()
    request = replace(request_of(planned), chips=chips, chip=default_chip(chips))
    return _predict(planned, request, batch, None, python, trace_json, log)


def _predict(
    planned: StudyPlan, request: Request, batch: int, most: int | None, python: str, trace_json: str, log: str
) -> Batch:
    values = planned.study.typed(KernelSettings).grid
    points = grid.points(values)
    chosen = {number: points[number] for number in grid.batches(values)[batch][:most]}
    work = partial(predict_batch, request, chosen, os.path.abspath(trace_json))
    predicted, imports = call_under(python, partial(with_imports, work), log)
    return replace(predicted, imports=imports)
