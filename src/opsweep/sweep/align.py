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
from opsweep.sweep.tilings import Tilings

# The check on where times change needs this many tilings of a shape, and steps this large and this much above the rest.
STEP_TILINGS, STEP_SIZE, STEP_CONTRAST = 24, 0.002, 5


def align(launches: pd.DataFrame, tilings: Tilings, protocol: Protocol) -> NDArray[np.float64]:
    """One device's durations as [tiling, cycle]. `launches` has `op_name` and `duration_us`, in order."""
    if len(launches) != tilings.launches(protocol):
        raise InputError(_wrong_count(launches["op_name"], tilings, protocol))
    first = (tilings.block + 1) * protocol.warmup + np.arange(len(tilings.block)) * protocol.cycles
    timed = first[:, None] + np.arange(protocol.cycles)
    _check_names(launches["op_name"], timed, tilings, protocol)
    durations = launches["duration_us"].to_numpy()[timed]
    unusable = ~(np.isfinite(durations) & (durations > 0))
    if unusable.any():
        tiling = int(unusable.any(axis=1).argmax())
        raise InputError(
            f"{unusable.sum():,} of the timed launches have a duration that is N/A or not above 0, first in "
            f"tiling {tiling + 1:,}. A mean of the rest would mislead. Export or measure again."
        )
    _check_steps(durations, tilings)
    return durations


def keep_kernel(launches: pd.DataFrame, kernel: str) -> pd.DataFrame:
    """The launches whose name matches the regular expression."""
    names = launches["op_name"]
    matching = [name for name in names.cat.categories if re.search(kernel, name)]
    if len(matching) == len(names.cat.categories):
        return launches
    kept = launches[names.isin(matching)]
    if kept.empty:
        raise InputError(f'"kernel" ({kernel}) matches none of the launches, of which {_census(names)}.')
    return kept


def _check_names(names: "pd.Series[str]", timed: NDArray[np.int64], tilings: Tilings, protocol: Protocol) -> None:
    """Tilings may be different kernels, but each one's cycles are one kernel, and warm-ups that of the first tiling."""
    codes = names.cat.codes.to_numpy()
    starts = timed[np.flatnonzero(np.diff(tilings.block, prepend=-1)), :1]
    groups = [timed, starts - np.arange(protocol.warmup + 1)]
    odd = [
        group[rows.argmax()] for group in groups if (rows := (codes[group] != codes[group[:, :1]]).any(axis=1)).any()
    ]
    if odd:
        launches = min(odd, key=np.min)
        mixed = " and ".join(shorten(name, 60) for name in names.iloc[np.sort(launches)].unique()[:3])
        raise InputError(
            f"launches {launches.min() + 1:,} to {launches.max() + 1:,} should be one kernel, but are {mixed}. "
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
    return (
        f"{plural(len(names), 'launch')}, expected {tilings.launches(protocol):,} "
        f"({warmups} + {plural(len(tilings.frame), 'tiling')} x {protocol.cycles}). "
        + " ".join(_causes(names, tilings, protocol))
    )


def _causes(names: "pd.Series[str]", tilings: Tilings, protocol: Protocol) -> Iterator[str]:
    surplus = len(names) - tilings.launches(protocol)
    if surplus > 0 and names.nunique() > 1:
        yield f'Of these, {_census(names)}; set "kernel" to filter.'
        return
    tiling = os.path.basename(tilings.path)
    if surplus < 0:
        yield f"Launches were lost, this file is truncated, or {tiling} has stray rows or is another batch's."
    else:
        yield f"There are extra launches, or {tiling} is cut short or another batch's."
    for name, variable, per_unit, least in (
        ("warmup", "WARM_UP_TIMES", tilings.shapes, 0),
        ("cycles", "PERF_TEST_CYCLE_TIMES", len(tilings.frame), 1),
    ):
        fitting = getattr(protocol, name) + surplus // per_unit
        if surplus % per_unit == 0 and fitting >= least:
            yield f'The count would fit "{name}: {fitting}" ({variable}); set that only if the harness used it.'


def _census(names: "pd.Series[str]") -> str:
    counts = names.value_counts().loc[lambda count: count > 0]
    listed = [f"{count:,} {'is' if count == 1 else 'are'} {shorten(str(name), 60)}" for name, count in counts.items()]
    return ", ".join(listed if len(listed) <= 4 else [*listed[:2], "...", *listed[-2:]])
