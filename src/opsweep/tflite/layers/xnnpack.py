"""Works out which operator each of XNNPACK's nameless kernels computes.

The builtin rows of a profile show which operators the delegate left alone, and from those the partitions follow.
Within a partition XNNPACK keeps the order, but it drops, fuses and inserts light kernels. So the two sequences are
aligned at the least cost, and a kernel keeps only what all the cheapest alignments agree on.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from opsweep.tflite.model.graph import Operator
from opsweep.tflite.model.opcodes import WEIGHTED
from opsweep.tflite.model.options import ACTIVATION
from opsweep.tflite.profile import Op

# The kernels that an operator becomes: "|" separates alternatives and "+" a sequence.
_KERNELS = {
    "CONV_2D": "Convolution|Fully Connected|Dynamic Fully Connected",
    "DEPTHWISE_CONV_2D": "Convolution",
    "TRANSPOSE_CONV": "Deconvolution",
    "Convolution2DTransposeBias": "Deconvolution",
    "FULLY_CONNECTED": "Fully Connected|Dynamic Fully Connected",
    "BATCH_MATMUL": "Batch Matrix Multiply|Fully Connected|Dynamic Fully Connected",
    "AVERAGE_POOL_2D": "Average Pooling|Global Average Pooling|Mean|Sum+Multiply|Copy|Clamp",
    "MAX_POOL_2D": "Max Pooling|Reduce Max|Copy|Clamp",
    "MEAN": "Mean|Mean Squared|Global Average Pooling|Sum+Multiply",
    "SUM": "Sum|Sum Squared|Global Sum Pooling",
    "REDUCE_MAX": "Reduce Max",
    "REDUCE_MIN": "Reduce Min",
    "SOFTMAX": "Softmax",
    "RESHAPE": "Static Reshape|Copy",
    "SQUEEZE": "Static Reshape|Copy",
    "EXPAND_DIMS": "Static Expand Dims|Static Reshape|Copy",
    "CONCATENATION": "Copy",
    "SPLIT": "Copy",
    "SLICE": "Slice",
    "STRIDED_SLICE": "Slice",
    "PAD": "Constant Pad",
    "TRANSPOSE": "Transpose",
    "RESIZE_BILINEAR": "Resize Bilinear",
    "DEPTH_TO_SPACE": "Depth To Space",
    "SPACE_TO_DEPTH": "Space To Depth",
    "QUANTIZE": "Convert",
    "DEQUANTIZE": "Convert",
}
_ELEMENTWISE = {
    "ADD": "Add",
    "SUB": "Subtract",
    "MUL": "Multiply|Square",
    "DIV": "Divide",
    "MAXIMUM": "Maximum|Clamp",
    "MINIMUM": "Minimum|Clamp",
    "SQUARED_DIFFERENCE": "Squared Difference",
    "PRELU": "PReLU",
    "RELU": "Clamp",
    "RELU6": "Clamp",
    "RELU_N1_TO_1": "Clamp",
    "LEAKY_RELU": "LeakyReLU|Leaky ReLU",
    "ELU": "ELU",
    "GELU": "GELU|ApproxGELU",
    "HARD_SWISH": "HardSwish",
    "LOGISTIC": "Sigmoid",
    "TANH": "TanH|Tanh",
    "ABS": "Abs",
    "NEG": "Negate",
    "SQUARE": "Square",
    "SQRT": "Square Root",
    "RSQRT": "Reciprocal Square Root",
    "EXP": "Exp",
    "LOG": "Log",
    "SIN": "Sine",
    "COS": "Cosine",
    "CEIL": "Ceiling",
    "FLOOR": "Floor",
    "ROUND": "Bankders Rounding|Bankers Rounding",
}
_FORMS = {opcode: [form.split("+") for form in forms.split("|")] for opcode, forms in (_KERNELS | _ELEMENTWISE).items()}
# Kernels that XNNPACK may put before an operator's own, to prepare its input.
_PREPARATIONS = {
    "CONV_2D": {"Convert", "Pack LH"},
    "DEPTHWISE_CONV_2D": {"Convert"},
    "TRANSPOSE_CONV": {"Convert"},
    "FULLY_CONNECTED": {"Static Reshape", "Copy", "Convert", "Pack LH"},
    "BATCH_MATMUL": {"Transpose", "Convert", "Pack LH"},
    "CONCATENATION": {"Copy"},
    "SPLIT": {"Copy"},
}
# A run of quantized elementwise operators becomes one look-up table, under one of these names.
_LOOK_UP_TABLES = {"Invalid Unary Op", "Unary Elementwise", "Binary Elementwise"}
_HEAVY_KERNELS = {form[0] for opcode in WEIGHTED & _FORMS.keys() for form in _FORMS[opcode]}
_OFTEN_DROPPED = {"RELU", "RELU6", "RELU_N1_TO_1", "PAD", "RESHAPE", "SQUEEZE", "EXPAND_DIMS", "QUANTIZE", "DEQUANTIZE"}

_USUAL, _PLAUSIBLE, _UNUSUAL = 1, 2, 4  # the costs of departing from one kernel per operator
_LONGEST_FUSION = 10
_MAX_STATES = 200_000  # a search that needs more has nothing certain to find

State = tuple[int, int]  # how many operators and kernels are accounted for
Plan = dict[int, list[int]]  # the nodes of each partition, by how many builtin nodes run before it
Owners = dict[int, set[int | None]]  # the operators that each kernel may be of. None stands for "no operator"


@dataclass(frozen=True)
class _Slot:
    """A position in a partition. Where the profiler merged it with other partitions', it has no row of its own."""

    node_types: frozenset[str]
    row: int | None

    @property
    def kinds(self) -> set[str]:
        return {node_type.partition(" (")[0] for node_type in self.node_types}


def align(ops: Sequence[Op], operators: Sequence[Operator]) -> dict[int, tuple[int, ...]]:
    """For each XNNPACK row that can be placed, by its index in `ops`, the nodes that it computes or may compute."""
    if any(op.lumped or (op.node is None and op.kernel is None) for op in ops):
        return {}  # there is no telling which operators XNNPACK was given
    builtins = [op.node for op in ops if op.node is not None]
    results = [_align_plan(ops, operators, plan) for plan in _plans(operators, builtins)]
    least = min((cost for cost, _ in results), default=math.inf)
    cheapest = [nodes for cost, nodes in results if cost == least]
    placed = {}
    for row in cheapest[0] if cheapest else ():
        nodes = {node for own in cheapest for node in own.get(row, {None})}
        if None not in nodes:
            placed[row] = tuple(sorted(node for node in nodes if node is not None))
    return placed


def is_heavy(op: Op) -> bool:
    """Whether this kernel is a convolution or a matrix product."""
    return op.node_type.partition(" (")[0] in _HEAVY_KERNELS


def _plans(operators: Sequence[Operator], builtins: list[int]) -> list[Plan]:
    """Replay the ways in which TFLite splits a graph, and keep those in which the builtin nodes run in this order.

    With clustering, its default, a node joins the earliest stretch of its kind at which its inputs are ready. That
    moves whole branches ahead of a builtin node that they do not depend on. Without it, file order holds.
    """
    plans, left = [], set(builtins)
    stretch_of_tensor: dict[int, int] = {}
    stretches = []
    for node, operator in enumerate(operators):
        ready = max((stretch_of_tensor.get(tensor, 0) for tensor in operator.inputs), default=0)
        # Stretches alternate between the two kinds, beginning with the first node's.
        stretches.append(ready + (ready % 2 != ((node in left) != (0 in left))))
        stretch_of_tensor.update(dict.fromkeys(operator.outputs, stretches[-1]))
    for nodes in (sorted(range(len(operators)), key=stretches.__getitem__), range(len(operators))):
        order: list[int] = []
        plan: Plan = {}
        for node in nodes:
            (order if node in left else plan.setdefault(len(order), [])).append(node)
        if order == builtins and plan not in plans:
            plans.append(plan)
    return plans


def _align_plan(ops: Sequence[Op], operators: Sequence[Operator], plan: Plan) -> tuple[float, Owners]:
    """The cost, which has no bound if a partition cannot be aligned, and the nodes of the others' rows."""
    rows_after: dict[int, list[int]] = defaultdict(list)
    builtins_seen = 0
    for row, op in enumerate(ops):
        if op.kernel is None:
            builtins_seen += 1
        else:
            rows_after[builtins_seen].append(row)
    cost = 0.0
    nodes: Owners = {}
    merged: dict[int, set[str]] = defaultdict(set)
    for place in sorted(rows_after.keys() | plan.keys()):
        members = [n for n in plan.get(place, []) if not _is_folded(operators[n])]
        slots, required = _slots(ops, rows_after[place], merged)
        found = _cheapest([operators[node] for node in members], slots, required) if len(slots) >= required else None
        if found is None:
            cost = math.inf
            continue
        cost += found[0]
        for position, owners in found[1].items():
            if (own_row := slots[position].row) is not None:
                nodes[own_row] = {None if owner is None else members[owner] for owner in owners}
    return cost, nodes


def _is_folded(operator: Operator) -> bool:
    return operator.constant and operator.opcode in ("DEQUANTIZE", "DENSIFY")


def _slots(ops: Sequence[Op], rows: Sequence[int], merged: dict[int, set[str]]) -> tuple[list[_Slot], int]:
    """A partition's positions, and how many it has at least; `merged` gains the rows that later partitions share.

    benchmark_model adds a kernel to an earlier row of the same type and position. That leaves gaps here, and the
    partition may go on past its last row.
    """
    own = {ops[row].kernel or 0: row for row in rows}
    slots: list[_Slot] = []
    while (position := len(slots)) in own or position in merged:
        if position in own:
            op = ops[own[position]]
            slots.append(_Slot(frozenset({op.node_type}), own[position] if op.calls <= 1 else None))
        else:
            slots.append(_Slot(frozenset(merged[position]), None))
    for position, row in own.items():
        if ops[row].calls > 1:
            merged[position].add(ops[row].node_type)
    in_order = [ops[row].kernel for row in rows] == sorted(own)
    return slots, max(own, default=-1) + 1 if in_order else len(slots) + 1


def _cheapest(operators: Sequence[Operator], slots: Sequence[_Slot], required: int) -> tuple[int, Owners] | None:
    """The least cost of an alignment, and each slot's operators over all alignments of that cost."""
    costs: dict[State, int] = {(0, 0): 0}
    arrivals: dict[State, list[tuple[State, Sequence[int | None]]]] = defaultdict(list)
    queue, ends, best = [(0, (0, 0))], [], math.inf
    while queue and queue[0][0] <= best:
        cost, state = heapq.heappop(queue)
        if cost > costs[state]:
            continue
        if len(costs) > _MAX_STATES:
            return None
        if state[0] == len(operators) and state[1] >= required:
            best = cost
            ends.append(state)
        for step, following, owners in _moves(operators, slots, state):
            if cost + step < costs.get(following, math.inf):
                costs[following], arrivals[following] = cost + step, []
                heapq.heappush(queue, (cost + step, following))
            if cost + step == costs[following]:
                arrivals[following].append((state, owners))
    if not ends:
        return None
    owners_of: Owners = defaultdict(set)
    seen = set(ends)
    while ends:
        state = ends.pop()
        for earlier, owners in arrivals[state]:
            for position in range(earlier[1], state[1]):
                owners_of[position].update(owners)
            if earlier not in seen:
                seen.add(earlier)
                ends.append(earlier)
    return int(best), owners_of


def _moves(
    operators: Sequence[Operator], slots: Sequence[_Slot], state: State
) -> Iterator[tuple[int, State, Sequence[int | None]]]:
    """Each way on from a state: its cost, where it leads, and the operators that own the kernels it passes."""
    at, position = state
    kinds = slots[position].kinds if position < len(slots) else set()
    light_kinds = kinds - _HEAVY_KERNELS
    if light_kinds:
        yield _UNUSUAL, (at, position + 1), [None]
    if "Clamp" in kinds and at and dict(operators[at - 1].options).get(ACTIVATION, "NONE") != "NONE":
        yield _USUAL, (at, position + 1), [at - 1]  # the converter fused the activation, and XNNPACK runs it apart
    if at == len(operators):
        return
    operator = operators[at]
    if operator.opcode not in WEIGHTED:
        often = operator.opcode in _OFTEN_DROPPED or operator.constant
        yield _PLAUSIBLE if often else _UNUSUAL, (at + 1, position), []
    for form in _FORMS.get(operator.opcode, ()):
        ahead = slots[position : position + len(form)]
        if len(ahead) == len(form) and all(map(_fits, [operator] * len(form), form, ahead)):
            yield 0, (at + 1, position + len(form)), [at]
    if operator.opcode not in _FORMS and light_kinds:
        yield _UNUSUAL, (at + 1, position + 1), [None]
    if kinds & _PREPARATIONS.get(operator.opcode, set()):
        yield _USUAL, (at, position + 1), [at]
    if kinds & _LOOK_UP_TABLES:
        for end in range(at, min(at + _LONGEST_FUSION, len(operators))):
            if operators[end].opcode not in _ELEMENTWISE:
                break
            yield _USUAL, (end + 1, position + 1), range(at, end + 1)


def _fits(operator: Operator, kind: str, slot: _Slot) -> bool:
    if kind not in slot.kinds:
        return False
    if operator.opcode != "CONV_2D" or operator.weights is None:
        return True
    filter_shape = operator.weights.shape  # output channels, height, width, input channels
    if kind != "Convolution":
        return filter_shape[1:3] == (1, 1)
    return filter_shape[-1:] == (1,) or not all("DWConv" in node_type for node_type in slot.node_types)
