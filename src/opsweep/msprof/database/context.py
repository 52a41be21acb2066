"""What a database says of a launch outside its own row: its training step, and the clock that it ran at."""

import numpy as np
from numpy.typing import NDArray

from opsweep.msprof.database.connect import Database
from opsweep.msprof.database.scan import NULL, Integers, looked_up, scan

STEPS, CLOCKS = "STEP_TIME", "AICORE_FREQ"


def steps_of(database: Database, connections: Integers, starts: Integers) -> Integers:
    """The step in which the host asked for each launch, or NULL. A busy device runs it long after that step's end."""
    steps = scan(database, STEPS, {"id": "id", "start": "startNs"})
    order = np.argsort(steps["start"])
    asked = _asked_at(database, connections)
    # A launch that no call is known for, such as one of a replayed graph, goes with the one before it.
    last_known = np.maximum.accumulate(np.where(asked != NULL, np.arange(len(asked)), NULL))
    asked = np.where(last_known != NULL, asked[last_known], starts)
    return np.append(steps["id"][order], NULL)[np.searchsorted(steps["start"][order], asked, "right") - 1]


def _asked_at(database: Database, connections: Integers) -> Integers:
    """When PyTorch was called, or else when CANN was, which with a task queue is somewhat later."""
    cann = scan(database, "CANN_API", {"connection": "connectionId", "start": "startNs"})
    links = scan(database, "CONNECTION_IDS", {"call": "id", "connection": "connectionId"})
    torch = scan(database, "PYTORCH_API", {"call": "connectionId", "start": "startNs"}, "connectionId >= 0")
    by_torch = looked_up(looked_up(connections, links["connection"], links["call"]), torch["call"], torch["start"])
    return np.where(by_torch != NULL, by_torch, looked_up(connections, cann["connection"], cann["start"]))


def clocks_of(database: Database, devices: Integers, starts: Integers) -> NDArray[np.float64]:
    """The AI cores' clock in MHz as each launch began. The table has a row for each change."""
    changes = scan(database, CLOCKS, {"device": "deviceId", "time": "timestampNs", "mhz": "freq"}, "freq > 0")
    clocks = np.full(len(starts), np.nan)
    for device in np.unique(changes["device"]):
        own = np.flatnonzero(changes["device"] == device)
        own = own[np.argsort(changes["time"][own], kind="stable")]
        latest = np.searchsorted(changes["time"][own], starts[devices == device], "right") - 1
        clocks[devices == device] = np.append(changes["mhz"][own], np.nan)[latest]
    return clocks
