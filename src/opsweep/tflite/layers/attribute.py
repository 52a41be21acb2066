"""Attributes the time of one profile's rows to layers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from opsweep.tflite.layers import xnnpack
from opsweep.tflite.layers.keras import LayerList, Role
from opsweep.tflite.layers.match import INFERRED, Match, match_operators
from opsweep.tflite.model.graph import Model, Operator
from opsweep.tflite.model.opcodes import CALLERS
from opsweep.tflite.profile import Op, Profile, Table

_ABSENCE_BY_ROLE = {Role.INPUT: "an input", Role.IDLE: "does nothing at inference"}


@dataclass(frozen=True)
class Row:
    """`node` and `tensor` are those of the operator that the row stands for, where that is known."""

    subgraph: int
    op: Op
    match: Match
    node: int | None
    tensor: str


@dataclass(frozen=True)
class Attribution:
    rows: tuple[Row, ...]
    absent: dict[str, str]  # the layers without a row, and why where it is known
    warnings: tuple[str, ...]


def attribute(profile: Profile, model: Model | None, layers: LayerList | None) -> Attribution:
    rows: list[Row] = []
    matches: list[Match] = []
    warnings = []
    tables = _outermost(profile.tables, model)
    graphs = [model.subgraphs[table.subgraph].operators if model else _operators_of(table) for table in tables]
    if layers and (misfit := _misfit(graphs, layers)):
        warnings.append(f"{misfit}, so it seems to be another model's; the layers were taken from the tensor names")
        layers = None
    for table, operators in zip(tables, graphs, strict=True):
        found = match_operators(operators, layers)
        nodes = _nodes(table, operators) if model else {row: (row,) for row in range(len(table.ops))}
        rows += [_row(table, row, nodes.get(row, ()), operators, found, bool(model)) for row in range(len(table.ops))]
        matches += found
    nameless_us = sum(row.op.time_us for row in rows if row.op.on_xnnpack and not row.op.lumped and not row.match.layer)
    if model and nameless_us > 0.1 * sum(row.op.time_us for row in rows):
        warnings.append(
            f"{nameless_us:g} us of XNNPACK's time could not be given a layer with certainty; "
            "a run without XNNPACK names every operator"
        )
    return Attribution(tuple(rows), _absent(rows, matches, layers, bool(model)) if rows else {}, tuple(warnings))


def _outermost(tables: Sequence[Table], model: Model | None) -> list[Table]:
    """Leave out subgraphs that ran inside an operator, such as a WHILE, whose row already has their time."""
    if model:
        return [table for table in tables if model.subgraphs[table.subgraph].is_entry]

    def is_nested(table: Table) -> bool:
        callers_us = sum(
            op.time_us * other.inferences
            for other in tables
            for op in other.ops
            if other is not table and op.node_type in CALLERS
        )
        # Another signature is told from a loop's body by taking longer than all loops together.
        return table.subgraph != 0 and callers_us > 0 and table.total_us * table.inferences <= callers_us * 1.05

    return [table for table in tables if not is_nested(table)] or list(tables[:1])


def _operators_of(table: Table) -> list[Operator]:
    """What the rows tell of their operators. The names in other subgraphs' tables are the primary graph's."""
    return [
        Operator(op.node_type, tuple(op.name.split(", ")))
        if table.subgraph == 0 and op.kernel is None and not op.lumped
        else Operator("", ())
        for op in table.ops
    ]


def _misfit(graphs: Sequence[Sequence[Operator]], layers: LayerList) -> str:
    named = [operator for operators in graphs for operator in operators if "/" in "".join(operator.names[:1])]
    known = sum(bool(match.layer) for match in match_operators(named, layers))
    return f"the layer list explains only {known} of {len(named)} named operators" if 2 * known < len(named) else ""


def _nodes(table: Table, operators: Sequence[Operator]) -> dict[int, tuple[int, ...]]:
    by_name = {", ".join(operator.names): node for node, operator in enumerate(operators)}
    nodes = xnnpack.align(table.ops, operators) if any(op.on_xnnpack for op in table.ops) else {}
    for row, op in enumerate(table.ops):
        node = by_name.get(op.name) if op.node is None else op.node
        if node is not None and not op.lumped:
            nodes[row] = (node,)
    return nodes


def _row(
    table: Table,
    row: int,
    nodes: tuple[int, ...],
    operators: Sequence[Operator],
    matches: Sequence[Match],
    from_model: bool,
) -> Row:
    op = table.ops[row]
    if len({matches[node].layer for node in nodes}) != 1:
        return Row(table.subgraph, op, Match(), op.node, "")
    match, names = matches[nodes[-1]], operators[nodes[-1]].names
    if op.kernel is not None and match.layer:
        match = replace(match, attribution=INFERRED)
    elif from_model and op.kernel is None:
        op = replace(op, name=", ".join(names))
    node = nodes[0] if from_model and len(nodes) == 1 else op.node
    return Row(table.subgraph, op, match, node, names[0] if names else "")


def _absent(
    rows: Sequence[Row], matches: Sequence[Match], layers: LayerList | None, from_model: bool
) -> dict[str, str]:
    delegated = any(row.op.lumped or row.op.kernel is not None for row in rows)
    unknown = "may be part of the unattributed time" if delegated and not from_model else ""
    reasons = {
        path: _ABSENCE_BY_ROLE.get(layer.role, unknown) for path, layer in (layers.layers if layers else {}).items()
    }
    reasons |= {other: f"fused into {match.layer}" for match in matches for other in match.fused_with}
    reasons |= {
        match.layer: "ran inside the delegate, with no row of its own" if delegated else "" for match in matches
    }
    timed = {"", *(row.match.layer for row in rows)}
    return {path: reason for path, reason in reasons.items() if path not in timed}
