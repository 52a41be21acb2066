"""Which of a sweep's runs may be pooled. Each run is sound by itself; these faults show only beside the others."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from opsweep.problems import Problem, plural
from opsweep.runs.analysis import Analysis
from opsweep.runs.quality import odd_ones_out
from opsweep.tables.read import column_key

# Two runs don't agree by chance on this many different noisy times.
COPY_TIMES = 20


def poolable(analyses: Sequence[Analysis]) -> list[Analysis]:
    """The analyses, with those excluded that don't belong with the rest."""
    analyses = odd_ones_out(_with_own_tiling_files(analyses), lambda analysis: len(analysis.tables["devices"]))
    return _with_usual_columns(analyses)


def copies(analyses: Sequence[Analysis]) -> Iterator[Problem]:
    originals: dict[int, str] = {}
    for analysis in analyses:
        times, run = analysis.tables["times"], analysis.outcome.run
        means = times["mean_us"].to_numpy()
        if len(np.unique(means[times["cycle_variance"].to_numpy() > 1e-12])) >= COPY_TIMES:
            original = originals.setdefault(hash(means.tobytes()), run)
            if original != run:
                message = f"has exactly the times of {original}. A copy makes intervals too narrow: remove it."
                yield Problem("warning", message, analysis.outcome.path, run)


def _with_own_tiling_files(analyses: Sequence[Analysis]) -> list[Analysis]:
    """A harness writes a tiling file during its batch, so the file names the runs that it belongs to."""
    pairings = {
        place: (analysis.tables["pairing"]["tiling"][0].as_py(), set(analysis.tables["pairing"]["timing"].to_pylist()))
        for place, analysis in enumerate(analyses)
        if not analysis.outcome.excluded
    }
    writers: dict[str, list[int]] = defaultdict(list)
    for place, (tiling, timings) in pairings.items():
        writers[tiling] += [place] if "during" in timings else []
    devices = {
        tiling: [device for place in places for device in analyses[place].tables["devices"]["device"].to_pylist()]
        for tiling, places in writers.items()
    }
    checked = list(analyses)
    for place, (tiling, timings) in pairings.items():
        other = next((analyses[writer].outcome.run for writer in writers[tiling] if writer != place), None)
        if other and timings == {"after"}:
            checked[place] = analyses[place].exclude(
                f"the only tiling file, {os.path.basename(tiling)}, was written after this run, during {other}. "
                "Put this run's own tiling file into its folder."
            )
        elif other and "during" in timings and len(set(devices[tiling])) == len(devices[tiling]):
            checked[place] = analyses[place].exclude(
                f"it ran at the same time as {other}, on other devices and with the same tiling file, so these are "
                'ranks of one run. Point "runs" at the folder that holds them all.'
            )
    return checked


def _with_usual_columns(analyses: Sequence[Analysis]) -> list[Analysis]:
    """Exclude the runs whose tiling file has other columns than most: their tilings can't be matched up."""
    columns = {
        place: frozenset(map(column_key, analysis.tables["tilings"].column_names))
        for place, analysis in enumerate(analyses)
        if not analysis.outcome.excluded
    }
    checked = list(analyses)
    for usual, count in Counter(columns.values()).most_common(1):
        for place in (place for place, own in columns.items() if own != usual):
            checked[place] = checked[place].exclude(
                f"its tiling columns differ from those of {plural(count, 'other run')} of the study, in: "
                f"{', '.join(sorted(columns[place] ^ usual))}. Make this a study of its own."
            )
    return checked
