"""The captures in a file or folder that nobody has vouched for."""

from pathlib import Path

from opsweep.msprof.find.names import is_profilers
from opsweep.msprof.locate import Capture, locate_captures
from opsweep.msprof.tables.columns import SPELLINGS
from opsweep.msprof.tables.op_table import op_header
from opsweep.problems import InputError


def captures_in(source: Path) -> list[Capture]:
    """One that is damaged or not exported yet still counts, so that the campaign names it and picks it up later."""
    try:
        captures = locate_captures(str(source))
        if source.is_file() and captures[0].ops:
            op_header(str(source)).require(*SPELLINGS["duration_us"])
        return captures
    except InputError:
        if source.is_file():
            return []
        if is_profilers(source.name):
            return [Capture(str(source))]
        inner = [path for path in sorted(source.iterdir()) if path.is_dir() and not path.name.startswith(".")]
        return [capture for folder in inner for capture in captures_in(folder)]
