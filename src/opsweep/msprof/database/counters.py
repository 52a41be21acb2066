"""The pipe counters of a database, which has a row for each launch and counter."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from opsweep.msprof.database.connect import Database
from opsweep.msprof.database.scan import LAST_ROWID, NULL, Integers, chunks

TABLE = "TASK_PMU_INFO"
RENAMED = {"aic_total_time": "aicore_time", "total_time": "aicore_time", "aiv_total_time": "aiv_time"}
# A database has zeros for pipes that a core lacks. A CSV leaves them out.
NO_SUCH_PIPES = ("aiv_mac_", "aiv_mte1_", "aiv_fixpipe_", "aic_vec_")
# A CSV has three decimals, so times (nanoseconds here) and ratios are rounded to those: both then give one result.
THOUSANDTHS, STEPS = 1000, 10_000  # a value is read as a whole number of STEPS


def counter_keys(database: Database) -> dict[str, int]:
    """Each counter under op_summary's name for it, with its key in STRING_IDS."""
    if not database.has(TABLE):
        return {}
    # The counters' own table is too long to look through, and only a counter puts such a name among the strings.
    endings = " OR ".join(f"value GLOB '*_{ending}'" for ending in ("time", "ratio", "cycles", "rate"))
    found = database.strings(endings)
    names = {RENAMED.get(name, name): key for key, name in found.items() if not name.startswith(NO_SUCH_PIPES)}
    return {f"{name}(us)" if name.endswith("_time") else name: key for name, key in names.items()}


def read_counters(database: Database, keys: Mapping[str, int], tasks: Integers) -> dict[str, NDArray[np.float64]]:
    """Each counter for the launches of these `tasks` (globalTaskId), which are in order of time on each device."""
    if not keys:
        return {}
    steps = {key: STEPS if name.endswith("(us)") else STEPS // THOUSANDTHS for name, key in keys.items()}
    order = np.argsort(tasks, kind="stable")
    ranked = np.append(tasks[order], LAST_ROWID)
    replayed = ((np.diff(ranked) == 0) & (ranked[1:] != NULL)).any()  # collectives have no task
    counted = np.zeros(len(tasks), bool)
    counters = {key: np.zeros(len(tasks)) for key in steps}
    served = {key: np.zeros(len(ranked), np.int32) for key in steps if replayed}
    for chunk in chunks(database, TABLE, {"task": "globalTaskId", "key": "name", "value": f"value * {STEPS}"}):
        for key in counters.keys() & _distinct(chunk["key"]):
            # Half of all values are zeros, of the unused core. One counter tells which launches have them.
            needed = (chunk["value"] != 0) | (replayed or key == next(iter(steps)))
            own = np.flatnonzero((chunk["key"] == key) & (chunk["task"] != NULL) & needed)
            task = chunk["task"][own]
            low, high = np.searchsorted(ranked, [task.min(initial=LAST_ROWID), task.max(initial=0)])
            places = firsts = low + np.searchsorted(ranked[low:high], task)
            if replayed:  # a graph launches one task many times. As in msprof, its n-th value goes to its n-th launch
                places = firsts + served[key][firsts] + pd.Series(task).groupby(task).cumcount().to_numpy()
                np.add.at(served[key], firsts, ranked[firsts] == task)
            found = ranked.take(places, mode="clip") == task
            rows = order[places[found]]
            counters[key][rows] = np.floor(chunk["value"][own][found] / steps[key] + 0.5) / THOUSANDTHS
            counted[rows] = True
    for values in counters.values():
        values[~counted] = np.nan
    return {name: counters[key] for name, key in keys.items()}


def _distinct(keys: Integers) -> set[int]:
    """msprof writes all values of one counter before those of the next, so few keys differ from the one before."""
    return {*keys[:1].tolist(), *keys[1:][keys[1:] != keys[:-1]].tolist()}
