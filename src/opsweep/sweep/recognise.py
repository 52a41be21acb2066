"""Find sweeps among existing files, for `init --from`."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from opsweep.msprof.find.names import RANK, STARTED
from opsweep.msprof.find.survey import captures_in
from opsweep.msprof.locate import Capture
from opsweep.runs.files import natural
from opsweep.runs.recognition import Found, Listing, by_folder
from opsweep.sweep.locate import TILING_FILE, Locator
from opsweep.sweep.table.timed import TABLE_NAME, has_times, time_header
from opsweep.text import column_key

HINT = "Set warmup and cycles unless the harness used 10 and 3, and call if a call is several kernels"
TIMED_HINT = "Tables that have times. Set shape unless a shape is M, K and N, and add `select: {}` for a selector"
# What is made from a result.csv, by catccos's scripts or by opsweep, and would count its times twice.
DERIVED = re.compile(r"(best|timings|selector).*", re.IGNORECASE)


def recognise(listing: Listing) -> list[Found]:
    tilings = [file for file in listing.files if TILING_FILE.fullmatch(file.name)]
    captures = captures_in(listing.source)
    captured = by_folder("sweep", _runs(listing.source, captures, tilings), HINT)
    return captured + _timed_studies(listing.without(captured), captures)


def _timed_studies(listing: Listing, captures: Sequence[Capture]) -> list[Found]:
    """Tables of one header are a study if they lie in one folder, or have one name in folders side by side."""
    inside = {Path(capture.folder) for capture in captures if listing.source.is_dir() and capture.ops}
    studies: dict[tuple[Path, str], list[Path]] = defaultdict(list)
    for file in sorted(listing.files, key=lambda file: natural(str(file))):
        wanted = file == listing.source or (file.suffix.lower() == ".csv" and not DERIVED.fullmatch(file.name))
        if wanted and inside.isdisjoint(file.parents) and file.is_file() and has_times(file, sure=True):
            columns = time_header(file).names
            # A table that has no shape and none of the usual names could be anything.
            if file == listing.source or TABLE_NAME.fullmatch(file.name) or {"M", "N"} & set(map(str.upper, columns)):
                home = file.parent.parent if file.name.lower() == "result.csv" else file.parent
                home = home if home.is_relative_to(listing.source) else file.parent
                studies[home, column_key(",".join(sorted(columns)))].append(file)
    return [
        Found(home.name, "sweep", tuple(files), hint=TIMED_HINT, subject=header)
        for (home, header), files in studies.items()
    ]


def _runs(source: Path, captures: Sequence[Capture], tilings: Sequence[Path]) -> list[Path]:
    """The innermost folders that hold both captures and a tiling file, or that have a shared tiling folder."""
    locator = Locator()
    runs: list[Path] = []
    folders = {folder for capture in captures for folder in (Path(capture.folder), *Path(capture.folder).parents)}
    for folder in sorted(folders, key=lambda folder: (-len(folder.parts), str(folder))):
        if folder.is_relative_to(source) and not any(run.is_relative_to(folder) for run in runs):
            inside = [str(tiling) for tiling in tilings if tiling.is_relative_to(folder)]
            is_one_rank = folder != source and (RANK.match(folder.name) or (STARTED.match(folder.name) and not inside))
            if not is_one_rank and locator.candidates(str(folder), inside)[0]:
                runs.append(folder)
    return runs
