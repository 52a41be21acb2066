"""Gather the batches into the ranking, and write the tables of the selected point."""

import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import astuple, replace
from typing import Any

import pandas as pd

from opsweep import records
from opsweep.kernel import grid
from opsweep.kernel.agreement import AGREEMENT_COLUMNS, agreement, held_out_us, join_sweep
from opsweep.kernel.batch import OK, Batch, Calibration, Detail, Row
from opsweep.kernel.config import KernelSettings
from opsweep.kernel.kind import KIND
from opsweep.kernel.planning import calibrated_batches, fit_record, measured_results, sources_of
from opsweep.kernel.profiled import pipe_rows, read_measurement
from opsweep.predict.model.hardware import BUFFERS
from opsweep.predict.model.measured import Measurement
from opsweep.predict.outputs import metrics
from opsweep.problems import Problem, plural
from opsweep.runs.model import StudyPlan
from opsweep.runs.outcome import StudyOutcome, attempt, study_outcome
from opsweep.tables.write import write_csv
from opsweep.workflow.cache import RunCache

MAX_FAILURES_LISTED = 10
LEADING = ["chip_block", "total_us", "bound", "fits", "status", "selected", "basis", "chip", "instruction_count"]
FLOATS = dict.fromkeys(["total_us", "l2_hit_ratio", "bus_utilisation", "warm_us"], float)
LAST = ["l2_hit_ratio", "bus_utilisation", "message", "warm_us", "assumed", "calibrated"]

Points = Sequence[Mapping[str, Any]]


def gather(planned: StudyPlan, cache: RunCache) -> tuple[list[Batch], list[str], Calibration | None]:
    """The batches, their traces, and the calibration that they rest on.

    A calibrated study has one cached run. It is told here of all that was imported, so that an edit repeats the study.
    """
    cached = [cache.load(Batch, run) for run in planned.runs]
    batches = [records.load(Batch, path) for path in calibrated_batches(planned, "json")]
    if not batches:
        return cached, [cache.file(run, "trace.json") for run in planned.runs], None
    calibration = next((records.load(Calibration, path) for path in fit_record(planned)), None)
    imports = {file for batch in batches for file in batch.imports}.union(calibration.imports if calibration else ())
    cache.save(planned.runs[0], cache.steps[-1], cached[0], reads=sorted(imports))
    return batches, calibrated_batches(planned, "trace"), calibration


def rank_batches(
    planned: StudyPlan,
    batches: Sequence[Batch],
    trace_jsons: Sequence[str],
    output: Mapping[str, str],
    fit: Calibration | None = None,
) -> StudyOutcome:
    """`output` has the paths of the kind's tables, by name. `fit` is what the chip rests on."""
    settings, sources = planned.study.typed(KernelSettings), sources_of(planned)
    calibration = fit if sources.fitted_by == planned.study.name else None
    winning = min(range(len(batches)), key=lambda number: min(row.merit for row in batches[number].rows))
    best, params, points = batches[winning].best, list(settings.params), grid.points(settings.grid)
    rows = [row for batch in batches for row in batch.rows]
    rows.sort(key=lambda row: (row.total_us is None, row.total_us or 0, row.point, row.chip_block))
    ranking = _ranking(rows, points, best.row if best else None)
    problems = [*(calibration.problems if calibration else ()), *_problems(rows, points, best, planned.runs[0].path)]
    if sources.fitted_by and not calibration and best and not best.row.calibrated:
        problems.append(Problem("warning", f'not calibrated, since the study "{sources.fitted_by}" could make no fit.'))

    where = settings.where
    measurement: Measurement = {}
    agreed = pd.DataFrame(columns=AGREEMENT_COLUMNS)
    # A calibration's profile has many shapes, and no one of them belongs beside the selected point.
    if sources.profiler_csv and not calibration:
        path = sources.profiler_csv
        read = attempt(lambda: read_measurement(path, where), path)
        measurement, warnings = ({}, [read]) if isinstance(read, Problem) else read
        problems += warnings
    elif sources.sweep and params:
        [path] = measured_results(planned)
        joined = attempt(lambda: join_sweep(ranking[params], path, where, sources.shape), path)
        if isinstance(joined, Problem):
            problems.append(joined)
        else:
            ranking.insert(list(ranking).index("status"), "measured_us", joined[0])
            if fit and fit.sweep == sources.sweep:
                ranking.insert(list(ranking).index("status"), "held_out_us", held_out_us(ranking, params, fit.held_out))
            agreed = agreement(ranking, params)
            problems += joined[1]

    write_csv(ranking, output["ranking"])
    write_csv(agreed, output["agreement"])
    _write_selected(best, measurement, output)
    with records.replacing(output["trace"]) as partial:
        shutil.copyfile(trace_jsons[winning], partial)
    return replace(study_outcome(planned, (), problems), failures=() if best else ("no point could be predicted.",))


def _ranking(rows: Sequence[Row], points: Points, selected: Row | None) -> pd.DataFrame:
    params = pd.DataFrame([points[row.point] for row in rows], columns=list(points[0]), dtype=object)
    own = pd.DataFrame(map(vars, rows)).astype(FLOATS | {"instruction_count": "Int64"})
    peaks = pd.DataFrame(list(own["peak_bytes"]), columns=BUFFERS, dtype=float) / 1024
    own = own.assign(fits=own["status"] == OK, selected=[row == selected for row in rows], basis="predicted")
    results = pd.concat(
        [own[LEADING], peaks.rename(columns=lambda name: f"peak_{name.lower()}_kib"), own[LAST]], axis=1
    )
    if points[0] and (results["chip_block"] == 1).all():
        del results["chip_block"]
    return pd.concat([params, results.drop(columns=list(params), errors="ignore")], axis=1)


def _write_selected(best: Detail | None, measurement: Measurement, output: Mapping[str, str]) -> None:
    """Without a prediction, the files have their headers only."""
    texts = metrics.csv_text([metrics.PIPE_HEADER]), metrics.csv_text([metrics.INSTRUCTION_HEADER])
    tables: dict[str, list[Any]] = {"pipes": [], "critical_path": [], "timeline": []}
    if best:
        prediction = best.prediction
        texts = metrics.pipe_statistic(prediction, [measurement]), metrics.instruction_statistic(prediction)
        tables["pipes"] = pipe_rows(prediction, measurement)
        tables["critical_path"] = [
            (*astuple(step)[:3], prediction.us(step.cycles), round(step.cycles / prediction.total_cycles, 4))
            for step in prediction.critical_path
        ]
        tables["timeline"] = [(*span, "predicted") for span in best.timeline]
    records.write_text(output["pipe_statistic"], texts[0])
    records.write_text(output["instruction_statistic"], texts[1])
    for name, rows in tables.items():
        write_csv(pd.DataFrame(rows, columns=KIND.columns(f"{name}.csv")), output[name])


def _problems(rows: Sequence[Row], points: Points, best: Detail | None, script: str) -> list[Problem]:
    """Failed points by cause, and the findings of the selected one. The ranking has every point's own message."""

    def name(row: Row) -> str:
        return grid.name_point(points[row.point], points[0])

    failures: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        if row.total_us is None:
            failures[row.message].append(row)
    problems = []
    for message, failed in list(failures.items())[:MAX_FAILURES_LISTED]:
        others = f" (and at {plural(len(failed) - 1, 'other point')})" if len(failed) > 1 else ""
        problems.append(Problem("warning" if best else "excluded", f"{message}{others}", script, name(failed[0])))
    if rest := sum(map(len, list(failures.values())[MAX_FAILURES_LISTED:])):
        problems.append(Problem("warning", f"{plural(rest, 'more point')} failed; ranking.csv says why.", script))
    if best:
        problems += [Problem("warning", str(finding), script, name(best.row)) for finding in best.prediction.findings]
    return problems
