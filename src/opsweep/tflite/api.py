"""Loads a TFLite profile in Python, with each op's time, layer and block. No study or config is needed."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opsweep.problems import InputError
from opsweep.records import StrPath
from opsweep.tflite.kept import kept_layers, kept_model
from opsweep.tflite.layers.attribute import Row, attribute
from opsweep.tflite.layers.keras import LayerList, parse_layers, read_layers
from opsweep.tflite.layers.pairing import model_of
from opsweep.tflite.logs.layout import group_files
from opsweep.tflite.logs.parse import read_run
from opsweep.tflite.model.costs import Cost
from opsweep.tflite.model.graph import Model, read_model
from opsweep.tflite.profile import Profile

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Cost", "ProfiledOp", "ProfiledRun", "load_run", "load_runs"]

_FRAME = """node_type name time_us layer layer_name block blocks fused_with unmatched attribution op_type delegated
subgraph node"""


@dataclass(frozen=True, kw_only=True)
class ProfiledOp(Row):
    """A row of the profile. The fields that ops.csv has too mean the same here.

    `layer` and `fused_with` hold the live layers if a Keras model was given, and otherwise their names. `layer` is None
    for an op that has none. `blocks` has the op's `block`, and then each scope around its layer, from the outside in.
    `cost` needs the .tflite file. Several of XNNPACK's kernels may be of one `node`, and then each has its whole cost.
    """

    layer: Any
    fused_with: tuple[Any, ...]
    layer_name: str
    blocks: tuple[str, ...]
    cost: Cost | None


@dataclass(frozen=True)
class ProfiledRun(Profile):
    """One run, with the fields of runs.csv. None or "" stands for something that its files do not state."""

    ops: tuple[ProfiledOp, ...] = ()

    def to_frame(self) -> "pd.DataFrame":
        """The ops as a table, without `cost`."""
        import pandas as pd

        columns = {name: [getattr(op, name) for op in self.ops] for name in _FRAME.split()}
        return pd.DataFrame(columns).astype({"node": "Int64"})


def load_run(path: StrPath, csv: StrPath | None = None, *, model: Any = None, layers: Any = None) -> ProfiledRun:
    """The run in a log, a profile CSV or a run's folder. `csv` is a log's profile, if it is not named like the log.

    `model` is the .tflite file. `layers` is a live Keras model or the file of one; a live one may be given as `model`
    too. Raises InputError for a run that failed or is cut off, and for a model that is not the run's.
    """
    runs = load_runs(path, csv, model=model, layers=layers)
    if len(runs) > 1:
        raise InputError(f"holds {len(runs):,} runs; load them with load_runs()", path)
    return runs[0]


def load_runs(
    path: StrPath, csv: StrPath | None = None, *, model: Any = None, layers: Any = None, skip_failed: bool = False
) -> list[ProfiledRun]:
    """The same for a file or a folder with any number of runs."""
    if hasattr(model, "layers") and layers is None:
        model, layers = None, model
    for given in filter(None, (path, csv)):
        if not os.path.exists(given):
            raise InputError("does not exist", given)
    paths = (os.fspath(path), os.fspath(csv)) if csv else next(iter(group_files([os.fspath(path)])))
    profiles = read_run(paths)
    if not skip_failed and (failed := next((profile for profile in profiles if profile.failure), None)):
        raise InputError(failed.failure, failed.file)
    tflite = None if model is None else read_model(Path(model))
    live = dict(_live_layers(layers))
    listed = _list_of(layers) if hasattr(layers, "layers") else None if layers is None else read_layers(Path(layers))
    return [_run(profile, tflite, listed, live) for profile in profiles if not profile.failure]


def _run(profile: Profile, model: Model | None, layers: LayerList | None, live: dict[str, Any]) -> ProfiledRun:
    if model and (objection := model_of(profile, [model])[1]):
        raise InputError(f"is not a run of this model: {objection}", profile.file)
    if model is None:
        model, layers = kept_model(profile), layers or kept_layers(profile)
    found = attribute(profile, model, layers)
    costs = {place: cost for place, (_, _, cost) in found.operators.items()}
    ops = tuple(_op(row, live, None if row.node is None else costs.get((row.subgraph, row.node))) for row in found.rows)
    return ProfiledRun(**vars(replace(profile, warnings=(*profile.warnings, *found.warnings))), ops=ops)


def _op(row: Row, live: dict[str, Any], cost: Cost | None) -> ProfiledOp:
    layers = {"layer": _layer(row.layer, live), "fused_with": tuple(_layer(one, live) for one in row.fused_with)}
    blocks = tuple(filter(None, dict.fromkeys([row.block, *_scopes(row.layer)[:-1]])))
    return ProfiledOp(**vars(row) | layers, layer_name=row.layer, blocks=blocks, cost=cost)


def _scopes(layer: str) -> Sequence[str]:
    names = layer.split("/")
    return ["/".join(names[:depth]) for depth in range(1, len(names) + 1)]


def _layer(name: str, live: dict[str, Any]) -> Any:
    """A name may lead on into a layer that has no list of its own parts. Then it stands for that layer."""
    if not live:
        return name or None
    return next((live[scope] for scope in reversed(_scopes(name)) if scope in live), None)


def _live_layers(model: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for layer in getattr(model, "layers", ()):
        yield prefix + layer.name, layer
        yield from _live_layers(layer, f"{prefix}{layer.name}/")


def _list_of(model: Any) -> LayerList | None:
    """A subclassed model does not describe its layers, so they are read from the tensor names."""
    try:
        return parse_layers(model.to_json(), Path(model.name))
    except (InputError, NotImplementedError, TypeError):
        return None
