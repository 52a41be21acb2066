"""A profiler CSV's times for the kernel, to set beside the predicted pipes."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from opsweep.kernel.selection import matching
from opsweep.msprof.ops import SPELLINGS, op_header
from opsweep.predict.measured import TOTAL, Measurement, counter_of, measured_us, measurement_of
from opsweep.predict.prediction import Prediction
from opsweep.problems import InputError, Problem, plural
from opsweep.tables.cells import numbers
from opsweep.tables.read import read_columns

PIPE_COLUMNS = ["pipe", "predicted_us", "utilisation", "measured_us", "ratio"]


def read_measurement(path: str, where: Mapping[str, Any]) -> tuple[Measurement, list[Problem]]:
    """The median over the launches that `where` picks. Raises InputError unless they are all of one op."""
    header = op_header(path)
    chosen = {key: header.require(*SPELLINGS.get(key, (key,))) for key in where}
    op_name, shapes, duration = (header.find(*SPELLINGS[name]) for name in ("op_name", "input_shapes", "duration_us"))
    counters = [name for name in header.names if counter_of(name)]
    columns = read_columns(header, filter(None, [op_name, shapes, duration, *counters, *chosen.values()]))
    cells = pd.DataFrame({name: column.cells.to_pandas().str.strip('"') for name, column in columns.items()})
    picked = matching(cells, {chosen[key]: value for key, value in where.items()}, path)

    if op_name and len(names := cells[op_name][picked].unique()) > 1:
        raise InputError(
            f"holds {len(names):,} ops, such as {names[0]} and {names[1]}. "
            f'Pick the kernel with "where", as in {{op_name: {names[0]}}}.',
            path,
        )
    times = pd.DataFrame({name: numbers(columns[name]) for name in filter(None, [duration, *counters])})[picked]
    medians = times.where(times > 0).median().to_dict()
    measurement, warnings = dict(measurement_of(medians)), []
    if ("", TOTAL) not in measurement and medians.get(duration, 0) > 0:
        measurement["", TOTAL] = float(medians[duration])
        warnings.append("has no AI core time, so the measured total is the task's duration, which includes its launch.")
    if not measurement:
        raise InputError("has no times for the kernel. Profile it with --aic-metrics=PipeUtilization.", path)
    if shapes and (count := cells[shapes][picked].nunique()) > 1:
        warnings.append(f'the median is over {plural(count, "input shape")}. Pick one with input_shapes in "where".')
    return measurement, [Problem("warning", message, path) for message in warnings]


def pipe_table(prediction: Prediction, measurement: Measurement) -> pd.DataFrame:
    """The total and each pipe's busy time. `ratio` is measured over predicted."""
    cycles = pd.Series({TOTAL: prediction.total_cycles} | {pipe.name: pipe.cycles for pipe in prediction.pipes})
    predicted = cycles.map(prediction.us)
    measured = pd.Series(measured_us(prediction, measurement), index=cycles.index, dtype=float)
    utilisation = (cycles / prediction.total_cycles).drop(TOTAL).reindex(cycles.index)
    columns = [cycles.index.to_series(), predicted, utilisation.round(4), measured, (measured / predicted).round(4)]
    return pd.concat(columns, axis=1, keys=PIPE_COLUMNS)
