"""Pipe_statistic.csv and Instruction_statistic.csv, in mskpp's format."""

import csv
import io
from collections.abc import Sequence
from typing import Any

from opsweep.predict.model.measured import TOTAL, Measurement, measured_us
from opsweep.predict.prediction import Load, Prediction

COLUMNS = ("Duration(us)", "Cycle", "Size(B)", "Ops")
PIPE_HEADER, INSTRUCTION_HEADER = ("Pipe", *COLUMNS), ("Instruction", *COLUMNS)

Row = list[Any]  # None where a cell does not apply


def pipe_statistic(prediction: Prediction, measurements: Sequence[Measurement]) -> str:
    pipes = prediction.pipes
    header: Row = [*PIPE_HEADER]
    # The Total's duration is the whole kernel's, while its other figures are sums over the pipes.
    total: Row = [TOTAL, prediction.total_us, sum(pipe.cycles for pipe in pipes)]
    total += [sum(pipe.size_bytes or 0 for pipe in pipes), sum(pipe.ops or 0 for pipe in pipes)]
    rows = {TOTAL: total} | {pipe.name: _row(prediction, pipe) for pipe in pipes}
    for number, measurement in enumerate(measurements):
        if measurement:
            header += [f"ProfDuration(us)_{number}", f"ProfRatio_{number}"]
            measured = measured_us(prediction, measurement)
            for name, row in rows.items():
                time_us, predicted_us = measured.get(name), row[1]
                row += [time_us, round(time_us / predicted_us, 4) if time_us and predicted_us else None]
    return csv_text([header, *rows.values()])


def instruction_statistic(prediction: Prediction) -> str:
    return csv_text([INSTRUCTION_HEADER, *(_row(prediction, load) for load in prediction.instructions)])


def _row(prediction: Prediction, load: Load) -> Row:
    return [load.name, prediction.us(load.cycles), load.cycles, load.size_bytes, load.ops]


def csv_text(rows: Sequence[Sequence[object]]) -> str:
    file = io.StringIO()
    csv.writer(file, quoting=csv.QUOTE_ALL).writerows(["-" if cell is None else cell for cell in row] for row in rows)
    return file.getvalue()
