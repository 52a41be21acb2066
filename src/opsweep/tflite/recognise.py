"""Finds TFLite models and profiler output among existing files, for `init --from`."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from opsweep.problems import InputError
from opsweep.runs.files import natural
from opsweep.runs.recognition import Found, Listing, by_folder
from opsweep.tflite.calls import call_of, describe_inputs
from opsweep.tflite.config import LAYER_ENDING, MAX_MODELS, namesake
from opsweep.tflite.layers.keras import read_layers
from opsweep.tflite.layers.pairing import file_name
from opsweep.tflite.logs.files import read_files
from opsweep.tflite.logs.layout import is_csv, is_profile
from opsweep.tflite.measure.custom_ops import IN_XNNPACK, custom_ops
from opsweep.tflite.model.graph import Model, Subgraph, runnable_model

HINT = "Add model (the .tflite file) and layers (its Keras JSON) to see time by layer"
FIRST_LOOK = {"threads": [1], "repeats": 3, "seconds": 0.5}

# Words that tell the conversions of one network apart.
_PRECISION = re.compile(
    r"_((float|fp|f|bf|u?int|i)(4|8|16|32)(x8)?|w\d+a\d+|float|quant|quanti[sz]ed|(full_)?integer|dynamic(_range)?"
    r"|drq|ptq|qat|hybrid)(?=_|$)"
)
_SAYS_NOTHING = {"", "model", "models", "saved_model", "converted_model"}


def recognise(listing: Listing) -> list[Found]:
    """A study for each folder of logs, with the models that they name, and one to measure each other network."""
    models = sorted((file for file in listing.files if file.suffix.lower() == ".tflite"), key=lambda p: natural(str(p)))
    logs = [_with_models(found, models) for found in by_folder("tflite", filter(is_profile, listing.files), HINT)]
    explained = {path for found in logs for path in found.paths}
    networks: dict[object, list[tuple[Path, Model | None]]] = defaultdict(list)
    for path in (path for path in models if path not in explained):
        model = runnable_model(path)
        shapes = model and (call_of(model).shapes, len(model.entries))
        networks[tuple(filter(None, map(_without_precision, path.with_suffix("").parts))), shapes].append((path, model))
    return [*logs, *map(_to_measure, networks.values())]


def _with_models(found: Found, models: Sequence[Path]) -> Found:
    logs = [str(run) for run in found.runs if not is_csv(str(run))] if models else []
    graphs = {file_name(profile.graph) for log in logs for profile in read_files((log,))}
    named = [m for m in models if m.name in graphs or any(run.name.startswith(m.stem) for run in found.runs)]
    return replace(found, settings=_files(named[:MAX_MODELS]), hint="") if named else found


def _to_measure(network: Sequence[tuple[Path, Model | None]]) -> Found:
    path, model = network[0]
    names = map(_without_precision, [path.stem, *(folder.name for folder in path.parents)])
    name = next((name for name in names if name not in _SAYS_NOTHING), "model")
    return Found(name, "tflite", (), first_look(network), _hint(model, _custom(network)))


def first_look(models: Sequence[tuple[Path, Model | None]]) -> dict[str, Any]:
    """The keys of a study that measures these files. A float model among its conversions is their reference."""
    profile, custom = dict(FIRST_LOOK), _custom(models)
    if custom and IN_XNNPACK.issuperset(custom):
        profile["xnnpack"] = [True]
    read = [model for _, model in models if model]
    floats = [model.path for model in read if all(map(_is_float, model.subgraphs))]
    is_one_network = len(read) > 1 and len(set(map(_outline, read))) == 1 and not custom
    reference = {"reference": floats[0]} if len(floats) == 1 and is_one_network else {}
    return _files([path for path, _ in models]) | reference | {"profile": profile}


def _custom(models: Sequence[tuple[Path, Model | None]]) -> list[str]:
    return [name for _, model in models if model for name in custom_ops(model)]


def _is_float(graph: Subgraph) -> bool:
    return all(graph.tensors[op.weights.tensor].dtype == "float32" for op in graph.operators if op.weights)


def _outline(model: Model) -> object:
    """What no conversion changes: the shapes of the inputs and of the filters."""
    filters = sorted(op.weights.shape for graph in model.subgraphs for op in graph.operators if op.weights)
    return call_of(model).shapes, tuple(filters)


def _hint(model: Model | None, custom: Sequence[str]) -> str:
    if model is None:
        return "This file cannot be read as a TFLite model"
    if lacking := [name for name in custom if name not in IN_XNNPACK]:
        return f"The custom operator {lacking[0]} needs profile.benchmark_model: a build of that tool which has it"
    for call in (call_of(model, name) for name in model.entries):
        if call.guessed:
            return f"The model has {describe_inputs(call.graph)}. Set profile.input_shapes, or it is guessed"
    return f"Only XNNPACK has the custom operator {custom[0]}" if custom else "Measured on this machine's CPU"


def _files(models: Sequence[Path]) -> dict[str, Any]:
    """The `model` and `layers` keys."""
    settings: dict[str, Any] = {"model": models[0] if len(models) == 1 else list(models)}
    lists = {model: found for model in models if (found := _layers_beside(model))}
    if len(lists) == len(models) and len(set(lists.values())) == 1:
        settings["layers"] = lists[models[0]]
    elif lists:
        settings["layers"] = {model.name: found for model, found in lists.items()}
    return settings


def _layers_beside(model: Path) -> Path | None:
    candidates = [str(file) for file in sorted(model.parent.iterdir()) if LAYER_ENDING.search(file.name)]
    while found := namesake(str(model), candidates):
        with suppress(InputError):  # such as a file of weights alone, or of metadata
            read_layers(Path(found))
            return Path(found)
        candidates.remove(found)
    return None


def _without_precision(name: str) -> str:
    return _PRECISION.sub("", re.sub(r"[._\- ]+", "_", f"_{name.lower()}")).strip("_")
