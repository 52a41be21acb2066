"""A study with a `matrix` stands for one study per combination of its values. Studies are never pooled."""

import itertools
import json
import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from opsweep.config.model import Schema, schema_at
from opsweep.problems import ConfigError

MAX_STUDIES = 200
# The one axis that is a setting itself: it becomes `profile.devices`, and so the number of ranks.
DEVICES, RANKS = "devices", "ranks"
# These are filled in for each run, later.
RESERVED = frozenset(
    {"rank", "ranks", "device", "port", "run_dir", "python", "warmup", "cycles", "start", "rows", "tilings", "shapes"}
)
# Settings that name another study. If that one has a matrix too, they mean its study of the same combination.
REFERENCES = frozenset({"against", "baseline", "candidate", "of"})
AXIS = re.compile(r"[a-z_]+")
PLACEHOLDER = re.compile(r"(?<![${])\{([a-z_]+)\}")

Matrix = dict[str, dict[str, Any]]
"""Each axis's values, by the word that stands for them in a study's name."""


class Value(NamedTuple):
    """One value of an axis: in a study's name, as YAML reads it, and as it was typed."""

    word: str
    read: Any
    typed: Any


def expand_matrices(
    sections: Mapping[str, dict[str, Any]], typed: Mapping[str, Any], schemas: Mapping[str, Schema]
) -> dict[str, dict[str, Any]]:
    """The studies' sections by name, with `NAME-value-value` in place of each one that has a matrix.

    `typed` has each matrix with the text in place of what YAML has changed. Text and programs get that.
    """
    matrices = {name: _matrix(name, section) for name, section in sections.items() if "matrix" in section}
    expanded = {}
    for name, section in sections.items():
        matrix = matrices.get(name, {})
        for combination in itertools.product(*matrix.values()):
            words = zip(matrix, combination, strict=True)
            own = "-".join([name, *combination])
            if own in expanded or (matrix and own in sections):
                raise ConfigError(f'studies.{name}.matrix: gives the study "{own}", whose name is taken. Rename one.')
            values = {axis: _value(matrix[axis], word, typed[name][axis]) for axis, word in words}
            expanded[own] = _section(section, schemas.get(name, {}), values, matrices) if matrix else section
    if len(expanded) > MAX_STUDIES:
        raise ConfigError(f"studies: the matrices make {len(expanded):,} studies; the limit is {MAX_STUDIES}.")
    return expanded


def _matrix(name: str, section: Mapping[str, Any]) -> Matrix:
    where, given = f"studies.{name}.matrix", section["matrix"]
    if not isinstance(given, dict) or not given:
        raise ConfigError(f"{where}: should map names to lists of values, such as {{kernel: [mmar, agmm]}}.")
    matrix = {axis: _axis(f"{where}.{axis}", axis, values) for axis, values in given.items()}
    if (count := math.prod(map(len, matrix.values()))) > MAX_STUDIES:
        raise ConfigError(f"{where}: makes {count:,} studies; the limit is {MAX_STUDIES}.")
    used = set(PLACEHOLDER.findall(str({key: value for key, value in section.items() if key != "matrix"})))
    for axis in matrix:
        if axis == DEVICES and isinstance(section.get("profile"), dict):
            if DEVICES in section["profile"]:
                raise ConfigError(f"{where}.{DEVICES}: takes the place of profile.{DEVICES}. Remove one of them.")
        elif axis not in used and not REFERENCES & set(section):
            raise ConfigError(f"{where}.{axis}: no setting has {{{axis}}}, so its studies would all be the same.")
    if "profile" in section and "runs" in section:
        imported = PLACEHOLDER.findall(str(section["runs"]))
        for axis, values in matrix.items():
            if len(values) > 1 and (word := RANKS if axis == DEVICES else axis) not in imported:
                raise ConfigError(
                    f"studies.{name}.runs: needs {{{word}}}, or the same runs would be pooled with those of every "
                    f"value of matrix.{axis}."
                )
    return matrix


def _axis(where: str, axis: str, values: Any) -> dict[str, Any]:
    if not AXIS.fullmatch(axis) or axis in RESERVED:
        advice = f' For rank counts, write "{DEVICES}: [[0, 1], [0, 1, 2, 3]]".' if axis == RANKS else ""
        raise ConfigError(f"{where}: should be lower-case letters and _, and not a built-in placeholder.{advice}")
    if not isinstance(values, list | dict) or not values:
        raise ConfigError(f"{where}: should list values, or map a name to each.")
    listed = list(values.values()) if isinstance(values, dict) else values
    if not all(isinstance(value, list if axis == DEVICES else str | int | float) for value in listed):
        expected = "a list of devices, as in [[0, 1], [0, 1, 2, 3]]" if axis == DEVICES else "text or a number"
        raise ConfigError(f"{where}: each value should be {expected}.")
    if isinstance(values, dict):
        return values
    words = [f"{len(value)}ranks" if axis == DEVICES else str(value) for value in values]
    if len(set(words)) < len(words):
        raise ConfigError(
            f"{where}: two values would give their studies one name. Name each, as in {{a: ..., b: ...}}."
        )
    return dict(zip(words, values, strict=True))


def _value(axis: dict[str, Any], word: str, typed: list[Any] | dict[str, Any]) -> Value:
    return Value(word, axis[word], typed[word] if isinstance(typed, dict) else typed[list(axis).index(word)])


def _section(
    section: Mapping[str, Any], schema: Schema, chosen: Mapping[str, Value], matrices: Mapping[str, Matrix]
) -> dict[str, Any]:
    values = {axis: value for axis, value in chosen.items() if axis != DEVICES}

    def as_text(found: re.Match[str]) -> str:
        typed = values[found[1]].typed if found[1] in values else found[0]
        return typed if isinstance(typed, str) else json.dumps(typed)

    def filled(value: Any, schema: Schema, key: str = "") -> Any:
        if isinstance(value, dict):
            return {name: filled(inner, schema_at(schema, name), name) for name, inner in value.items()}
        if isinstance(value, list):
            return [filled(inner, schema.get("items", {})) for inner in value]
        if not isinstance(value, str):
            return value
        if key in REFERENCES and value in matrices:
            return "-".join([value, *(chosen[axis].word for axis in matrices[value] if axis in chosen)])
        if (whole := PLACEHOLDER.fullmatch(value)) and whole[1] in values:  # a number stays one, as `cycles` needs
            return values[whole[1]].typed if schema.get("verbatim") else values[whole[1]].read
        return PLACEHOLDER.sub(as_text, value)

    own = filled({key: value for key, value in section.items() if key != "matrix"}, schema)
    if DEVICES in chosen:
        devices = chosen[DEVICES].read
        ranks = str(len(devices))
        values[RANKS] = Value(ranks, ranks, ranks)  # a command keeps the placeholder, which is filled in for each run
        own |= {key: filled(section[key], {}) for key in ("runs", "tiling", "label") if key in section}
        if isinstance(own.get("profile"), dict):
            own["profile"][DEVICES] = devices
    return own
