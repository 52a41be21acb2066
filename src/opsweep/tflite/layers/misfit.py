"""Tells a layer list that is another model's. Keras's default names, such as `conv2d_1`, are in nearly every one."""

from collections.abc import Sequence

from opsweep.tflite.layers.keras import LayerList
from opsweep.tflite.layers.match import match_operators
from opsweep.tflite.layers.suits import has_weights
from opsweep.tflite.model.graph import Model, Operator
from opsweep.tflite.model.opcodes import WEIGHTED


def misfit_of(layers: LayerList, graphs: Sequence[Sequence[Operator]], model: Model | None) -> str:
    """What speaks against the list, if anything does. `graphs` has the operators of each subgraph that ran."""
    named = [
        (operator, derived.layer, bool(listed.layer))
        for operators in graphs
        for operator, derived, listed in zip(
            operators, match_operators(operators, None), match_operators(operators, layers), strict=True
        )
        if derived.layer
    ]
    known = sum(is_known for _, _, is_known in named)
    if 2 * known < len(named):
        return f"the layer list explains only {known} of {len(named)} named operators"
    if lacking := [layer for operator, layer, is_known in named if operator.opcode in WEIGHTED and not is_known]:
        return f'the layer list has no "{lacking[0]}" that suits the model\'s'
    return _surplus(layers, model) if model else ""


def _surplus(layers: LayerList, model: Model) -> str:
    """A layer with weights leaves at least one operator, which may have lost its name."""
    operators = [operator for graph in model.subgraphs for operator in graph.operators]
    matches = [match for graph in model.subgraphs for match in match_operators(graph.operators, layers)]
    used = {layer for match in matches for layer in (match.layer, *match.fused_with)}
    unused = [path for path, layer in layers.layers.items() if has_weights(layer.kind) and path not in used]
    nameless = sum(op.opcode in WEIGHTED and not match.layer for op, match in zip(operators, matches, strict=True))
    return f'the model has no operator for the list\'s "{unused[0]}"' if len(unused) > nameless else ""
