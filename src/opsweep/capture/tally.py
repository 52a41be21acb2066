"""Read a run's captures one at a time, and keep of each device only what its tables need."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from opsweep.capture.device.clock import speeds
from opsweep.capture.device.idle import Gaps, Steps, find_gaps, idle_counts, largest_gaps
from opsweep.capture.device.split import split_time, step_times
from opsweep.capture.device.tasks import VARIANT, Tasks, choose_tasks, steps_of
from opsweep.capture.device.waiting import meetings
from opsweep.capture.host.calls import Host
from opsweep.capture.host.habits import find_habits
from opsweep.capture.host.tables import UNEXPLAINED, Traced
from opsweep.capture.ops.pipes import pipe_warnings
from opsweep.capture.ops.sums import sum_variants
from opsweep.capture.timeline import lanes, typical_step
from opsweep.msprof.context import read_hardware
from opsweep.msprof.find.names import ANALYSIS_DB, STEP_TRACE
from opsweep.msprof.find.timelines import Timeline, split_launches
from opsweep.msprof.host.read import read_host
from opsweep.msprof.locate import Capture
from opsweep.msprof.ops import CUT
from opsweep.msprof.tables.communication import read_collectives
from opsweep.msprof.tables.counters import read_cores, read_counted
from opsweep.msprof.tables.totals import ADVICE as DIFFERS
from opsweep.msprof.tables.totals import read_step_times
from opsweep.problems import InputError, Problem

TEXT = (*VARIANT, "step")
NUMERIC = ("blocks", "clock_mhz", "rated_mhz", "aic_cycles", "aiv_cycles")
LAG_NS = 10**10  # by which a device may still run what the host asked for
NO_KERNELS = "holds no kernel launches. Check that the program ran on the NPU while it was profiled."
NO_STEPS = 'has no step numbers, so "steps" leaves it out. torch_npu writes them if its profiler is given a schedule.'
OTHER_TIME = "is of another time than the op table, so what the host did was not read from it."
WITHHELD = "so compute, communication, overlap, idle and busy time are withheld. Op times stand."
CLOCK_WARNINGS = {
    "rounded": f"a spreadsheet has rounded the start times, {WITHHELD} Use the file as the profiler wrote it.",
    "unitless": f"the start times have no unit, {WITHHELD} Export the capture with a newer msprof.",
    "absent": f"the table has no start times, {WITHHELD}",
}
BLURRED = (
    "the start times have lost their nanoseconds, as when another program saves the file, so overlap and idle time "
    "may be off by up to a microsecond per launch. Op times stand."
)


@dataclass(frozen=True)
class Tally:
    """`counts` add up over captures of one device, and `speeds` don't. `tables` lack only the `device` column."""

    counts: dict[str, float]
    speeds: dict[str, float]
    tables: dict[str, pd.DataFrame]
    warnings: list[str]


@dataclass
class Tallies:
    """What a run's captures have given so far. With `times_only`, that is only what a comparison needs.

    `unchosen` says why each timeline without a chosen step has none. `shown_step` is the first device's choice for the
    timeline. `whole` is false once the run is known to lack launches.
    """

    step_ranges: Sequence[tuple[int, int]]
    times_only: bool
    problems: list[Problem]
    found: dict[Timeline, Tally] = field(default_factory=dict)
    unchosen: list[Problem] = field(default_factory=list)
    shown_step: float | None = None
    whole: bool = True

    def read(self, capture: Capture) -> None:
        launches, unreadable = read_counted(capture, TEXT, NUMERIC)
        timelines, left_out = split_launches(capture, launches)
        if not timelines:
            self.problems.append(Problem("warning", NO_KERNELS, capture.ops[0].files[0]))
            return
        reported, unsound = (pd.DataFrame(), []) if self.times_only else read_collectives(capture)
        self.problems += unreadable + left_out + unsound
        self.whole &= not left_out and not any(p.message == CUT or p.message.endswith(DIFFERS) for p in unreadable)
        host = self._host(capture, timelines) if launches.clock == "exact" else None
        hardware, cores = read_hardware(capture), read_cores(capture)
        for timeline in timelines:
            if not (tasks := choose_tasks(timeline, self.step_ranges)):
                self.unchosen.append(Problem("warning", _no_such_steps(timeline), timeline.file))
                continue
            clocks = speeds(tasks, hardware)  # before the gaps take up memory
            steps = host.steps if host and host.steps else _stated_steps(timeline)
            gaps = find_gaps(tasks, steps)
            traced = Traced(host, tasks, gaps, bool(self.step_ranges), len(timelines) == 1) if host else None
            counts = split_time(tasks, gaps) | idle_counts(gaps)
            counts |= {"launches": len(tasks.rows), "collectives": tasks.meets.sum(), "repeated_rows": tasks.repeats}
            tables = _time_tables(tasks, gaps, steps, traced)
            warnings: list[str] = []
            if not self.times_only:
                tables |= self._details(tasks, gaps, traced, reported, tables["step_times"])
                tables["cores"] = cores[cores["device"] == timeline.seen.device]
                warnings += pipe_warnings(tables["sums"])
            if np.isnan(counts["busy_us"]):
                warnings.append(CLOCK_WARNINGS[timeline.clock])
            elif launches.blurred and len(tasks.rows) > 1:
                warnings.append(BLURRED)
            self.found[timeline.bare()] = Tally(counts, clocks, tables, warnings)

    def _host(self, capture: Capture, timelines: Sequence[Timeline]) -> Host | None:
        events, file, failures = read_host(capture)
        self.problems += failures
        if events is None or not len(events.spans.kind):
            return None
        begin, end = events.spans.start.min(), events.spans.end.max() + LAG_NS
        if not any(begin <= last and first <= end for first, last in (t.seen.span_ns or (0, 0) for t in timelines)):
            self.problems.append(Problem("warning", OTHER_TIME, file))
            return None
        return Host(events)

    def _details(
        self, tasks: Tasks, gaps: Gaps, traced: Traced | None, reported: pd.DataFrame, steps: pd.DataFrame
    ) -> dict[str, pd.DataFrame]:
        longest = largest_gaps(tasks, gaps)
        tables = {"sums": sum_variants(tasks)}
        if traced:
            tables["gaps"] = longest.join(traced.gap_causes(longest.index.to_numpy()))
            tables["framework_ops"] = traced.framework_ops()
            tables["kernel_lines"] = traced.kernel_lines()
            tables["habits"] = find_habits(traced)
        else:
            tables["gaps"] = longest.assign(**UNEXPLAINED)
        if tasks.meets.any():
            tables["communication"] = meetings(tasks, reported)
        if tasks.placed:
            if self.shown_step is None:
                self.shown_step = typical_step(steps)
            tables["timeline"] = lanes(tasks, self.shown_step, gaps, traced)
        return tables


def _time_tables(tasks: Tasks, gaps: Gaps, steps: Steps, traced: Traced | None) -> dict[str, pd.DataFrame]:
    stepped = tasks.placed and not np.isnan(tasks.step).all()
    tables = {
        "sums": tasks.variants.assign(total_ns=np.bincount(tasks.variant, tasks.duration)),
        "step_times": step_times(tasks, gaps, steps) if stepped else pd.DataFrame(),
    }
    if traced:
        tables |= {"idle_lines": traced.idle_lines(), "modules": traced.modules()}
    elif idle_ns := gaps.length.sum():
        tables["idle_lines"] = pd.DataFrame([UNEXPLAINED | {"idle_us": idle_ns / 1000}])
    return tables


def _stated_steps(timeline: Timeline) -> Steps:
    """Without the host's events, torch_npu's totals still say how long before its first task each step began."""
    capture = timeline.seen.capture
    if capture.companions_of(STEP_TRACE) or capture.companions_of(ANALYSIS_DB):
        with suppress(InputError):  # checking the totals reports it
            stated = read_step_times(capture)
            if stated["device"].nunique() > 1:
                stated = stated[stated["device"] == timeline.seen.device]
            stated = stated[stated["preparing_us"].between(0, 1e12, "neither")]
            firsts = timeline.frame["start_ns"].groupby(steps_of(timeline)).min().to_dict()
            pairs = zip(pd.to_numeric(stated["step"], errors="coerce"), stated["preparing_us"], strict=True)
            return {step: (firsts[step] - round(us * 1000), 0) for step, us in pairs if step in firsts}
    return {}


def _no_such_steps(timeline: Timeline) -> str:
    steps = steps_of(timeline)
    if np.isnan(steps).all():
        return NO_STEPS
    first, last = int(np.nanmin(steps)), int(np.nanmax(steps))
    held = f"steps {first} to {last}" if last > first else f"step {last}"
    return f'has none of the "steps", so it is left out: it holds {held}.'
