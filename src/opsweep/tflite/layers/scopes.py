"""Finds the layer in one part of a tensor name, such as `net/block/conv/BiasAdd`, by whole path segments."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from opsweep.tflite.layers.keras import LayerList

Resolver = Callable[[str], str]  # a part's layer, or "" if it has none

_WRAPPERS = re.compile(r"(?:^|(?<=/))(?:Stateful)?PartitionedCall(?:_\d+)?/")
# Scopes that TensorFlow's own functions open inside a layer.
_INNER_SCOPES = (
    r"(?:batchnorm|moments|Tensordot|einsum|BatchNorm)(?:_\d+)?/[^/]+",
    r"(?:BatchNorm/batchnorm|while(?:_\d+)?)/.+",
    r"(?:conv1d|Conv1D|convolution|MaxPool1d|AvgPool1d)(?:_\d+)?/(?:ExpandDims|Squeeze|Reshape)[^/]*",
    r"resize(?:_\d+)?/Resize[^/]*",
    r"separable_conv2d(?:_\d+)?/depthwise\d*",
    r"[^/]+/(?:ReadVariableOp|SpaceToBatchND|BatchToSpaceND)[^/]*(?:/resource\d*)?",
)
_LAYER_AND_OP = re.compile(rf"(.+?)/(?:{'|'.join(_INNER_SCOPES)}|[^/]+)")
# ai-edge-torch names a scope `package.Class_attribute`, and adds no op name.
_TORCH_MODULE = re.compile(r"(?:[A-Za-z_]\w*\.)+([A-Z]\w*)")
# Names that converters make up, for a model's outputs and for operators that lost theirs.
MODEL_OUTPUT = re.compile(
    r"((Stateful)?PartitionedCall|Identity)[_:\d]*(_?(int8|int16|float32))?\d*|serving_default_\w*output\w*"
)
_ANONYMOUS = re.compile(rf"(tfl|std|arith|tf)\.\w+|Unknown|{MODEL_OUTPUT.pattern}")
_MEDIAPIPE_ENDING = re.compile(r"__xeno_compat__\d+$")


def flat_layer(part: str) -> str:
    """Some converters, such as MediaPipe's, name a tensor after its layer and nothing else."""
    return "" if "/" in part or _ANONYMOUS.fullmatch(part) else _MEDIAPIPE_ENDING.sub("", part)


def parts_of(name: str) -> list[str]:
    """The names that the converter fused into one, without the empty and numeric leftovers of fusing."""
    return [part for part in dict.fromkeys(name.split(";")) if part and not part.isdigit()]


def derived_resolver(parts: Iterable[str]) -> Resolver:
    """Without a layer list, a layer is what stands between the model's name and the op's."""
    paths = [path for part in parts if len(path := _segments(part)) > 1]
    first, count = next(iter(Counter(path[0] for path in paths if len(path) > 2).most_common(1)), ("", 0))
    root = first if 2 * count >= len(paths) or _TORCH_MODULE.fullmatch(first) else None

    def resolve(part: str) -> str:
        path = _segments(part)
        modules = [found[1] for found in map(_TORCH_MODULE.fullmatch, path) if found]
        if len(modules) == len(path):
            return "/".join(module for module in modules[1:] if not module.endswith("_module"))
        if path[0] == root:
            path = path[2:] if len(path) > 3 and path[1] == root else path[1:]  # TF-Slim names the model twice
        found = _LAYER_AND_OP.fullmatch("/".join(path))
        return found[1] if found and path[0] != "while" else ""

    return resolve


def listed_resolver(parts: Iterable[str], layers: LayerList) -> Resolver:
    """Look layers up in the list, under whichever naming explains the most of them.

    Scopes are numbered when a name comes again, as it does for a shared layer's second call. Early Keras 3 releases
    open every scope twice, which turns `dense` into `dense_1` and `dense_1` into `dense_1_2`. The model's own name
    usually comes first, but it may be missing, or stand inside a wrapper's.
    """
    distinct = set(parts)
    opened_twice = any(_segments(part)[0] == f"{layers.name}_1" for part in distinct)
    namings = [_scope_names(layers, openings) for openings in ((2, 1) if opened_twice else (1, 2))]
    resolvers = [_resolver(names, layers, skip) for skip in (1, 0, 2) for names in namings]
    return max(resolvers, key=lambda resolve: sum(bool(resolve(part)) for part in distinct))


def _segments(part: str) -> list[str]:
    return _WRAPPERS.sub("", part).split("/")


def _resolver(names: dict[str, dict[str, str]], layers: LayerList, skip: int) -> Resolver:
    def resolve(part: str) -> str:
        scopes, prefix = _segments(part)[skip:-1], ""
        while True:
            # The longest match, because a Keras 2 layer's name may itself hold slashes.
            size = next((n for n in range(len(scopes), 0, -1) if "/".join(scopes[:n]) in names[prefix]), 0)
            if not size:
                return ""
            path = prefix + names[prefix]["/".join(scopes[:size])]
            if path in layers.layers:
                return path
            scopes, prefix = scopes[size:], f"{path}/"

    return resolve


def _scope_names(layers: LayerList, openings: int) -> dict[str, dict[str, str]]:
    """For the model and each nested one, the layer behind each scope."""
    names = {prefix: _numbered(calls, openings) for prefix, calls in layers.calls.items()}
    if openings == 1 and not layers.keras3:  # Keras 2 enters a shared layer's scope again
        return {prefix: names[prefix] | {name: name for name in calls} for prefix, calls in layers.calls.items()}
    return names


def _numbered(calls: Sequence[str], openings: int) -> dict[str, str]:
    """Replay how a TensorFlow graph makes scope names unique, which it does without regard to case."""
    uses: Counter[str] = Counter()
    scopes = {}
    for name in calls:
        for _ in range(openings):
            scope, number = name, uses[name.lower()]
            uses[name.lower()] += 1
            if number:
                while uses[(scope := f"{name}_{number}").lower()]:
                    number += 1
                uses[scope.lower()] = 1
        scopes[scope] = name
    return scopes
