"""The selector's part of a sweep's section."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from opsweep import figures, records
from opsweep.problems import plural
from opsweep.section import Section, named
from opsweep.sweep.selector import catccos
from opsweep.sweep.selector.model import NEARLY_AS_GOOD, Gain, Quality, Selector
from opsweep.sweep.selector.planning import FIGURES
from opsweep.sweep.selector.plots import regions, regret_curve
from opsweep.sweep.tilings import numeric, read_ranked
from opsweep.tables.tabulate import tabulate

FEW_SHAPES = 20
NOTE = (
    "Regret is a tiling's time over the shape's best, less 1. Held-out regret is that of a rule which was learnt "
    "without the shape, and is what to expect on new shapes like the measured ones."
)


def selector_section(tables: Mapping[str, str], outputs: Mapping[str, str]) -> Section:
    """`tables` has the paths of `selector`, `selector_json` and any `compiled`; `outputs`, of the two figures."""
    selector = records.load(Selector, tables["selector_json"])
    rule, quality = selector.rule, selector.quality
    if not (rule and quality):
        for name in FIGURES:
            figures.no_data(outputs[name], "No selector")
        return Section(f"There is no selector: {selector.problem}")
    table = read_ranked(tables["selector"])
    pictures = (
        regret_curve(outputs["selector_regret"], selector.label, quality),
        regions(outputs["selector_regions"], selector.label, rule, table[list(rule.shape)]),
    )
    own_names = {name: name for name in (*rule.shape, *rule.tilings[0])}
    seen = "; ".join(f"{named(name)} {seen}" for name, seen in rule.shape.items() if seen.values[1:] or not seen.values)
    notes = [NOTE, *([f"The selector has seen {seen}. Outside that range it is a guess."] if seen else [])]
    if catccos.suits(rule) and (reason := catccos.obstacle(selector)):
        notes += [f"There is no table for catccos: {reason}"]
    picks, regrets = numeric(table.drop(columns="held_out_tiling")), ("regret", "held_out_regret")
    shown = tabulate("The selector's picks", picks, tables["selector"], regrets, own_names, signed=regrets)
    compiled = [Path(tables["compiled"]).read_text(encoding="utf-8")] if "compiled" in tables else []
    answer = " ".join([_headline(quality), *_gains(quality), *compiled])
    return Section(answer, tuple(filter(None, pictures)), (shown,), tuple(notes))


def _headline(quality: Quality) -> str:
    chosen, held_out = quality.chosen, quality.chosen.held_out
    subject = f"A selector of {plural(chosen.tilings, 'tiling')}"
    if held_out is None:
        return f"{subject} gives the one measured shape's winner for every shape."
    doubts = []
    if chosen.measured.invalid:
        doubts += [
            f"it has no valid tiling for {plural(chosen.measured.invalid, 'measured shape')} (raise max_tilings)"
        ]
    if held_out.invalid:
        doubts += [f"{_of_picks(held_out.invalid, quality)} invalid"]
    if held_out.untried:
        doubts += [f"{_of_picks(held_out.untried, quality)} untried, and so estimated"]
    if quality.shapes < FEW_SHAPES:
        doubts += [f"{quality.shapes} shapes are few to judge by"]
    but = f", but {', and '.join(doubts)}" if doubts else ""
    if held_out.regret is None:
        return f"{subject} was written{but}."
    return f"{subject} is {held_out.regret:.1%} slower than the best on shapes that it did not learn from{but}."


def _of_picks(count: int, quality: Quality) -> str:
    return f"{count:,} of its {quality.shapes:,} held-out picks {'is' if count == 1 else 'are'}"


def _gains(quality: Quality) -> Iterator[str]:
    single, alone = quality.single, quality.curve[0].measured
    if quality.chosen.tilings == 1:
        if quality.chosen.held_out and not alone.invalid and (alone.regret or 0) < NEARLY_AS_GOOD - 1:
            yield f"One tiling, {named(single.name)}, is nearly as good as any rule."
        elif quality.chosen.held_out and quality.curve[1:]:
            yield f"It is {named(single.name)}, as rules of more tilings did no better once new shapes count."
    elif single.speedup is not None and single.speedup < NEARLY_AS_GOOD:
        valid = f", but is invalid for {plural(alone.invalid, 'shape')}" if alone.invalid else ""
        yield (
            f"On new shapes one tiling, {named(single.name)}, is {'nearly ' * (single.speedup > 1)}as good{valid}: "
            f"it is {alone.regret:.1%} slower than the best. On the measured shapes the rule is "
            f"{quality.chosen.measured.regret:.1%} slower."
        )
    elif single.speedup is not None:
        yield f"It is {_speedup(single, 'the best single tiling', quality.shapes)}."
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
