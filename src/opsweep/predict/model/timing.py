"""What each operation takes on a chip."""

from collections.abc import Iterable

from opsweep.predict.model.costs import cache_speedup, whole_cycles
from opsweep.predict.model.hardware import Hardware
from opsweep.predict.recording.operations import LOADS, Operation

# The cycles before the first byte moves: where mskpp's curve for a load into L1 starts, at hit ratios of 1 and 0.
HIT_LATENCY, MISS_LATENCY = 171, 770
VECTOR_SHARE = 0.5  # the L2 rates are a cube core's, and a chip has two vector cores for each


def price(operations: Iterable[Operation], hardware: Hardware, warm: bool = False) -> None:
    """Give the operations their cycles on this chip. With `warm`, all that the cache would decide are hits."""
    for operation in operations:
        cycles, hit = operation.cost, 0.0
        if hardware.cache_hit_ratio is not None:
            cycles /= cache_speedup(hardware.cache_hit_ratio) if operation.follows_ratio else 1
        elif operation.gm_path:
            hit, cycles = _hit_and_miss(operation, hardware)
            if warm:
                hit, cycles = 0, hit
        factor = hardware.pipe_factors.get(operation.pipe.kind, 1)
        operation.cycles = max(1, round(whole_cycles(cycles) * factor))
        operation.hit_cycles = max(1, round(whole_cycles(hit) * factor)) if hit else 0


def _hit_and_miss(operation: Operation, hardware: Hardware) -> tuple[float, float]:
    """The cycles of a move that has the bus to itself.

    A miss takes what mskpp gives, but for a load into L1. There mskpp's rate is one core's share of a full bus, and to
    keep it would count the sharing twice.
    """
    rate = hardware.l2_read_rate if operation.pipe.kind == LOADS else hardware.l2_write_rate
    streaming = (operation.size_bytes or 0) / rate / (VECTOR_SHARE if operation.engine == "vector" else 1)
    miss = MISS_LATENCY + streaming if operation.gm_path == "GM>L1" else operation.cost
    return min(HIT_LATENCY + streaming, miss), miss
