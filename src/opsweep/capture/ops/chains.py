"""Ops in a row that one fused kernel could replace: tiny ones, and simple ones that each pass over a large tensor."""

import numpy as np
import pandas as pd

from opsweep.capture.device.idle import PAUSE_NS, QUEUED_NS
from opsweep.capture.device.tasks import Tasks
from opsweep.msprof.intervals import Times, added_ns, gaps_ns

TINY_NS, TINY_RUN = 10_000, 5
LARGE_ELEMENTS = 50e6  # with its copy, such a tensor no longer fits the 910B's L2 cache
CHAIN = 4
ASIDE_NS = 100_000  # shorter tasks, such as those on a row of maxima, don't break a chain


def tiny_runs(tasks: Tasks) -> dict[str, np.ndarray]:
    """For each task: `tiny` if it is one of TINY_RUN or more tiny ones in a row, and `tiny_ns`, its part of the run.

    The first of a run adds nothing, as a fused kernel would still be launched. Idle time before a task is the host's
    matter, and is kept apart in `tiny_gaps_ns`.
    """
    added, gaps = added_ns(tasks.start, tasks.duration), gaps_ns(tasks.start, tasks.duration)
    small = (tasks.duration < TINY_NS) & ~tasks.meets & tasks.placed
    follows = small & np.concatenate([[False], small[:-1]]) & (gaps < PAUSE_NS)
    run = np.cumsum(~follows)
    tiny = (np.bincount(run) >= TINY_RUN)[run]
    inside, queued = tiny & follows, gaps <= QUEUED_NS
    return {"tiny": tiny, "tiny_ns": (gaps * queued + added) * inside, "tiny_gaps_ns": gaps * (inside & ~queued)}


def chains(tasks: Tasks, elements: np.ndarray) -> dict[str, Times]:
    """For each task: `chained` if it is in a chain, and `chained_ns`, its time unless it is the chain's longest.

    `elements` is the size of each variant's largest tensor, or NaN if the op is not a simple pass over it.
    """
    chained, saved_ns = np.zeros((2, len(tasks.rows)), np.int64)
    if tasks.placed and (elements >= LARGE_ELEMENTS).any():
        long = np.flatnonzero((tasks.duration >= ASIDE_NS) & ~tasks.collective)
        variant = tasks.variant[long]
        size = elements[variant]
        follows = (size >= LARGE_ELEMENTS) & (np.diff(size, prepend=np.nan) == 0)
        links = pd.DataFrame({"ns": tasks.duration[long], "variant": variant}, long).groupby(np.cumsum(~follows))
        # A benchmark's loop launches the same few ops again and again, and is no chain.
        chained[long] = links["variant"].transform("nunique") >= CHAIN
        saved_ns = tasks.duration * chained
        saved_ns[links["ns"].idxmax().to_numpy(np.intp)] = 0
    return {"chained": chained, "chained_ns": saved_ns}
