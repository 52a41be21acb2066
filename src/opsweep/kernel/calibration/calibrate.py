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
from opsweep.predict.model.hardware import Hardware, chip_toml, load_hardware
from opsweep.predict.model.measured import measured_us
from opsweep.predict.prediction import Prediction
from opsweep.problems import InputError, Problem, plural
from opsweep.runs.model import StudyPlan
from opsweep.runs.outcome import attempt
from opsweep.tables.write import write_csv

FEWEST_POINTS, MOST_POINTS = 4, 64
MODELS = ("held_out", "fitted", "uncalibrated", "roofline", "scaled_roofline")
POINT_COLUMNS = ["point", "arguments", "measured_us", *(f"{m}_{unit}" for m in MODELS for unit in ("us", "error"))]
PIPE_COLUMNS = KIND.columns("calibration_pipes.csv")

Ask = Callable[
    ..., Any
]  # calls a function of the study's Request, and of further arguments, under the launcher's Python


def calibrate(planned: StudyPlan, python: str, output: Mapping[str, str], log: str) -> Calibration:
    """If no fit can be made, the result says why, the tables are empty and the chips file has the chip as it was."""
    sources = sources_of(planned)
    problems, imports = list[Problem](), set[str]()

    def ask(function: Callable[..., Any], *arguments: Any) -> Any:
        answer, files = call_under(
            python, partial(with_imports, partial(function, request_of(planned), *arguments)), log
        )
        imports.update(files)
        return answer

    path = sources.profiler_csv or measured_results(planned)[0]
    found = attempt(lambda: _fitted(planned, ask, *_recorded_points(planned, ask, path, problems)), path)
    if isinstance(found, Problem):
        hardware = load_hardware(sources.chip, Path(sources.chips))
        tables = pd.DataFrame(columns=POINT_COLUMNS), pd.DataFrame(columns=PIPE_COLUMNS)
        refusal = Problem("warning", f"not calibrated: {found.message}", found.file)
        result = Calibration(refusal=found.message, problems=(*problems, refusal))
    else:
        hardware, tables, result = found
        result = replace(result, problems=tuple(problems))
    notice = f"Not calibrated: {result.refusal}" if result.refusal else f"Fitted by the study {planned.study.name}."
    comment = f"# {' '.join(f'{notice} {planned.study.label}'.split())}\n"
    if planned.study.label and hardware.calibrated:
        hardware = replace(hardware, calibrated=f"{hardware.calibrated} ({planned.study.label})")
    records.write_text(output["chips_toml"], comment + chip_toml(hardware))
    write_csv(tables[0], output["calibration"])
    write_csv(tables[1], output["calibration_pipes"])
    return replace(result, imports=tuple(sorted(imports)))


def _recorded_points(
    planned: StudyPlan, ask: Ask, path: str, problems: list[Problem]
) -> tuple[Measured, list[Recording]]:
    """Raises InputError if there are too few. Those that are left out are added to `problems`."""
    settings = planned.study.typed(KernelSettings)
    parameters = ask(Request.parameters)
    if isinstance(parameters, Failure):
        raise InputError(parameters.message, settings.script)
    measured = _read(planned, list(dict.fromkeys([*parameters, *settings.params])))
    problems += measured.problems
    points = measured_points.thinned(measured.points, MOST_POINTS)
    _require_enough(points, path)
    if len(points) < len(measured.points):
        message = (
            f"has {len(measured.points):,} points. The calibration takes {len(points)}, spread over shapes and times."
        )
        problems.append(Problem("warning", message, path))

    fixed = settings.fixed
    if open_ones := [name for name in settings.params if name not in fixed and name not in points[0].arguments]:
        message = (
            f"doesn't say which {', '.join(open_ones)} was measured, so the calibration takes kernel()'s defaults."
        )
        problems.append(Problem("warning", message, path))
    asked = [(fixed | point.arguments, fit.PROBES) for point in points]
    answers = list(zip(points, ask(record, measured.clock_mhz, asked), strict=True))
    failed = [(point, answer) for point, answer in answers if isinstance(answer, Failure)]
    for point, failure in failed[:1]:
        message = f"{plural(len(failed), 'point')} left out of the calibration, such as {point.name}: {failure.message}"
        problems.append(Problem("warning", message, settings.script))
    points = [point for point, answer in answers if isinstance(answer, Recording)]
    _require_enough(points, path, f"The script fails at the others: {failed[0][1].message}" if failed else "")
    return replace(measured, points=points), [answer for _, answer in answers if isinstance(answer, Recording)]


def _read(planned: StudyPlan, parameters: list[str]) -> Measured:
    where, sources, files = planned.study.typed(KernelSettings).where, sources_of(planned), measured_results(planned)
    if sources.sweep:
        return measured_points.sweep_points(files[0], where, sources.shape, parameters)
    chip, path = load_hardware(sources.chip, Path(sources.chips)), sources.profiler_csv or files[0]
    launches = measured_points.capture_launches(files, where) if sources.capture else picked_launches(path, where)
    return measured_points.capture_points(launches, parameters, chip, path)


def _require_enough(points: Sequence[Point], path: str, why: str = "") -> None:
    count = len({repr(point.arguments) for point in points})
    if count < FEWEST_POINTS:
        raise InputError(
            f"there {'is' if count == 1 else 'are'} {plural(count, 'point')} that kernel() can tell apart, "
            f"and a fit that can be checked takes at least {FEWEST_POINTS}. {why or 'Measure more shapes or tilings.'}",
            path,
        )


def _fitted(
    planned: StudyPlan, ask: Ask, measured: Measured, before: Sequence[Recording]
) -> tuple[Hardware, tuple[pd.DataFrame, pd.DataFrame], Calibration]:
    """The fit rests on interpolated times. Those in the tables come from running the script again under its result."""
    settings, points = planned.study.typed(KernelSettings), measured.points
    arguments = [name_point(point.arguments, point.arguments) for point in points]
    by_shape = len({point.shape for point in points}) >= FEWEST_POINTS
    groups = [point.shape for point in points] if by_shape else arguments
    folds, times_us = fit.folds_of(groups), np.array([point.time_us for point in points])
    probed_us = np.array([recording.totals_us for recording in before])
    best, held_out = fit.fit(probed_us, times_us, folds)
    asked = [(settings.fixed | point.arguments, [best, own]) for point, own in zip(points, held_out, strict=True)]
    after = ask(record, measured.clock_mhz, asked)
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
    result = Calibration(
        hardware=hardware,
        fitted=tuple(best),
        left_out="shape" if by_shape else "point",
        groups=len(set(groups)),
        folds=len(set(folds)),
        sweep=sources_of(planned).sweep,
        held_out=tuple((points[at].arguments, float(held_out_us[at] / fitted_us[at])) for at in times_us.argsort()),
        nominal_mhz=load_hardware(hardware.name, request_of(planned).chips).clock_mhz,
    )
    pipes = pd.DataFrame(dict(zip(PIPE_COLUMNS, map(list, columns), strict=True)))
    return hardware, (table.sort_values("measured_us", kind="stable").round(4), pipes), result


def _busy_ratios(prediction: Prediction, point: Point) -> "pd.Series[float]":
    """For each kind of pipe, its counter over its predicted busy time. Both are means over the cores."""
    counters = measured_us(prediction, point.busy)
    times = [(p.kind, counters[p.name], prediction.us(p.cycles)) for p in prediction.pipes if p.name in counters]
    sums = pd.DataFrame(times, columns=["pipe", "measured", "predicted"]).groupby("pipe").sum().astype(float)
    return sums["measured"] / sums["predicted"]
