"""How long each collective moved data and how long it waited, from torch_npu's or msprof's own analysis."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from operator import itemgetter
from pathlib import Path
from typing import Any

import pandas as pd

from opsweep.msprof.database.connect import opened
from opsweep.msprof.find.names import ANALYSIS_DB, COMMUNICATION
from opsweep.msprof.locate import Capture
from opsweep.problems import InputError, Problem

# Our name, communication.json's, and that in analysis.db. Theirs are in milliseconds.
TIMES = {
    "elapsed_us": ("Elapse Time(ms)", "elapse_time"),
    "transit_us": ("Transit Time(ms)", "transit_time"),
    "wait_us": ("Wait Time(ms)", "wait_time"),
}
COLUMNS = ["op_name", "start_ns", *TIMES, "size_mb", "link_gb_per_s"]
TIME_TABLE, LINK_TABLE = "CommAnalyzerTime", "CommAnalyzerBandwidth"
SUM_OF_OPS = "Total Op Info"
SUM_OF_LINKS, SUMMED_LINKS = "SDMA", ("HCCS", "PCIE", "SIO")

Links = Mapping[str, tuple[float, float]]
"""The megabytes that each kind of link carried, and the milliseconds that it took."""


def read_collectives(capture: Capture) -> tuple[pd.DataFrame, list[Problem]]:
    """A row of COLUMNS for each collective, in order of start. A file that can't be read is a warning.

    The kind of link that carried most carried `size_mb`, at `link_gb_per_s` while it was in use.
    """
    problems: list[Problem] = []
    for table, read in ((COMMUNICATION, _from_json), (ANALYSIS_DB, _from_database)):
        for path in capture.companions_of(table):
            try:
                frame = pd.DataFrame(list(read(path)), columns=COLUMNS)
                return frame.sort_values("start_ns", kind="stable", ignore_index=True), problems
            except InputError as error:
                cause = error.message
            except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
                cause = f"this is cut off, or not as msprof writes it ({error!r})."
            problems.append(Problem("warning", f"transit and waiting times left out: {cause}", path))
    return pd.DataFrame(columns=COLUMNS), problems


def _from_json(path: str) -> Iterator[tuple[object, ...]]:
    for step, kinds in json.loads(Path(path).read_bytes()).items():
        # msprof's own analysis has neither steps nor kinds.
        for ops in [{step: kinds}] if "Communication Time Info" in kinds else kinds.values():
            for name, op in ops.items():
                if not name.startswith(SUM_OF_OPS):
                    times, links = op["Communication Time Info"], op.get("Communication Bandwidth Info", {})
                    yield _row(
                        name.partition("@")[0],
                        times["Start Timestamp(us)"],
                        [times.get(own, "nan") for own, _ in TIMES.values()],
                        {link: (use["Transit Size(MB)"], use["Transit Time(ms)"]) for link, use in links.items()},
                    )


def _from_database(path: str) -> Iterator[tuple[object, ...]]:
    with opened(path) as database:
        links: dict[tuple[str, ...], dict[str, tuple[float, float]]] = defaultdict(dict)
        key = "hccl_op_name, group_name, " + database.spelt(TIME_TABLE, {"step": ("step",)})["step"]
        if database.has(LINK_TABLE):  # it repeats a link's totals for each size of packet
            query = f"SELECT {key}, transport_type, transit_size, transit_time FROM {LINK_TABLE}"
            for *op, link, size_mb, time_ms in database.rows(query):
                links[tuple(op)][link] = (size_mb, time_ms)
        query = f"SELECT {key}, start_timestamp, {', '.join(own for _, own in TIMES.values())} FROM {TIME_TABLE}"
        for name, group, step, start_us, *times_ms in database.rows(query) if database.has(TIME_TABLE) else ():
            if not name.startswith(SUM_OF_OPS):
                yield _row(name, start_us, times_ms, links[name, group, step])


def _row(name: str, start_us: float, times_ms: list[Any], links: Links) -> tuple[object, ...]:
    used = {link: use for link, use in links.items() if use[0] > 0}
    if any(link in used for link in SUMMED_LINKS):
        used.pop(SUM_OF_LINKS, None)
    size_mb, time_ms = max(used.values(), key=itemgetter(0), default=(0, 0))
    whole_us, part_us = divmod(float(start_us), 1)
    start_ns, rate = int(whole_us) * 1000 + round(part_us * 1000), size_mb / time_ms if time_ms > 0 else float("nan")
    return name, start_ns, *(float(time) * 1000 for time in times_ms), float(size_mb), rate
