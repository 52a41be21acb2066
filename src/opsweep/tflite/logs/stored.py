"""Reads a run that opsweep took itself."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from opsweep import records
from opsweep.problems import InputError
from opsweep.runs.store import RunRecord
from opsweep.text import read_text
from opsweep.tflite.config import GridPoint
from opsweep.tflite.flags import objection_to_run
from opsweep.tflite.logs import layout
from opsweep.tflite.logs.files import read_files
from opsweep.tflite.logs.messages import missing_ops
from opsweep.tflite.profile import Op, Profile, Table

BUSY_RATIO = 1.25  # of an inference's time to its CPU time
LEAST_JUDGED_US = 100_000  # some systems count CPU time in steps of 10 ms

_CALL = ("signature", "input_shapes", "guessed_shapes")
_NOT_FED = 'this benchmark_model cannot be given inputs, so the times are those of random ones and not of "data"'
_TIMES = ("init_us", "first_us", "best_us", "median_us", "p95_us")


def read_stored(folder: Path, record: RunRecord) -> Profile:
    if record.kind != "tflite":
        raise InputError(f"is a run of a {record.kind} study, not a TFLite profile.", folder)
    point = records.convert(record.point, GridPoint)
    flags = [*record.settings.get("flags", []), *point.flags]
    profile = read_passes(folder, flags, point) if "benchmark_model" in record.settings else _from_wheel(folder, point)
    if "input_shapes" in record.details:
        profile = replace(profile, **{name: record.details[name] for name in _CALL})
    fed = record.details.get("inputs") == "data"
    if point.data and not fed:
        profile = replace(profile, warnings=(*profile.warnings, _NOT_FED))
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
            f"data sha256={point.data[:8]}",
        ),
        inputs="data" if fed else "" if any("input_layer_value_files" in flag for flag in flags) else "random",
        profiled=False,
        xnnpack_stated=True,
    )


def read_passes(folder: Path, flags: Sequence[str], point: GridPoint) -> Profile:
    """The latency pass and the profiled pass of benchmark_model as one run, if they are what was asked for."""
    ops_files = [layout.OPS_LOG, layout.OPS_CSV] if (folder / layout.OPS_CSV).exists() else [layout.OPS_LOG]
    passes = [read_files(tuple(str(folder / name) for name in names))[0] for names in ([layout.LATENCY_LOG], ops_files)]
    for profile in passes:
        if profile.failure:
            raise InputError(profile.failure, profile.file)
    latency, ops = passes
    if not (ops.tables or ops.missing_ops):
        raise InputError("benchmark_model wrote no op profile", ops.file)
    if objection := objection_to_run(passes, flags, point):
        raise InputError(f"{objection}.")
    warnings = tuple(dict.fromkeys([*latency.warnings, *ops.warnings]))
    return replace(latency, tables=ops.tables, with_xnn=ops.with_xnn, missing_ops=ops.missing_ops, warnings=warnings)


def _from_wheel(folder: Path, point: GridPoint) -> Profile:
    log = folder / layout.OPS_LOG
    try:
        latency, ops = (json.loads((folder / name).read_bytes()) for name in (layout.LATENCY_JSON, layout.OPS_JSON))
        rows = tuple(Op(**op) for op in ops["ops"])
        # Where a run has `mean_us`, its other times are those of the fastest stretch of inferences.
        if at_best := "mean_us" in latency:
            latency |= {"inference_time_us": latency["mean_us"], "best_us": latency["inference_time_us"]}
        return Profile(
            with_xnn=point.xnnpack,
            ops_at_best=at_best,
            memory_footprint_mb=latency["memory_footprint_mb"],
            inference_time_us=latency["inference_time_us"],
            inferences=latency["inferences"],
            tables=(Table(ops["subgraph"], ops["inferences"], rows),) if rows else (),
            warnings=(warnings := _busy_machine(latency)),
            busy=bool(warnings),
            missing_ops=ops.get("missing") or (missing_ops([read_text(log)]) if log.exists() else ""),
            **{name: latency.get(name) for name in _TIMES},
        )
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"is damaged ({error!r}). Move the run away to measure it again.", folder) from error


def _busy_machine(latency: dict[str, Any]) -> tuple[str, ...]:
    """Even runs that agree may all have waited for a CPU."""
    time_us, cpu_us = latency["inference_time_us"], latency.get("cpu_us", 0)
    if not cpu_us or time_us * latency["inferences"] < LEAST_JUDGED_US or time_us <= BUSY_RATIO * cpu_us:
        return ()
    return (
        f"the machine was busy: the inferences had a CPU for under {1 / BUSY_RATIO:.0%} of their time, so the "
        "latency is too high. Measure again when it is quiet; in a campaign, remove the run first",
    )
