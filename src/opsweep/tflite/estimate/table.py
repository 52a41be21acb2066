"""estimates.csv: each model under `estimate`, under each of the study's settings."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from opsweep.config.study import Study, as_list
from opsweep.problems import InputError, Problem
from opsweep.tflite.calls import call_of, fitting_shapes, graphs_asked
from opsweep.tflite.config import TfliteProfile, TfliteSettings, data_path, estimate_paths
from opsweep.tflite.data import Data, read_data, shapes_with
from opsweep.tflite.estimate.forest import Estimate, learn
from opsweep.tflite.model.costs import operator_costs
from opsweep.tflite.model.graph import read_model
from opsweep.tflite.profile import shapes_text
from opsweep.tflite.settings import BACKEND, SETTING, shortest_tails, variant_of

LEAST_TIMED = 0.5  # of the ops' total, by operators whose work is known, for a model to be learnt from
COLUMNS = [*SETTING, *Estimate.__annotations__, "guessed_shapes", "learnt_from", "source", "setting"]


def estimates_table(
    study: Study, settings: pd.DataFrame, operators: pd.DataFrame
) -> tuple[pd.DataFrame, list[Problem]]:
    """`settings` and `operators` are the study's result tables."""
    paths, problems, calls = estimate_paths(study), [], []
    data = read_data(file) if (file := data_path(study)) else {}
    for path, name in zip(paths, shortest_tails(paths), strict=True):
        try:
            calls += [({"model": name, **call}, own) for call, own in _calls(path, study, data)]
        except InputError as error:
            problems.append(Problem("warning", f"has no estimate: it {error.message.rstrip('.')}.", path))
    rows = []
    for _, measured in settings.groupby(BACKEND, dropna=False, sort=False):
        backend = measured.iloc[0][BACKEND].to_dict()
        device = backend["device"] if settings["device"].nunique() > 1 else ""
        name = ", ".join(filter(None, [device, variant_of(backend)]))
        if (learnt := teachers(measured, operators)).empty:
            why = "no measured model has both a latency and the times of its operators there"
            problems.append(Problem("warning", f"there are no estimates for {name}, because {why}."))
            continue
        forest = learn(learnt, measured)
        how = {"learnt_from": learnt["setting"].nunique(), "source": "estimated", "setting": name}
        rows += [call | backend | vars(forest.estimate(own)) | how for call, own in calls]
    return pd.DataFrame(rows, columns=COLUMNS).astype({"num_threads": "Int64"}), problems


def teachers(settings: pd.DataFrame, operators: pd.DataFrame) -> pd.DataFrame:
    """The operators of those settings in which most of the time is that of operators whose work is known."""
    counted = operators.assign(counted_us=operators["time_us"].where(operators["macs"].notna()))
    counted_us = settings["setting"].map(counted.groupby("setting")["counted_us"].sum())
    whole = (counted_us > LEAST_TIMED * settings["ops_total_us"]) & (settings["missing_ops"] == "")
    return operators[operators["setting"].isin(settings.loc[whole & settings["time_us"].notna(), "setting"])]


def _calls(path: str, study: Study, data: Data) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """The signatures and shapes at which the model would be measured, each with its operators."""
    model, profile = read_model(Path(path)), study.typed(TfliteSettings).profile or TfliteProfile()
    for signature, graph in graphs_asked(model, as_list(profile.signatures)).items():
        calls = []
        for chosen in fitting_shapes(graph, profile.input_shapes):
            try:
                calls.append(call_of(model, signature, shapes_with(data, graph, chosen)))
            except InputError:  # a candidate need not take the study's data
                calls.append(call_of(model, signature, chosen))
        for shapes, guessed in {call.shapes: call.guessed for call in calls}.items():
            costs = operator_costs(graph, shapes)
            if unknown := [one for one in costs if one.macs is None or None in (*one.input_shapes, *one.output_shapes)]:
                raise InputError(f"has a {unknown[0].op_type}, whose work cannot be told from the file. Measure it")
            if not costs:
                raise InputError("has no operators")
            described = {"signature": signature, "input_shapes": shapes_text(shapes), "guessed_shapes": guessed}
            yield described, pd.DataFrame(cost.cells() for cost in costs).assign(setting="")
