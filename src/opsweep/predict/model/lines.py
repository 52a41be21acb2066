"""Which parts of global memory each move touches.

A tile is hundreds of cache lines, too many to follow one by one. So each tensor is cut along the edges of all its
slices, moved out to whole lines, into *cells*: blocks whose lines are always touched together.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, product
from math import prod
from operator import getitem, mul

from opsweep.predict.language.layouts import Layout
from opsweep.predict.language.vocabulary import DTYPE_BYTES
from opsweep.predict.recording.boxes import Box
from opsweep.predict.recording.program import Program

LINE_BYTES = 512
IN_ROWS = ("ND", "NCHW", "NHWC")  # the other formats are stored in blocks, so a narrow slice wastes nothing
# Irregular slices would cut a tensor into ever more cells. Past this many for the average move, cells are merged.
CELLS_PER_MOVE = 12

Slices = Collection[tuple[Box, list[int]]]  # each with the moves that take it


@dataclass
class Cells:
    """Cells are numbered. A move that is not in `touched` has data that no other move does."""

    sizes: list[int] = field(default_factory=list)  # in bytes
    touched: dict[int, Sequence[int]] = field(default_factory=dict)  # by instruction


def cells_of(program: Program) -> Cells:
    cells, operations = Cells(), program.operations
    for tensor, log in program.shared_gm.items():
        layout = tensor._layout.now()
        moves: dict[Box, list[int]] = defaultdict(list)
        for index, box in zip(log[1::2], log[2::2], strict=True):
            # A store that is smaller than its destination doesn't say where it goes.
            if box or operations[index].size_bytes == layout.size_bytes:
                moves[box or layout.ranges].append(index)
        for alike in _by_phase(moves.items()):
            _cut(alike, layout, cells)
    return cells


def _by_phase(slices: Slices) -> Iterable[Slices]:
    """Rows that are taken in steps, as by `t[core::cores]`, count as a tensor of their own for each first row."""
    groups = defaultdict(list)
    for (*outer, last), moves in slices:
        phase = tuple([(along.step, along.start % along.step) for along in outer])
        rows = [
            along if along.step == 1 else range(first := along.start // along.step, first + len(along))
            for along in outer
        ]
        groups[phase].append(((*rows, last), moves))
    return groups.values()


def _cut(slices: Slices, layout: Layout, cells: Cells) -> None:
    """Most lists here have an item for each axis."""
    width, counts = DTYPE_BYTES[layout.dtype or "INT8"], [len(moves) for _, moves in slices]
    exact = [[(along.start, along.stop) for along in axis] for axis in zip(*(box for box, _ in slices), strict=True)]
    bounds = exact.copy()
    if layout.format in IN_ROWS and layout.shape:
        line, row = LINE_BYTES // width, max(layout.shape[-1], *(stop for _, stop in exact[-1]))
        bounds[-1] = [(start - start % line, min(row, stop + -stop % line)) for start, stop in exact[-1]]
    edges, wasteful = [sorted({edge for pair in axis for edge in pair}) for axis in bounds], bounds != exact

    while True:
        spans = list(map(_spans, bounds, edges))
        lengths = [list(map(len, axis)) for axis in spans]
        if (touches := sum(map(prod, zip(counts, *lengths, strict=True)))) <= CELLS_PER_MOVE * sum(counts):
            break
        total, finest = max((sum(map(mul, counts, own)), axis) for axis, own in enumerate(lengths))
        edges[finest] = [*edges[finest][: -1 : max(2, total // sum(counts) // CELLS_PER_MOVE)], edges[finest][-1]]
        wasteful = True

    blocks = list(zip(*spans, strict=True))
    if not wasteful and touches == len(set(blocks)):
        return  # each move has a cell of its own
    extents = [[stop - start for start, stop in pairwise(own)] for own in edges]
    numbers: dict[tuple[int, ...], int] = {}
    for (_, moves), block in zip(slices, blocks, strict=True):
        touched = []
        for place in product(*block):
            if place not in numbers:
                numbers[place] = len(cells.sizes)
                cells.sizes.append(width * prod(map(getitem, extents, place)))
            touched.append(numbers[place])
        for index in moves:
            cells.touched[index] = touched


def _spans(bounds: list[tuple[int, int]], edges: list[int]) -> list[range]:
    """For each start and stop, the numbers of the stretches between edges that it touches."""
    spans = {
        (start, stop): range(bisect_right(edges, start) - 1, bisect_left(edges, stop)) for start, stop in set(bounds)
    }
    return [spans[pair] for pair in bounds]
