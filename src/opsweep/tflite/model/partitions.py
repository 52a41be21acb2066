"""Replays how TFLite splits a graph between a delegate and the builtin kernels."""

from collections.abc import Sequence, Set
from dataclasses import dataclass

from opsweep.tflite.model.graph import Operator


@dataclass(frozen=True)
class Schedule:
    """The builtin nodes in the order they run, and the delegate's partitions by how many of those run before them."""

    builtins: tuple[int, ...]
    partitions: dict[int, list[int]]


def schedule(operators: Sequence[Operator], builtins: Set[int], *, clustering: bool) -> Schedule:
    """With clustering, TFLite's default, a node joins the earliest stretch of its kind at which its inputs are ready.

    That moves whole branches ahead of a builtin node that they do not depend on. Without it, file order holds.
    """
    stretch_of_tensor: dict[int, int] = {}
    stretches = []
    latest = 0
    for node, operator in enumerate(operators):
        ready = max((stretch_of_tensor.get(tensor, 0) for tensor in operator.inputs), default=0)
        earliest = ready if clustering else latest
        # Stretches alternate between the two kinds, beginning with the first node's.
        latest = earliest + (earliest % 2 != ((node in builtins) != (0 in builtins)))
        stretch_of_tensor.update(dict.fromkeys(operator.outputs, latest))
        stretches.append(latest)
    order: list[int] = []
    partitions: dict[int, list[int]] = {}
    for node in sorted(range(len(operators)), key=stretches.__getitem__):
        (order if node in builtins else partitions.setdefault(len(order), [])).append(node)
    return Schedule(tuple(order), partitions)
