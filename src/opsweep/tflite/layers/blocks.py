"""Groups a model's layers into blocks: by their names, or by the graph where the names show no grouping."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence

from opsweep.tflite.model.graph import Subgraph
from opsweep.tflite.model.opcodes import ACTIVATIONS, WEIGHTED

WRAPPER_SHARE = 0.8  # a scope with this share of the layers is the model itself, or its backbone
MIN_LAYERS = 10  # fewer need no grouping
LONGEST_CHAIN = 4  # in convolutions. A longer stretch without a branch is cut where the resolution changes


def block_of(layer: str) -> str:
    """A layer's outermost scope. Flat models such as MobileNet and ResNet put the block into the name instead."""
    outermost = layer.partition("/")[0]
    named = re.match(r"(.*?block_?\d+[a-z]?)_", outermost, re.IGNORECASE) if outermost == layer else None
    return named[1] if named else outermost


def blocks_of(owners: Sequence[str], graph: Subgraph | None) -> dict[str, str]:
    """The block of each layer. `owners` has the layer of each operator."""
    layers = set(filter(None, owners))
    wrapper = _wrapper(layers)
    by_name = {
        layer: wrapper + block_of(layer.removeprefix(wrapper)) if layer.startswith(wrapper) else block_of(layer)
        for layer in layers
    }
    if graph is None:
        return by_name
    heavy = {owner for operator, owner in zip(graph.operators, owners, strict=True) if operator.opcode in WEIGHTED}
    heavy.discard("")
    if len(heavy) < MIN_LAYERS or 2 * sum(by_name[layer] != layer for layer in heavy) >= len(heavy):
        return by_name
    by_graph: dict[str, str] = {}
    for nodes in _units(graph):
        if members := [layer for node in nodes if (layer := owners[node]) and layer not in by_graph]:
            first, last = next((layer for layer in members if layer in heavy), members[0]), members[-1]
            name = first if first == last else f"{first}..{last.removeprefix(wrapper)}"
            by_graph |= dict.fromkeys(members, name)
    return by_name | by_graph


def _wrapper(layers: Collection[str], prefix: str = "") -> str:
    """The scopes, each with its slash, that hold nearly all layers and so tell none apart."""
    inside = (layer.removeprefix(prefix) for layer in layers if layer.startswith(prefix))
    for scope, count in Counter(rest.partition("/")[0] for rest in inside if "/" in rest).most_common(1):
        if count >= max(WRAPPER_SHARE * len(layers), MIN_LAYERS / 2):
            return _wrapper(layers, f"{prefix}{scope}/")
    return prefix


def _units(graph: Subgraph) -> list[list[int]]:
    """The nodes of each residual unit, from where its branches part to where they meet, and of each stretch between."""
    operators = {node: operator for node, operator in enumerate(graph.operators) if not operator.constant}
    maker = {tensor: node for node, operator in operators.items() for tensor in operator.outputs}
    readers: dict[int, list[int]] = defaultdict(list)
    for node, operator in operators.items():
        for tensor in maker.keys() & operator.inputs:
            readers[tensor].append(node)
    links: list[tuple[int, int]] = []
    joined: set[int] = set()
    for node, operator in operators.items():
        sources = {maker[tensor] for tensor in operator.inputs if tensor in maker}
        meets = operator.opcode in ("ADD", "CONCATENATION") and len(sources) > 1
        if meets or (operator.opcode in ACTIVATIONS and sources & joined):
            joined.add(node)
        for tensor in operator.outputs:
            opcodes = [operators[reader].opcode for reader in readers[tensor]]
            # A gate, as in swish, stays within its unit. One on a skip connection would join far ends of the graph.
            parts = len(opcodes) > 1 and not ("MUL" in opcodes and WEIGHTED.isdisjoint(opcodes))
            if not parts and (node not in joined or ACTIVATIONS.issuperset(opcodes)):
                links += [(node, reader) for reader in readers[tensor]]
    cuts = {
        node
        for unit in _connected(operators, links)
        if joined.isdisjoint(unit) and sum(operators[node].opcode in WEIGHTED for node in unit) > LONGEST_CHAIN
        for node in unit
        if _changes_resolution(graph, node)
    }
    return _connected(operators, [link for link in links if link[1] not in cuts])


def _changes_resolution(graph: Subgraph, node: int) -> bool:
    operator = graph.operators[node]
    return dict(operator.options).get("stride_w", 1) != 1 or operator.opcode.startswith(("RESIZE", "MEAN"))


def _connected(nodes: Iterable[int], links: Iterable[tuple[int, int]]) -> list[list[int]]:
    groups = {node: [node] for node in nodes}
    for link in links:
        smaller, larger = sorted((groups[node] for node in link), key=len)
        if smaller is not larger:
            larger += smaller
            groups.update(dict.fromkeys(smaller, larger))
    return sorted(sorted(group) for node, group in groups.items() if node == group[0])
