"""Finds the layer list that belongs to each of a study's models."""

import fnmatch
import glob
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from opsweep.config.study import as_list
from opsweep.problems import InputError
from opsweep.tflite.layers.keras import read_layers

LayersSetting = str | Sequence[str] | Mapping[str, str] | None
_ENDINGS = (".keras.json", ".keras", ".h5", ".hdf5", ".json")


def layer_files(setting: LayersSetting, models: Sequence[str]) -> dict[str, str]:
    """Each model's layer file, by the model's path. The key "" has the one for runs of which there is no model.

    One file serves every model. Several are paired with the models by name, and a mapping says which goes with which.
    """
    if isinstance(setting, Mapping):
        return _mapped(setting, models)
    patterns = as_list(setting)
    files = list(dict.fromkeys(file for pattern in patterns for file in _expand(pattern)))
    if len(files) == 1 and (len(models) < 2 or files == list(map(_normal, patterns))):
        return dict.fromkeys(["", *models], files[0])
    paired = {model: found[0] for model in models if (found := _namesakes(model, files))}
    if files and not paired:
        raise InputError(
            f"none of the files ({', '.join(files[:3])}) is named like a model of the study, as net.keras is like "
            "net.int8.tflite. Say which goes with which, as in {net.tflite: layers.json}"
        )
    return paired


def beside(model: str) -> str | None:
    """A layer list in the model's folder that is named like it, if there is one."""
    files = sorted(str(path) for path in Path(model).parent.iterdir() if path.name.endswith(_ENDINGS))
    for file in _namesakes(model, files):
        try:
            read_layers(Path(file))
        except InputError:
            continue  # such as labels in JSON, or weights alone in HDF5
        return file
    return None


def _mapped(setting: Mapping[str, str], models: Sequence[str]) -> dict[str, str]:
    paired: dict[str, str] = {}
    for key, file in setting.items():
        pattern = _normal(str(key))
        names = {model: (model, os.path.basename(model)) for model in models}
        meant = [model for model in models if pattern in names[model] or fnmatch.filter(names[model], pattern)]
        if not meant:
            raise InputError(f'"{key}" is none of the study\'s models ({", ".join(models[:3]) or "it has none"})')
        paired = dict.fromkeys(meant, _normal(file)) | paired
    return paired


def _expand(pattern: str) -> list[str]:
    path = _normal(pattern)
    return [path] if os.path.exists(path) else sorted(glob.glob(path, recursive=True)) or [path]


def _namesakes(model: str, files: Sequence[str]) -> list[str]:
    """The files whose stem the model's name starts with: the longest stem first, and then the model's own folder."""
    name = os.path.basename(model)
    stems = {file: _stem(file) for file in files}
    found = [file for file, stem in stems.items() if name.startswith((f"{stem}.", f"{stem}_", f"{stem}-"))]
    return sorted(found, key=lambda file: (-len(stems[file]), os.path.dirname(file) != os.path.dirname(model)))


def _stem(file: str) -> str:
    name = os.path.basename(file)
    return next((name.removesuffix(ending) for ending in _ENDINGS if name.endswith(ending)), Path(name).stem)


def _normal(path: str) -> str:
    return os.path.normpath(os.path.expanduser(path))
