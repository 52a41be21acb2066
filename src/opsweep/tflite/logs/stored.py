"""Reads a run that opsweep took itself."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from opsweep import records
from opsweep.problems import InputError
from opsweep.runs.store import RunRecord
from opsweep.text import read_text
from opsweep.tflite.calls import inputs_of, needs_guess
from opsweep.tflite.config import GridPoint
from opsweep.tflite.flags import objection_to_run
from opsweep.tflite.logs import layout
from opsweep.tflite.logs.files import read_passes
from opsweep.tflite.logs.messages import missing_ops, other_warnings
from opsweep.tflite.model.graph import Model
from opsweep.tflite.profile import Op, Profile, Table, shapes_text

_TIMES = ("init_us", "first_us", "median_us", "p95_us")


def read_stored(folder: Path, record: RunRecord, model_of: Callable[[GridPoint], Model | None]) -> Profile:
    """`model_of` finds the model of a run whose record does not say how it was called."""
    if record.kind != "tflite":
        raise InputError(f"is a run of a {record.kind} study, not a TFLite profile.", folder)
    point = records.convert(record.point, GridPoint)
    flags = [*record.settings.get("flags", []), *point.flags]
    profile = _from_binary(folder, point, flags) if "benchmark_model" in record.settings else _from_wheel(folder, point)
    if "input_shapes" in record.details:
        profile = replace(
            profile,
            signature=record.details["signature"],
            input_shapes=profile.input_shapes or record.details["input_shapes"],  # a delegate's flags may choose them
            guessed_shapes=record.details["guessed_shapes"],
        )
    elif model := model_of(point):
        profile = _as_in_the_file(profile, model)
    return replace(
        profile,
        file=str(folder),
        graph=point.model,
        model_size_mb=record.details["model_size_mb"],
        device=record.details["device"],
        delegate=point.delegate,
        num_threads=point.threads,
        options=(
            f"model sha256={point.sha256[:8]}",
            f"tag={record.settings.get('tag', '')}",
            f"benchmark_model={record.settings.get('benchmark_model', '')}",
            f"flags={' '.join(flags)}",
        ),
        profiled=False,
        xnnpack_stated=True,
    )


def _from_binary(folder: Path, point: GridPoint, flags: list[str]) -> Profile:
    latency, profiled = passes = read_passes(folder)
    if objection := objection_to_run(passes, flags, point.threads, point.xnnpack):
        raise InputError(f"{objection}.", folder)
    warnings = [*other_warnings(latency), *other_warnings(profiled)]  # the check has settled those on the setting
    return replace(
        latency,
        tables=profiled.tables,
        with_xnn=profiled.with_xnn,
        warnings=tuple(dict.fromkeys(warnings)),
        missing_ops=profiled.missing_ops,
    )


def _from_wheel(folder: Path, point: GridPoint) -> Profile:
    log = folder / layout.OPS_LOG
    try:
        latency, ops = (json.loads((folder / name).read_bytes()) for name in (layout.LATENCY_JSON, layout.OPS_JSON))
        rows = tuple(Op(**op) for op in ops["ops"])
        return Profile(
            with_xnn=point.xnnpack,
            memory_footprint_mb=latency["memory_footprint_mb"],
            inference_time_us=latency["inference_time_us"],
            inferences=latency["inferences"],
            tables=(Table(ops["subgraph"], ops["inferences"], rows),) if rows else (),
            missing_ops=ops.get("missing") or (missing_ops([read_text(log)]) if log.exists() else ""),
            **{name: latency.get(name) for name in _TIMES},
        )
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"is damaged ({error!r}). Move the run away to measure it again.", folder) from error


def _as_in_the_file(profile: Profile, model: Model) -> Profile:
    """A run whose record names no shapes was taken at the file's own, where an open dimension is 1."""
    graph = model.subgraphs[profile.tables[0].subgraph if profile.tables else 0]
    tensors = inputs_of(graph)
    return replace(
        profile,
        signature=profile.signature or graph.signature,
        input_shapes=profile.input_shapes or shapes_text(tensor.shape for tensor in tensors),
        guessed_shapes=not profile.input_shapes and any(map(needs_guess, tensors)),
    )
