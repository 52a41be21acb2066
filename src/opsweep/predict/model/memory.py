"""The L2 cache and the bus behind it, which all cores share.

The cache starts with none of the kernel's data, and drops what was used longest ago. A line crosses the bus when it is
read and not there, and when it is first written: its write-back comes later, but so did that of the line it replaces.
"""

from collections import OrderedDict
from collections.abc import Mapping, Sequence

from opsweep.predict.model.hardware import Hardware
from opsweep.predict.model.lines import Cells
from opsweep.predict.recording.operations import LOADS, Operation, Pipe

HELD_BYTES, ARRIVES, WRITTEN = range(3)


class Memory:
    """Moves must come in the order in which they start. Each of a core's twins has data of its own."""

    def __init__(self, cells: Cells, hardware: Hardware) -> None:
        self._sizes, self._touched = cells.sizes, cells.touched
        self._cycles_per_byte = 1 / hardware.bus_bytes_per_cycle
        self._room = round(hardware.l2_mib * 2**20)
        self._held: OrderedDict[int, list[int]] = OrderedDict()  # by cell, the longest unused first
        self._bus_free = 0.0
        self._hit_bytes = 0.0  # of the loads
        self._spared_bytes = 0  # what the moves carried, less what the bus did
        self.cycles: dict[int, int] = {}  # of the moves that took another time than a lone miss does

    def never_matters(self, moves: list[Operation]) -> bool:
        """Whether each move is sure to be a lone miss: nothing is shared, and no queue for the bus is long."""
        largest: dict[Pipe, int] = {}
        for move in moves:
            largest[move.pipe] = max(largest.get(move.pipe, 0), (move.size_bytes or 0) * len(move.pipe.cores))
        longest_wait = sum(largest.values()) * self._cycles_per_byte
        return not self._touched and all(move.cycles > longest_wait for move in moves)

    def figures(self, counts: Mapping[Operation, int]) -> tuple[float | None, float | None]:
        """Once the operations have run so often: the share of the loaded bytes that hit, and the bus's busy cycles."""
        moved = {own: (own.size_bytes or 0) * len(own.pipe.cores) * counts[own] for own in counts if own.hit_cycles}
        loaded = sum(size_bytes for own, size_bytes in moved.items() if own.pipe.kind == LOADS)
        bus_cycles = (sum(moved.values()) - self._spared_bytes) * self._cycles_per_byte
        return round(self._hit_bytes / loaded, 4) if loaded else None, bus_cycles if moved else None

    def move(self, index: int, operation: Operation, start: int) -> int:
        """The cycle at which it ends."""
        cells, copies = self._touched.get(index), len(operation.pipe.cores)
        size_bytes = (operation.size_bytes or 0) * copies
        if cells and len(cells) == 1 and operation.pipe.kind == LOADS and (entry := self._held.get(cells[0])):
            self._held.move_to_end(cells[0])  # the commonest case of `_look_up`, spelt out for speed
            self._hit_bytes += size_bytes
            self._spared_bytes += size_bytes
            end = start + operation.hit_cycles
            if entry[ARRIVES] > end:
                end = entry[ARRIVES]
        elif cells:
            end = self._look_up(cells, operation, copies, start)
        else:
            end = self._fetch(size_bytes, start, start + operation.cycles)
            if self._touched:  # it only takes up room
                self._held[~index] = [size_bytes, 0, 0]
                self._room -= size_bytes
        while self._room < 0:
            self._room += self._held.popitem(False)[1][HELD_BYTES]
        if end - start != operation.cycles:
            self.cycles[index] = end - start
        return end

    def _look_up(self, cells: Sequence[int], operation: Operation, copies: int, start: int) -> int:
        held, stores, fetched = self._held, operation.pipe.kind != LOADS, []
        missed = whole = arrives = 0
        for cell in cells:
            whole += (cell_bytes := self._sizes[cell])
            if entry := held.get(cell):
                held.move_to_end(cell)
                if entry[ARRIVES] > arrives:  # another core may have asked for it only just now
                    arrives = entry[ARRIVES]
                if stores and not entry[WRITTEN]:
                    entry[WRITTEN] = 1
                    missed += cell_bytes
            else:
                fetched.append(held.setdefault(cell, [cell_bytes * copies, 0, stores]))
                self._room -= cell_bytes * copies
                missed += cell_bytes
        end, size_bytes = start + operation.hit_cycles, (operation.size_bytes or 0) * copies
        if missed:
            end = self._fetch(missed * copies, start, end + (operation.cycles - operation.hit_cycles) * missed // whole)
            for entry in fetched:
                entry[ARRIVES] = end
        self._spared_bytes += size_bytes - missed * copies
        if not stores:
            self._hit_bytes += size_bytes - size_bytes * missed / whole
        return end if end > arrives else arrives

    def _fetch(self, size_bytes: int, start: int, end: int) -> int:
        """The bus serves one move after another. `end` is when this one would end if it had no others to wait for."""
        free = self._bus_free
        self._bus_free = free = (start if start > free else free) + size_bytes * self._cycles_per_byte
        return end if end >= free else int(free) + 1
