"""Reads the summary of benchmark_model_performance_options, which has a line for each setting that it tried."""

import re
from collections.abc import Sequence
from dataclasses import replace

from opsweep.tflite.logs.timings import STATISTICS, statistics_of, with_statistics
from opsweep.tflite.profile import Profile

SUMMARY_MARK = "#summary"  # opens the `graph` of a run whose summary names no model

_TITLE = "Summary of All Runs w/ Different Performance Options"
_ROW = re.compile(
    r"(?:cpu w/ (?P<threads>-?\d{1,9}) threads(?: \((?P<xnnpack>xnnpack)-?(?P<kernels>[\w-]*)\))?"
    r"|(?P<delegate>gpu|nnapi|coreml|dsp w/ hexagon)(?:-default|-(?P<precision>\w+)|\((?P<accelerator>.*)\))?)"
    r": +(?P<result>count=.*|failed!)$"
)


def is_summary_row(line: str) -> bool:
    return bool(_ROW.match(line))


def summarised_runs(lines: Sequence[str], full_runs: Sequence[Profile]) -> list[Profile]:
    """The runs that a log shows in full, and then those that only its summaries have."""
    known = {(run.inferences, run.inference_time_us) for run in full_runs if not run.failure}
    graphs = {run.graph for run in full_runs} - {""}
    summaries = sum(_TITLE in line for line in lines)
    found, number = [], 0
    for line in lines:
        number += _TITLE in line
        if (row := _ROW.match(line)) and ((run := _run(row)).inferences, run.inference_time_us) not in known:
            unnamed = f"{SUMMARY_MARK} #{number}" if summaries > 1 else SUMMARY_MARK
            found.append(replace(run, graph=min(graphs) if len(graphs) == 1 and summaries <= 1 else unnamed))
    if known and any(run.failure for run in full_runs):
        found = [run for run in found if not run.failure]  # the full run has the cause
    return [*full_runs, *found]


def _run(row: re.Match[str]) -> Profile:
    variant = row["kernels"] or row["precision"] or row["accelerator"]
    threads = int(row["threads"] or 0)
    profile = Profile(
        delegate=(row["delegate"] or "").rpartition(" ")[2],
        num_threads=threads if threads > 0 else None,
        with_xnn=None if row["delegate"] else bool(row["xnnpack"]),
        options=(variant,) if variant and variant != "w/o accel name" else (),
        xnnpack_stated=True,
    )
    timed = statistics_of(row["result"]) if STATISTICS.search(row["result"]) else {}
    if not timed.get("avg"):
        return replace(profile, failure=f'the summary has no time for this setting: "{row[0][:100]}"')
    return with_statistics(profile, timed)
