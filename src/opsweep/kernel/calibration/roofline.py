"""The plain roofline that a calibration has to beat: the longer of the arithmetic and the traffic, at peak rates."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from opsweep.kernel.calibration.recorder import Recording
from opsweep.predict.prediction import Prediction

# Bytes a cycle for each cube core, from CANN's platform files. A chip has two vector cores for each.
HBM_RATE, L2_RATE = 32, 110
COMPUTE_PIPES = {"cube": "PIPE-M", "vector": "PIPE-V"}


def rooflines_us(recordings: Sequence[Recording], least_bytes: Sequence[float], clock_mhz: float) -> list[float]:
    """The chip is taken to have the most cores that any point uses.

    A point's tensors cross HBM once. If their size is not known, all that the kernel moves goes at the rate of L2.
    """
    predictions = [recording.prediction for recording in recordings]
    cores = {engine: max(1, *(_cores(prediction, engine) for prediction in predictions)) for engine in COMPUTE_PIPES}
    ports = max(cores["cube"], cores["vector"] / 2)
    times_us = []
    for prediction, size_bytes in zip(predictions, least_bytes, strict=True):
        arithmetic = [
            sum(pipe.cycles for pipe in prediction.pipes if pipe.kind == kind) / cores[engine]
            for engine, kind in COMPUTE_PIPES.items()
        ]
        moved = sum(
            load.size_bytes or 0 for load in prediction.instructions if "GM" in load.name.replace("-", "_").split("_")
        )
        traffic = moved / L2_RATE if math.isnan(size_bytes) else size_bytes / HBM_RATE
        times_us.append(max(1, *arithmetic, traffic / ports) / clock_mhz)
    return times_us


def scaled_us(rooflines: Sequence[float], measured_us: Sequence[float], folds: NDArray[np.int64]) -> list[float]:
    """Each roofline times the median of how much longer than theirs the points of the other folds took."""
    ratios = np.divide(measured_us, rooflines)
    return [time_us * float(np.median(ratios[folds != fold])) for time_us, fold in zip(rooflines, folds, strict=True)]


def _cores(prediction: Prediction, engine: str) -> int:
    return len({pipe.name.removesuffix(pipe.kind) for pipe in prediction.pipes if engine in pipe.engines})
