"""Tell a table that was cut inside its last cell from one that was only saved without a final line break."""

import os
import re

from opsweep.msprof.columns import NOT_STATED
from opsweep.tables.read import Header

TAIL_BYTES = 1 << 15
DECIMALS = re.compile(r"-?\d+(?:\.(\d*))?")
PROFILERS_DECIMALS = 3
PROFILERS_STAMP = re.compile(r"\d\.\d{3}\t")


def ends_inside_cell(header: Header) -> bool:
    """A profiler ends each line, so its file is cut if the last cell is open and shorter than those above it."""
    if header.delimiter != "," or header.encoding != "utf-8":  # another program has saved it
        return False
    with open(header.path, "rb") as file:
        start = file.seek(max(0, file.seek(0, os.SEEK_END) - TAIL_BYTES))
        tail = file.read()
    if tail.endswith((b"\n", b"\r")):
        return False
    lines = tail.decode(errors="replace").splitlines()[1 if start else header.line :]
    if not lines:
        return False
    *above, last = (line.rpartition(",")[2] for line in lines)
    if last in above or (len(above) < 2 and not PROFILERS_STAMP.search(lines[-1])):
        return False
    if not (number := DECIMALS.fullmatch(last)):
        return last != NOT_STATED and NOT_STATED.startswith(last) and bool(last or (above and all(above)))
    places = [len(found[1] or "") for cell in above if (found := DECIMALS.fullmatch(cell.strip())) and float(cell)]
    if not number[1]:
        return all(places) and bool(places or not above) and last != "0"
    return bool(places) and len(number[1]) < PROFILERS_DECIMALS <= min(places)
