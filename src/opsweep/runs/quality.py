"""Warnings, in plain words, on runs that are pooled but may not belong together."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd

from opsweep.problems import Problem, plural
from opsweep.runs.analysis import Analysis
from opsweep.runs.outcome import RunOutcome
from opsweep.stats import variance_quantile

UNLIKE_RATIO = 1.10
UNLIKE_SPREADS = 5
# A disturbance often lasts for only a part of a run, so this share of its items is enough.
UNLIKE_SHARE = 0.25
NOISY_SPREAD = 0.10
MAX_LISTED = 5
CLOCK = "clock"  # the entry of Origin.tools that holds the device's clock, such as "800 of 1,800 MHz"


def quality_warnings(samples: pd.DataFrame, outcomes: Sequence[RunOutcome]) -> list[Problem]:
    """`samples` has `item`, `run` and `time_us`. Only runs that measured the same item are held against each other."""
    timed = samples[samples["time_us"] > 0]
    logs = pd.DataFrame({"item": pd.factorize(timed["item"])[0], "run": timed["run"]})
    logs["log"] = np.log(timed["time_us"].astype(float))
    logs["runs"] = logs.groupby("item")["log"].transform("size")
    unlike = list(_unlike_runs(logs[logs["runs"] >= 3]))
    rest = logs[(logs["runs"] >= 2) & ~logs["run"].isin([problem.run for problem in unlike])]
    return [*unlike, *_noise(rest), *mixed_origins(outcomes)]


def odd_ones_out(analyses: Sequence[Analysis], devices_of: Callable[[Analysis], int]) -> list[Analysis]:
    """Exclude the runs with another number of devices than most have. A run for which `devices_of` gives 0 stays."""
    devices = [0 if analysis.outcome.excluded else devices_of(analysis) for analysis in analyses]
    counts = Counter(filter(None, devices))
    usual = max(counts, key=lambda number: (counts[number], number), default=0)  # a missing rank is the likelier slip
    return [
        analysis
        if own in (0, usual)
        else analysis.exclude(
            f"{plural(own, 'device')}, against {usual} in {plural(counts[usual], 'other run')} of the study. "
            "A rank's capture may be missing. If not, make this a study of its own."
        )
        for analysis, own in zip(analyses, devices, strict=True)
    ]


def mixed_origins(outcomes: Sequence[RunOutcome]) -> list[Problem]:
    origins = [outcome.origin for outcome in outcomes if not outcome.excluded]
    aspects = {"hosts": [origin.host for origin in origins]}
    for tool in sorted({tool for origin in origins for tool in origin.tools}):
        aspects["clocks" if tool == CLOCK else f"versions of {tool}"] = [
            origin.tools.get(tool, "") for origin in origins
        ]
    problems = []
    for aspect, values in aspects.items():
        counts = Counter(filter(None, values))
        if len(counts) > 1:
            listed = ", ".join(f"{value} ({plural(count, 'run')})" for value, count in counts.most_common(MAX_LISTED))
            listed += f" and {len(counts) - MAX_LISTED:,} more" if len(counts) > MAX_LISTED else ""
            advice = "If that was not meant, give each its own study."
            problems.append(Problem("warning", f"the pooled runs come from different {aspect}: {listed}. {advice}"))
    return problems


def _unlike_runs(logs: pd.DataFrame) -> Iterable[Problem]:
    """Runs with many times far from the others', both in per cent and against how much the runs differ."""
    gaps = logs["log"] - logs.groupby("item")["log"].transform("median")
    signed, absolute = (values.groupby(logs["run"], sort=False, observed=True) for values in (gaps, gaps.abs()))
    offsets, distances = signed.median(), absolute.quantile(1 - UNLIKE_SHARE)
    for run in distances.index[_stands_out(absolute.median()) | _stands_out(distances)]:
        if abs(offsets[run]) > np.log(UNLIKE_RATIO):
            change = np.expm1(offsets[run])
            how = f"its times are typically {abs(change):.0%} {'slower' if change > 0 else 'faster'} than theirs"
        else:
            how = f"{UNLIKE_SHARE:.0%} of its times are {np.expm1(distances[run]):.0%} or more off theirs"
        yield Problem(
            "warning",
            f"this run is unlike the others: {how}. Check what else ran on the machine, "
            "and remove the run if it was disturbed.",
            run=str(run),
        )


def _stands_out(distances: "pd.Series[float]") -> "pd.Series[bool]":
    return distances > max(np.log(UNLIKE_RATIO), UNLIKE_SPREADS * distances.median())


def _noise(logs: pd.DataFrame) -> Iterable[Problem]:
    items = logs.groupby("item")["log"].agg(["var", "size"])
    # Left as it is, the median variance of two runs is under half of the true one.
    spread = np.sqrt((items["var"] / variance_quantile(0.5, items["size"] - 1)).median())
    if spread > NOISY_SPREAD:
        yield Problem(
            "warning",
            f"timings are too noisy to rank closely: they typically vary by {spread:.0%} from run to run. "
            "Take more runs, on a quiet machine.",
        )
