"""Attributes the time of one profile's rows to layers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from opsweep.tflite.layers import xnnpack
from opsweep.tflite.layers.blocks import blocks_of
from opsweep.tflite.layers.keras import LayerList, Role
from opsweep.tflite.layers.match import INFERRED, Match, match_operators
from opsweep.tflite.layers.misfit import misfit_of
from opsweep.tflite.layers.nested import outermost
from opsweep.tflite.model.costs import Cost, operator_costs
from opsweep.tflite.model.graph import Model, Operator
from opsweep.tflite.model.opcodes import CALLERS, CONVERSIONS
from opsweep.tflite.profile import Op, Profile, Table, parse_shapes

_NO_BODIES = (
    "the time of a loop or a branch includes the profiler's own, because the tables of its subgraphs are missing; "
    "save the whole output"
)
_ABSENT_BY_ROLE = {Role.INPUT: "an input", Role.IDLE: "does nothing at inference"}
_MAYBE = "may be part of the unattributed time"


@dataclass(frozen=True, kw_only=True)
class Row(Match, Op):
    """A row of ops.csv. `node`, `tensor` and `op_type` are those of the operator that it stands for, where known.

    `no_layer` is a key of NO_LAYER. `fell_back` says that the run had a delegate, which left this operator to the CPU.
    """

    subgraph: int
    tensor: str
    op_type: str
    block: str
    no_layer: str
    fell_back: bool


@dataclass(frozen=True)
class Attribution:
    """`operators` has the layer, the block and the cost of each of the model's that ran, by subgraph and node."""

    rows: list[Row]
    operators: dict[tuple[int, int], tuple[str, str, Cost]]
    absent: dict[str, str]  # the layers without a row, and why
    warnings: list[str]


def attribute(profile: Profile, model: Model | None, layers: LayerList | None) -> Attribution:
    rows: list[Row] = []
    matches: list[Match] = []
    warnings, placed = [], {}
    tables = outermost(profile, model) or _empty_table(profile, model)
    graphs = [model.subgraphs[table.subgraph].operators if model else _operators_of(table) for table in tables]
    if layers and (misfit := misfit_of(layers, graphs, model)):
        warnings.append(f"{misfit}, so it seems to be another model's; the layers were taken from the tensor names")
        layers = None
    shapes = parse_shapes(profile.input_shapes)
    if profile.input_shapes and not shapes:
        shapes = [(-1,)]  # which fits no input, so that the file's own shapes are not taken for them
    for table, operators in zip(tables, graphs, strict=True):
        graph = model.subgraphs[table.subgraph] if model else None
        found = match_operators(operators, layers)
        blocks = blocks_of([match.layer for match in found], graph)
        rows += _rows(table, operators, found, blocks, has_model=bool(model))
        matches += found
        for node, cost in enumerate(operator_costs(graph, shapes) if graph else ()):
            placed[table.subgraph, node] = (found[node].layer, blocks.get(found[node].layer, ""), cost)
    if profile.profiled is not False and any(row.node_type in CALLERS and not row.of_body for row in rows):
        warnings.append(_NO_BODIES)
    return Attribution(rows, placed, _absent(profile, rows, matches, layers) if rows else {}, warnings)


def _empty_table(profile: Profile, model: Model | None) -> list[Table]:
    """A run with only a latency still ran the operators of its signature."""
    entries = [(index, graph) for index, graph in enumerate(model.subgraphs if model else ()) if graph.is_entry]
    called = [index for index, graph in entries if len(entries) == 1 or graph.signature == profile.signature]
    return [Table(index, 0, ()) for index in called[:1]]


def _operators_of(table: Table) -> list[Operator]:
    """What the rows tell of their operators. The names in other subgraphs' tables are the primary graph's."""
    return [
        Operator(op.node_type, tuple(op.name.split(", ")))
        if table.subgraph == 0 and op.kernel is None and not op.lumped
        else Operator("", ())
        for op in table.ops
    ]


def _rows(
    table: Table, operators: Sequence[Operator], matches: Sequence[Match], blocks: dict[str, str], has_model: bool
) -> Iterator[Row]:
    nodes_of = _nodes(table, operators) if has_model else {row: (row,) for row in range(len(table.ops))}
    for row, (op, fell_back) in enumerate(zip(table.ops, _fallbacks(table.ops), strict=True)):
        nodes = nodes_of.get(row, ())
        opcodes = {operators[node].opcode for node in nodes}
        op_type = (opcodes.pop() if len(opcodes) == 1 else "") or ("" if op.delegated else op.node_type)
        is_placed = len({matches[node].layer for node in nodes}) == 1
        match, names = (matches[nodes[-1]], operators[nodes[-1]].names) if is_placed else (Match(), ())
        if op.kernel is not None and match.layer:
            match = replace(match, attribution=INFERRED)
        if is_placed and has_model:
            name = ", ".join(names) if op.kernel is None else op.name
            op = replace(op, name=name, node=nodes[0] if len(nodes) == 1 else None)
        yield Row(
            **vars(op),
            **vars(match),
            subgraph=table.subgraph,
            tensor=names[0] if names else "",
            op_type=op_type,
            block=blocks.get(match.layer, ""),
            no_layer="" if match.layer else _gap(table, op, op_type, has_model, is_placed and has_model),
            fell_back=fell_back,
        )


def _fallbacks(ops: Sequence[Op]) -> list[bool]:
    """Beside a GPU or an NPU, XNNPACK is a fallback too. XNNPACK takes the body of a loop, but never the loop."""
    ranks = [(1 if op.on_xnnpack else 2) if op.delegated else 0 for op in ops]
    best = max(ranks, default=0)
    return [rank + (op.node_type in CALLERS) < best for rank, op in zip(ranks, ops, strict=True)]


def _nodes(table: Table, operators: Sequence[Operator]) -> dict[int, tuple[int, ...]]:
    by_name = {", ".join(operator.names): node for node, operator in enumerate(operators)}
    nodes = xnnpack.align(table.ops, operators) if any(op.on_xnnpack for op in table.ops) else {}
    for row, op in enumerate(table.ops):
        node = by_name.get(op.name) if op.node is None else op.node
        if node is not None and not op.lumped:
            nodes[row] = (node,)
    return nodes


def _gap(table: Table, op: Op, op_type: str, has_model: bool, is_placed: bool) -> str:
    """Why a row has no layer, as a key of NO_LAYER."""
    if op.lumped:
        return "partition"
    if op_type in CONVERSIONS:
        return "conversion"
    if op.delegated and not is_placed:
        return "delegate_kernel" if not op.on_xnnpack else "unplaced" if has_model else "no_model"
    return "no_name" if has_model or (op.name and table.subgraph == 0) else "no_model"


def _absent(profile: Profile, rows: list[Row], matches: list[Match], layers: LayerList | None) -> dict[str, str]:
    """Why each layer without a row has no time of its own."""
    timed, gaps = {row.layer for row in rows}, {row.no_layer for row in rows}
    unnamed = _MAYBE if gaps - {"", "conversion"} else "the converter left no operator for it"
    listed = layers.layers if layers else {}
    reasons = {path: _ABSENT_BY_ROLE.get(layer.role, unnamed) for path, layer in listed.items()}
    reasons |= {other: f"fused into {match.layer}" for match in matches for other in match.fused_with}
    if "partition" in gaps or "delegate_kernel" in gaps:
        rowless = "ran inside the delegate, with no row of its own"
    elif "unplaced" in gaps:
        rowless = _MAYBE
    elif any(row.kernel is not None for row in rows) and not profile.missing_ops:
        rowless = "XNNPACK merged it into a neighbour or dropped it"
    else:
        rowless = "the profile has no row for it"
    reasons |= dict.fromkeys((match.layer for match in matches), rowless)
    return {path: reason for path, reason in reasons.items() if path and path not in timed}
