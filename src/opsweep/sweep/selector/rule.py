"""The rule from shape to tiling: a tree of comparisons, of which every written form is a spelling."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from opsweep.sweep.selector.conditions import holds
from opsweep.sweep.selector.names import identifiers

Value = bool | int | float | str
Type = Literal["int", "float", "bool", "text"]
FLAGS = {"true": True, "false": False}


def number_of(value: Any) -> int | float:
    """A truth value, in any spelling, is 0 or 1."""
    number = float(FLAGS.get(str(value).lower(), value))
    return int(number) if number.is_integer() else number


@dataclass(frozen=True)
class Node:
    """A leaf that gives `tiling`, a place in the rule's list. Or a test of `column`: `at_most` for a number and
    `equals` for text, which leads to `then` if it holds and to `otherwise` if not."""

    tiling: int | None = None
    column: str | None = None
    at_most: int | float | None = None
    equals: str | None = None
    then: "Node | None" = None
    otherwise: "Node | None" = None

    def holds(self, value: Any) -> bool:
        return bool(str(value) == self.equals if self.at_most is None else number_of(value) <= self.at_most)

    def walk(self) -> Iterator["Node"]:
        yield self
        for branch in filter(None, (self.then, self.otherwise)):
            yield from branch.walk()


@dataclass(frozen=True)
class Seen:
    """The measured values of a shape column: from `low` to `high`, or for text, `values`."""

    type: Type
    low: int | float | None = None
    high: int | float | None = None
    values: tuple[str, ...] = ()

    def __str__(self) -> str:
        if self.type == "bool":
            return " or ".join(dict.fromkeys(str(bool(end)).lower() for end in (self.low, self.high)))
        if self.type == "text":
            return " or ".join(self.values[:8]) + (f" or {len(self.values) - 8:,} more" if self.values[8:] else "")
        return f"{self.low:,}" if self.low == self.high else f"{self.low:,} to {self.high:,}"


@dataclass(frozen=True)
class Span:
    """A column's values in a region: above `above` and up to `at_most`, or the text `equals`, or not `others`."""

    above: float = -math.inf
    at_most: float = math.inf
    equals: str | None = None
    others: tuple[str, ...] = ()

    def holds(self, value: Value) -> bool:
        if isinstance(value, str):
            return self.equals in (None, value) and value not in self.others
        return self.above < value <= self.at_most


@dataclass(frozen=True)
class Rule:
    """`shape` and each of `tilings` are keyed by the tiling file's column names.

    The tree gives a first choice. If tilings have `conditions`, and the first choice's does not hold for a shape, the
    first of the `fallbacks` whose does stands in.
    """

    shape: dict[str, Seen]
    tilings: tuple[dict[str, Value], ...]
    tree: Node
    conditions: tuple[str, ...] = ()
    fallbacks: tuple[int, ...] = ()

    @cached_property
    def names(self) -> dict[str, str]:
        """What each shape column is called in the conditions and in code."""
        return identifiers(self.shape)

    @property
    def types(self) -> dict[str, str]:
        """Of each parameter. One that has both words and numbers is text where a column must have one type."""
        kinds = {name: {type(tiling[name]).__name__ for tiling in self.tilings} for name in self.tilings[0]}
        return {name: "text" if "str" in own else own.pop() for name, own in kinds.items()}

    @property
    def tested(self) -> list[str]:
        """The shape columns that the rule looks at."""
        used = {node.column for node in self.tree.walk()}
        return [column for column in self.shape if column in used]

    def borders(self, column: str) -> list[int | float]:
        """The numbers that the tree holds a column against."""
        return sorted({node.at_most for node in self.tree.walk() if node.column == column and node.at_most is not None})

    def place(self, shape: Mapping[str, Any]) -> int:
        """Which of `tilings` the shape gets."""
        node = self.tree
        while node.column is not None and node.then and node.otherwise:
            node = node.then if node.holds(shape[node.column]) else node.otherwise
        first = node.tiling or 0
        if not self.conditions:
            return first
        values = {
            own: str(shape[name]) if self.shape[name].type == "text" else number_of(shape[name])
            for name, own in self.names.items()
            if name in shape
        }
        return next((place for place in (first, *self.fallbacks) if holds(self.conditions[place], values)), first)

    def select(self, shape: Mapping[str, Any]) -> dict[str, Value]:
        return dict(self.tilings[self.place(shape)])

    def regions(self) -> list[tuple[dict[str, Span], int]]:
        """Each leaf's box, without the columns that are open in it, and its tiling. They cover every shape once."""
        return list(_regions(self.tree, {}))


def _regions(node: Node, box: dict[str, Span]) -> Iterator[tuple[dict[str, Span], int]]:
    if node.column is None or not (node.then and node.otherwise):
        yield box, node.tiling or 0
        return
    span = box.get(node.column, Span())
    if node.at_most is None:
        then, otherwise = Span(equals=node.equals), replace(span, others=(*span.others, node.equals or ""))
    else:
        then, otherwise = replace(span, at_most=node.at_most), replace(span, above=node.at_most)
    yield from _regions(node.then, box | {node.column: then})
    yield from _regions(node.otherwise, box | {node.column: otherwise})
