"""Gives each operator the one layer that does its work."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from statistics import multimode

from opsweep.tflite.layers.fused import own_workers, really_fused
from opsweep.tflite.layers.keras import LayerList, Role
from opsweep.tflite.layers.scopes import MODEL_OUTPUT, derived_resolver, flat_layer, listed_resolver, parts_of
from opsweep.tflite.layers.suits import class_in_name, has_weights, makes, suits
from opsweep.tflite.model.graph import Operator
from opsweep.tflite.model.opcodes import CONVERSIONS, WEIGHTED

EXACT, INFERRED, NONE = "exact", "inferred", "none"

# How the TensorFlow op behind an operator is called, where that is not the opcode in another spelling.
_SOURCE_OPS = {
    "CONV_2D": r"conv(?!2d_?(transpose|backprop))|separable_conv",
    "CONV_3D": r"conv",
    "DEPTHWISE_CONV_2D": r"depthwise",
    "TRANSPOSE_CONV": r"conv\w*(transpose|backprop)",
    "FULLY_CONNECTED": r"matmul|tensordot|einsum",
    "BATCH_MATMUL": r"(batch)?matmul|einsum",
    "AVERAGE_POOL_2D": r"avgpool",
    "MAX_POOL_2D": r"maxpool",
    "CONCATENATION": r"concat",
    "LOGISTIC": r"sigmoid",
    "ADD": r"add|biasadd|fusedbatchnorm",
    "MUL": r"mul|fusedbatchnorm",
    "DIV": r"truediv|realdiv|div",
}
_HEAVY_WORK = re.compile(r"(conv[23]d|convolution|depthwise|matmul)[_\d]*$")
_KERNEL = re.compile(r"kernel|weights")
_FUSED_ACTIVATION = re.compile(r"/(relu|tanh|clip_by_value)[^/]*$", re.IGNORECASE)
_FOLDED_SCALING = re.compile(r"batchnorm[^/]*(/[^/]+)?$", re.IGNORECASE)
# The operators that a recurrent layer leaves without its name, with the classes each can come from.
_RECURRENT_OPCODES = {
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "LSTM",
    "UNIDIRECTIONAL_SEQUENCE_RNN": "SimpleRNN",
    "WHILE": r"\w+",
}


@dataclass(frozen=True)
class Match:
    layer: str = ""
    fused_with: tuple[str, ...] = ()
    unmatched: tuple[str, ...] = ()
    attribution: str = NONE


def match_operators(operators: Sequence[Operator], layers: LayerList | None) -> list[Match]:
    """One match for each operator of a subgraph. Without `layers`, the layers are read from the tensor names."""
    matcher = _Matcher(operators, layers)
    # From the end, so that of two operators that are named like an output, the later one gets the output's layer.
    own = own_workers(operators, [matcher.workers(operator, _parts(operator)) for operator in operators])
    matches = [matcher.match(operators[node], own[node]) for node in reversed(range(len(operators)))][::-1]
    matches = _with_recurrent_layers(matches, operators, layers) if layers else _with_shared_layers(matches, operators)
    fused = really_fused(operators, [match.layer for match in matches], [match.fused_with for match in matches])
    return _with_constants([replace(m, fused_with=own) for m, own in zip(matches, fused, strict=True)], operators)


class _Matcher:
    def __init__(self, operators: Sequence[Operator], layers: LayerList | None) -> None:
        parts = [part for operator in operators for part in _parts(operator)]
        self.scoped = cache(listed_resolver(parts, layers) if layers else derived_resolver(parts))
        self.layers = layers.layers if layers else {}
        heavy = [_parts(operator) for operator in operators if operator.opcode in WEIGHTED]
        self.is_flat = 2 * sum(bool(own) and all(map(flat_layer, own)) for own in heavy) > len(heavy)
        # A list that explains no name at all is another model's, and so are its outputs.
        named = [part for part in parts if "/" in part or (self.is_flat and flat_layer(part))]
        self.outputs = layers.outputs if layers and (not named or any(map(self.resolve, named))) else {}
        self.claimed: set[str] = set()

    def resolve(self, part: str) -> str:
        layer = flat_layer(part) if self.is_flat else ""
        return layer if layer and (layer in self.layers or not self.layers) else self.scoped(part)

    def workers(self, operator: Operator, parts: Sequence[str]) -> list[str]:
        """The layer of each part that names the operator's own work."""
        layers = zip(parts, map(self.resolve, parts), strict=True)
        return [layer for part, layer in layers if layer and self._does_work(part, layer, operator.opcode)]

    def match(self, operator: Operator, unclaimed: Sequence[str]) -> Match:
        """`unclaimed` has the workers that are no other operator's. `fused_with` still includes the layer itself."""
        found = {part: self.resolve(part) for part in _parts(operator)}
        named = {part: layer for part, layer in found.items() if layer}
        # Without the model, only its name shows that an operator unpacks weights, which several layers may share.
        is_shared = len(set(named.values())) > 1 and operator.names[0].endswith("_dequantize")
        if operator.opcode in CONVERSIONS and (operator.constant or is_shared or not any("/" in one for one in named)):
            return Match(unmatched=tuple(found))
        chain, attribution = self._choose(operator, named, unclaimed)
        if not chain:
            return Match(unmatched=tuple(part for part in found if part not in named))
        # The name of another convolution can only be borrowed, even if the profile lacks that convolution's own row.
        own = [layer for part, layer in named.items() if layer == chain[-1] or not _HEAVY_WORK.match(_op_name(part))]
        return Match(
            layer=chain[-1],
            fused_with=tuple(dict.fromkeys([*own, *chain])),
            unmatched=tuple(part for part in found if part not in named and not MODEL_OUTPUT.fullmatch(part)),
            attribution=attribution,
        )

    def _choose(self, operator: Operator, named: dict[str, str], unclaimed: Sequence[str]) -> tuple[list[str], str]:
        """The layer that does the work, preceded by any that were passed on the way to it."""
        opcode = operator.opcode
        weights = parts_of(operator.weights.name) if operator.weights else []
        workers, by_weights = self.workers(operator, list(named)), list(dict.fromkeys(self.workers(operator, weights)))
        if len(set(workers)) > 1:
            return self._choose_among(workers, list(named.values()), by_weights, unclaimed, opcode)
        if workers:
            return workers[:1], EXACT
        if len(by_weights) == 1:
            return by_weights, EXACT
        if able := [part for part, layer in named.items() if self._can_do(layer, opcode)]:
            part = min(
                able, key=lambda part: (bool(_FUSED_ACTIVATION.search(part)), bool(_FOLDED_SCALING.search(part)))
            )
            return [named[part]], EXACT
        if named and (chain := self._upstream(next(iter(named.values())), opcode)):
            return chain, INFERRED
        owners = {self.resolve(part) for part in weights if _KERNEL.match(_op_name(part))} - {""}
        if len(owners) == 1 and (not self.layers or self._can_do(min(owners), opcode)):
            return list(owners), INFERRED
        is_output = any(map(MODEL_OUTPUT.fullmatch, _parts(operator)))
        return self._by_output(operator) if is_output and not named else ([], NONE)

    def _choose_among(
        self, workers: list[str], named: list[str], by_weights: list[str], unclaimed: Sequence[str], opcode: str
    ) -> tuple[list[str], str]:
        """Several layers claim the work when the converter merged their equal constants, and the names with them."""
        if (first := named[0]) in workers:
            return [first], EXACT
        for chain in (self._upstream(first, opcode), by_weights if len(by_weights) == 1 else []):
            if chain and chain[-1] in workers:
                return chain, EXACT
        # The order within an operator's name says nothing, but a filter's name starts with its own layer.
        if filters := [layer for layer in by_weights if layer in unclaimed]:
            return filters[:1], INFERRED
        # A borrowed layer stands there once, and the operator's own often with its bias too.
        likeliest = multimode(layer for layer in named if layer in unclaimed)
        return (likeliest, INFERRED) if len(likeliest) == 1 else ([], NONE)

    def _by_output(self, operator: Operator) -> tuple[list[str], str]:
        known = self.outputs.get(operator.output_key)
        chains = [self._upstream(layer, operator.opcode) for layer in ([known] if known else self.outputs.values())]
        possible = [chain for chain in chains if chain and chain[0] not in self.claimed]
        if len(possible) != 1 or sum(map(bool, chains)) > 1:
            return [], NONE
        self.claimed.add(possible[0][0])
        return possible[0], EXACT if len(chains) == len(possible[0]) == 1 else INFERRED

    def _upstream(self, layer: str, opcode: str) -> list[str]:
        """The layers from this one back to the nearest that can have become this operator, or none.

        The way leads only through layers that can be fused away, and one with weights never is.
        """
        chain = [layer]
        while not self._can_do(chain[-1], opcode):
            passed = self.layers.get(chain[-1])
            if passed is None or len(passed.sources) != 1 or has_weights(passed.kind):
                return []
            chain.append(passed.sources[0])
        return [
            step for step in chain if step not in self.layers or self.layers[step].role not in (Role.INPUT, Role.IDLE)
        ]

    def _can_do(self, layer: str, opcode: str) -> bool:
        listed = self.layers.get(layer)
        return suits(listed.kind, listed.role, opcode) if listed else suits(*class_in_name(layer), opcode)

    def _does_work(self, part: str, layer: str, opcode: str) -> bool:
        """Whether this part names the operator itself: by its TensorFlow op, or by its PyTorch class."""
        op_name = _op_name(part)
        if "." in op_name:
            return makes(class_in_name(layer)[0], opcode)
        if opcode in _SOURCE_OPS:
            is_named = bool(re.match(_SOURCE_OPS[opcode], op_name))
        else:
            is_named = op_name.replace("_", "").startswith(opcode.replace("_", "").lower())
        return is_named and (layer not in self.layers or self._can_do(layer, opcode))


def _parts(operator: Operator) -> list[str]:
    return parts_of(operator.names[0]) if operator.names else []


def _op_name(part: str) -> str:
    return part.rpartition("/")[2].lower()


def _with_constants(matches: list[Match], operators: Sequence[Operator]) -> list[Match]:
    """Unpacking float16 or sparse weights is work for the layer that uses them, whatever names they have gathered."""
    users: dict[int, set[str]] = defaultdict(set)
    for node, operator in reversed(list(enumerate(operators))):
        if operator.constant and operator.opcode in CONVERSIONS:
            layers = users[operator.outputs[0]]
            if len(layers) == 1 and "" not in layers:
                matches[node] = Match(min(layers), attribution=INFERRED)
        for tensor in operator.inputs:
            users[tensor].add(matches[node].layer)
    return matches


def _with_recurrent_layers(matches: list[Match], operators: Sequence[Operator], layers: LayerList) -> list[Match]:
    """Pair nameless recurrent operators with the recurrent layers left over, if number and order leave no doubt."""
    for opcode, kinds in _RECURRENT_OPCODES.items():
        taken = {match.layer for match in matches}
        nodes = [
            node for node, operator in enumerate(operators) if operator.opcode == opcode and not matches[node].layer
        ]
        free = [
            path
            for path, layer in layers.layers.items()
            if layer.role is Role.RECURRENT and re.fullmatch(kinds, layer.kind) and path not in taken
        ]
        if len(nodes) == len(free) and all(_feeds(first, second, layers) for first, second in pairwise(free)):
            for node, path in zip(nodes, free, strict=True):
                matches[node] = Match(path, attribution=INFERRED)
    return matches


def _feeds(source: str, target: str, layers: LayerList) -> bool:
    seen: set[str] = set()
    frontier = {target}
    while frontier and source not in frontier:
        seen |= frontier
        frontier = {earlier for path in frontier for earlier in layers.layers[path].sources} - seen
    return bool(frontier)


def _with_shared_layers(matches: list[Match], operators: Sequence[Operator]) -> list[Match]:
    """Without a layer list, `conv_1` is known to be the second call of `conv` only when both use one weight tensor."""
    owners: dict[int, str] = {}
    aliases = {}
    for operator, match in zip(operators, matches, strict=True):
        if operator.weights and match.layer:
            owner = owners.setdefault(operator.weights.tensor, match.layer)
            if re.fullmatch(rf"{re.escape(owner)}_\d+", match.layer):
                aliases[match.layer] = owner
    for node, match in enumerate(matches):
        if layer := aliases.get(match.layer):
            fused_with = tuple(layer if other == match.layer else other for other in match.fused_with)
            matches[node] = replace(match, layer=layer, fused_with=fused_with, attribution=INFERRED)
    return matches
