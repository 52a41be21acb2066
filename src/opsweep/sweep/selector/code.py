"""Spell a selector as Python and as a C++ header. Names and values from users' files never become code."""

import re
import textwrap
from collections.abc import Iterable, Iterator

from opsweep.sweep.selector.conditions import cpp_text, in_cpp, names_in
from opsweep.sweep.selector.model import Selector
from opsweep.sweep.selector.names import identifiers
from opsweep.sweep.selector.rule import Node, Rule, Seen, Value

CPP_TYPES = {"int": "std::int64_t", "float": "double", "bool": "bool", "text": "const char*"}
READERS = {"int": "_number", "float": "_number", "bool": "_flag", "text": "str"}

PYTHON = '''{about}
{imports}
TILINGS = (
{tilings}
)
# Each shape column's least and greatest measured value, or for text, the set of them.
SEEN = {{
{seen}
}}
# These had one value throughout, so a shape need not have them.
OPTIONAL = {optional}


def select(shape: dict) -> dict:
    """The tiling for a shape. Both are keyed by the tiling file's column names."""
    first = _first_choice(shape)
    return dict(TILINGS[{pick}])


def in_range(shape: dict) -> bool:
    """Whether the shape has its columns, each within the values that were measured, and a tiling is valid for it."""
    missing = SEEN.keys() - shape.keys()
    if missing and (missing - set(OPTIONAL) or shape.keys() - SEEN.keys()):
        return False
    try:
        return all(_is_within(shape[name], SEEN[name]) for name in SEEN.keys() - missing){any_valid}
    except (TypeError, ValueError):
        return False


def _first_choice(shape):
{body}
{valid}

def _is_within(value, seen):
    if isinstance(seen, set):
        return str(value) in seen
    return seen[0] <= (_flag if isinstance(seen[0], bool) else _number)(value) <= seen[1]


def _number(value):
    return int(float(value)) if float(value).is_integer() else float(value)


def _flag(value):
    if str(value).lower() not in ("true", "false", "1", "0"):
        raise ValueError(f"expected true or false, found {{value!r}}")
    return str(value).lower() in ("true", "1")
'''
PYTHON_VALID = '''

def _valid(shape):
    """The tilings that are valid for the shape, in the order in which they stand in for a first choice that is not."""
{reading}
    valid = {{
{conditions}
    }}
    return [place for place in valid if valid[place]]
'''
CPP_VALID = """
inline double modulo(double a, double b) {{ return a - b * std::floor(a / b); }}

inline bool is_valid(const Shape& shape, int tiling) {{
    (void)shape;
    switch (tiling) {{
{conditions}
    }}
    return false;
}}

// The first choice, or if that is not valid for the shape, the best tiling that is.
inline int choice(const Shape& shape) {{
    const int order[] = {{first_choice(shape), {order}}};
    for (int tiling : order) {{
        if (is_valid(shape, tiling)) return tiling;
    }}
    return order[0];
}}
"""
CPP = """{about}
#ifndef OPSWEEP_SELECTOR_{name}
#define OPSWEEP_SELECTOR_{name}

#include <cmath>
#include <cstdint>
#include <cstring>

namespace opsweep {{
namespace {name} {{

struct Shape {{
{shape}
}};

struct Tiling {{
{tiling}
}};

inline int first_choice(const Shape& shape) {{
    (void)shape;
{body}
}}
{valid}
inline Tiling select(const Shape& shape) {{
    const Tiling tilings[] = {{
{tilings}
    }};
    return tilings[{choice}(shape)];
}}

// Whether each of the shape's values lies within those that were measured, and a tiling is valid for it.
inline bool in_range(const Shape& shape) {{
    (void)shape;
    return {in_range};
}}

}}  // namespace {name}
}}  // namespace opsweep

#endif
"""


def as_python(selector: Selector) -> str:
    # Python takes "coding: x" in a comment on either of the first two lines for the file's encoding.
    about, rule = '"""A tiling selector."""\n\n' + comment("#", selector.about()), selector.rule
    if rule is None:
        return f"{about}\nraise ImportError({'There is no selector: ' + selector.problem!a})\n"
    names, used = rule.names, set().union(*map(names_in, rule.conditions))

    def reading(columns: Iterable[str]) -> list[str]:
        return [f"{names[name]} = {READERS[rule.shape[name].type]}(shape[{name!a}])" for name in columns]

    spans, optional = [], []
    for name, seen in rule.shape.items():
        ends = (bool(seen.low), bool(seen.high)) if seen.type == "bool" else (seen.low, seen.high)
        spans += [f"{name!a}: {{{', '.join(map(ascii, seen.values))}}}," if seen.values else f"{name!a}: {ends},"]
        fixed = len(seen.values) == 1 or (name.startswith("Transpose ") and not seen.values and seen.low == seen.high)
        optional += [name] if fixed and names[name] not in used else []
    valid = PYTHON_VALID.format(
        reading=_indented(reading(name for name in rule.shape if names[name] in used)),
        conditions=_indented((f"{place}: {rule.conditions[place] or True}," for place in rule.fallbacks), 2),
    )
    return PYTHON.format(
        about=about,
        tilings=_indented(f"{tiling!a},  # {place}" for place, tiling in enumerate(rule.tilings)),
        seen=_indented(spans),
        optional=ascii(optional),
        body=_indented([*reading(rule.tested), *_branches(rule, rule.tree, cpp=False)]),
        imports="\nfrom math import ceil, floor\n" if re.search(r"(ceil|floor)\(", valid) else "",
        pick="first if first in (valid := _valid(shape)) or not valid else valid[0]" if rule.conditions else "first",
        any_valid=" and bool(_valid(shape))" if rule.conditions else "",
        valid=valid if rule.conditions else "",
    )


def as_cpp(selector: Selector) -> str:
    about, rule = comment("//", selector.about()), selector.rule
    if rule is None:
        return f'{about}\n#error "There is no selector. The comment above says why."\n'
    shape, names, members, types = cpp_shape(rule), rule.names, identifiers(rule.tilings[0]), rule.types
    rows = (", ".join(cpp_literal(str(v) if types[n] == "text" else v) for n, v in own.items()) for own in rule.tilings)
    texts = {names[name]: seen.type == "text" for name, seen in shape.items()}
    cases = (f"case {place}: return {in_cpp(own, texts)};" for place, own in enumerate(rule.conditions))
    valid = CPP_VALID.format(conditions=_indented(cases, 2), order=", ".join(map(str, rule.fallbacks)))
    ranges = [_within(f"shape.{names[name]}", seen) for name, seen in shape.items()]
    ranges += ["is_valid(shape, choice(shape))"] if rule.conditions else []
    return CPP.format(
        about=about,
        name=cpp_name(selector.study),
        shape=_indented(_member(CPP_TYPES[seen.type], names[name], name) for name, seen in shape.items()),
        tiling=_indented(_member(CPP_TYPES[own], members[name], name) for name, own in types.items()),
        tilings=_indented((f"{{{row}}},  // {place}" for place, row in enumerate(rows)), 2),
        body=_indented(_branches(rule, rule.tree, cpp=True)),
        valid=valid if rule.conditions else "",
        choice="choice" if rule.conditions else "first_choice",
        in_range="\n        && ".join(ranges) or "true",
    )


def cpp_shape(rule: Rule) -> dict[str, Seen]:
    """The members of `Shape`: all shape columns but text that never varies, such as the kernel's name."""
    return {name: seen for name, seen in rule.shape.items() if len(seen.values) != 1}


def cpp_name(study: str) -> str:
    return identifiers([study])[study]


def comment(mark: str, sentences: Iterable[str]) -> str:
    """Lines that stay comments: no line break, backslash or trigraph can end or continue one."""
    plain = ("".join(c if c.isprintable() else " " for c in text) for text in sentences)
    safe = (re.sub(r"\?(?=\?)", "", text).replace("\\", "/") for text in plain)
    return "\n".join(f"{mark} {line}" for text in safe for line in textwrap.wrap(text, 110))


def _branches(rule: Rule, node: Node, cpp: bool) -> Iterator[str]:
    while node.column is not None and node.then and node.otherwise:
        name = f"shape.{rule.names[node.column]}" if cpp else rule.names[node.column]
        if rule.shape[node.column].type == "bool":
            test = f"!{name}" if cpp else f"not {name}"
        elif node.equals is not None:
            test = _is(name, node.equals) if cpp else f"{name} == {node.equals!a}"
        else:
            test = f"{name} <= {node.at_most}"
        body = [f"    {line}" for line in _branches(rule, node.then, cpp)]
        yield from [f"if ({test}) {{", *body, "}"] if cpp else [f"if {test}:", *body]
        node = node.otherwise
    yield f"return {node.tiling};" if cpp else f"return {node.tiling}"


def _within(member: str, seen: Seen) -> str:
    if seen.type == "bool":
        return "true" if seen.low != seen.high else member if seen.low else f"!{member}"
    either = " || ".join(_is(member, text) for text in seen.values)
    return f"({either})" if either else f"{member} >= {seen.low} && {member} <= {seen.high}"


def _indented(lines: Iterable[str], levels: int = 1) -> str:
    return "\n".join("    " * levels + line for line in lines)


def _member(kind: str, name: str, column: str) -> str:
    return f"{kind} {name};" + ("" if name == column else "  " + comment("//", [column[:100]]))


def _is(member: str, text: str) -> str:
    return f"std::strcmp({member}, {cpp_text(text)}) == 0"


def cpp_literal(value: Value) -> str:
    return cpp_text(value) if isinstance(value, str) else repr(value).lower()
