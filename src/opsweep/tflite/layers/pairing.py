"""Finds the model file that a profile was taken of, among those of the study."""

import math
import re
from collections.abc import Sequence
from pathlib import PureWindowsPath

from opsweep.tflite.model.graph import Model
from opsweep.tflite.model.opcodes import OPCODES
from opsweep.tflite.profile import ALLOCATION, Op, Profile

_SIZE_TOLERANCE = 1e-3  # room for metadata added to a copy
_QUANTIZED_KERNEL = re.compile(r"(Convolution|Fully Connected) \(.*\bQ[A-Z]\d")
_WEIGHTED_KERNEL = re.compile(r"(Convolution|Fully Connected) \(")


def file_name(graph: str) -> str:
    return PureWindowsPath(graph).name  # which takes both kinds of slash


def model_of(profile: Profile, models: Sequence[Model]) -> tuple[Model | None, str]:
    """The only model that nothing in the profile contradicts, or else why there is none."""
    objections = [_objection(profile, model) for model in models]
    fitting = [model for model, objection in zip(models, objections, strict=True) if not objection]
    for is_preferred in (
        lambda model: str(model.path) == profile.graph,
        lambda model: model.path.parts[-2:] == PureWindowsPath(profile.graph).parts[-2:],
        lambda model: model.path.name == file_name(profile.graph),
    ):
        fitting = list(filter(is_preferred, fitting)) or fitting
    if len(fitting) == 1:
        return fitting[0], ""
    if fitting:
        return None, f"it could be of {' or '.join(str(model.path) for model in fitting[:3])}"
    return None, "; ".join(
        f"{model.path} {objection}" for model, objection in zip(models[:3], objections, strict=False)
    )


def _objection(profile: Profile, model: Model) -> str:
    if profile.model_size_mb is not None and not math.isclose(
        profile.model_size_mb, model.size_mb, rel_tol=_SIZE_TOLERANCE
    ):
        return f"has {model.size_mb:g} MB, not {profile.model_size_mb:g}"
    for table in profile.tables:
        if table.subgraph >= len(model.subgraphs):
            return f"has no subgraph {table.subgraph}"
        operators = model.subgraphs[table.subgraph].operators
        names = [_letters(", ".join(operator.names)) for operator in operators]
        for op in table.ops:
            if op.lumped or op.kernel is not None or op.node_type == ALLOCATION:
                continue
            if op.node is None:
                found = table.subgraph != 0 or any(name.startswith(_letters(op.name)) for name in names)
            else:
                # Only the primary graph's names can be trusted: the profiler looks the others' up in it too.
                found = op.node < len(operators) and _is_type(op, operators[op.node].opcode)
                found = found and (table.subgraph != 0 or _is_called(op, names[op.node]))
            if not found:
                return f"has no {op.node_type} called {op.name[:60]}{'' if op.node is None else f' at node {op.node}'}"
    return _precision_objection(profile, model)


def _precision_objection(profile: Profile, model: Model) -> str:
    """A CSV of XNNPACK's kernels states no size or name, but their types tell a float model from its int8 twin."""
    kernels = [op.node_type for table in profile.tables for op in table.ops if _WEIGHTED_KERNEL.match(op.node_type)]
    weights = [op.weights.quantized for graph in model.subgraphs for op in graph.operators if op.weights]
    if profile.model_size_mb is None and kernels and weights:
        ran_quantized = any(map(_QUANTIZED_KERNEL.match, kernels))
        if ran_quantized not in weights:
            return f"has no {'quantized' if ran_quantized else 'float'} weights"
    return ""


def _is_called(op: Op, letters: str) -> bool:
    """Some builds print `Unknown` for the outputs of a loop, so its index and type are all there is to go by."""
    return "Unknown" in op.name.split(", ") or letters.startswith(_letters(op.name))


def _is_type(op: Op, opcode: str) -> bool:
    return op.node_type == opcode or op.node_type not in OPCODES or opcode not in OPCODES


def _letters(name: str) -> str:
    """A name without what spreadsheets and consoles change in it: spaces, separators and other alphabets."""
    return re.sub(r"[^A-Za-z0-9/]", "", name)
