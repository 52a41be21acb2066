"""Tells the layers that were fused into an operator from those whose names it only borrowed.

The converter keeps one copy of equal constants, such as the zero biases of two convolutions, and gives it the names of
all their layers. Those names then turn up in every operator that uses the constant.
"""

from collections import defaultdict
from collections.abc import Sequence

from opsweep.tflite.layers.suits import class_in_name
from opsweep.tflite.model.graph import Operator
from opsweep.tflite.model.opcodes import WEIGHTED


def own_workers(operators: Sequence[Operator], workers: Sequence[Sequence[str]]) -> list[list[str]]:
    """Of the layers that each operator's name gives as doing its work, those that no other operator accounts for.

    A layer makes one convolution or matrix product of a type, or several with one filter if it is called again.
    """
    left = [list(dict.fromkeys(own)) for own in workers]
    naming: dict[tuple[str, str], list[int]] = defaultdict(list)
    for node, operator in enumerate(operators):
        for layer in left[node] if operator.opcode in WEIGHTED else ():
            naming[operator.opcode, layer].append(node)
    settled = [node for node, own in enumerate(left) if len(own) == 1]
    for node in settled:  # which grows on the way
        (layer,), operator = left[node], operators[node]
        for other in naming.pop((operator.opcode, layer), ()):
            if len(left[other]) > 1 and not (operator.weights and operator.weights == operators[other].weights):
                left[other].remove(layer)
                if len(left[other]) == 1:
                    settled.append(other)
    return left


def really_fused(
    operators: Sequence[Operator], owners: Sequence[str], named: Sequence[Sequence[str]]
) -> list[tuple[str, ...]]:
    """`owners` has the layer that does each operator's work, and `named` all layers in its name, in their order.

    A layer with a convolution or a matrix product of its own is never part of another. Any other layer is part of the
    operators in whose names it stands furthest to the front, because borrowed names follow an operator's own.
    """
    separate = {owner for operator, owner in zip(operators, owners, strict=True) if operator.opcode in WEIGHTED}
    places = [_places(owner, layers) for owner, layers in zip(owners, named, strict=True)]
    best: dict[str, tuple[bool, int]] = {}
    for own in places:
        for layer, place in own.items():
            best[layer] = min(place, best.get(layer, place))
    return [
        tuple(layer for layer, place in own.items() if layer not in separate and place == best[layer]) for own in places
    ]


def _places(owner: str, layers: Sequence[str]) -> dict[str, tuple[bool, int]]:
    """For each other layer: whether it follows the owner, and how many of its own class it follows."""
    places: dict[str, tuple[bool, int]] = {}
    kinds = [class_in_name(layer)[0] for layer in layers]
    for at, layer in enumerate(layers):
        if owner and not f"{owner}/".startswith(f"{layer}/"):
            places[layer] = (owner in layers[:at], kinds[:at].count(kinds[at]) if kinds[at] else max(at - 1, 0))
    return places
