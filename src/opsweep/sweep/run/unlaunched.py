"""Tilings that a harness lists and never launches. catccos's AllGatherMatmul has no kernel for a transposed A."""

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from opsweep.config.shapes import shape_among
from opsweep.section import named
from opsweep.sweep.protocol import Protocol
from opsweep.sweep.table.tilings import Tilings, describe

REASON = "catccos's AllGatherMatmul launches nothing when Transpose A is 1"


def unlaunched(tilings: Tilings) -> NDArray[np.bool_]:
    if not {"Op", "Transpose A"} <= set(tilings.table.column_names):
        return np.zeros(len(tilings.block), bool)
    op, turned = (tilings.table[name].cast("string") for name in ("Op", "Transpose A"))
    return pc.and_(pc.starts_with(op, "AllGatherMatmul", ignore_case=True), pc.equal(turned, "1")).to_numpy()


def launched(tilings: Tilings) -> Tilings:
    kept = ~unlaunched(tilings)
    return Tilings(tilings.path, tilings.table.filter(kept), np.unique(tilings.block[kept], return_inverse=True)[1])


def shapes_at(tilings: Tilings, rows: NDArray[np.bool_], protocol: Protocol) -> str:
    """Names the first few shapes of these rows."""
    shapes = describe(tilings.frame[rows][shape_among(tilings.table.column_names, protocol.shape)].drop_duplicates())
    return " and ".join(map(named, shapes[:3])) + (f" and {len(shapes) - 3:,} more" if len(shapes) > 3 else "")
