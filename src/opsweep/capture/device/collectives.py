"""Tell which rows of an op table are collectives, which only repeat one, and which compute but wait for other ranks."""

import numpy as np
from numpy.typing import NDArray

from opsweep.msprof.find.timelines import Timeline
from opsweep.msprof.intervals import exposed_ns
from opsweep.msprof.tables.columns import COMMUNICATION_ENGINES

Rows = NDArray[np.bool_]

# msprof appends the group, a serial number (-1 before the collection began) and the iteration to a collective's name.
NUMBER = r"_(?:-?\d+|N/A)"
SERIAL = rf"(?:_(?:{NUMBER})+|(?:{NUMBER}){{2,3}})$"
# At level 0 there is no engine, and only the name tells.
COLLECTIVE = rf"^hcom_|(?:Aicpu|Aiv)Kernel{SERIAL}"
LAUNCHER, VECTOR_KERNEL = r"AicpuKernel$", r"AivKernel$"
# In a graph, what comes before a slash is a scope, which may be named after a collective that is only a neighbour.
FUSED = (
    r"(?i)(?:all_?reduce|all_?gather|reduce_?scatter|all_?to_?all|distribute_?barrier|notify_?dispatch|fused_?deep_?moe"
    r"|moe_?(?:distribute|low_?latency)_?(?:dispatch|combine)|moe_?(?:dispatch|combine)_?normal|dispatch\w*combine"
    r")[^/]*$"
)


def classify(timeline: Timeline) -> tuple[Rows, Rows, Rows]:
    """Which rows are collectives, which are fused ops, and which repeat a collective that has a row of its own.

    An `AivKernel` row is the collective again, as the vector cores ran it, and an `AicpuKernel` row only launches one.
    Where such a row is all that a collective left, it stands for it.
    """
    frame = timeline.frame
    names, engines = frame["op_name"].str, frame["engine"]
    stated = (engines.isin(COMMUNICATION_ENGINES) | names.contains(COLLECTIVE)).to_numpy(bool)
    fused = (names.contains(FUSED) | frame["op_type"].str.contains(FUSED)).to_numpy(bool)
    vector = names.contains(VECTOR_KERNEL).to_numpy(bool)
    launcher = ~stated & (names.contains(LAUNCHER) | (fused & (engines == "AI_CPU"))).to_numpy(bool)
    own = stated & ~vector
    repeated = np.zeros(len(frame), bool)
    if own.any():
        repeated = launcher | vector
        if timeline.clock == "exact" and vector.any():
            start, duration = (frame[name].to_numpy()[own | vector] for name in ("start_ns", "duration_ns"))
            repeated[vector] = 2 * exposed_ns(start, duration, vector[own | vector]) <= duration[vector[own | vector]]
    collective = own | vector | launcher
    return collective, fused & ~collective, repeated
