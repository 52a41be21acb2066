"""Hold a candidate's samples against a baseline's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from opsweep.evidence import names
from opsweep.evidence.blame import Blame, blame
from opsweep.evidence.checked import Checked, check
from opsweep.evidence.conditions import differences, listed, of_machine
from opsweep.evidence.gate import Gate, Judgement, gate_of, totals_of
from opsweep.evidence.sources import ROLES, timer_step_us
from opsweep.evidence.verdicts import judge
from opsweep.evidence.words import code, measure_of, some_of, titled
from opsweep.problems import InputError, plural
from opsweep.samples import Samples, read_samples


@dataclass(frozen=True)
class Comparison(Judgement):
    """`dated` is the role whose older measure was used, if any."""

    sides: tuple[Checked, Checked]
    dated: str


def decide(
    baseline: Samples, candidate: Samples, threshold: float = 0.03, fail_on: Sequence[str] = ("slower",), **more: Any
) -> Gate:
    """`looks`, among `more`, is how often the gate may be asked as runs are added. Its error rate holds over all."""
    return compare_sides(side_of(baseline), side_of(candidate), threshold, fail_on, **more).gate


def side_of(source: Samples | str, setting: Sequence[str] = ()) -> Checked:
    """From samples or their path. Those that cannot be used stop nothing: the answer names their fault."""
    try:
        side = check(read_samples(source) if isinstance(source, str) else source)
        return names.narrowed(side, setting) if setting and not side.fault else side
    except InputError as error:
        return Checked(fault=error.message)


def compare_sides(
    old: Checked,
    new: Checked,
    threshold: float,
    fail_on: Sequence[str],
    looks: int = 1,
    any_host: bool = False,
    gaps: Sequence[str] = (),
) -> Comparison:
    new, dated = names.by_shape(old, new), ""
    for role, plain, other in zip(ROLES, (old, new), (new, old), strict=True):
        if plain.source.plain and other.former and (then := other.as_before(plain)).totals:
            dated = "" if then.holds_totals_of(other) else role
            old, new = (side.as_before(plain).with_types() for side in (old, new))
    old, new = old.like(new), new.like(old)
    table = titled(judge(old, new, threshold, timer_step_us([old.source.kind, new.source.kind]), looks))
    totals = totals_of(table)
    gate, top = gate_of(totals, fail_on, threshold, [*gaps, *_gaps(old, new, totals, any_host or not fail_on)])
    if gate.outcome == "pass" and looks > 1 and totals["hint"].isin(fail_on).any():
        gate = replace(gate, needs_runs=True)
    is_within = not top or 1 / (1 + threshold) <= top.ratio <= 1 + threshold
    found = Blame() if is_within else blame(top, table[table["total"] == top.Index])
    return Comparison(table, totals, replace(gate, blame=found.items), top, found, (old, new), dated)


def _gaps(old: Checked, new: Checked, totals: pd.DataFrame, any_host: bool) -> Iterator[str]:
    for role, side in zip(ROLES, (old, new), strict=True):
        if side.cut:
            yield f"The {role} has {plural(len(side.cut), 'run')} cut short: {some_of(side.cut)}. Take or copy anew."
        elif side.fault:
            yield f"The {role} cannot be used: {code(f'it {side.fault}', 400)}"
    if old.fault or new.fault:
        return
    if (totals["baseline"].isna() | totals["candidate"].isna()).all():
        firsts = (next(totals[totals[role].notna()].itertuples(), None) for role in ROLES)
        held = [f"{code(str(row.item))} {code(measure_of(row))}" if row else "none" for row in firsts]
        yield f"The sides have no total in common: the baseline has {held[0]}, and the candidate {held[1]}."
    elif not (totals["candidate"] > 0).any() and (totals["verdict"] == "faster").any():
        yield "Every total of the candidate is 0, so nothing was timed."
    changed = differences(old.source.conditions, new.source.conditions)
    if not any_host and (unlike := [text for name, text in changed.items() if of_machine(name)]):
        yield f"The machines differ: {listed(unlike)}. Measure both on one, or set any_host if they are alike."
