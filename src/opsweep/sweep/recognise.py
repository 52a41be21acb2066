"""Find sweeps among existing files, for `init --from`."""

from collections.abc import Sequence
from pathlib import Path

from opsweep.msprof.locate import RANK, STARTED, Capture
from opsweep.msprof.survey import captures_in
from opsweep.runs.recognition import Found, Listing, by_folder
from opsweep.sweep.locate import TILING_FILE, Locator

HINT = "Set warmup and cycles unless the harness used 10 and 3, and kernel if it launches others too"


def recognise(listing: Listing) -> list[Found]:
    tilings = [file for file in listing.files if TILING_FILE.fullmatch(file.name)]
    return by_folder("sweep", _runs(listing.source, captures_in(listing.source), tilings), HINT)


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
