"""The host's events, in the one form that a trace and a database are both read into. Times are in nanoseconds."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from opsweep.msprof.database.scan import Integers
from opsweep.msprof.host.source import Sources

MODULE_PREFIX = "nn.Module: "


class Kind(IntEnum):
    """COPY and WAIT are tasks of the device that no op table lists. Their thread is their stream."""

    OP = 0
    MODULE = 1
    FRAME = 2  # a call of a Python function
    RUNTIME = 3
    GC = 4
    COPY = 5
    WAIT = 6


DEVICE_TASKS = {"MEMCPY_ASYNC": Kind.COPY} | dict.fromkeys(("EVENT_WAIT", "NOTIFY_WAIT", "NOTIFY_WAIT_SQE"), Kind.WAIT)


class Spans(NamedTuple):
    """`name` and `source` are numbers of `Words`."""

    kind: Integers
    thread: Integers
    start: Integers
    end: Integers
    name: Integers
    source: Integers


class Links(NamedTuple):
    """From a moment on one thread to the start of something on another thread, or on a stream."""

    thread: Integers
    time: Integers
    to_thread: Integers
    to_time: Integers


class Words(dict[str, int]):
    """Numbers each text as it is first asked for. The empty text is 0."""

    def __init__(self) -> None:
        super().__init__({"": 0})

    def __missing__(self, text: str) -> int:
        self[text] = len(self)
        return self[text]


@dataclass(frozen=True)
class HostEvents:
    """`asked` leads from framework ops to their tasks, `launched` from the runtime's launches to these, and
    `backward` from forward ops to their backward ops."""

    words: Words
    spans: Spans
    asked: Links
    launched: Links
    backward: Links


def with_calls(spans: Spans, words: Words, sources: Sources) -> Spans:
    """Of Python's calls, only modules and the user's functions are kept, under their plain names.

    A call has only the line at which its function begins. Without stacks, that would pass for the line of every op.
    """
    calls, texts, stacks = spans.kind == Kind.FRAME, list(words), spans.source.any()
    becomes = np.full((3, len(texts)), -1)
    for word in np.unique(spans.name[calls]).tolist():
        if texts[word].startswith(MODULE_PREFIX):
            becomes[:, word] = Kind.MODULE, words[texts[word].removeprefix(MODULE_PREFIX)], 0
        elif call := sources.of_call(texts[word]):
            becomes[:, word] = Kind.FRAME, words[call[0]], words[call[1]] if stacks else 0
    spans.kind[calls], spans.name[calls], spans.source[calls] = becomes[:, spans.name[calls]]
    kept = spans.kind >= 0
    return Spans(*(column[kept] for column in spans))
