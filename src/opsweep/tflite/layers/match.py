"""Gives each operator the one layer that does its work."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from opsweep.tflite.layers.keras import LayerList, Role
from opsweep.tflite.layers.scopes import derived_resolver, listed_resolver, parts_of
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
_FUSED_ACTIVATION = re.compile(r"/(relu|tanh|clip_by_value)[^/]*$", re.IGNORECASE)
_FOLDED_SCALING = re.compile(r"batchnorm[^/]*(/[^/]+)?$", re.IGNORECASE)
_MODEL_OUTPUT = re.compile(r"((Stateful)?PartitionedCall|Identity)[_:\d]*(_?(int8|int16|float32))?\d*")
_RELU_OPCODES = re.compile(r"\w*RELU\w*|MINIMUM|MAXIMUM|MUL|GREATER|CAST")
_RESHAPE_OPCODES = {"RESHAPE", "SQUEEZE", "EXPAND_DIMS", "SHAPE", "STRIDED_SLICE", "PACK", "TRANSPOSE", "REDUCE_PROD"}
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
    matches = [matcher.match(operator) for operator in operators]
    return _with_recurrent_layers(matches, operators, layers) if layers else _with_shared_layers(matches, operators)


class _Matcher:
    def __init__(self, operators: Sequence[Operator], layers: LayerList | None) -> None:
        parts = [part for operator in operators for part in _parts(operator)]
        self.resolve = listed_resolver(parts, layers) if layers else derived_resolver(parts)
        self.layers = layers.layers if layers else {}
        # A list that explains no name at all is another model's, and so are its outputs.
        named = [part for part in parts if "/" in part]
        self.outputs = layers.outputs if layers and (not named or any(map(self.resolve, named))) else {}

    def match(self, operator: Operator) -> Match:
        found = {part: self.resolve(part) for part in _parts(operator)}
        named = {part: layer for part, layer in found.items() if layer}
        is_output = any(map(_MODEL_OUTPUT.fullmatch, found))
        if operator.opcode in CONVERSIONS and not named:
            return Match(unmatched=tuple(found))
        chain, attribution = self._choose(operator, named, is_output)
        if not chain:
            return Match(unmatched=tuple(part for part in found if part not in named))
        return Match(
            layer=chain[-1],
            fused_with=tuple(layer for layer in dict.fromkeys([*named.values(), *chain]) if layer != chain[-1]),
            unmatched=tuple(part for part in found if part not in named and not _MODEL_OUTPUT.fullmatch(part)),
            attribution=attribution,
        )

    def _choose(self, operator: Operator, named: dict[str, str], is_output: bool) -> tuple[list[str], str]:
        """The layer that does the work, preceded by any that were passed on the way to it."""
        opcode = operator.opcode
        able = {part: layer for part, layer in named.items() if self._can_do(layer, opcode)}
        workers = [layer for part, layer in able.items() if _does_work(part, opcode)]
        weights = parts_of(operator.weights.name) if operator.weights else []
        by_weights = {self.resolve(part) for part in weights if _does_work(part, opcode)} - {""}
        if len(set(workers)) > 1:
            return self._choose_among(workers, next(iter(named.values())), by_weights, opcode)
        if workers:
            return workers[:1], EXACT
        if len(by_weights) == 1:
            return list(by_weights), EXACT
        if able:
            part = min(
                able, key=lambda part: (bool(_FUSED_ACTIVATION.search(part)), bool(_FOLDED_SCALING.search(part)))
            )
            return [able[part]], EXACT
        if named:
            return self._upstream(next(iter(named.values())), opcode), INFERRED
        return self._by_output(operator) if is_output else ([], NONE)

    def _choose_among(self, workers: list[str], first: str, by_weights: set[str], opcode: str) -> tuple[list[str], str]:
        """Several layers claim the work when the converter merged their equal constants, and the names with them."""
        if first in workers:
            return [first], EXACT
        for chain in (self._upstream(first, opcode), list(by_weights) if len(by_weights) == 1 else []):
            if chain and chain[-1] in workers:
                return chain, EXACT
        return workers[-1:], INFERRED  # the converter puts an operator's own name after the borrowed ones

    def _by_output(self, operator: Operator) -> tuple[list[str], str]:
        known = self.outputs.get(operator.output_key)
        chains = [self._upstream(layer, operator.opcode) for layer in ([known] if known else self.outputs.values())]
        possible = [chain for chain in chains if chain]
        if len(possible) != 1:
            return [], NONE
        return possible[0], EXACT if len(chains) == len(possible[0]) == 1 else INFERRED

    def _upstream(self, layer: str, opcode: str) -> list[str]:
        """The layers from this one back to the nearest that can have become this operator, or none."""
        chain = [layer]
        while not self._can_do(chain[-1], opcode):
            sources = self.layers[chain[-1]].sources
            if len(sources) != 1:
                return []
            chain.append(sources[0])
        return [
            step for step in chain if step not in self.layers or self.layers[step].role not in (Role.INPUT, Role.IDLE)
        ]

    def _can_do(self, layer: str, opcode: str) -> bool:
        match self.layers[layer].role if layer in self.layers else Role.ANY:
            case Role.INPUT | Role.IDLE:
                return False
            case Role.RELU:
                return bool(_RELU_OPCODES.fullmatch(opcode))
            case Role.RESHAPE:
                return opcode in _RESHAPE_OPCODES
            case Role.LIGHT:
                return opcode not in WEIGHTED
            case _:
                return True


def _parts(operator: Operator) -> list[str]:
    return parts_of(operator.names[0]) if operator.names else []


def _does_work(part: str, opcode: str) -> bool:
    op_name = part.rpartition("/")[2].lower()
    if opcode in _SOURCE_OPS:
        return bool(re.match(_SOURCE_OPS[opcode], op_name))
    return op_name.replace("_", "").startswith(opcode.replace("_", "").lower())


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
            fused_with = tuple(other for other in match.fused_with if other != layer)
            matches[node] = replace(match, layer=layer, fused_with=fused_with, attribution=INFERRED)
    return matches
