"""The pipe counters of a database, which has a row for each launch and counter."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from opsweep.msprof.database.connect import STRINGS, Database
from opsweep.msprof.database.scan import NULL, Integers, Lookup, chunks

TABLE = "TASK_PMU_INFO"
RENAMED = {"aic_total_time": "aicore_time", "total_time": "aicore_time", "aiv_total_time": "aiv_time"}
# A database has zeros for pipes that a core lacks. A CSV leaves them out.
NO_SUCH_PIPES = ("aiv_mac_", "aiv_mte1_", "aiv_fixpipe_", "aic_vec_")
# A CSV has three decimals, so times (nanoseconds here) and ratios are rounded to those: both then give one result.
THOUSANDTHS = 1000


def counter_keys(database: Database) -> dict[str, int]:
    """Each counter under op_summary's name for it, with its key in STRING_IDS."""
    if not database.has(TABLE):
        return {}
    # The counters' own table is too long to look through, and only a counter puts such a name among the strings.
    endings = " OR ".join(f"value GLOB '*_{ending}'" for ending in ("time", "ratio", "cycles", "rate"))
    found = database.rows(f"SELECT id, value FROM {STRINGS} WHERE {endings}")
    names = {RENAMED.get(name, name): key for key, name in found if not name.startswith(NO_SUCH_PIPES)}
    return {f"{name}(us)" if name.endswith("_time") else name: key for name, key in names.items()}


def read_counters(database: Database, keys: Mapping[str, int], tasks: Integers) -> dict[str, NDArray[np.float64]]:
    """Each counter for the launches of these `tasks` (globalTaskId), which are in order of time on each device."""
    if not keys:
        return {}
    times = ", ".join(str(key) for name, key in keys.items() if name.endswith("(us)"))
    scaled = f"CASE WHEN name IN ({times}) THEN value ELSE value * {THOUSANDTHS} END + 0.5 - (value < 0)"
    wanted = f"name IN ({', '.join(map(str, keys.values()))}) AND typeof(value) IN ('integer', 'real')"
    launches = _Launches(tasks)
    if not launches.any_replayed:
        # Half of all values are the zeros of the core that was not used. One counter tells which launches have them.
        wanted = f"(value != 0 OR name = {next(iter(keys.values()))}) AND {wanted}"
    counted = np.zeros(len(tasks), bool)
    counters = {key: np.zeros(len(tasks)) for key in keys.values()}
    for chunk in chunks(database, TABLE, {"task": "globalTaskId", "key": "name", "value": scaled}, wanted):
        for key in pd.unique(chunk["key"]).tolist():
            own = chunk["key"] == key
            rows = launches.next_rows(key, chunk["task"][own])
            counters[key][rows[rows != NULL]] = chunk["value"][own][rows != NULL] / THOUSANDTHS
            counted[rows[rows != NULL]] = True
    for values in counters.values():
        values[~counted] = np.nan
    return {name: counters[key] for name, key in keys.items()}


class _Launches:
    """A graph that is replayed launches one task many times. As in msprof, its n-th value goes to its n-th launch."""

    def __init__(self, tasks: Integers) -> None:
        distinct, self._counts = np.unique(tasks, return_counts=True)
        self._lookup = Lookup(distinct)
        self._by_task = np.argsort(tasks, kind="stable")
        self._firsts = np.cumsum(self._counts) - self._counts
        self._replayed = np.flatnonzero((self._counts > 1) & (distinct != NULL))  # collectives have no task
        self._served: dict[int, Integers] = {}

    @property
    def any_replayed(self) -> bool:
        return bool(len(self._replayed))

    def next_rows(self, counter: int, tasks: Integers) -> Integers:
        """The launch that each of a counter's next values belongs to, or NULL."""
        places = np.where(tasks != NULL, self._lookup.rows(tasks), NULL)
        if not self.any_replayed:
            return np.where(places != NULL, self._by_task[self._firsts[places]], NULL) if len(self._counts) else places
        turns = np.zeros(len(places), np.int64)
        again = np.flatnonzero((places != NULL) & (self._counts[places] > 1))
        if len(again):
            again = again[np.argsort(places[again], kind="stable")]
            slots = np.searchsorted(self._replayed, places[again])
            served = self._served.setdefault(counter, np.zeros(len(self._replayed), np.int64))
            turns[again] = served[slots] + np.arange(len(slots)) - np.searchsorted(slots, slots)
            np.add.at(served, slots, 1)
        found = (places != NULL) & (turns < self._counts[places])
        return np.where(found, self._by_task[np.where(found, self._firsts[places] + turns, 0)], NULL)
