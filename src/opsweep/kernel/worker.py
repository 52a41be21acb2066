"""Predict one batch of a grid, each point in a process of its own."""

import shutil
import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from opsweep import records
from opsweep.kernel.batch import DOES_NOT_FIT, ERROR, OK, TIMEOUT, Batch, Detail, Row
from opsweep.kernel.timeline import timeline
from opsweep.launch.workers import Failure
from opsweep.predict.isolation import MAX_MESSAGE, Request
from opsweep.predict.outputs.files import Outcome
from opsweep.predict.outputs.trace import EMPTY_TRACE, write_trace
from opsweep.predict.prediction import Prediction


def predict_batch(request: Request, points: Mapping[int, Mapping[str, Any]], trace_json: str) -> Batch:
    """`points` are by their numbers in the grid. The best one's trace goes to `trace_json`."""
    rows: list[Row] = []
    best: Detail | None = None

    def keep(number: int, outcome: Outcome, block: int) -> Row | Detail:
        """Only a row that is the best so far is worth a timeline and a trace."""
        row = _row(number, block, outcome.prediction)
        if best and best.row.merit < row.merit:
            return row
        write_trace(Path(scratch, f"{block}.json"), outcome.schedule)
        return Detail(row, outcome.prediction, timeline(outcome))

    with tempfile.TemporaryDirectory(prefix="opsweep-") as scratch:
        (best_trace := Path(scratch, "best.json")).write_bytes(EMPTY_TRACE)
        for number, params in points.items():
            for block, kept in enumerate(request.run(params, partial(keep, number)), 1):
                if isinstance(kept, Failure):
                    kept = Row(number, block, TIMEOUT if kept.timed_out else ERROR, kept.message)
                elif isinstance(kept, Detail) and (not best or kept.row.merit < best.row.merit):
                    best = kept
                    Path(scratch, f"{block}.json").replace(best_trace)
                rows.append(kept.row if isinstance(kept, Detail) else kept)
        with records.replacing(trace_json) as copy:
            shutil.copyfile(best_trace, copy)
    return Batch(tuple(rows), best)


def _row(number: int, block: int, prediction: Prediction) -> Row:
    return Row(
        point=number,
        chip_block=block,
        status=OK if prediction.fits else DOES_NOT_FIT,
        message=" | ".join(map(str, prediction.findings))[:MAX_MESSAGE],
        chip=prediction.hardware.name,
        total_us=prediction.total_us,
        bound=prediction.bound.name if prediction.bound else "",
        instruction_count=prediction.instruction_count,
        peak_bytes=prediction.peak_bytes,
        l2_hit_ratio=prediction.l2_hit_ratio,
        bus_utilisation=prediction.bus_utilisation,
        warm_us=prediction.warm_us,
        assumed=" | ".join(prediction.assumptions),
        calibrated=prediction.hardware.calibrated,
    )
