"""Puts back the titles that some ports of benchmark_model leave out, so that one reader serves them all."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from opsweep.tflite.logs.messages import START
from opsweep.tflite.logs.op_table import HEADER

INIT_SECTION = "Profiling Info for Benchmark Initialization"
REGULAR_SECTION = "Profiling Info for Regular Benchmark Runs"
RUN_ORDER = "= Run Order ="
HEADING = re.compile(r"Primary graph\b.*profile:|Subgraph \(index: (\d{1,9})\b.*profile:|(Delegate internal):")

_TOP = "Top by Computation Time"
_FOOTER = re.compile(r"Timings \(microseconds\): count=")
_SETUP_ROW = re.compile(r"(ModifyGraphWithDelegate|AllocateTensors)/\d")
_MOST_SETUP_ROWS = 1000


def with_titles(lines: Sequence[str]) -> list[str]:
    return _with_sections(list(_with_table_titles(lines)))


def _with_table_titles(lines: Sequence[str]) -> Iterator[str]:
    """The first table since a footer is in run order."""
    titled = False
    for line in lines:
        if RUN_ORDER in line or _TOP in line:
            titled = True
        elif _FOOTER.search(line) or START.search(line):
            titled = False
        elif not titled and HEADER.search(line):
            titled = True
            yield RUN_ORDER
        yield line


def _with_sections(lines: Sequence[str]) -> list[str]:
    """A table of start-up steps opens the start-up section, and the next table of a graph that it had closes it."""
    titled: list[str] = []
    section, graphs = "", set[str]()
    for index, line in enumerate(lines):
        if INIT_SECTION in line or REGULAR_SECTION in line or START.search(line):
            section, graphs = next((title for title in (INIT_SECTION, REGULAR_SECTION) if title in line), ""), set()
        elif RUN_ORDER in line:
            heading = HEADING.search(titled[-1]) if titled else None
            graph = (heading[1] or heading[2] or "") if heading else ""
            if section == INIT_SECTION:
                is_other = graph in graphs and graph != "Delegate internal" and not _is_setup(lines, index)
            else:
                is_other = (not section or graph in graphs) and _is_setup(lines, index)
            if is_other:
                section, graphs = REGULAR_SECTION if section == INIT_SECTION else INIT_SECTION, set()
                titled.insert(len(titled) - bool(heading), section)
            graphs.add(graph)
        titled.append(line)
    return titled


def _is_setup(lines: Sequence[str], title: int) -> bool:
    table = takewhile(
        lambda line: _TOP not in line and "nodes executed" not in line, lines[title : title + _MOST_SETUP_ROWS]
    )
    rows = [line for line in table if "%" in line and not HEADER.search(line)]
    return bool(rows) and all(map(_SETUP_ROW.search, rows))
