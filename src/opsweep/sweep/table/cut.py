"""Tell a table that may end inside its last cell from one that was only saved without a final line break."""

import os
import re
import statistics

from opsweep.tables.read import Column
from opsweep.text import decode

CUT = "which may be cut short"
NUMERAL = re.compile(r"(\d*)(?:[.,](\d*))?([eE][-+]?\d*)?")
NEIGHBOURS = 200
# Decimals that may be lost don't matter from this many digits on.
ENOUGH_DIGITS = 4


def may_be_cut(column: Column, is_time: bool) -> bool:
    """Whether the last cell of the file's last column is open, and unlike the cells above it in the way of a stump."""
    header = column.header
    with open(header.path, "rb") as file:
        mark = file.read(2)
        file.seek(max(2, file.seek(0, os.SEEK_END) - 2))
        if decode(mark + file.read())[0].endswith(("\n", "\r", '"', " ")) or header.width > len(header.names):
            return False
    *above, last = column.cells[-NEIGHBOURS:].to_pylist()
    if not (is_time and (own := NUMERAL.fullmatch(last))):
        is_measure = re.fullmatch(r"-?\d*[.,]\d+", last)  # a note, whose last digits decide nothing
        return not is_measure and last not in above and any(cell.startswith(last) for cell in above)
    others = [found for cell in above if cell and (found := NUMERAL.fullmatch(cell))]
    if not (last and others):
        return False
    if own[3] or 2 * sum(bool(found[3]) for found in others) > len(others):
        return len(own[3] or "") < min((len(found[3]) for found in others if found[3]), default=3)
    decimals = statistics.median_high(len(found[2] or "") for found in others)
    if own[2] is None:
        return decimals > 0 or len(own[1]) < statistics.median_high(len(found[1]) for found in others[-5:])
    return len(own[2]) < decimals and len((own[1] + own[2]).lstrip("0")) < ENOUGH_DIGITS
