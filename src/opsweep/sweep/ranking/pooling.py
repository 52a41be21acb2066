"""Which of a sweep's runs may be pooled. Each run is sound by itself; these faults show only beside the others."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from opsweep.problems import Problem, plural
from opsweep.runs.analysis import Analysis
from opsweep.runs.copies import Evidence, dependent, independent
from opsweep.runs.quality import odd_ones_out
from opsweep.text import column_key

MIXED = (
    "is a table with times, pooled with captured runs. Its times may be means over cycles and devices, where theirs "
    "are medians on the slowest device. If they differ, make it a study of its own."
)


def poolable(analyses: Sequence[Analysis]) -> list[Analysis]:
    """The analyses, with those excluded that don't belong with the rest."""
    analyses = independent(_with_own_tiling_files(analyses), _evidence, keep_a_rank=False)
    return _with_usual_columns(odd_ones_out(analyses, lambda analysis: len(analysis.tables["devices"])))


def doubts(analyses: Sequence[Analysis]) -> Iterator[Problem]:
    """Warnings on tables among captures, and on copies that `poolable` kept because opsweep took them itself."""
    tables = [analysis.outcome for analysis in analyses if not len(analysis.tables["devices"])]
    yield from (Problem("warning", MIXED, one.path, one.run) for one in tables if len(tables) < len(analyses))
    paths = {analysis.outcome.run: analysis.outcome.path for analysis in analyses}
    if any(analysis.outcome.origin.settings for analysis in analyses):
        copies = dependent({analysis.outcome.run: Evidence(_noisy_times(analysis)) for analysis in analyses})
        yield from (Problem("warning", reason, paths[run], run) for run, reason in copies.items())


def _noisy_times(analysis: Analysis) -> NDArray[np.float64]:
    times = analysis.tables["times"]
    means = times["mean_us"].to_numpy()
    return means[times["cycle_variance"].to_numpy() > 1e-12] if len(analysis.tables["devices"]) else means


def _pairing(analysis: Analysis) -> tuple[str, set[str]]:
    """A run's tiling file, and when that was stamped as against the run's captures."""
    pairing = analysis.tables["pairing"]
    return pairing["tiling"][0].as_py(), set(pairing["timing"].to_pylist())


def _evidence(analysis: Analysis) -> Evidence:
    tiling, timings = _pairing(analysis)
    return Evidence(
        times=() if analysis.outcome.origin.settings else _noisy_times(analysis),
        devices=frozenset(analysis.tables["devices"]["device"].to_pylist()),
        job=tiling if "during" in timings else "",
    )


def _with_own_tiling_files(analyses: Sequence[Analysis]) -> list[Analysis]:
    """A harness writes a tiling file during its batch, so the file names the run that it belongs to."""
    pairings = {place: _pairing(analysis) for place, analysis in enumerate(analyses) if not analysis.outcome.excluded}
    writers = {tiling: analyses[place] for place, (tiling, timings) in pairings.items() if "during" in timings}
    checked = list(analyses)
    for place, (tiling, timings) in pairings.items():
        if tiling in writers and timings == {"after"}:
            checked[place] = analyses[place].exclude(
                f"the only tiling file, {os.path.basename(tiling)}, was written after this run, during "
                f"{writers[tiling].outcome.run}. Put this run's own tiling file into its folder."
            )
    return checked


def _with_usual_columns(analyses: Sequence[Analysis]) -> list[Analysis]:
    """Exclude the runs whose tiling file has other columns than most: their tilings can't be matched up."""
    columns = {
        place: frozenset(map(column_key, analysis.tables["tilings"].column_names))
        for place, analysis in enumerate(analyses)
        if not analysis.outcome.excluded
    }
    spelled = {column_key(name): name for place in columns for name in analyses[place].tables["tilings"].column_names}
    checked = list(analyses)
    for usual, count in Counter(columns.values()).most_common(1):
        for place in (place for place, own in columns.items() if own != usual):
            odd = ", ".join(sorted(spelled[key] for key in columns[place] ^ usual))
            checked[place] = checked[place].exclude(
                f"its tiling columns differ from those of {plural(count, 'other run')} of the study, in: "
                f'{odd}. Make this a study of its own, or set "params".'
            )
    return checked
