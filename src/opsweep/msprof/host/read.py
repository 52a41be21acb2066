"""A capture's host events, from whichever of its files holds most."""

from contextlib import suppress
from functools import partial

from opsweep.msprof.database.connect import opened
from opsweep.msprof.find.exports import Source
from opsweep.msprof.find.names import DATABASE, MSPROF_TRACE, TRACE
from opsweep.msprof.host.database import CANN, TORCH, read_stored_host
from opsweep.msprof.host.events import HostEvents
from opsweep.msprof.host.trace import read_trace
from opsweep.msprof.locate import Capture
from opsweep.problems import InputError, Problem
from opsweep.runs.outcome import attempt


def read_host(capture: Capture) -> tuple[HostEvents | None, str, list[Problem]]:
    """The events and their file. A database is quicker to read than a trace, but msprof's knows no framework."""
    sources, order = list(capture.companions), [TRACE, DATABASE, MSPROF_TRACE]
    if capture.database:
        with suppress(InputError), opened(capture.database) as database:  # reading the launches reports the damage
            if database.has(TORCH):
                order = [DATABASE, TRACE, MSPROF_TRACE]
            if database.has(TORCH) or database.has(CANN):
                sources.append(Source(DATABASE, (capture.database,)))
    failures: list[Problem] = []
    for source in (source for table in order for source in sources if source.table == table):
        found = attempt(partial(_read, source), source.files[0])
        if not isinstance(found, Problem):
            return found, source.files[0], failures
        failures.append(Problem("warning", f"{found.message} What the host did was not read from it.", found.file))
    return None, "", failures


def _read(source: Source) -> HostEvents:
    if source.table == DATABASE:
        return read_stored_host(source.files[0])
    source.require_slices()
    return read_trace(*source.files)
