"""errors.csv: every other model of a study against its reference."""

import tempfile
from pathlib import Path

import pandas as pd

from opsweep import records
from opsweep.config.study import Study, as_list
from opsweep.launch.processes import children
from opsweep.problems import Problem
from opsweep.tflite.config import TfliteProfile, TfliteSettings, data_path, layer_files, model_paths, reference_path
from opsweep.tflite.errors.worker import Task
from opsweep.tflite.measure.targets import ProgramError, Target, python_module
from opsweep.tflite.settings import shortest_tails

COLUMNS = [
    *("model", "layer", "tensor", "sqnr_db", "max_error", "is_output", "drop_db", "agreement", "node", "op_type"),
    *("signature", "reference", "reference_tensor", "inputs", "samples"),
]


def errors_table(study: Study) -> tuple[pd.DataFrame, list[Problem]]:
    """It is worked out on this machine with the builtin kernels, wherever the times were taken."""
    models, reference, layers = model_paths(study), reference_path(study), layer_files(study)
    names = {reference: reference} | dict(zip(models, shortest_tails(models), strict=True))
    profile = study.typed(TfliteSettings).profile or TfliteProfile()
    how = (data_path(study), as_list(profile.signatures), list(profile.input_shapes))
    rows, problems = [], []
    with children() as family, tempfile.TemporaryDirectory() as scratch:
        result, log = Path(scratch, "errors.json"), Path(scratch, "log")
        for model in (model for model in models if model != reference):
            task = records.to_json(Task(model, reference, layers.get(model) or layers.get(reference, ""), *how))
            try:
                command = python_module("opsweep.tflite.errors.worker", task, str(result))
                Target(family, profile.timeout).run(command, log, "LiteRT")
            except ProgramError as error:
                cause = (error.words if error.status == 1 else error.message).rstrip(".")
                problems.append(Problem("warning", f"could not be held against {names[reference]}: {cause}.", model))
            else:
                rows += [
                    row | {"model": names[model], "reference": names[reference]} for row in records.load(list, result)
                ]
    return pd.DataFrame(rows, columns=COLUMNS).astype({"node": "Int64", "agreement": "float64"}), problems
