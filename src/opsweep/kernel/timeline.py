"""A schedule as few enough spans to draw."""

from collections.abc import Iterator

from opsweep.kernel.batch import Span
from opsweep.predict.outputs.files import Outcome

MAX_SPANS_PER_PIPE = 400
Stretch = tuple[int, int, float, str]  # a Span in cycles, without its pipe


def timeline(outcome: Outcome) -> tuple[Span, ...]:
    """A span for each instruction, or for each of MAX_SPANS_PER_PIPE equal slots on a pipe that has more."""
    schedule, us = outcome.schedule, outcome.prediction.us
    operations, ends, last_cycle = schedule.program.operations, schedule.ends, max(schedule.ends)
    spans: list[Span] = []
    for pipe in schedule.program.pipes():
        indices = [index for index in pipe.queue if not operations[index].flag]
        work = [(ends[index] - schedule.cycles[index], ends[index], 1.0, operations[index].name) for index in indices]
        if len(work) > MAX_SPANS_PER_PIPE:
            work = list(_slots(work, last_cycle))
        spans += [Span(own, us(start), us(end), busy, name) for own in pipe.names for start, end, busy, name in work]
    return tuple(spans)


def _slots(work: list[Stretch], last_cycle: int) -> Iterator[Stretch]:
    width = -(-last_cycle // MAX_SPANS_PER_PIPE)
    busy = [0] * MAX_SPANS_PER_PIPE
    for start, end, _, _ in work:
        for slot in range(start // width, (end - 1) // width + 1):
            busy[slot] += min(end, (slot + 1) * width) - max(start, slot * width)
    for slot, cycles in enumerate(busy):
        if cycles:
            start, end = slot * width, min((slot + 1) * width, last_cycle)
            yield start, end, round(cycles / (end - start), 4), ""
