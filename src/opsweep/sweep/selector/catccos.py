"""Spell a selector as a `LUTGroup`, the lookup table of catccos's tests/dynamic_tiling.

catccos looks each parameter up on its own, so boxes that overlap can give a mixture that was never measured. A rule's
regions never overlap.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

from opsweep.sweep.selector.code import comment, cpp_name
from opsweep.sweep.selector.model import Selector
from opsweep.sweep.selector.names import identifiers
from opsweep.sweep.selector.rule import Rule, Span, Value

SIZES = ("M", "K", "N")
# The group's fields in order, and what catccos multiplies the stored value by.
FIELDS = {"M0": 1, "commInterval": 1, "commTileM": 2, "commNpuSplit": 1, "commDataSplit": 1}
OPEN, INT_MAX, MAX_GROUPS = -1, 2**31 - 1, 64
ADVICE = (
    "Add this file to the build, declare the group in coc_tiling_lut.h, and point your kernel's and rank count's entry "
    "of g_allLutGroups at it. If main.cpp asks its cost model before the table, change that order."
)


def suits(rule: Rule) -> bool:
    """Whether the columns are catccos's."""
    return set(SIZES) <= set(rule.shape) and set(FIELDS) <= set(rule.tilings[0])


def obstacle(selector: Selector) -> str:
    """Why no table can give the rule's tilings, or nothing."""
    rule = selector.rule
    if rule is None:
        return selector.problem
    if not suits(rule):
        return f"it needs the columns {', '.join([*SIZES, *FIELDS])}."
    if rule.conditions:
        return "its boxes cannot say for which shapes a tiling is valid. Use selector.h."
    for tiling in rule.tilings:
        if not all(isinstance(value := tiling[name], int) and not value % FIELDS[name] for name in FIELDS):
            return "it holds whole numbers only, and an even commTileM."
        if tiling.get("commBlockM", tiling["commTileM"]) != tiling["commTileM"]:
            return "catccos sets commBlockM to commTileM, and a chosen tiling has another."
    if len({tuple(tiling[name] for name in FIELDS) for tiling in rule.tilings}) < len(rule.tilings):
        return "chosen tilings differ only in a column that it has no field for."
    sizes = [rule.shape[name] for name in SIZES]
    if not all(seen.type == "int" and 0 <= (seen.low or 0) <= (seen.high or 0) < INT_MAX for seen in sizes):
        return "M, K and N must be whole numbers that fit an int."
    if len(list(itertools.islice(_cases(rule), MAX_GROUPS + 1))) > MAX_GROUPS:
        return "the rule depends on too much besides M, K and N."
    return ""


def as_table(selector: Selector) -> str:
    """One group; or, if the rule depends on more than M, K and N, such as a transpose, one for each case."""
    rule = selector.rule
    if (reason := obstacle(selector)) or rule is None:
        return comment("//", [selector.about()[0], f"There is no table for catccos: {reason}"]) + "\n"
    cases, about = list(_cases(rule)), selector.about()
    if cases[1:]:
        about.append(f"The tiling also depends on {', '.join(cases[0])}, so each case has a group.")
    names = identifiers(_group_name(selector.study, case) for case in cases)
    groups = [_group(rule, names[_group_name(selector.study, case)], case) for case in cases]
    return "\n".join([comment("//", [*about, ADVICE]), '#include "coc_tiling_lut.h"', *groups, ""])


def _group_name(study: str, case: Mapping[str, Value]) -> str:
    return "_".join(["opsweep", cpp_name(study), *(f"{cpp_name(name)}_{value}" for name, value in case.items())])


def _cases(rule: Rule) -> Iterator[dict[str, Value]]:
    """Each combination of the other columns that the rule tests. A number stands for all up to it, from the last."""
    values: dict[str, Sequence[Value]] = {
        name: seen.values or sorted({*rule.borders(name), seen.high or 0})
        for name, seen in rule.shape.items()
        if name in rule.tested and name not in SIZES
    }
    return (dict(zip(values, case, strict=True)) for case in itertools.product(*values.values()))


def _group(rule: Rule, name: str, case: Mapping[str, Value]) -> str:
    regions = [
        (_box(spans), {field: int(rule.tilings[place][field]) // factor for field, factor in FIELDS.items()})
        for spans, place in rule.regions()
        if all(spans.get(column, Span()).holds(value) for column, value in case.items())
    ]
    default = regions[-1][1]
    lines = ["", *([comment("//", [", ".join(f"{c} = {v}" for c, v in case.items())])] if case else [])]
    lines += [f"extern const LUTGroup {name};", f"const LUTGroup {name} = {{"]
    lines += [f"    {', '.join(map(str, default.values()))},  // the defaults, for shapes in none of a map's boxes"]
    for field, factor in FIELDS.items():
        lines += [f"    {{  // {field}{', halved' * (factor > 1)}: value, boxes of M, K and N from and to; -1 is open"]
        for value in sorted({stored[field] for _, stored in regions} - {default[field]}):
            boxes = [f"            {box}," for box, stored in regions if stored[field] == value]
            lines += [f"        {{{value}, {{", *boxes, "        }},"]
        lines += ["    },"]
    return "\n".join([*lines, "};"])


def _box(spans: Mapping[str, Span]) -> str:
    bounds = (bound for span in (spans.get(size, Span()) for size in SIZES) for bound in (span.above + 1, span.at_most))
    return f"{{{', '.join(str(OPEN if math.isinf(bound) else int(bound)) for bound in bounds)}}}"
