"""Find a study's predictions, which are in the per-run cache unless they waited for a calibration."""

from opsweep import records
from opsweep.kernel.batch import Batch, Calibration
from opsweep.kernel.planning import calibrated_batches, calibration_record
from opsweep.runs.model import StudyPlan
from opsweep.workflow.cache import RunCache


def gather(planned: StudyPlan, cache: RunCache) -> tuple[list[Batch], list[str], Calibration | None]:
    """The batches, their traces, and the study's own calibration.

    A calibrated study has one cached run. It is told here of all that was imported, so that an edit repeats the study.
    """
    cached = [cache.load(Batch, run) for run in planned.runs]
    batches = [records.load(Batch, path) for path in calibrated_batches(planned, "json")]
    if not batches:
        return cached, [cache.file(run, "trace.json") for run in planned.runs], None
    calibration = next((records.load(Calibration, path) for path in calibration_record(planned)), None)
    imports = {file for batch in batches for file in batch.imports}.union(calibration.imports if calibration else ())
    cache.save(planned.runs[0], cache.steps[-1], cached[0], reads=sorted(imports))
    return batches, calibrated_batches(planned, "trace"), calibration
