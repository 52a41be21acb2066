"""What a selector says of itself in a sweep's answer."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from opsweep import records
from opsweep.problems import plural
from opsweep.section import Listing, Section, named
from opsweep.sweep.selector.model import Gain, Quality, Score, Selector
from opsweep.sweep.workload import saves

FEW_SHAPES, NEARLY_AS_GOOD = 20, 0.02


def selector_answer(tables: Mapping[str, str]) -> Section:
    """`tables` has the paths of `selector_json`, `selector_py`, `selector_h` and any `compiled`."""
    selector = records.load(Selector, tables["selector_json"])
    if not (quality := selector.quality):
        return Section(f"There is no selector: {selector.problem}", headline="no selector", facts={"selector": None})
    compiled = [Path(tables["compiled"]).read_text(encoding="utf-8")] if "compiled" in tables else []
    findings = [_verdict(quality), *_gains(quality), selector.problem, *compiled]
    files = {"The selector in Python": tables["selector_py"], "The selector in C++": tables["selector_h"]}
    chosen = quality.chosen
    facts = {"tilings": chosen.tilings, "regret": chosen.measured.regret, "invalid": chosen.measured.invalid}
    facts |= {"held_out_regret": (chosen.held_out or Score()).regret, "saved_share": quality.saved_share}
    return Section(
        " ".join(filter(None, findings)),
        headline=_in_short(quality),
        listings=tuple(Listing(title, file, Path(file).read_text(encoding="utf-8")) for title, file in files.items()),
        facts={"selector": facts},
    )


def _in_short(quality: Quality) -> str:
    """For the end of the sweep's headline."""
    chosen = quality.chosen
    if chosen.measured.invalid:
        return f"the selector is invalid for {plural(chosen.measured.invalid, 'shape')}"
    if (share := quality.saved_share) is not None:
        return f"the selector {'saves' if share >= 0 else 'adds'} {abs(share):.1%}"
    regret = chosen.held_out and chosen.held_out.regret
    return "" if regret is None else f"the selector is within {regret:.1%}"


def _verdict(quality: Quality) -> str:
    chosen, held_out = quality.chosen, quality.chosen.held_out
    subject = f"A selector of {plural(chosen.tilings, 'tiling')}"
    if held_out is None:
        return f"{subject} gives the one measured shape's winner for every shape."
    doubts = []
    if invalid := chosen.measured.invalid:
        doubts += [f"it has no valid tiling for {plural(invalid, 'measured shape')} (raise max_tilings)"]
    for count, fault in ((held_out.invalid, "invalid"), (held_out.untried, "untried, and so estimated")):
        if count:
            doubts += [f"{count:,} of its {quality.shapes:,} held-out picks {'is' if count == 1 else 'are'} {fault}"]
    if quality.shapes < FEW_SHAPES:
        doubts += [f"{quality.shapes} shapes are few to judge by"]
    but = f", but {', and '.join(doubts)}" if doubts else ""
    if held_out.regret is None:
        return f"{subject} was written{but}."
    return f"{subject} is {held_out.regret:.1%} slower than the best on shapes that it did not learn from{but}."


def _gains(quality: Quality) -> Iterator[str]:
    single, chosen, share = quality.single, quality.chosen, quality.saved_share
    if share is not None and quality.workload_regret is not None:
        yield (
            f"It {'saves' if share >= 0 else 'adds'} {saves(share, quality.saved_against or '')}, and takes "
            f"{quality.workload_regret:.1%} longer on it than the winners."
        )
        return
    if chosen.tilings > 1 and single.speedup is not None:
        yield f"It is {_speedup(single, f'the best single tiling, {named(single.name)}', quality.shapes)}."
    elif chosen.held_out and not chosen.measured.invalid and (chosen.measured.regret or 0) < NEARLY_AS_GOOD:
        yield f"One tiling, {named(single.name)}, is nearly as good as any rule."
    if against := quality.against:
        yield (
            f"It cannot be held against {named(against.name)}, which has a time for none of these shapes."
            if against.speedup is None
            else f"It is {_speedup(against, named(against.name), quality.shapes)}, and over 3% slower on "
            f"{plural(against.slower, 'shape') if against.slower else 'no shape'}."
        )


def _speedup(gain: Gain, name: str, shapes: int) -> str:
    scope = f" (on the {plural(gain.shapes, 'shape')} that both have a time for)" if gain.shapes < shapes else ""
    return f"{gain.speedup:.2f} times as fast as {name}{scope}"
