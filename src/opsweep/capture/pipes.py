"""Check each launch's pipe counters, and turn them into terms that can be summed over launches."""

import numpy as np
import pandas as pd

from opsweep.msprof.counters import CORE_TIMES, PIPES
from opsweep.msprof.timelines import Timeline
from opsweep.present.section import duration, shorten
from opsweep.problems import Problem, plural

# Counters come from cycles at a nominal frequency, so sound ones can be a little over.
SLACK, SLACK_US = 1.1, 1.0


def pipe_terms(timeline: Timeline) -> tuple[pd.DataFrame, list[Problem]]:
    """A row per launch: `timed` (1 if its busy times count), `busy:<pipe>`, `weight:<pipe>` and `weighted:<pipe>`."""
    frame = timeline.frame
    pipes = [pipe for pipe in PIPES if f"ratio:{pipe}" in frame]
    if not pipes:
        return pd.DataFrame(index=frame.index), []
    cores = list(CORE_TIMES)
    length = frame[["duration_us"]].to_numpy()
    ratio, busy, time = (
        frame.reindex(columns=names).to_numpy(float)
        for names in (
            [f"ratio:{pipe}" for pipe in pipes],
            [f"busy:{pipe}" for pipe in pipes],
            [f"time:{PIPES[pipe]}" for pipe in pipes],
        )
    )
    longest = np.fmax(busy, time)
    wrong = (longest > SLACK * length + SLACK_US) | (ratio > SLACK) | (np.fmin(np.fmin(busy, time), ratio) < 0)
    sound = ~wrong.any(axis=1, keepdims=True)

    core_of = np.array([cores.index(PIPES[pipe]) for pipe in pipes])
    same_core = core_of[:, None] == core_of
    used = sound & (((ratio > 0) | (longest > 0)) @ same_core) & ~np.isnan(ratio)
    untimed = (used & ~((longest > 0) @ same_core)).any(axis=1, keepdims=True)
    timed = used.any(axis=1, keepdims=True) & ~untimed
    weight = np.where(used, np.where(time > 0, time, length), 0)
    terms = {"busy": np.where(timed, busy, np.nan), "weight": weight, "weighted": weight * np.where(used, ratio, 0)}
    columns = {f"{term}:{pipe}": values[:, i] for term, values in terms.items() for i, pipe in enumerate(pipes)}

    problems = []
    if not sound.all():
        row, column = np.argwhere(wrong)[0]
        found = f"{longest[row, column]:,.6g} us at a ratio of {ratio[row, column]:.3g}"
        problems.append(
            f"the pipe counters of {plural(int((~sound).sum()), 'launch')} are impossible and were dropped: "
            f"{shorten(frame['op_name'].iloc[row], 80)} took {duration(length[row, 0])}, but {pipes[column]} or its "
            f"core reports {found}. Durations are not affected."
        )
    if untimed.any():
        problems.append(
            f"the pipe times of {plural(int(untimed.sum()), 'launch')} are 0 beside ratios that are not, as with "
            "--task-time=l0. The times were dropped and the ratios kept."
        )
    return (
        pd.DataFrame({"timed": timed[:, 0].astype(int), **columns}, index=frame.index),
        [Problem("warning", message, timeline.file) for message in problems],
    )


def pipe_columns(sums: pd.DataFrame) -> dict[str, "pd.Series[float]"]:
    """From summed terms: `ratio:<pipe>`, and `busy:<pipe>` per call. Both are empty for a core that was not used."""
    columns = {}
    for pipe in (pipe for pipe in PIPES if f"weight:{pipe}" in sums):
        used = sums[f"weight:{pipe}"] > 0
        columns[f"ratio:{pipe}"] = (sums[f"weighted:{pipe}"] / sums[f"weight:{pipe}"]).where(used)
        columns[f"busy:{pipe}"] = (sums[f"busy:{pipe}"] / sums["timed"]).where(used)
    return columns
