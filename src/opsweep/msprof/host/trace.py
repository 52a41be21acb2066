"""Read a Chrome trace of any size, such as trace_view.json, a stretch of events at a time."""

import re
from array import array
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice

import msgspec
import numpy as np

from opsweep.msprof.database.scan import NULL, Integers, rows_of
from opsweep.msprof.host.events import DEVICE_TASKS, HostEvents, Kind, Links, Spans, Words, with_calls
from opsweep.msprof.host.source import Sources
from opsweep.problems import InputError

CHUNK_BYTES, LONGEST_EVENT_BYTES, TRIES = 1 << 22, 1 << 26, 50
OPENING = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?:\[|(\{).*?"traceEvents"\s*:\s*\[)', re.DOTALL)
BETWEEN_REVERSED = re.compile(rb"\{\s*,\s*\}")
NO_JSON = re.compile(rb'(?<=":) ?(?:NaN|-?Infinity)(?=[,}\s])')  # Python writes these
CATEGORIES = {"cpu_op": Kind.OP, "python_function": Kind.FRAME, "GC": Kind.GC}
RUNTIME_PREFIXES = ("AscendCL@", "Node@")
FLOWS = ("async_npu", "HostToDevice", "fwdbwd")


class _Args(msgspec.Struct, gc=False):
    stack: str | None = msgspec.field(name="Call stack", default=None)


class _Event(msgspec.Struct, gc=False):
    """`ts` is in microseconds since 1970, with three decimals that a float would lose."""

    ph: str = ""
    name: str | int | None = None
    cat: str | None = None
    tid: int | str | None = None
    id: int | float | str | None = None
    ts: Decimal | None = None
    dur: float | None = None
    args: _Args | None = None


class _Trace(msgspec.Struct):
    events: list[_Event] = msgspec.field(name="traceEvents")


def read_trace(*slices: str) -> HostEvents:
    """A flow may begin in one slice and end in another."""
    words, threads, sources = Words(), Words(), Sources()
    lines: dict[int, int] = {}  # by the hash of a stack, as the stacks are most of the file
    spans, ends = array("q"), {(flow, end): array("q") for flow in FLOWS for end in "sf"}
    for path in slices:
        try:
            for event in _events(path):
                if event.ts is None:
                    continue
                if event.ph == "X" and event.dur is not None:
                    name = str(event.name)
                    if (kind := _kind(event.cat or "", name)) is None:
                        continue
                    source, start = 0, int(event.ts * 1000)
                    if event.args and (stack := event.args.stack):
                        if (key := hash(stack)) not in lines:
                            lines[key] = words[sources.of_stack(stack.split(";"))]
                        source = lines[key]
                    name = name.partition("@")[2] if kind is Kind.RUNTIME else name
                    end = start + round(event.dur * 1000)
                    spans.extend((kind, threads[str(event.tid)], start, end, words[name], source))
                elif (own := ends.get((event.cat or "", event.ph))) is not None:
                    own.extend((hash(str(event.id)), threads[str(event.tid)], int(event.ts * 1000)))
        except (msgspec.DecodeError, ValueError, ArithmeticError, RecursionError) as error:
            raise InputError(f"is cut off, or not as the profiler writes it ({error}). Copy it again.", path) from error
    links = (_joined(*(_columns(ends[flow, end], 3) for end in "sf")) for flow in FLOWS)
    return HostEvents(words, with_calls(Spans(*_columns(spans, 6)), words, sources), *links)


def _kind(category: str, name: str) -> Kind | None:
    if category in CATEGORIES:
        return None if name.startswith("<built-in") else CATEGORIES[category]
    return Kind.RUNTIME if name.startswith(RUNTIME_PREFIXES) else DEVICE_TASKS.get(name)


def _events(path: str) -> Iterator[_Event]:
    """The text is cut between two objects. A cut inside an event leaves no valid JSON, so an earlier one is tried."""
    with open(path, "rb") as file:
        text = file.read(CHUNK_BYTES)
        if not (opening := OPENING.match(text)):
            raise ValueError("it has no list of events")
        text = text[opening.end() :]
        while more := file.read(CHUNK_BYTES):
            for between in islice(BETWEEN_REVERSED.finditer(text[::-1]), TRIES):
                try:
                    events = _decoded(text[: len(text) - between.end() + 1], b"]}")
                except msgspec.ValidationError:
                    raise
                except msgspec.DecodeError:
                    continue
                yield from events
                text = text[len(text) - between.start() - 1 :]
                break
            if len(text) > LONGEST_EVENT_BYTES:
                raise ValueError(f"no event can be read after byte {file.tell() - len(more) - len(text):,}")
            text += more
    yield from _decoded(text, b"" if opening[1] else b"}")


def _decoded(events: bytes, closing: bytes) -> list[_Event]:
    events = NO_JSON.sub(b"null", events) if b"NaN" in events or b"Infinity" in events else events
    return msgspec.json.decode(b"".join((b'{"traceEvents":[', events, closing)), type=_Trace, strict=False).events


def _columns(cells: "array[int]", width: int) -> Integers:
    return np.frombuffer(cells, np.int64).reshape(-1, width).T


def _joined(starts: Integers, ends: Integers) -> Links:
    rows = rows_of(ends[0], starts[0])
    found = rows != NULL
    return Links(starts[1][rows[found]], starts[2][rows[found]], ends[1][found], ends[2][found])
