"""Hold a capture's launches against the totals that the profiler wrote beside them."""

import os
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from opsweep.msprof.database.connect import opened
from opsweep.msprof.find.names import ANALYSIS_DB, STATISTIC, STEP_TRACE
from opsweep.msprof.intervals import covered_ns
from opsweep.msprof.locate import Capture
from opsweep.msprof.ops import Launches, implied_device, read_launches
from opsweep.msprof.tables.columns import COMMUNICATION_ENGINES, NOT_STATED, PLACEHOLDER
from opsweep.msprof.tables.cut import open_end
from opsweep.problems import InputError, Problem, plural
from opsweep.section import duration, shorten
from opsweep.tables.cells import numbers
from opsweep.tables.read import read_columns, read_header, without_total

STATISTIC_COLUMNS = ("OP Type", "Core Type", "Count", "Total Time(us)")
UNLISTED, UNTYPED = (*COMMUNICATION_ENGINES, PLACEHOLDER), re.compile(f"|{NOT_STATED}|hcom_.*|.*AicpuKernel")
# Our name, and that in step_trace_time.csv and analysis.db. The times are in microseconds.
STEP_TIMES = {
    "compute_us": "Computing",
    "communication_us": "Communication",
    "overlap_us": "Overlapped",
    "preparing_us": "Preparing",
}
STEP_COLUMNS = {"device": "Device_id", "step": "Step", **STEP_TIMES}
WHOLE_END = re.compile(r"\.(?:0|5|\d\d+)$")  # its last column is a float, in quarters or thousandths
STEP_TABLE = "StepTraceTime"
# A saved table may have only two decimals. Step totals pass through floats, which hold a stamp to 0.25 microseconds.
ROUNDING_US, TOTAL_SLACK = 0.005, 1e-4
STAMP_US, STEP_SLACK = 0.25, 0.005
ADVICE = "One of the two is cut short, edited or of another capture. Copy or export them again."

Tally = np.ndarray
"""A count of launches, and their microseconds."""


def check_totals(capture: Capture, launches: Launches) -> list[Problem]:
    """The launches' own problems, and a warning if they miss a total. They must be the whole table's."""
    problems = list(launches.problems)
    for files, check in (
        (capture.companions_of(STATISTIC), _against_statistic),
        (capture.companions_of(STEP_TRACE) or capture.companions_of(ANALYSIS_DB), _against_steps),
    ):
        try:
            difference = check(capture, launches, files) if files else ""
            if difference and not any(problem.message.endswith(ADVICE) for problem in problems):  # once is enough
                problems.append(Problem("warning", f"{difference} {ADVICE}", capture.ops[0].files[0]))
        except InputError as error:
            message = f"the launches were not checked against it: {error.message}"
            problems.append(Problem("warning", message, error.file))
    return problems


def read_step_times(capture: Capture) -> pd.DataFrame:
    """torch_npu's own figures, with STEP_COLUMNS: a row for each device and step, and none without its files."""
    tables = capture.companions_of(STEP_TRACE)
    frame = _written_steps(tables[0]) if tables else _stored_steps(capture.companions_of(ANALYSIS_DB))
    implied = implied_device(capture, capture.ops[0]) if capture.ops else capture.rank
    return frame.assign(
        device=pd.Series([implied if pd.isna(device) else int(device) for device in frame["device"]]),
        step=[str(step or NOT_STATED).removesuffix(".0") for step in frame["step"].fillna("")],
    )


def _written_steps(path: str) -> pd.DataFrame:
    header = read_header(path, STEP_TIMES.values())
    header.require(STEP_TIMES["compute_us"])
    own = {name: found for name, spelling in STEP_COLUMNS.items() if (found := header.find(spelling))}
    read = read_columns(header, own.values())
    columns = {name: read[own[name]].cells.to_pylist() if name == "step" else numbers(read[own[name]]) for name in own}
    frame = pd.DataFrame(dict.fromkeys(STEP_COLUMNS, np.nan) | columns)
    if frame.empty or not all(map(WHOLE_END.search, open_end(header)[-1:])):
        how = "has no row" if frame.empty else "ends inside its last cell"
        raise InputError(f"it {how}. It was cut off or is still being copied.", path)
    return frame


def _stored_steps(files: Sequence[str]) -> pd.DataFrame:
    rows = []
    if files:
        with opened(files[0]) as database:
            columns = database.spelt(STEP_TABLE, {name: (own,) for name, own in STEP_COLUMNS.items()}).values()
            rows = database.rows(f"SELECT {', '.join(columns)} FROM {STEP_TABLE}") if database.has(STEP_TABLE) else []
    frame = pd.DataFrame(rows, columns=list(STEP_COLUMNS))
    return frame.assign(**{name: pd.to_numeric(frame[name], errors="coerce").astype(float) for name in STEP_TIMES})


def _against_statistic(capture: Capture, launches: Launches, files: Sequence[str]) -> str:
    """op_statistic counts and times each op type. It leaves out collectives, and ops that have no type."""
    stated, nothing = _read_statistic(files), np.zeros(2)
    if _agree(np.array([len(launches.frame), launches.frame["duration_us"].sum()]), sum(stated.values(), nothing)):
        return ""
    frame = _with(capture, launches, "op_type", "engine")
    kinds, listed = frame["op_type"].cat, ~frame["engine"].isin(UNLISTED).to_numpy()
    weights = (listed, np.nan_to_num(frame["duration_us"].to_numpy()) * listed)
    tallies = np.transpose([np.bincount(kinds.codes, weight, len(kinds.categories)) for weight in weights])
    found = {
        kind: tally
        for kind, tally in zip(kinds.categories, tallies, strict=True)
        if kind in stated or not UNTYPED.fullmatch(kind)
    }
    pairs = {kind: (found.get(kind, nothing), stated.get(kind, nothing)) for kind in (*stated, *found)}
    if not (unlike := {kind: abs(own - theirs)[1] for kind, (own, theirs) in pairs.items() if not _agree(own, theirs)}):
        return ""
    worst = max(unlike, key=unlike.__getitem__)
    own, theirs = (_in_words(sum(by_type.values(), nothing)) for by_type in (found, stated))
    return (
        f"has {own}, but {os.path.basename(files[0])} counts {theirs}. "
        f"{shorten(worst, 60)} differs most: {' against '.join(map(_in_words, pairs[worst]))}."
    )


def _read_statistic(files: Sequence[str]) -> dict[str, Tally]:
    """By op type, over all devices, models and engines."""
    stated: dict[str, Tally] = {}
    for path in files:
        header = read_header(path, STATISTIC_COLUMNS)
        read = without_total(read_columns(header, map(header.require, STATISTIC_COLUMNS)))
        kinds, engines, counts, totals = read.values()
        tallies = np.nan_to_num([numbers(counts), numbers(totals)]).T
        for kind, engine, tally in zip(kinds.cells.to_pylist(), engines.cells.to_pylist(), tallies, strict=True):
            if engine not in UNLISTED and kind != NOT_STATED:
                stated[kind] = stated.get(kind, 0) + tally
    return stated


def _agree(found: Tally, stated: Tally) -> bool:
    slack_us = ROUNDING_US * (stated[0] + 1) + TOTAL_SLACK * stated[1]
    return bool(found[0] == stated[0] and abs(found[1] - stated[1]) <= slack_us)


def _in_words(tally: Tally) -> str:
    return f"{plural(int(tally[0]), 'launch')} in {tally[1]:,.3f} µs"


def _against_steps(capture: Capture, launches: Launches, files: Sequence[str]) -> str:
    """The time in which the device computed or communicated, which does not hang on telling the two apart.

    msprof counts some tasks on the AI CPU as neither, so its figure lies between ours with and without those.
    """
    steps = read_step_times(capture)
    if steps.empty or launches.clock != "exact":
        return ""
    stated_us = float(steps["compute_us"].sum() + steps["communication_us"].sum() - steps["overlap_us"].sum())
    frame = _with(capture, launches, "engine", "step")
    most = (frame["engine"] != PLACEHOLDER).to_numpy()
    least = most & (frame["engine"] != "AI_CPU").to_numpy()
    if (frame["step"] != NOT_STATED).any():
        least &= frame["step"].isin(steps["step"]).to_numpy() | (steps["step"] == NOT_STATED).all()
    slack_us = STEP_SLACK * stated_us + STAMP_US * np.sqrt(len(frame)) + 1
    busy_us = _busy_us(frame, most)
    if busy_us >= stated_us - slack_us and (
        busy_us <= stated_us + slack_us or _busy_us(frame, least) <= stated_us + slack_us
    ):
        return ""
    return (
        f"keeps the device busy for {duration(busy_us)}, but {os.path.basename(files[0])} says {duration(stated_us)}."
    )


def _busy_us(frame: pd.DataFrame, chosen: np.ndarray) -> float:
    device, start = frame["device"].to_numpy()[chosen], frame["start_ns"].to_numpy()[chosen]
    length = (np.nan_to_num(frame["duration_us"].to_numpy()[chosen], posinf=0).clip(0, 1e12) * 1000).astype(np.int64)
    return sum(covered_ns(start[device == own], length[device == own]) for own in np.unique(device)) / 1000


def _with(capture: Capture, launches: Launches, *text: str) -> pd.DataFrame:
    """The launches with these columns, read again only if they lack one."""
    return launches.frame if set(text) <= set(launches.frame) else read_launches(capture, text).frame
