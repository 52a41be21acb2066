"""Start the worker that predicts a batch."""

import os
import subprocess
import tempfile
from pathlib import Path

import opsweep
from opsweep import records
from opsweep.kernel import worker
from opsweep.kernel.batch import Batch, Request
from opsweep.kernel.grid import grid_of
from opsweep.launch.processes import children, describe_exit, last_words
from opsweep.runs.model import Run, StudyPlan


def predict_run(planned: StudyPlan, run: Run, python: str, trace_json: str, log: str) -> Batch:
    with tempfile.TemporaryDirectory(prefix="opsweep-") as scratch:
        predict_kernels(planned, run, python, batch_json := os.path.join(scratch, "batch.json"), trace_json, log)
        return records.load(Batch, batch_json)


def predict_kernels(planned: StudyPlan, run: Run, python: str, batch_json: str, trace_json: str, log: str) -> None:
    """`python` is the launcher's, so that a script finds the same packages as under `opsweep predict`."""
    settings = planned.study.settings
    request = Request(
        script=os.path.abspath(run.path),
        chip=planned.extra["chip"],
        chips=os.path.abspath(planned.extra["chips"]),
        cache_hit_ratio=settings["cache_hit_ratio"],
        timeout_s=settings["timeout"],
        grid=grid_of(settings),
        batch=planned.runs.index(run),
        batch_json=os.path.abspath(batch_json),
        trace_json=os.path.abspath(trace_json),
    )
    library = os.pathsep.join(filter(None, [str(Path(opsweep.__file__).parents[1]), os.environ.get("PYTHONPATH")]))
    with tempfile.TemporaryDirectory(prefix="opsweep-") as scratch, children() as family, open(log, "ab") as output:
        records.save(path := Path(scratch, "request.json"), request)
        command = [python, "-P", "-m", worker.__name__, str(path)]
        environment = {"PYTHONPATH": library, "PYTHONHASHSEED": "0"}
        status = family.start(command, environment, stdout=output, stderr=subprocess.STDOUT).wait()
    if status:
        raise RuntimeError(f"the predictor {describe_exit(status)}: {last_words(Path(log))}")
