"""Read the host's events from a database of torch_npu, or the runtime's alone from one of msprof."""

import numpy as np

from opsweep.msprof.database.connect import Database, opened
from opsweep.msprof.database.scan import NULL, Integers, Rows, chunks, looked_up, picked, rows_of, scan, stacked, texts
from opsweep.msprof.database.tasks import COLLECTIVES, TASKS
from opsweep.msprof.host.events import DEVICE_TASKS, HostEvents, Kind, Links, Spans, Words, with_calls
from opsweep.msprof.host.source import NOBODY, Sources

TORCH, CANN, CHAINS, GC = "PYTORCH_API", "CANN_API", "PYTORCH_CALLCHAINS", "GC_RECORD"
# By ENUM_API_TYPE.
OP, TRACE, NODE, ACL = 50001, 50003, 10000, 20000
TIMES = {"start": ("startNs",), "end": ("endNs",)}
CALL = TIMES | {"thread": ("globalTid",), "connection": ("connectionId",), "name": ("name",), "type": ("type",)}
TASK = TIMES | {"thread": ("streamId",), "connection": ("connectionId",), "type": ("taskType",)}


def read_stored_host(path: str) -> HostEvents:
    words, sources = Words(), Sources()
    with opened(path) as database:
        torch = _named(database, scan(database, TORCH, CALL | {"chain": ("callchainId",)}), words)
        cann = _named(database, scan(database, CANN, CALL), words)
        torch["source"] = looked_up(torch["chain"], *_chain_lines(database, words, sources)).clip(min=0)
        tasks = stacked([scan(database, table, TASK) for table in (COLLECTIVES, TASKS)])
        gc = scan(database, GC, {"start": "startNs", "end": "endNs"})
        links = scan(database, "CONNECTION_IDS", {"call": "id", "connection": "connectionId"})
        types = database.strings(f"value IN {tuple(DEVICE_TASKS)}")
    tasks["connection"][tasks["connection"] == NULL] = NULL - 1  # which matches no call without a connection
    ops = picked(torch, np.isin(torch["type"], (OP, NULL)))
    parts = [
        _spans(Kind.OP, ops),
        _spans(Kind.FRAME, picked(torch, torch["type"] == TRACE)),
        _spans(Kind.RUNTIME, picked(cann, np.isin(cann["type"], (NODE, ACL, NULL)))),
        _spans(Kind.GC, gc),
        *(_spans(DEVICE_TASKS[name], picked(tasks, tasks["type"] == key)) for key, name in types.items()),
    ]
    spans = Spans(*map(np.concatenate, zip(*parts, strict=True)))

    # An op lists the connections of its tasks, and one that it shares with its backward op.
    owner = rows_of(links["call"], ops["connection"])
    connection, owner = links["connection"][owner != NULL], owner[owner != NULL]
    order = np.lexsort((ops["start"][owner], connection))
    connection, owner = connection[order], owner[order]
    shared = np.flatnonzero((np.diff(connection) == 0) & (np.diff(owner) != 0))
    return HostEvents(
        words,
        with_calls(spans, words, sources),
        asked=_links(ops, looked_up(tasks["connection"], connection, owner), tasks),
        launched=_links(cann, rows_of(tasks["connection"], cann["connection"]), tasks),
        backward=_links(ops, owner[shared], picked(ops, owner[shared + 1])),
    )


def _named(database: Database, calls: Rows, words: Words) -> Rows:
    """Those that have both times, with their names as numbers of `words`."""
    calls = picked(calls, (calls["start"] != NULL) & (calls["end"] != NULL))
    names = texts(database, calls["name"]).chunk(0)
    numbers = np.array([words[name] for name in names.dictionary.to_pylist()], np.int64)
    return calls | {"name": numbers[names.indices.to_numpy()]}


def _chain_lines(database: Database, words: Words, sources: Sources) -> tuple[Integers, Integers]:
    """Call stacks and their lines. Of those for one stack, the first is the one to show."""
    frames = database.strings("value GLOB '*([0-9]*): *'")
    used = {key for chunk in chunks(database, CHAINS, {"frame": "stack"}) for key in np.unique(chunk["frame"]).tolist()}
    judged = [(key, *sources.frame(text)) for key, text in frames.items() if key in used]
    shown = [(key, whose, words[line]) for key, whose, line in judged if whose != NOBODY]
    keys, whose, lines = np.array(shown, np.int64).reshape(-1, 3).T
    columns = {"chain": "id", "frame": "stack", "depth": "stackDepth"}
    rows = scan(database, CHAINS, columns, f"stack IN ({', '.join(map(str, keys))})")
    frame = rows_of(rows["frame"], keys)
    order = np.lexsort((rows["depth"], whose[frame]))
    return rows["chain"][order], lines[frame[order]]


def _spans(kind: Kind, rows: Rows) -> Spans:
    blank = np.zeros(len(rows["start"]), np.int64)
    return Spans(blank + kind, *(rows.get(name, blank) for name in Spans._fields[1:]))


def _links(calls: Rows, rows: Integers, targets: Rows) -> Links:
    """From these `rows` of the calls, one for each target or NULL."""
    found, rows = rows != NULL, rows[rows != NULL]
    return Links(calls["thread"][rows], calls["start"][rows], targets["thread"][found], targets["start"][found])
