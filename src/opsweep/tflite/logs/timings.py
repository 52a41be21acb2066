"""Reads a run's latency from the lines that sum it up, in TFLite's form or in LiteRT's."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from opsweep.problems import InputError
from opsweep.tflite.logs.op_table import NUMBER, to_float
from opsweep.tflite.profile import Profile

SUMMARY = re.compile(r"nference timings in us:")
RESULTS = re.compile(r"^(=+ )?BENCHMARK RESULTS( =+)?$|=== BENCHMARK RESULTS ===")
STATISTICS = re.compile(rf"(?:^|[^)]: )count=\d{{1,9}} (?:curr={NUMBER}|.* avg={NUMBER} std=)")
COARSE_US = 100  # LiteRT's results have steps of 10 us

_CELL = re.compile(rf"(\w+)=({NUMBER})")
_MEAN = re.compile(rf"(?:Inference \(avg\)|Inference|no stats): ?({NUMBER})")
_INIT = re.compile(rf"\bInit: ?({NUMBER}),")
_FIRST = re.compile(rf"First inference: ?({NUMBER}),")
_SESSION = re.compile(rf"Initialized session in ({NUMBER}) ?ms")
_RESULT = re.compile(
    rf"(Model initialization|Warmup \(first\)|Inference \(\w+\)): +({NUMBER}) ms(?: \((\d{{1,9}}) runs\))?"
)
_RESULT_FIELDS = {
    "Model initialization": "init_us",
    "Warmup (first)": "first_us",
    "Inference (avg)": "inference_time_us",
    "Inference (median)": "median_us",
    "Inference (p95)": "p95_us",
}


def stated_mean(summary: str) -> float | None:
    found = _MEAN.search(summary)
    return to_float(found[1]) if found else None


def statistics_of(line: str) -> dict[str, float]:
    """A line such as `count=50 first=9 ... avg=8 std=1`. With one sample it has only `curr`, which stands for all."""
    cells = {name: to_float(value) for name, value in _CELL.findall(line)}
    return cells if "avg" in cells else dict.fromkeys(("first", "avg", "median", "p95"), cells["curr"]) | cells


def with_statistics(profile: Profile, timed: dict[str, float]) -> Profile:
    return replace(
        profile,
        inferences=int(timed["count"]),
        inference_time_us=timed["avg"],
        median_us=timed.get("median"),
        p95_us=timed.get("p95"),
    )


def with_timings(profile: Profile, messages: Sequence[str]) -> Profile:
    """Add the times of a run whose messages hold a summary line or a block of results."""
    at = next(index for index, line in enumerate(messages) if SUMMARY.search(line) or RESULTS.search(line))
    phases = [statistics_of(line) for line in messages[:at] if STATISTICS.search(line)]
    warmup, timed = phases[-2:] if len(phases) > 1 else ({}, {})
    if len(phases) == 1 and math.isclose(phases[0]["avg"], stated_mean(messages[at]) or -1, rel_tol=1e-5):
        timed = phases[0]  # people often keep only a log's last lines
    if session := next(filter(None, map(_SESSION.search, messages)), None):
        profile = replace(profile, init_us=_microseconds(session[1]))
    if SUMMARY.search(messages[at]):
        profile = _from_summary(profile, messages[at], timed, is_last=at == len(messages) - 1)
    else:
        profile = _from_results(profile, messages[at:], timed)
    return replace(profile, first_us=warmup.get("first", profile.first_us))


def checked_for_rounding(profile: Profile) -> Profile:
    """For a latency that is known only in hundredths of a millisecond."""
    if not profile.inference_time_us:
        raise InputError("the results give 0.00 ms: no inference ran, or it is too short for their two decimals")
    if profile.inference_time_us >= COARSE_US:
        return profile
    note = f"the latency is given only to 0.01 ms, so it may be {5 / profile.inference_time_us:.0%} off"
    return replace(profile, warnings=(*profile.warnings, note))


def _from_summary(profile: Profile, line: str, timed: dict[str, float], is_last: bool) -> Profile:
    mean_us = stated_mean(line)
    if timed:
        profile = with_statistics(profile, timed)
        if mean_us is None or not math.isclose(mean_us, timed["avg"], rel_tol=1e-4):
            if is_last:
                raise InputError('the log is cut off within its "Inference timings" line')
            mean_us = timed["avg"]  # the summary is the longer line, so it is the one that a console wraps
    if not mean_us:
        raise InputError('the "Inference timings" line gives no time: no inference ran, or the line is cut off')
    init_us, first_us = (to_float(found[1]) if found else None for found in (_INIT.search(line), _FIRST.search(line)))
    return replace(profile, inference_time_us=mean_us, init_us=init_us or profile.init_us, first_us=first_us)


def _from_results(profile: Profile, lines: Sequence[str], timed: dict[str, float]) -> Profile:
    results = {found[1]: found for found in map(_RESULT.search, reversed(lines)) if found}
    if not (mean := results.get("Inference (avg)")):
        raise InputError('the results lack their "Inference (avg)" time: no inference ran, or the log is cut off')
    times = {name: _microseconds(results[label][2]) for label, name in _RESULT_FIELDS.items() if label in results}
    if profile.init_us:
        times["init_us"] = profile.init_us  # an earlier line had more digits
    profile = replace(profile, inferences=int(mean[3]) if mean[3] else None, **times)  # type: ignore[arg-type]
    if timed.get("avg") and math.isclose(timed["avg"], times["inference_time_us"], rel_tol=1e-5, abs_tol=5.1):
        return with_statistics(profile, timed)  # the same time, with more digits
    return checked_for_rounding(profile)


def _microseconds(milliseconds: str) -> float:
    return round(to_float(milliseconds) * 1000, 3)
