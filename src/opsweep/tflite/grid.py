"""Lays out the settings that a study's `profile` asks for: models x calls x threads x kernels."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from opsweep.config.study import as_list
from opsweep.problems import ConfigError
from opsweep.records import digest
from opsweep.runs.files import content_hashes
from opsweep.runs.measured import Point
from opsweep.tflite.calls import chosen_shapes, fitting_shapes, graphs_asked
from opsweep.tflite.config import GridPoint, TfliteProfile, in_key
from opsweep.tflite.flags import delegates_asked, objection_to_flags, value_of
from opsweep.tflite.model.graph import runnable_model
from opsweep.tflite.profile import shapes_text

MAX_SETTINGS = 1000
_UNSAID = ("signature", "input_shapes", "data", "again")


def grid(profile: TfliteProfile, paths: Sequence[str], data: str, key: str) -> list[Point]:
    _check_keys(profile, paths, key)
    modes: list[tuple[str, bool | None, list[str]]] = [("", xnnpack, []) for xnnpack in as_list(profile.xnnpack)]
    modes += [(name, None, list(map(str, flags))) for name, flags in profile.delegates.items()]
    threads, calls = as_list(profile.threads), _calls(profile, paths, data, key)
    size = len(calls) * len(threads) * len(modes)
    if not 0 < size <= MAX_SETTINGS:
        raise ConfigError(
            f"{key}.profile: models x signatures x input_shapes x threads x (xnnpack + delegates) gives {size:,} "
            f"settings; it should be 1 to {MAX_SETTINGS:,}."
        )
    hashes = content_hashes(paths, f"{key}.model")
    fed = content_hashes([data], f"{key}.data")[data] if data else ""
    return [
        point_of(GridPoint(path, hashes[path], count, xnnpack, delegate, flags, data=fed, **call))
        for path, call in calls
        for count in threads
        for delegate, xnnpack, flags in modes
        # A delegate whose flags choose the signature is not run once for each.
        if profile.signatures or not (call.get("signature") and value_of(flags, "signature_to_run_for"))
    ]


def slug(text: str) -> str:
    """Text as part of a file name."""
    return re.sub(r"[^A-Za-z0-9.-]+", "_", text).strip("_.-")


def _check_keys(profile: TfliteProfile, paths: Sequence[str], key: str) -> None:
    if not paths:
        raise ConfigError(f'{key}.model: is missing, and "profile" needs a model to measure.')
    for name in ("target", "delegates", "cooldown", "flags"):
        if getattr(profile, name) and not profile.benchmark_model:
            raise ConfigError(f'{key}.profile.{name}: applies only with "benchmark_model", the binary that measures.')
    if objection := objection_to_flags(profile.flags):
        raise ConfigError(f"{key}.profile.flags: {objection}.")
    if asked := delegates_asked(profile.flags):
        name, flag = asked.popitem()
        raise ConfigError(
            f"{key}.profile.flags: {flag} would put a delegate's times under the name of the CPU's kernels. "
            f"Write delegates: {{{name}: [{flag}]}}."
        )


def point_of(point: GridPoint) -> Point:
    """The first signature and the usual shapes go unsaid, so that a model's runs keep their names when others join."""
    values = {name: value for name, value in vars(point).items() if name not in _UNSAID or value}
    shapes = shapes_text(shape for shape in point.input_shapes if shape is not None)
    mode = point.delegate[:20] or ("xnnpack" if point.xnnpack else "builtin")
    words = [Path(point.model).stem[-40:], point.signature[:20], shapes[:30], f"{point.threads}t", mode]
    trial = digest(values | {"threads": None})  # what fails with one thread count fails with all
    return Point(slug("-".join(filter(None, words))), values, trial)


def _calls(profile: TfliteProfile, paths: Sequence[str], data: str, key: str) -> list[tuple[str, dict[str, Any]]]:
    """Each model's signatures and shapes. What is asked for applies where it fits, and has to fit somewhere."""
    models = {path: runnable_model(Path(path)) for path in paths}
    if data:
        from opsweep.tflite.data import read_data, shapes_with  # which brings numpy

        with in_key(f"{key}.data"):
            arrays = read_data(data)
    wanted = as_list(profile.signatures)
    known = [name for model in models.values() if model for name in model.entries]
    if unknown := [name for name in wanted if name not in known and all(models.values())]:
        have = ", ".join(dict.fromkeys(filter(None, known))) or "none"
        raise ConfigError(f'{key}.profile.signatures: no model has the signature "{unknown[0]}". They have: {have}.')
    calls: list[tuple[str, dict[str, Any]]] = []
    graphs = []
    for path, model in models.items():
        if model is None:
            calls.append((path, {}))
            continue
        for signature, graph in graphs_asked(model, wanted).items():
            graphs.append((path, graph))
            named = signature if signature != next(iter(model.entries)) else ""
            for chosen in fitting_shapes(graph, profile.input_shapes):
                with in_key(f"{key}.data", path):
                    shapes = shapes_with(arrays, graph, chosen) if data else chosen
                calls.append((path, {"signature": named, "input_shapes": shapes}))
    for given in profile.input_shapes:
        if graphs and all(fitting_shapes(graph, [given]) == [[]] for _, graph in graphs):
            path, graph = graphs[0]
            with in_key(f"{key}.profile.input_shapes", f"{given} fits no model. {path}"):
                chosen_shapes(graph, given)  # which says why
    return calls
