"""Spell a selector as Python and as a C++ header. Names and values from users' files never become code."""

import keyword
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from opsweep.sweep.selector.model import Selector
from opsweep.sweep.selector.rule import Node, Rule, Seen, Value

CPP_WORDS = """alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t
class co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue decltype default
delete do double dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable
namespace new noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires
return short signed sizeof static static_assert static_cast struct switch template this thread_local throw true try
typedef typeid typename typeof union unsigned using virtual void volatile wchar_t while xor xor_eq
errno linux unix i386 stdin stdout stderr std"""
RESERVED = frozenset({*CPP_WORDS.split(), *keyword.kwlist, "shape", "str", "dict"})
CPP_TYPES = {"int": "std::int64_t", "float": "double", "text": "const char*"}

PYTHON = '''{about}

TILINGS = (
{tilings}
)
# Each shape column's least and greatest measured value, or for text, the set of them.
SEEN = {{
{seen}
}}


def select(shape: dict) -> dict:
    """The tiling for a shape. Both are keyed by the tiling file's column names."""
{body}


def in_range(shape: dict) -> bool:
    """Whether each of the shape's values lies within those that were measured."""
    return all(
        str(shape[name]) in seen if isinstance(seen, set) else seen[0] <= float(shape[name]) <= seen[1]
        for name, seen in SEEN.items()
        if name in shape
    )
'''
CPP = """{about}
#ifndef OPSWEEP_SELECTOR_{name}
#define OPSWEEP_SELECTOR_{name}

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

inline Tiling select(const Shape& shape) {{
    (void)shape;
    const Tiling tilings[] = {{
{tilings}
    }};
{body}
}}

// Whether each of the shape's values lies within those that were measured.
inline bool in_range(const Shape& shape) {{
    (void)shape;
    return {in_range};
}}

}}  // namespace {name}
}}  // namespace opsweep

#endif
"""


@dataclass(frozen=True)
class _Syntax:
    opening: str
    closing: tuple[str, ...]
    result: str


def as_python(selector: Selector) -> str:
    # Python takes "coding: x" in a comment on either of the first two lines for the file's encoding.
    about, rule = '"""A tiling selector."""\n\n' + comment("#", selector.about()), selector.rule
    if rule is None:
        return f"{about}\nraise ImportError({'There is no selector: ' + selector.problem!a})\n"
    names = identifiers(rule.shape)

    def test(node: Node) -> str:
        return f"{names[node.column or '']} " + (
            f"== {node.equals!a}" if node.at_most is None else f"<= {node.at_most}"
        )

    reading = [f"{names[c]} = {'str' if rule.shape[c].type == 'text' else 'float'}(shape[{c!a}])" for c in rule.tested]
    body = _branches(rule.tree, test, _Syntax("if {}:", (), "return dict(TILINGS[{}])"))
    spans = {
        name: f"{{{', '.join(map(ascii, seen.values))}}}" if seen.values else f"({seen.low}, {seen.high})"
        for name, seen in rule.shape.items()
    }
    return PYTHON.format(
        about=about,
        tilings=_indented(f"{tiling!a},  # {place}" for place, tiling in enumerate(rule.tilings)),
        seen=_indented(f"{name!a}: {span}," for name, span in spans.items()),
        body=_indented([*reading, *body]),
    )


def as_cpp(selector: Selector) -> str:
    about, rule = comment("//", selector.about()), selector.rule
    if rule is None:
        return f'{about}\n#error "There is no selector. The comment above says why."\n'
    shape, names = cpp_shape(rule), identifiers(rule.shape)

    def test(node: Node) -> str:
        member = f"shape.{names[node.column or '']}"
        return _is(member, node.equals or "") if node.at_most is None else f"{member} <= {node.at_most}"

    def within(member: str, seen: Seen) -> str:
        either = " || ".join(_is(member, text) for text in seen.values)
        return f"({either})" if either else f"{member} >= {seen.low} && {member} <= {seen.high}"

    first, members = rule.tilings[0], identifiers(rule.tilings[0])
    types = {name: CPP_TYPES.get(type(value).__name__, CPP_TYPES["text"]) for name, value in first.items()}
    rows = (", ".join(map(cpp_literal, tiling.values())) for tiling in rule.tilings)
    return CPP.format(
        about=about,
        name=cpp_name(selector.study),
        shape=_indented(_member(CPP_TYPES[seen.type], names[name], name) for name, seen in shape.items()),
        tiling=_indented(_member(types[name], members[name], name) for name in first),
        tilings=_indented((f"{{{row}}},  // {place}" for place, row in enumerate(rows)), 2),
        body=_indented(_branches(rule.tree, test, _Syntax("if ({}) {{", ("}",), "return tilings[{}];"))),
        in_range="\n        && ".join(within(f"shape.{names[name]}", seen) for name, seen in shape.items()) or "true",
    )


def cpp_shape(rule: Rule) -> dict[str, Seen]:
    """The members of `Shape`: all shape columns but text that never varies, such as the kernel's name."""
    return {name: seen for name, seen in rule.shape.items() if len(seen.values) != 1}


def cpp_name(study: str) -> str:
    return identifiers([study])[study]


def identifiers(columns: Iterable[str]) -> dict[str, str]:
    """A different name for each column that both languages take. None starts with a capital, as macros like M do."""
    names: dict[str, str] = {}
    for column in columns:
        name = re.sub(r"[^A-Za-z0-9]+", "_", column).strip("_")
        name = name if name[:1].islower() else name.lower() if name[:1].isupper() else f"x{name}"
        name += "_" * (name in RESERVED)
        spellings = (name if count == 1 else f"{name.rstrip('_')}_{count}" for count in range(1, len(names) + 2))
        names[column] = next(spelling for spelling in spellings if spelling not in names.values())
    return names


def comment(mark: str, sentences: Iterable[str]) -> str:
    """Lines that stay comments: no line break, backslash or trigraph can end or continue one."""
    plain = ("".join(c if c.isprintable() else " " for c in text) for text in sentences)
    safe = (re.sub(r"\?(?=\?)", "", text).replace("\\", "/") for text in plain)
    return "\n".join(f"{mark} {line}" for text in safe for line in textwrap.wrap(text, 110))


def _branches(node: Node, test: Callable[[Node], str], syntax: _Syntax) -> Iterator[str]:
    if not (node.then and node.otherwise):
        yield syntax.result.format(node.tiling)
        return
    yield syntax.opening.format(test(node))
    yield from (f"    {line}" for line in _branches(node.then, test, syntax))
    yield from syntax.closing
    yield from _branches(node.otherwise, test, syntax)


def _indented(lines: Iterable[str], levels: int = 1) -> str:
    return "\n".join("    " * levels + line for line in lines)


def _member(kind: str, name: str, column: str) -> str:
    return f"{kind} {name};" + ("" if name == column else "  " + comment("//", [column[:100]]))


def _is(member: str, text: str) -> str:
    return f"std::strcmp({member}, {cpp_literal(text)}) == 0"


def cpp_literal(value: Value) -> str:
    if not isinstance(value, str):
        return repr(value)
    return (
        '"' + "".join(chr(b) if 32 <= b < 127 and chr(b) not in '"\\?' else f"\\{b:03o}" for b in value.encode()) + '"'
    )
