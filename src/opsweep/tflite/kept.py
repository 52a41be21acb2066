"""What a stored run keeps of its model, so that it has its layers when the files are overwritten or gone."""

import gzip
import zlib
from functools import lru_cache
from pathlib import Path
from typing import Any

from opsweep.problems import InputError
from opsweep.tflite.layers.keras import LayerList, layers_text, parse_layers
from opsweep.tflite.model.copies import without_weights
from opsweep.tflite.model.graph import Model, subgraphs_in
from opsweep.tflite.profile import Profile

GRAPH, LAYERS = "graph.tflite.gz", "layers.json.gz"


def files_to_keep(model: Model, layers: str | None) -> dict[str, bytes]:
    listed = {LAYERS: gzip.compress(layers_text(Path(layers)).encode(), mtime=0)} if layers else {}
    return {GRAPH: without_weights(model), **listed}


def kept_model(profile: Profile) -> Model | None:
    subgraphs = _read(Path(profile.file, GRAPH))
    return Model(Path(profile.graph), profile.model_size_mb or 0, subgraphs) if subgraphs else None


def kept_layers(profile: Profile) -> LayerList | None:
    return _read(Path(profile.file, LAYERS))


def _read(path: Path) -> Any:
    try:
        return _unpacked(path.name, path.read_bytes()) if path.is_file() else None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        advice = "Restore it, or delete it to use the study's own file."
        raise InputError(f"is damaged ({error}). {advice}", path) from error


@lru_cache(maxsize=256)  # the runs of a study have the same few files
def _unpacked(name: str, packed: bytes) -> Any:
    content = gzip.decompress(packed)
    return subgraphs_in(content) if name == GRAPH else parse_layers(content.decode(), Path(name))
