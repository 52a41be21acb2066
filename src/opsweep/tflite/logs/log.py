"""Reads what benchmark_model writes, to the console or to a CSV file, as one profile per run."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from opsweep.problems import InputError
from opsweep.tflite.logs.console import clean_lines
from opsweep.tflite.logs.op_table import NUMBER, read_table, to_float
from opsweep.tflite.profile import Profile, Table

_START = re.compile(r"STARTING!\W*$")
_INIT_SECTION = re.compile(r"Profiling Info for Benchmark Initialization")
_REGULAR_SECTION = re.compile(r"Profiling Info for Regular Benchmark Runs")
_RUN_ORDER = re.compile(r"= Run Order =")
_BLOCK = re.compile(r"Primary graph\b.*profile:|Subgraph \(index: (\d{1,9})\b.*profile:|(Delegate internal):")

_PARAMETER = re.compile(r"([A-Za-z#][^:\[\]]{0,120}?) ?: \[(.*)\]$")
_GRAPH = re.compile(r"\bGraph ?: \[(.+)\]|\bModel path: (.+)")
_LOADED = re.compile(r"\bLoaded model (.+)")
_THREADS = re.compile(r"(?:\bNum threads|\bNumber of threads|#threads used for CPU inference) ?: \[?(-?\d{1,9})")
_SIZE = re.compile(rf"model file size \(MB\): ({NUMBER})")
_MEMORY = re.compile(rf"emory footprint.{{0,40}}\(MB\): init=\S+ overall=({NUMBER})")
_STATISTICS = re.compile(rf"(?:^|[^)]: )count=(\d{{1,9}}) (?:curr=({NUMBER})|.* avg=({NUMBER}) std=)")
_SUMMARY = re.compile(r"nference timings in us:")
_MEAN = re.compile(rf"(?:Inference \(avg\)|Inference|no stats): ?({NUMBER})")
_FAILED = re.compile(r"Benchmarking failed")
_ERROR = re.compile(r"ERROR|[Ff]ailed|Could not|not found|Segmentation fault|Aborted|Killed|Illegal instruction")

_APPLIED = re.compile(r"(?:[Aa]pplied|Though) (\w+) delegate(.*)")
_XNNPACK_CREATED = re.compile(r"XNNPACK delegate (for CPU|created|applied)")
_REQUESTS = {"use gpu": "gpu", "use nnapi": "nnapi", "use hexagon": "hexagon", "external delegate path": "external"}
_DELEGATE_ROWS = {"gpu": r"Gpu|^[a-z][a-z_\d]+ \d+", "nnapi": "Nnapi", "hexagon": "Hexagon", "external": "^(?!TfLite)."}
_PROFILE_FILE = re.compile(r"profiling.*(file|data)")
# Parameters that have a field of their own, or that say how to measure and report rather than what to run.
_NOT_OPTIONS = re.compile(
    r"^graph$|threads|^use (xnnpack|gpu|nnapi|hexagon)$|runs|warmup|profil|output|verbos|memory footprint"
    r"|benchmark name|print|report|available"
)


@dataclass
class _Run:
    """The lines of one run: its messages, and the block of each subgraph in the regular section."""

    messages: list[str] = field(default_factory=list)
    blocks: dict[int, list[str]] = field(default_factory=dict)
    started: bool = False
    summarised: bool = False
    section: re.Pattern[str] | None = None

    def last(self, pattern: re.Pattern[str]) -> str:
        """What the pattern captures in the last message that it matches."""
        found = next(filter(None, map(pattern.search, reversed(self.messages))), None)
        return found[found.lastindex or 0] if found else ""

    def is_ended_by(self, line: str) -> bool:
        """Not every tool prints STARTING!, so anything that cannot come again within a run begins the next."""
        if _START.search(line):
            return True
        if _SUMMARY.search(line):
            return self.summarised
        if _INIT_SECTION.search(line):
            return self.section is not None or bool(self.blocks)
        if _REGULAR_SECTION.search(line):
            return self.section is _REGULAR_SECTION
        return (self.summarised or bool(self.blocks)) and bool(_GRAPH.search(line) or _THREADS.search(line))


def read_profiles(text: str, *, tables_apart: bool = False) -> list[Profile]:
    """Every run in a log or a profile CSV. A run that failed or is cut off is returned with its `failure`.

    `tables_apart` says that the log came with a CSV, so it need not hold the op tables itself.
    """
    runs = [
        run
        for run in _split(clean_lines(text))
        if run.started or run.summarised or run.section or run.blocks or run.last(_GRAPH) or run.last(_FAILED)
    ]
    if not runs:
        raise InputError('this is not benchmark_model output: it has no "Inference timings" line or "Run Order" table')
    return [_profile(run, tables_apart) for run in runs]


def with_tables(profile: Profile, tables: Sequence[Table]) -> Profile:
    """Add op tables to a run. Their rows show what really ran, whatever was asked for."""
    ops = [op for table in tables for op in table.ops]
    if not ops:
        return profile
    foreign = [
        op.node_type
        for op in ops
        if (op.lumped or op.kernel is not None) and not op.on_xnnpack and "Flex" not in op.node_type
    ]
    seen = (name for name, rows in _DELEGATE_ROWS.items() if any(re.search(rows, found) for found in foreign))
    return replace(
        profile,
        tables=tuple(table for table in tables if table.ops),
        with_xnn=any(op.on_xnnpack for op in ops),
        delegate=profile.delegate or next(seen, ""),
        profiled=True,
    )


def _split(lines: Sequence[str]) -> Iterator[_Run]:
    run, subgraph, internal = _Run(), 0, False
    block: list[str] = []
    for line in lines:
        opens_table = bool(_RUN_ORDER.search(line)) and run.section is not _INIT_SECTION and not internal
        if opens_table and subgraph in run.blocks:
            subgraph = 0  # a table without a heading of its own is the primary graph's
        if run.is_ended_by(line) or (opens_table and subgraph in run.blocks):
            yield run
            run, subgraph, internal, block = _Run(), 0, False, []
        if section := next((title for title in (_INIT_SECTION, _REGULAR_SECTION) if title.search(line)), None):
            run.section, subgraph, internal, block = section, 0, False, []
        elif heading := _BLOCK.search(line):
            # A delegate's internal block breaks down a row that is already counted.
            subgraph, internal, block = int(heading[1] or 0), bool(heading[2]), []
        elif opens_table:
            block = run.blocks[subgraph] = []
        else:
            block.append(line)
            run.messages.append(line)
            run.started |= bool(_START.search(line))
            run.summarised |= bool(_SUMMARY.search(line))
    yield run


def _profile(run: _Run, tables_apart: bool) -> Profile:
    parameters = {found[1].lower(): found[2] for found in map(_PARAMETER.match, run.messages) if found}
    profile = _settings(run, parameters)
    tables, warnings = [], list(profile.warnings)
    try:
        inferences, mean_us = _latency(run)
        for subgraph, lines in run.blocks.items():
            table, complaints = read_table(lines, subgraph)
            tables.append(table)
            warnings += complaints
        if not any(table.ops for table in tables):
            to_file = tables_apart or any(value for name, value in parameters.items() if _PROFILE_FILE.search(name))
            if run.blocks and mean_us is None:
                raise InputError("the op tables are empty, so no inference was profiled")
            if run.blocks:
                warnings.append("the op tables are empty, so this run gives only a latency")
            elif run.section or mean_us is None or (profile.profiled and not to_file):
                raise InputError("the output is cut off before its op table; save all of it, stderr included")
    except InputError as error:
        return replace(profile, failure=str(error))
    profile = replace(profile, inference_time_us=mean_us, inferences=inferences, warnings=tuple(warnings))
    return with_tables(profile, tables)


def _latency(run: _Run) -> tuple[int | None, float | None]:
    """The number of timed inferences and their mean. A CSV, or another program's output, has neither."""
    if run.last(_FAILED) or (not run.summarised and (run.started or not (run.blocks or run.section))):
        errors = [line for line in run.messages if _ERROR.search(line)]
        if errors:
            raise InputError("benchmark_model failed: " + " / ".join(line[:200] for line in errors[:3]))
        raise InputError(f'the log is cut off before its "Inference timings" line, after "{run.messages[-1][:100]}"')
    if not run.summarised:
        return None, None
    at = next(index for index, line in enumerate(run.messages) if _SUMMARY.search(line))
    stated = _MEAN.search(run.messages[at])
    mean_us = to_float(stated[1]) if stated else None
    statistics = [found for found in map(_STATISTICS.search, run.messages[:at]) if found]
    inferences = None
    if len(statistics) > 1:  # the first is the warm-up's
        inferences, timed_us = int(statistics[-1][1]), to_float(statistics[-1][2] or statistics[-1][3])
        if mean_us is None or not math.isclose(mean_us, timed_us, rel_tol=1e-4):
            if at == len(run.messages) - 1:
                raise InputError('the log is cut off within its "Inference timings" line')
            mean_us = timed_us  # the summary is the longer line, so it is the one that a console wraps
    if not mean_us:
        raise InputError('the "Inference timings" line gives no time: no inference ran, or the line is cut off')
    return inferences, mean_us


def _settings(run: _Run, parameters: dict[str, str]) -> Profile:
    outcomes = {found[1].lower(): found[2] for found in map(_APPLIED.search, run.messages) if found}
    applied = {name: "will not be executed" not in outcome for name, outcome in outcomes.items()}
    with_xnn = applied.pop("xnnpack", None)
    if with_xnn is None:
        with_xnn = bool(run.last(_XNNPACK_CREATED)) or {"0": False, "1": True}.get(parameters.get("use xnnpack", ""))
    requested = [name for label, name in _REQUESTS.items() if parameters.get(label, "") not in ("", "0")]
    idle = tuple(name for name, took in applied.items() if not took)
    warnings = [f"the {name} delegate took no part of the model, so this counts as a run without it" for name in idle]
    warnings += [
        f"the {name} delegate was asked for, but the log does not say that it was applied"
        for name in requested
        if name not in applied
    ]
    threads, size, memory = int(run.last(_THREADS) or 0), run.last(_SIZE), run.last(_MEMORY)
    profiling = parameters.get("enable op profiling")
    return Profile(
        graph=run.last(_GRAPH) or run.last(_LOADED),
        delegate="+".join(sorted(name for name in {*applied, *requested} if applied.get(name, True))),
        idle_delegates=idle,
        num_threads=threads if threads > 0 else None,
        with_xnn=with_xnn,
        options=tuple(
            sorted(f"{name}={value}" for name, value in parameters.items() if value and not _NOT_OPTIONS.search(name))
        ),
        model_size_mb=to_float(size) if size else None,
        memory_footprint_mb=to_float(memory) if memory else None,
        # Every build echoes this flag when it is set.
        profiled=profiling == "1" if profiling or run.started else None,
        warnings=tuple(warnings),
    )
