"""A samples file as evidence: checked for impossible rows, and rid of copied runs."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from opsweep.problems import InputError
from opsweep.runs.copies import Evidence, dependent
from opsweep.samples import LEVELS, REQUIRED, Samples


@dataclass(frozen=True)
class Checked:
    """`frame` has the REQUIRED columns and at least one row. `copies` says why each run was left out of it."""

    frame: pd.DataFrame
    runs: tuple[str, ...]
    label: str = ""
    tag: str = ""
    kind: str = ""
    conditions: dict[str, str] = field(default_factory=dict)
    copies: dict[str, str] = field(default_factory=dict)


def check(samples: Samples) -> Checked:
    """Raises InputError for samples that cannot be used. A row without a time is skipped."""
    table = samples.table
    for name in ("item", "level", "run"):
        if table[name].null_count:
            raise InputError(f'has rows without "{name}".')
    time_us = table["time_us"].to_numpy()
    if (missing := np.isnan(time_us)).any():
        table, time_us = table.filter(~missing), time_us[~missing]
    if not len(table):
        raise InputError("has no usable runs.")
    if unknown := sorted(set(pc.unique(table["level"]).to_pylist()) - set(LEVELS)):
        raise InputError(f'has the level "{unknown[0][:40]}", where total or part is expected.')
    if (impossible := (time_us < 0) | np.isinf(time_us)).any():
        (row,) = table.slice(impossible.argmax(), 1).to_pylist()
        item, run = row["item"][:80], row["run"][:80]
        raise InputError(f'has an impossible time, {row["time_us"]:g}, for "{item}" in run "{run}".')

    frame = table.select(REQUIRED.names).to_pandas()
    codes, names = pd.factorize(frame["run"])
    by_run = np.split(time_us[np.argsort(codes, kind="stable")], np.bincount(codes).cumsum()[:-1])
    copies = dependent({run: Evidence(times) for run, times in zip(names, by_run, strict=True)})
    # Files that other programs wrote have no notes, but may have these columns.
    tag, host = (", ".join(sorted(filter(None, pc.unique(table[name]).to_pylist()))) for name in ("tag", "host"))
    return Checked(
        frame[~frame["run"].isin(list(copies))] if copies else frame,
        tuple(run for run in names if run not in copies),
        samples.label,
        samples.tag or tag,
        samples.kind,
        ({"host": host} if host else {}) | samples.conditions,
        copies,
    )
