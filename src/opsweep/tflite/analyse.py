"""Turns one parsed file or folder into tables."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from opsweep import records
from opsweep.config.study import Study
from opsweep.problems import InputError, Problem
from opsweep.runs.model import Run
from opsweep.runs.outcome import RunOutcome, attempt
from opsweep.tflite.columns import RUNS, TABLES, Matched
from opsweep.tflite.layers.attribute import Attribution, attribute
from opsweep.tflite.layers.keras import LayerList, read_layers
from opsweep.tflite.layers.pairing import file_name, model_of
from opsweep.tflite.logs.parse import Parsed
from opsweep.tflite.model.graph import Model, read_model
from opsweep.tflite.planning import layers_path, model_paths
from opsweep.tflite.profile import Profile

INFLATION_LIMIT = 2.0


def match_run(study: Study, run: Run, parsed: Parsed) -> Matched:
    result = Matched(parsed.outcome) if parsed.outcome.excluded else attempt(lambda: _match(study, parsed), run.path)
    return Matched(RunOutcome((result,))) if isinstance(result, Problem) else result


def _match(study: Study, parsed: Parsed) -> Matched:
    layers = read_layers(Path(path)) if (path := layers_path(study)) else None
    models, unreadable = _read_models(model_paths(study))
    rows: dict[str, list[tuple[Any, ...]]] = {name: [] for name in TABLES}
    for profile in parsed.profiles:
        model, objection = model_of(profile, models)
        found = attribute(profile, model, layers)
        warnings = [*profile.warnings, *found.warnings, *_inflation(profile, found)]
        if profile.tables and model is None and (objection or unreadable):
            warnings.append(
                f"no model of the study was used for this run: {'; '.join(filter(None, [objection, *unreadable]))}"
            )
        rows["runs"].append(_run_row(_named_after(profile, model)))
        rows["ops"] += _op_rows(profile, found)
        rows["absent"] += [(profile.suffix, path, _kind(path, layers), why) for path, why in found.absent.items()]
        rows["warnings"] += [(profile.suffix, message) for message in warnings]
    tables = {
        name: {column: [row[place] for row in rows[name]] for place, column in enumerate(columns)}
        for name, columns in TABLES.items()
    }
    return Matched(parsed.outcome, tables)


def _read_models(paths: Sequence[str]) -> tuple[list[Model], list[str]]:
    models, errors = [], []
    for path in paths:
        try:
            models.append(read_model(Path(path)))
        except InputError as error:
            errors.append(str(error))
    return models, errors


def _named_after(profile: Profile, model: Model | None) -> Profile:
    """Copies of a study's model are one model wherever they lay. Under another name, it may be a retrained one."""
    if model and (file_name(profile.graph) == model.path.name or (not profile.graph and profile.tables)):
        return replace(profile, graph=str(model.path))
    return profile


def _inflation(profile: Profile, found: Attribution) -> list[str]:
    total_us = sum(row.op.time_us for row in found.rows)
    if profile.profiled is False and total_us > INFLATION_LIMIT * (profile.inference_time_us or total_us):
        return [
            f"the operators add up to {total_us / (profile.inference_time_us or 1):.1f} times the unprofiled latency. "
            "Either the machine was busy, or the profiler's own cost dominates, as it does in loops of small operators"
        ]
    return []


def _run_row(profile: Profile) -> tuple[Any, ...]:
    ops = sorted((op.node_type, op.name) for table in profile.tables for op in table.ops)
    derived = {
        "ops_digest": records.digest(ops) if ops else "",
        "options": "\n".join(profile.options),
    }
    return tuple((vars(profile) | derived)[column] for column in RUNS)


def _op_rows(profile: Profile, found: Attribution) -> list[tuple[Any, ...]]:
    return [
        (
            profile.suffix,
            row.subgraph,
            row.node,
            row.op.node_type,
            row.op.name,
            row.op.time_us,
            row.match.layer,
            ";".join(row.match.fused_with),
            ";".join(row.match.unmatched),
            row.match.attribution,
            row.tensor,
        )
        for row in found.rows
    ]


def _kind(path: str, layers: LayerList | None) -> str:
    return layers.layers[path].kind if layers and path in layers.layers else ""
