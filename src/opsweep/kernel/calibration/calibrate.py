"""The calibrate_kernel step: from a study's measurements to a chips file and the tables that judge it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from opsweep import records
from opsweep.kernel.batch import Calibration
from opsweep.kernel.calibration import fit
from opsweep.kernel.calibration import points as measured_points
from opsweep.kernel.calibration.points import Measured, Point
from opsweep.kernel.calibration.recorder import Recording, record
from opsweep.kernel.config import KernelSettings
from opsweep.kernel.grid import name_point
from opsweep.kernel.imports import with_imports
from opsweep.kernel.kind import KIND
from opsweep.kernel.launch import request_of
from opsweep.kernel.planning import measured_results, sources_of
from opsweep.kernel.profiled import picked_launches
from opsweep.launch.interpreter import call_under
from opsweep.launch.workers import Failure
from opsweep.predict.isolation import Request
from opsweep.predict.model.hardware import chip_toml, load_hardware
from opsweep.predict.model.measured import measured_us
from opsweep.predict.prediction import Prediction
from opsweep.problems import InputError, Problem, plural
from opsweep.runs.model import StudyPlan
from opsweep.runs.outcome import attempt
from opsweep.tables.write import write_csv

FEWEST_POINTS, MOST_POINTS = 4, 64
MODELS = ("held_out", "fitted", "uncalibrated", "roofline", "scaled_roofline")
COLUMNS = {
    "calibration": ["point", "arguments", "measured_us", *(f"{m}_{unit}" for m in MODELS for unit in ("us", "error"))],
    "calibration_pipes": KIND.columns("calibration_pipes.csv"),
}


class _Job:
    """What the stages of one calibration share, and what they leave behind even if it is refused."""

    def __init__(self, planned: StudyPlan, python: str, log: str) -> None:
        self.settings, self.sources = planned.study.typed(KernelSettings), sources_of(planned)
        self.files = measured_results(planned) or [self.sources.profiler_csv]
        self.chip = load_hardware(self.sources.chip, Path(self.sources.chips))
        self.problems: list[Problem] = []
        self.imports: set[str] = set()
        self.tables = {name: pd.DataFrame(columns=columns) for name, columns in COLUMNS.items()}
        self._request, self._python, self._log = request_of(planned), python, log

    def ask(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call it under the launcher's Python, with the study's Request before the arguments."""
        work = partial(function, self._request, *arguments)
        answer, files = call_under(self._python, partial(with_imports, work), self._log)
        self.imports.update(files)
        return answer

    def warn(self, message: str, file: str = "") -> None:
        self.problems.append(Problem("warning", message, file or self.files[0]))


def calibrate(planned: StudyPlan, python: str, output: Mapping[str, str], log: str) -> Calibration:
    """If no fit can be made, the result says why, the tables are empty and the chips file has the chip as it was."""
    job, label = _Job(planned, python, log), planned.study.label
    result = attempt(lambda: _fitted(job, *_recorded_points(job)), job.files[0])
    if isinstance(result, Problem):
        job.warn(f"not calibrated: {result.message}", result.file)
        result = Calibration(refusal=result.message)
    notice = f"Not calibrated: {result.refusal}" if result.refusal else f"Fitted by the study {planned.study.name}."
    hardware = result.hardware or job.chip
    if label and hardware.calibrated:
        hardware = replace(hardware, calibrated=f"{hardware.calibrated} ({label})")
    comment = " ".join(f"# {notice} {label}".split())
    records.write_text(output["chips_toml"], f"{comment}\n{chip_toml(hardware)}")
    for name, table in job.tables.items():
        write_csv(table, output[name])
    return replace(result, problems=tuple(job.problems), imports=tuple(sorted(job.imports)))


def _recorded_points(job: _Job) -> tuple[Measured, list[Recording]]:
    """Raises InputError if there are too few, and warns of those that are left out."""
    settings, fixed, path = job.settings, job.settings.fixed, job.files[0]
    parameters = job.ask(Request.parameters)
    if isinstance(parameters, Failure):
        raise InputError(parameters.message, settings.script)
    measured = _read(job, list(dict.fromkeys([*parameters, *settings.params])))
    job.problems += measured.problems
    points = measured_points.thinned(measured.points, MOST_POINTS)
    _require_enough(points, path)
    if len(points) < (count := len(measured.points)):
        job.warn(f"has {count:,} points. The calibration takes {len(points)}, spread over shapes and times.")
    if unknown := [name for name in settings.params if name not in fixed and name not in points[0].arguments]:
        job.warn(f"doesn't say which {', '.join(unknown)} was measured, so the calibration takes kernel()'s defaults.")

    asked = [(fixed | point.arguments, fit.PROBES) for point in points]
    answers = list(zip(points, job.ask(record, measured.clock_mhz, asked), strict=True))
    failed = [(point, answer) for point, answer in answers if isinstance(answer, Failure)]
    for point, failure in failed[:1]:
        message = f"{plural(len(failed), 'point')} left out of the calibration, such as {point.name}: {failure.message}"
        job.warn(message, settings.script)
    points = [point for point, answer in answers if isinstance(answer, Recording)]
    _require_enough(points, path, f"The script fails at the others: {failed[0][1].message}" if failed else "")
    return replace(measured, points=points), [answer for _, answer in answers if isinstance(answer, Recording)]


def _read(job: _Job, parameters: list[str]) -> Measured:
    where, sources, path = job.settings.where, job.sources, job.files[0]
    if sources.sweep:
        return measured_points.sweep_points(path, where, sources.shape, parameters)
    launches = measured_points.capture_launches(job.files, where) if sources.capture else picked_launches(path, where)
    return measured_points.capture_points(launches, parameters, job.chip, path)


def _require_enough(points: Sequence[Point], path: str, why: str = "") -> None:
    count = len({repr(point.arguments) for point in points})
    if count < FEWEST_POINTS:
        raise InputError(
            f"there {'is' if count == 1 else 'are'} {plural(count, 'point')} that kernel() can tell apart, "
            f"and a fit that can be checked takes at least {FEWEST_POINTS}. {why or 'Measure more shapes or tilings.'}",
            path,
        )


def _fitted(job: _Job, measured: Measured, before: Sequence[Recording]) -> Calibration:
    """The fit rests on interpolated times. Those in the tables come from running the script again under its result."""
    settings, points = job.settings, measured.points
    arguments = [name_point(point.arguments, point.arguments) for point in points]
    by_shape = len({point.shape for point in points}) >= FEWEST_POINTS
    groups = [point.shape for point in points] if by_shape else arguments
    folds, times_us = fit.folds_of(groups), np.array([point.time_us for point in points])
    probed_us = np.array([recording.totals_us for recording in before])
    best, held_out = fit.fit(probed_us, times_us, folds)
    asked = [(settings.fixed | point.arguments, [best, own]) for point, own in zip(points, held_out, strict=True)]
    after = job.ask(record, measured.clock_mhz, asked)
    if failure := next((own for own in after if isinstance(own, Failure)), None):
        raise InputError(f"the script ran at a point once, but not twice: {failure.message}", settings.script)

    table = pd.DataFrame({"point": [point.name for point in points], "arguments": arguments, "measured_us": times_us})
    fitted_us, held_out_us = np.transpose([recording.totals_us for recording in after])
    roofs = fit.rooflines_us([own.prediction for own in before], [point.least_bytes for point in points])
    predicted = (held_out_us, fitted_us, probed_us[:, 0], roofs, fit.scaled_us(roofs, times_us, folds))
    for model, own in zip(MODELS, predicted, strict=True):
        table[f"{model}_us"], table[f"{model}_error"] = own, own / times_us - 1

    error = table["held_out_error"].abs().median()
    hardware = replace(
        chip := after[0].prediction.hardware,
        cache_hit_ratio=chip.cache_hit_ratio if settings.cache_hit_ratio is None else settings.cache_hit_ratio,
        calibrated=f"{len(points)} measured points of {Path(settings.script).name}, "
        f"with a median error of {error:.1%} on those left out of the fit",
    )
    ratios = [
        pd.DataFrame([_busy_ratios(own.prediction, point) for own, point in zip(recordings, points, strict=True)])
        for recordings in (before, after)
    ]
    factors = [hardware.pipe_factors.get(pipe, 1.0) for pipe in ratios[0]]
    columns: list[Any] = [ratios[0].columns, factors, ratios[0].count(), *(own.median().round(3) for own in ratios)]
    job.tables["calibration"] = table.sort_values("measured_us", kind="stable").round(4)
    job.tables["calibration_pipes"] = pd.DataFrame(zip(*columns, strict=True), columns=COLUMNS["calibration_pipes"])
    return Calibration(
        hardware=hardware,
        fitted=tuple(best),
        left_out="shape" if by_shape else "point",
        groups=len(set(groups)),
        folds=len(set(folds)),
        sweep=job.sources.sweep,
        held_out=tuple((points[at].arguments, float(held_out_us[at] / fitted_us[at])) for at in times_us.argsort()),
        nominal_mhz=load_hardware(hardware.name, Path(job.sources.chips)).clock_mhz,
    )


def _busy_ratios(prediction: Prediction, point: Point) -> "pd.Series[float]":
    """For each kind of pipe, its counter over its predicted busy time. Both are means over the cores."""
    counters = measured_us(prediction, point.busy)
    times = [(p.kind, counters[p.name], prediction.us(p.cycles)) for p in prediction.pipes if p.name in counters]
    sums = pd.DataFrame(times, columns=["pipe", "measured", "predicted"]).groupby("pipe").sum().astype(float)
    return sums["measured"] / sums["predicted"]
