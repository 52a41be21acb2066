"""Reads what benchmark_model and litert-benchmark write, to the console or to a CSV file, as one profile per run."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from opsweep.problems import InputError
from opsweep.tflite.logs import messages
from opsweep.tflite.logs.console import clean_lines
from opsweep.tflite.logs.messages import FAILED, GRAPH, START, THREADS
from opsweep.tflite.logs.op_table import read_table
from opsweep.tflite.logs.options_summary import is_summary_row, summarised_runs
from opsweep.tflite.logs.timings import RESULTS, STATISTICS, SUMMARY, stated_mean, with_timings
from opsweep.tflite.logs.titles import HEADING, INIT_SECTION, REGULAR_SECTION, RUN_ORDER, with_titles
from opsweep.tflite.model.opcodes import CALLERS
from opsweep.tflite.profile import Profile, Table

LEAST_COVERED = 0.8  # of a profiled latency, by an op table that has every operator

_SETTING_UP = re.compile(
    r"Loading model from: |Replacing \d+ .*node\(s\)|Created TensorFlow Lite|input model file size"
)
# What the runtime itself writes, to stderr. The tool's own lines go to stdout, which a pipe holds back.
_OF_THE_RUNTIME = re.compile(
    r"Created TensorFlow Lite|Replacing \d+ .*node\(s\)|Dropping ProfileBuffer|failed to get XNNPACK profile"
)
_DELEGATE_ROWS = {
    "gpu": r"Gpu|LITERT_CL|^[a-z][a-z_\d]+ \d+",
    "nnapi": "Nnapi",
    "hexagon": "Hexagon",
    "npu": "Dispatch",
    "external": "^(?!TfLite).",
}


@dataclass
class _Run:
    """The lines of one run: its messages, and the block of each subgraph in the regular section."""

    messages: list[str] = field(default_factory=list)
    blocks: dict[int, list[str]] = field(default_factory=dict)
    started: bool = False
    summary: str = ""
    section: str = ""

    def is_ended_by(self, line: str) -> bool:
        """Not every tool prints STARTING!, so anything that cannot come again within a run begins the next."""
        if START.search(line):
            return True
        if SUMMARY.search(line):
            return bool(SUMMARY.search(self.summary)) and not self._repeats(line)
        if RESULTS.search(line):
            return bool(RESULTS.search(self.summary))
        if INIT_SECTION in line:
            return bool(self.section or self.blocks)
        if REGULAR_SECTION in line:
            return self.section == REGULAR_SECTION
        if self.summary and not self.started and STATISTICS.search(line):
            return True
        if RESULTS.search(self.summary) and not self.started and _SETTING_UP.search(line):
            return True
        return bool((self.summary or self.blocks) and (GRAPH.search(line) or THREADS.search(line)))

    def _repeats(self, summary: str) -> bool:
        """Some ports print the summary again, before or after the tables, and not always in the same form."""
        return math.isclose(stated_mean(summary) or 0, stated_mean(self.summary) or -1, rel_tol=1e-5)

    @property
    def is_run(self) -> bool:
        signs = self.started or self.summary or self.section or self.blocks
        return bool(signs or messages.last(GRAPH, self.messages) or messages.last(FAILED, self.messages))


def read_profiles(text: str, *, tables_apart: bool = False) -> list[Profile]:
    """Every run in a log or a profile CSV. A run that failed or is cut off is returned with its `failure`.

    `tables_apart` says that the log came with a CSV, so it need not hold the op tables itself.
    """
    lines = clean_lines(text)
    runs = _split(with_titles(_with_runtime_lines_in_place([line for line in lines if not is_summary_row(line)])))
    profiles = summarised_runs(lines, [_profile(run, tables_apart) for run in runs if run.is_run])
    if not profiles:
        raise InputError(
            'this is not benchmark_model output: it has no "Inference timings" line, "BENCHMARK RESULTS" block '
            'or "Run Order" table'
        )
    return profiles


def with_tables(profile: Profile, tables: Sequence[Table]) -> Profile:
    """Add op tables to a run. Their rows show what really ran, whatever was asked for."""
    ops = [op for table in tables for op in table.ops]
    if not ops:
        return profile
    if any(op.node_type in CALLERS and not op.name for op in ops):
        why = "LiteRT's table mixes the operators inside loops and branches with those around them"
        return replace(profile, profiled=True, missing_ops=why)
    foreign = [op.node_type for op in ops if op.delegated and not op.on_xnnpack and "Flex" not in op.node_type]
    seen = (name for name, rows in _DELEGATE_ROWS.items() if any(re.search(rows, found) for found in foreign))
    with_xnn = any(op.on_xnnpack for op in ops)
    falls_short = max(table.total_us for table in tables) < LEAST_COVERED * (profile.inference_time_us or 0)
    lacks_rows = profile.missing_ops or (falls_short and profile.profiled and not foreign)
    if profile.with_xnn and not with_xnn and lacks_rows:
        with_xnn = True
        profile = replace(profile, missing_ops=profile.missing_ops or "XNNPACK was on, but the table has no row of it")
    # The table settles whether the delegates ran that the messages leave in doubt, unless it lacks rows.
    if (doubted := profile.unconfirmed_delegates) and not (foreign or falls_short):
        profile = replace(
            profile,
            delegate="+".join(name for name in profile.delegate.split("+") if name not in doubted),
            why_idle=profile.why_idle or f"the {doubted[0]} delegate has no row in the op table",
        )
    return replace(
        profile,
        tables=tuple(table for table in tables if table.ops),
        with_xnn=with_xnn,
        delegate=profile.delegate or next(seen, ""),
        unconfirmed_delegates=doubted if falls_short and not foreign else (),
        profiled=True,
    )


def _with_runtime_lines_in_place(lines: Sequence[str]) -> list[str]:
    """Move what the runtime said before a run's STARTING! behind it. No run sets up after its own timings."""
    placed: list[str] = []
    early: list[str] = []
    is_between = True
    for line in lines:
        (early if is_between and _OF_THE_RUNTIME.search(line) else placed).append(line)
        if START.search(line):
            placed, early, is_between = placed + early, [], False
        elif SUMMARY.search(line) or RESULTS.search(line) or FAILED.search(line):
            if early:
                return list(lines)  # this tool prints no STARTING!
            is_between = True
    # Lines that are left at the end show that each run's stderr was saved behind its stdout.
    return list(lines) if early else placed


def _split(lines: Sequence[str]) -> Iterator[_Run]:
    run, subgraph, internal = _Run(), 0, False
    block: list[str] = []
    for line in lines:
        opens_table = RUN_ORDER in line and run.section != INIT_SECTION and not internal
        if opens_table and subgraph in run.blocks:
            subgraph = 0  # a table without a heading of its own is the primary graph's
        if run.is_ended_by(line) or (opens_table and subgraph in run.blocks):
            yield run
            run, subgraph, internal, block = _Run(), 0, False, []
        if section := next((title for title in (INIT_SECTION, REGULAR_SECTION) if title in line), None):
            run.section, subgraph, internal, block = section, 0, False, []
        elif heading := HEADING.search(line):
            # A delegate's internal block breaks down a row that is already counted.
            subgraph, internal, block = int(heading[1] or 0), bool(heading[2]), []
        elif opens_table:
            block = run.blocks[subgraph] = []
        else:
            block.append(line)
            run.messages.append(line)
            run.started |= bool(START.search(line))
            run.summary = run.summary or (line if SUMMARY.search(line) or RESULTS.search(line) else "")
    yield run


def _profile(run: _Run, tables_apart: bool) -> Profile:
    profile = messages.read_setting(run.messages)
    try:
        _check_finished(run)
        timed = with_timings(profile, run.messages) if run.summary else profile
        read = [read_table(lines, subgraph) for subgraph, lines in run.blocks.items()]
        warnings = [*timed.warnings, *(warning for _, complaints in read for warning in complaints)]
        if not any(table.ops for table, _ in read):
            to_file = tables_apart or messages.profile_went_to_file(run.messages)
            if run.blocks and not run.summary:
                raise InputError("the op tables are empty, so no inference was profiled")
            if run.blocks:
                warnings.append("the op tables are empty, so this run gives only a latency")
            elif run.section or not run.summary or (profile.profiled and not to_file):
                raise InputError("the output is cut off before its op table; save all of it, stderr included")
    except InputError as error:
        return replace(profile, failure=str(error))
    return with_tables(replace(timed, warnings=tuple(warnings)), [table for table, _ in read])


def _check_finished(run: _Run) -> None:
    """A CSV, or another program's output, has tables and no summary."""
    failed = messages.last(FAILED, run.messages)
    if failed or (not run.summary and (run.started or not (run.blocks or run.section))):
        if cause := messages.causes(run.messages) or failed:
            raise InputError(f"benchmark_model failed: {cause}")
        raise InputError(f'the log is cut off before its timings, after "{run.messages[-1][:100]}"')
