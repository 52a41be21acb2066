"""Prove that one device's launches are the ones that the tiling file describes, and say why when they are not."""

import os
import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from opsweep.problems import InputError, plural
from opsweep.section import shorten
from opsweep.sweep.protocol import Protocol
from opsweep.sweep.run.calls import as_setting, census, companions, matching, sum_calls, whole_call
from opsweep.sweep.run.unlaunched import shapes_at
from opsweep.sweep.table.tilings import Tilings

# The check on where times change needs this many tilings of a shape, and steps this large and this much above the rest.
STEP_TILINGS, STEP_SIZE, STEP_CONTRAST = 24, 0.002, 5


def align(launches: pd.DataFrame, tilings: Tilings, protocol: Protocol) -> NDArray[np.float64]:
    """One device's calls as durations by [tiling, cycle]. `launches` has `op_name` and `duration_us`, in order."""
    expected, timed = tilings.launches(protocol), _timed(tilings, protocol)
    calls = sum_calls(launches, protocol.call, expected) if protocol.call else launches
    if calls is None or len(calls) != expected:
        raise InputError(_wrong_count(launches["op_name"], tilings, protocol))
    _check_names(calls["op_name"], timed, tilings, protocol)
    durations = calls["duration_us"].to_numpy()[timed]
    unusable = ~(np.isfinite(durations) & (durations > 0))
    if unusable.any():
        tiling = int(unusable.any(axis=1).argmax())
        raise InputError(
            f"{unusable.sum():,} of the timed launches have a duration that is N/A or not above 0, first in "
            f"tiling {tiling + 1:,}. A mean of the rest would mislead. Export or measure again."
        )
    _check_steps(durations, tilings)
    return durations


def filter_warnings(launches: pd.DataFrame, tilings: Tilings, protocol: Protocol) -> Iterator[str]:
    """For unfiltered launches that line up: what may be missing from the calls' times."""
    if not (protocol.kernel or protocol.call):
        return
    names, patterns = launches["op_name"], protocol.call or (protocol.kernel,)
    counted, calls = matching(names, *patterns), tilings.launches(protocol)
    if protocol.cycles == 1 and not protocol.kernel and counted.sum() % calls:
        yield "calls differ in their kernels, and with one cycle a launch may have been lost unseen. Take two or more."
    if counted.all() or (protocol.kernel and protocol.call):  # setting both says that the rest is no part of a call
        return
    timed = _timed(tilings, protocol)
    kernels = whole_call(names, timed, calls) if protocol.call else companions(names, counted, timed)
    if others := [name for name in kernels if not any(re.search(pattern, name) for pattern in patterns)]:
        named = " and ".join(shorten(name, 60) for name in others[:3])
        yield (
            f"{named} ran with each call but was left out of its time, so a slower tiling "
            f'may win. To count it, set "{as_setting([*patterns, *map(re.escape, others)])}" without "kernel". If it '
            'is no part of the call, such as a barrier, set both "kernel" and "call" to what is.'
        )


def _timed(tilings: Tilings, protocol: Protocol) -> NDArray[np.int64]:
    """The place of each [tiling, cycle] among all calls."""
    first = (tilings.block + 1) * protocol.warmup + np.arange(len(tilings.block)) * protocol.cycles
    return first[:, None] + np.arange(protocol.cycles)


def _check_names(names: "pd.Series[str]", timed: NDArray[np.int64], tilings: Tilings, protocol: Protocol) -> None:
    """Tilings may be different kernels, but each one's cycles are one kernel, and warm-ups that of the first tiling."""
    if len(names.cat.categories) == 1:
        return
    codes = names.cat.codes.to_numpy()
    starts = timed[np.flatnonzero(np.diff(tilings.block, prepend=-1)), :1]
    odd = []
    for groups in (timed, starts - np.arange(protocol.warmup + 1)):
        odd += list(groups[(codes[groups] != codes[groups[:, :1]]).any(axis=1)][:1])
    if odd:
        launches = min(odd, key=np.min)
        where = f"{launches.min() + 1:,} to {launches.max() + 1:,}"
        mixed = " and ".join(shorten(name, 60) for name in names.iloc[np.sort(launches)].unique()[:3])
        raise InputError(
            f'calls {where} should be the same kernels, but are {mixed}. A launch was lost, or "call" names a kernel '
            "that is no part of a call or lists its kernels out of order."
            if protocol.call
            else f"launches {where} should be one kernel, but are {mixed}. "
            'The count fits by chance: a launch was lost and another kernel ran. Set "kernel", or measure again.'
        )


def _check_steps(durations: NDArray[np.float64], tilings: Tilings) -> None:
    """With the right count but a shift, times change inside each group of cycles and not between groups."""
    cycles = durations.shape[1]
    for shape, block in enumerate(np.split(durations, np.flatnonzero(np.diff(tilings.block)) + 1)):
        if cycles < 2 or len(block) < STEP_TILINGS:
            continue
        steps = np.abs(np.diff(np.log(block).ravel()))[: (len(block) - 1) * cycles].reshape(-1, cycles)
        typical = np.partition(steps, len(steps) // 2, axis=0)[len(steps) // 2]
        place = int(typical.argmax())
        if place != cycles - 1 and typical[place] > max(STEP_SIZE, STEP_CONTRAST * np.delete(typical, place).max()):
            raise InputError(
                f"in shape {shape + 1:,}, times change after cycle {place + 1} of each tiling and not between tilings, "
                "so the launches are shifted although their count fits. Check the warm-up count, or measure again."
            )


def _wrong_count(names: "pd.Series[str]", tilings: Tilings, protocol: Protocol) -> str:
    warmups = plural(protocol.warmup, "warm-up")
    warmups = warmups if tilings.shapes == 1 else f"{plural(tilings.shapes, 'shape')} x {warmups}"
    cycles = f"{plural(len(tilings.block), 'tiling')} x {protocol.cycles}"
    expected = f"expected {tilings.launches(protocol):,} ({warmups} + {cycles})"
    if protocol.call:
        kept, first = names[matching(names, *protocol.call)], names[matching(names, protocol.call[0])]
        causes = _miscounts(len(first) // protocol.call.count(protocol.call[0]), tilings, protocol)
        return f'no kernel of "call" comes once per call: {census(kept)}, {expected}. {" ".join(causes)}'
    return f"{plural(len(names), 'launch')}, {expected}. {' '.join(_causes(names, tilings, protocol))}"


def _causes(names: "pd.Series[str]", tilings: Tilings, protocol: Protocol) -> Iterator[str]:
    if len(names) < tilings.launches(protocol) or names.nunique() == 1:
        yield from _miscounts(len(names), tilings, protocol)
    elif kernels := whole_call(names, _timed(tilings, protocol), tilings.launches(protocol)):
        setting = as_setting(list(map(re.escape, kernels)))
        yield f'Of these, {census(names)}. A call seems to be several kernels: set "{setting}" to add their times up.'
    else:
        yield f'Of these, {census(names)}; set "kernel" to filter.'


def _miscounts(calls: int, tilings: Tilings, protocol: Protocol) -> Iterator[str]:
    surplus = calls - tilings.launches(protocol)
    tiling = os.path.basename(tilings.path)
    if surplus < 0:
        yield f"Launches were lost, this file is truncated, or {tiling} has stray rows or is another batch's."
    else:
        yield f"There are extra launches, or {tiling} is cut short or another batch's."
    fits = (np.bincount(tilings.block) * protocol.cycles + protocol.warmup == -surplus)[tilings.block]
    if tilings.shapes > 1 and fits.any():
        yield f"The count would fit if one shape had launched nothing, such as {shapes_at(tilings, fits, protocol)}."
    for name, variable, per_unit, least in (
        ("warmup", "WARM_UP_TIMES", tilings.shapes, 0),
        ("cycles", "PERF_TEST_CYCLE_TIMES", len(tilings.block), 1),
    ):
        fitting = getattr(protocol, name) + surplus // per_unit
        if surplus % per_unit == 0 and fitting >= least:
            yield f'The count would fit "{name}: {fitting}" ({variable}); set that only if the harness used it.'
