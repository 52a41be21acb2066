"""The step of the timer that took a study's times. A time below it gets no ratio."""

from collections.abc import Iterable, Mapping

TIMER_STEPS = "timer_steps"  # the entry of a plan's `extra` that has each kind's step, in microseconds


def timer_step_us(steps: Mapping[str, float], kinds: Iterable[str]) -> float:
    """The coarsest step of these kinds. For files that name no kind, it is the finest of any."""
    return max((steps[kind] for kind in kinds if kind in steps), default=min(steps.values(), default=0.0))
