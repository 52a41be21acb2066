"""Flags, with which one pipe holds back another. The n-th wait for a flag pairs with its n-th set."""

from functools import lru_cache

from opsweep.predict.errors import KernelError
from opsweep.predict.language.checks import check_choice, check_int
from opsweep.predict.recording.operations import Flag, Operation
from opsweep.predict.recording.program import Program, recorder

PIPES = ("PIPE-MTE1", "PIPE-MTE2", "PIPE-MTE3", "PIPE-FIX", "PIPE-M", "PIPE-V", "PIPE-S", "PIPE-VEC")
MAX_EVENT_ID = 65535

# PIPE-VEC stands for a VecScope, which ends with its stores and begins with its loads.
VEC_PIPE = {"SET_FLAG": "RVECST", "WAIT_FLAG": "RVECLD0"}


def set_flag(pipe_src: str, pipe_dst: str, event_id: int) -> None:
    """Queue a set on `pipe_src`. Between cores, prefix both pipes: "aic0_PIPE-FIX", "aiv0_PIPE-MTE2"."""
    program = recorder.program
    operation, sets = _plan(program, "SET_FLAG", pipe_src, pipe_dst, event_id)
    sets.append(program.queue(operation, (), None))


def wait_flag(pipe_src: str, pipe_dst: str, event_id: int) -> None:
    """Queue a wait on `pipe_dst`. Its set may come later in the script."""
    program = recorder.program
    operation, waits = _plan(program, "WAIT_FLAG", pipe_src, pipe_dst, event_id)
    waits.append(program.queue(operation, (), None))


def _plan(program: Program, name: str, source: str, destination: str, event_id: int) -> tuple[Operation, list[int]]:
    """The operation, and the list of the flag's sets or of its waits."""
    if type(event_id) is not int or not 0 <= event_id <= MAX_EVENT_ID:
        check_int(f"{name.lower()}: event_id", event_id, 0, MAX_EVENT_ID)
    if not isinstance(source, str) or not isinstance(destination, str):
        check_choice(f"{name.lower()}: a pipe", destination if isinstance(source, str) else source, PIPES)
    core, key = program.core, (name, source, destination, event_id)
    plan: tuple[Operation, list[int]] | None = core.plans.get(key)
    if plan is None:
        kind, between_cores = _route(name, source, destination)
        flag = Flag("" if between_cores else core.name, source, destination, event_id)
        sets, waits = program.flags[flag]
        plan = core.plans[key] = Operation(name, core.pipe(kind), 1, flag=flag), sets if name == "SET_FLAG" else waits
    return plan


@lru_cache(maxsize=4096)  # scripts for mskpp give every flag an id of its own
def _route(name: str, source: str, destination: str) -> tuple[str, bool]:
    """The kind of pipe that runs the set or the wait, and whether the flag is between cores."""
    source_core, _, source_pipe = source.rpartition("_")
    destination_core, _, destination_pipe = destination.rpartition("_")
    check_choice(f"{name.lower()}: pipe_src", source_pipe if source_core else source, PIPES)
    check_choice(f"{name.lower()}: pipe_dst", destination_pipe if destination_core else destination, PIPES)
    if bool(source_core) != bool(destination_core):
        raise KernelError(
            f"{name.lower()}: only one of {source!r} and {destination!r} names a core; "
            "a flag between cores names both, as in 'aic0_PIPE-FIX', 'aiv0_PIPE-MTE2'"
        )
    kind = source_pipe if name == "SET_FLAG" else destination_pipe
    return VEC_PIPE[name] if kind == "PIPE-VEC" else kind, bool(source_core)
