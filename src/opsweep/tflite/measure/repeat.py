"""Takes one repeat of a study's grid. Repeats are separate jobs, so drift touches every setting alike."""

from functools import cache
from pathlib import Path

from opsweep import records
from opsweep.launch.processes import children
from opsweep.problems import InputError
from opsweep.runs.attempts import FailedAttempts
from opsweep.runs.files import content_hashes
from opsweep.runs.model import Measuring, Run
from opsweep.runs.take import RunDetails, take_runs
from opsweep.tflite.calls import call_at
from opsweep.tflite.config import GridPoint, TfliteSettings, data_path, layer_files
from opsweep.tflite.data import Data, read_data, samples_for
from opsweep.tflite.kept import files_to_keep
from opsweep.tflite.logs.layout import reads
from opsweep.tflite.measure import with_binary, with_litert
from opsweep.tflite.measure.subject import Subject
from opsweep.tflite.measure.targets import Adb, Ssh, Target
from opsweep.tflite.model.graph import Model, read_model
from opsweep.tflite.profile import shapes_text

# Each way to measure is a machine, and a tool there that fills a run's folder with its two passes.
WAYS = {
    "wheel": (Target, with_litert.measure),
    "here": (Target, with_binary.measure),
    "ssh": (Ssh, with_binary.measure),
    "adb": (Adb, with_binary.measure),
}
# A device is named by the kind of machine, so that a cluster's identical nodes count as one.
_NAMING_FACTS = ("product", "board", "cpu", "architecture")


def take_repeat(job: Measuring) -> FailedAttempts:
    study = job.study
    profile = study.typed(TfliteSettings).profile
    assert profile is not None

    @cache
    def planned_model(path: str, sha256: str) -> tuple[Model, dict[str, bytes]]:
        model = read_model(Path(path))
        kept = files_to_keep(model, layer_files(study).get(path))
        _check_unchanged(path, "model", sha256)
        return model, kept

    @cache
    def planned_data(sha256: str) -> Data:
        _check_unchanged(data_path(study), "data", sha256)
        return read_data(data_path(study))

    machine, tool = WAYS[(profile.target or "here").partition("://")[0] if profile.benchmark_model else "wheel"]
    with children() as family:
        target = machine(family, profile.timeout, profile.target or "")

        def measure(run: Run, folder: Path) -> RunDetails:
            assert run.measurement is not None
            point = records.convert(run.measurement.point, GridPoint)
            model, kept = planned_model(point.model, point.sha256)
            call = call_at(model, point)
            samples = samples_for(call.graph, planned_data(point.data), call.shapes) if point.data else []
            with target.alone():
                taken = tool(target, profile, Subject(point, model, call, samples), folder)
            for name, content in kept.items():
                (folder / name).write_bytes(content)
            identity = taken.details["identity"]
            details = {
                "device": next((identity[fact] for fact in _NAMING_FACTS if fact in identity), ""),
                "model_size_mb": model.size_mb,
                "signature": call.signature,
                "input_shapes": shapes_text(call.shapes),
                "guessed_shapes": call.guessed,
            }
            sources = {f"model {point.model}": point.sha256[:12]}
            if taken.details["inputs"] == "data":
                sources["data"] = point.data[:12]
            return RunDetails(taken.tools | sources, details | taken.details, taken.host)

        try:
            return take_runs(study, job.runs, measure, reads)
        finally:
            target.clean_up()


def _check_unchanged(path: str, key: str, sha256: str) -> None:
    if content_hashes([path], key)[path] != sha256:
        raise InputError("changed after the campaign started", path)
