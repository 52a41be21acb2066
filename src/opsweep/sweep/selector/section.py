"""The selector's part of a sweep's section."""

from collections.abc import Mapping

from opsweep import records
from opsweep.config.study import Study
from opsweep.section import Section, named
from opsweep.study_page import Page
from opsweep.sweep.selector import catccos
from opsweep.sweep.selector.answer import selector_answer
from opsweep.sweep.selector.model import Selector
from opsweep.sweep.selector.plots import regions, regret_curve
from opsweep.sweep.table.tilings import read_ranked

NOTE = (
    "Regret is a tiling's time over the shape's best, less 1. Held-out regret is that of a rule which was learnt "
    "without the shape, and is what to expect on new shapes like the measured ones."
)


def plot_study(study: Study, files: Mapping[str, str], outputs: Mapping[str, str]) -> Section:
    """`files` has the paths of the selector's files, and of any `compiled`."""
    selector = records.load(Selector, files["selector_json"])
    page, rule, quality = Page(files, outputs, selector.label), selector.rule, selector.quality
    if rule and quality:
        table = read_ranked(files["selector"])
        page.figure("selector_regret", regret_curve, quality)
        page.figure("selector_regions", regions, rule, table[list(rule.shape)])
        picks, own = table.drop(columns="held_out_tiling"), (*rule.shape, *rule.tilings[0])
        page.table("The selector's picks", "selector", picks, percent=("regret", "held_out_regret"), own=own)
        page.notes.append(NOTE)
        if ranges := [f"{named(name)} {seen}" for name, seen in rule.shape.items() if len(seen.values) != 1]:
            page.notes.append(f"The selector has seen {'; '.join(ranges)}. Outside that range it is a guess.")
        if catccos.suits(rule) and (reason := catccos.obstacle(selector)):
            page.notes.append(f"There is no table for catccos: {reason}")
    return page.section(selector_answer(files), "No selector")
