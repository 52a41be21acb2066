"""Turns one parsed file or folder into tables."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from opsweep import records
from opsweep.problems import InputError, readable
from opsweep.runs.model import Task
from opsweep.tflite.calls import with_shapes_of_the_file
from opsweep.tflite.columns import INFLATION_LIMIT, TABLES, Matched, MatchedRun
from opsweep.tflite.config import layer_files, model_paths
from opsweep.tflite.kept import kept_layers, kept_model
from opsweep.tflite.layers import xnnpack
from opsweep.tflite.layers.attribute import Attribution, Row, attribute
from opsweep.tflite.layers.keras import LayerList, read_layers
from opsweep.tflite.layers.pairing import file_name, model_of
from opsweep.tflite.logs.parse import Parsed
from opsweep.tflite.model.graph import Model, read_model
from opsweep.tflite.model.opcodes import WEIGHTED
from opsweep.tflite.profile import Profile

Read = TypeVar("Read")
Cells = dict[str, Any]


def match_run(task: Task, parsed: Parsed) -> Matched:
    models, unreadable, files = [], [], layer_files(task.study)
    for path in model_paths(task.study):
        try:
            models.append(_read_once(task, read_model, path))
        except InputError as error:
            unreadable.append(str(error))
    runs = []
    for profile in parsed.profiles:
        kept = kept_model(profile)
        model, objection = (kept, "") if kept else model_of(profile, models)
        # Copies of a study's model are one model wherever they lay. Under another name, it may be a retrained one.
        if model and (file_name(profile.graph) == model.path.name or (profile.tables and not profile.graph)):
            profile = replace(profile, graph=str(model.path))
        if model and not profile.tables and profile.graph != str(model.path):
            model = None  # nothing shows that this latency is that model's
        if model:
            profile = with_shapes_of_the_file(profile, model, is_measured=bool(task.run.measurement))
        layers = _layers_of(task, profile, model, models, files)
        found = attribute(profile, model, layers)
        warnings = [*profile.warnings, *found.warnings, *_inflation(profile, found.rows)]
        if profile.tables and model is None and (why := "; ".join(filter(None, [objection, *unreadable]))):
            warnings.append(f"no model of the study was used for this run: {why}")
        runs.append(MatchedRun(_facts(profile) | {"warnings": warnings}, _tables(profile, found, layers)))
    return Matched(parsed.outcome, tuple(runs))


def _layers_of(
    task: Task, profile: Profile, model: Model | None, models: Sequence[Model], files: Mapping[str, str]
) -> LayerList | None:
    """A stored run's own list serves once the study's file of that name holds another graph, or is gone."""
    if model and not any((one.path, one.subgraphs) == (model.path, model.subgraphs) for one in models):
        return kept_layers(profile)
    file = files.get(str(model.path) if model else "")
    return _read_once(task, read_layers, file) if file else None


def _read_once(task: Task, read: Callable[[Path], Read], path: str) -> Read:
    """The runs of a job share the study's models and layer lists."""
    if path not in task.shared:
        task.shared[path] = read(Path(path))
    return task.shared[path]


def _inflation(profile: Profile, rows: Sequence[Row]) -> Iterator[str]:
    total_us, latency_us = sum(row.time_us for row in rows), profile.inference_time_us
    if profile.profiled is False and latency_us and total_us > INFLATION_LIMIT * latency_us:
        yield (
            f"the operators add up to {total_us / latency_us:.1f} times the unprofiled latency. "
            "Either the machine was busy, or the operators are so small that the profiler's own cost dominates"
        )


def _facts(profile: Profile) -> Cells:
    ops = sorted((op.node_type, op.name) for table in profile.tables for op in table.ops)
    facts = vars(profile) | {"tables": (), "ops_digest": records.digest(ops) if ops else ""}
    # Paths need not be UTF-8.
    facts["options"] = list(map(readable, profile.options))
    return {name: readable(value) if isinstance(value, str) else value for name, value in facts.items()}


def _tables(profile: Profile, found: Attribution, layers: LayerList | None) -> dict[str, dict[str, list[Any]]]:
    kinds = {path: layer.kind for path, layer in layers.layers.items()} if layers else {}
    rows: dict[str, list[Cells]] = {
        "ops": [vars(row) | {"delegated": row.delegated} for row in found.rows],
        "operators": list(_operators(profile, found)),
        "absent": [{"layer": path, "class": kinds.get(path, ""), "reason": why} for path, why in found.absent.items()],
    }
    return {
        name: {column: [_cell(row.get(column), kind) for row in rows[name]] for column, kind in TABLES[name].items()}
        for name in rows
    }


def _operators(profile: Profile, found: Attribution) -> Iterator[Cells]:
    """With the model, every operator of the subgraphs that ran. Without it, those that have a row."""
    rows_of: dict[tuple[int, int], list[Row]] = defaultdict(list)
    for row in found.rows:
        if row.node is not None and not row.lumped:
            rows_of[row.subgraph, row.node].append(row)
    if not found.operators:
        yield from (vars(rows[0]) | _times(rows[0].op_type, rows) for rows in rows_of.values())
    # Without a row, an operator was the delegate's. That is certain only if no row is missing.
    rowless = True if any(row.delegated for row in found.rows) and not profile.missing_ops else None
    for (subgraph, node), (layer, block, cost) in found.operators.items():
        place = {"subgraph": subgraph, "node": node, "layer": layer, "block": block}
        rows = rows_of[subgraph, node]
        yield place | cost.cells() | (_times(cost.op_type, rows) if rows else {"delegated": rowless})


def _times(op_type: str, rows: Sequence[Row]) -> Cells:
    """An operator's time is that of its kernels."""
    if rows[0].delegated and op_type in WEIGHTED and not any(map(xnnpack.is_heavy, rows)):
        # Only a kernel that prepares its input was placed, and that time would be far too low.
        return {"delegated": True, "time_us": None, "best_us": None}
    return {
        "delegated": rows[0].delegated,
        "kernels": tuple(dict.fromkeys(row.node_type for row in rows)),
        "time_us": sum(row.time_us for row in rows),
        "best_us": None if rows[0].best_us is None else sum(row.best_us or 0 for row in rows),
    }


def _cell(value: Any, kind: str) -> Any:
    if kind != "str":
        return value
    return ";".join(value) if isinstance(value, tuple) else value or ""
