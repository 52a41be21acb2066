"""For which shapes a tiling may be picked: where a script's `valid` holds, and its tiles divide what they must."""

import itertools
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from opsweep.section import named
from opsweep.sweep.selector.conditions import UnsupportedError, holds, in_cpp
from opsweep.sweep.selector.grid import Grid, Mask, Places
from opsweep.sweep.selector.names import identifiers
from opsweep.sweep.selector.rule import Value
from opsweep.sweep.selector.script import Valid

ODD_SHAPES, MAX_FACTORS = 300, 8


class Validity:
    """`problem` says why a script's `valid` cannot be carried. A tiling is then vouched for only where it was timed."""

    def __init__(self, grid: Grid, script: str = "") -> None:
        self.grid, self.problem = grid, ""
        names = identifiers(grid.seen)
        # Text that never varies is no part of a condition, as C++ leaves it out of the shape.
        self._fixed = {name: seen.values[0] for name, seen in grid.seen.items() if len(seen.values) == 1}
        self._names = {name: names[name] for name in names if name not in self._fixed}
        self._measured = [{own: shape[name] for name, own in self._names.items()} for shape in grid.measured]
        sizes = [name for name, seen in grid.seen.items() if seen.type == "int"]
        self._sizes = {names[name]: grid.shapes[name].to_numpy(np.int64) for name in sizes}
        self._valid = Valid(script) if script else None
        self._scripted, self._mask = cache(self._script_condition), cache(self._holds_for)
        self._shapes = [*self._measured, *self._odd_shapes()]

    def conditions(self, shapes: Places, tilings: Places) -> list[str]:
        """For each of these tilings, from what is known of these shapes."""
        part = np.ix_(shapes, tilings)
        try:
            conditions = [self._scripted(tiling) for tiling in tilings]
        except UnsupportedError as error:
            self.problem = f"The script's `valid` uses {named(error)}, which a selector cannot carry"
            return [self._where_timed(shapes, tiling) for tiling in tilings]
        if not self._valid or (self.grid.invalid[part] & self.fits(conditions)[shapes]).any():
            divisors = self._divisors(shapes)
            for place, tiling in enumerate(tilings):
                if parts := [f"{name} % {steps[tiling]} == 0" for name, steps in divisors.items() if steps[tiling] > 1]:
                    conditions[place] = " and ".join([*parts, f"({conditions[place]})"] if conditions[place] else parts)
        # A wrong result passes unnoticed. A tiling that gave one for no known cause is trusted only where it was right.
        for place in np.flatnonzero((self.grid.wrong[part] & self.fits(conditions)[shapes]).any(axis=0)).tolist():
            conditions[place] = self._where_timed(shapes, tilings[place])
        return conditions

    def fits(self, conditions: Sequence[str]) -> Mask:
        """By measured shape and condition."""
        return np.array(list(map(self._mask, conditions))).T[:-ODD_SHAPES]

    def reach(self, conditions: Sequence[str]) -> Mask:
        """By made-up shape and condition. The sizes of these shapes lie in the measured range, but are less round."""
        return np.array(list(map(self._mask, conditions))).T[-ODD_SHAPES:]

    def _holds_for(self, condition: str) -> Mask:
        return np.array([not condition or holds(condition, shape) for shape in self._shapes])

    def _script_condition(self, tiling: int) -> str:
        if not self._valid:
            return ""
        condition = self._valid.condition(self._names, self._fixed | self.grid.tiling(tiling))
        in_cpp(condition, {own: self.grid.seen[name].type == "text" for name, own in self._names.items()})
        return condition

    def _where_timed(self, shapes: Places, tiling: int) -> str:
        timed = (self._measured[row] for row in shapes if not np.isnan(self.grid.time_us[row, tiling]))
        return " or ".join(" and ".join(f"{name} == {value!a}" for name, value in shape.items()) for shape in timed)

    def _divisors(self, shapes: Places) -> dict[str, NDArray[np.int64]]:
        """For each size, what it must be a multiple of, by tiling.

        A parameter, or a product of two, must divide a size if it does in every timed pair, and a pair in which it is
        smaller than the size but leaves a remainder is invalid.
        """
        timed, unexplained = ~np.isnan(self.grid.time_us[shapes]), self.grid.invalid[shapes]
        if not unexplained.any():
            return {}
        columns = map(np.array, self.grid.parameters.values())
        factors = [own for own in columns if own.dtype.kind == "i" and own.min() > 0 and 1 < own.max() < 2**31]
        products = [one * other for one, other in itertools.combinations(factors[:MAX_FACTORS], 2)]
        divisors: dict[str, NDArray[np.int64]] = {}
        for group in (factors, products):
            explained = np.zeros_like(unexplained)
            for name, steps in itertools.product(self._sizes, group):
                sizes = self._sizes[name][shapes, None]
                distinct, places = np.unique(steps, return_inverse=True)
                barred = (sizes % distinct != 0)[:, places]
                if not (barred & timed).any() and (barred & unexplained & (sizes > steps)).any():
                    divisors[name] = np.lcm(divisors.get(name, 1), steps)
                    explained |= barred
            unexplained = unexplained & ~explained
        return divisors

    def _odd_shapes(self) -> list[dict[str, Value]]:
        random = np.random.default_rng(0)
        shapes = [dict(self._measured[row]) for row in random.integers(len(self._measured), size=ODD_SHAPES)]
        for name, sizes in self._sizes.items():
            low, high = int(sizes.min()), int(sizes.max())
            for shape, size in zip(shapes, random.integers(low, high + 1, ODD_SHAPES).tolist(), strict=True):
                step = 2 ** int(random.integers(max(size, 1).bit_length()))
                if random.random() < 0.6 and size // step * step >= low:
                    shape[name] = size // step * step
        return shapes
