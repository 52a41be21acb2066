"""Compile selector.h into a small program, and check that it answers as the rule does."""

import os
import random
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from opsweep.problems import InputError, plural
from opsweep.records import replacing
from opsweep.section import named, shorten
from opsweep.sweep.selector.code import cpp_literal, cpp_name, cpp_shape
from opsweep.sweep.selector.model import Selector
from opsweep.sweep.selector.names import identifiers
from opsweep.sweep.selector.rule import Rule, Value

CHECKED_VALUES, TIMEOUT_S = 6000, 120
READERS = {"int": "whole({})", "float": "number({})", "bool": "flag({})", "text": "{}"}
MAIN = r"""#include <cstdio>
#include <cstdlib>
#include <strings.h>

#include "selector.h"

static void require(const char* word, const char* end) {{
    if (end == word || *end) {{
        std::fprintf(stderr, "Cannot read \"%s\" as this column's number.\n", word);
        std::exit(2);
    }}
}}
inline std::int64_t whole(char* word) {{ char* end; auto value = std::strtoll(word, &end, 10); require(word, end); return value; }}
inline double number(char* word) {{ char* end; auto value = std::strtod(word, &end); require(word, end); return value; }}
inline bool flag(char* word) {{ return !strcasecmp(word, "true") || (strcasecmp(word, "false") && whole(word)); }}
inline void show(const char* name, bool value) {{ std::printf("%s%s", name, value ? "true" : "false"); }}
inline void show(const char* name, std::int64_t value) {{ std::printf("%s%lld", name, (long long)value); }}
inline void show(const char* name, double value) {{ std::printf("%s%.15g", name, value); }}
inline void show(const char* name, const char* value) {{ std::printf("%s%s", name, value); }}

int main(int count, char** words) {{
    const int width = {width};
    if (width ? count == 1 || (count - 1) % (width + !width) : count > 1) {{
        std::fprintf(stderr, "Usage: %s %s\n", words[0], {usage});
        return 2;
    }}
    char** word = words + 1;
    do {{
        const opsweep::{name}::Shape shape = {{{shape}}};
        const auto tiling = opsweep::{name}::select(shape);
        if (!opsweep::{name}::in_range(shape)) std::fputs("This shape lies outside the measured range, or has no valid tiling.\n", stderr);
        {show}
        std::puts("");
    }} while (*(word += width));
}}
"""  # noqa: E501


def build_program(selector: Selector, header: str, program: str, compiler: str) -> str:
    """Write `program`, and say how that went. Where it can't be built, it is a script that says why and fails."""
    try:
        with tempfile.TemporaryDirectory() as scratch:
            checked = _compile_and_check(selector, header, Path(scratch), compiler)
            with replacing(program) as partial:
                shutil.copy(Path(scratch, "program"), partial)
    except InputError as error:
        finding = f"The header was not compiled: {error.message}"
        with replacing(program) as partial:
            partial.write_text(f"#!/bin/sh\nprintf '%s\\n' {shlex.quote(finding)} >&2\nexit 1\n", encoding="utf-8")
            partial.chmod(0o755)
        return finding
    return f"Compiled as {named(program)}, it agrees with the rule on {plural(checked, 'shape')}."


def _compile_and_check(selector: Selector, header: str, scratch: Path, compiler: str) -> int:
    if not (rule := selector.rule):
        raise InputError("there is no selector.")
    if not compiler:
        raise InputError("no C++ compiler was found. Install one, or name it in CXX.")
    (scratch / "main.cpp").write_text(_main(rule, cpp_name(selector.study)), encoding="utf-8")
    shutil.copy(header, scratch / "selector.h")
    _run([*shlex.split(compiler), "-std=c++11", str(scratch / "main.cpp"), "-o", str(scratch / "program")])
    shapes = _edge_shapes(rule)
    words = [str(value) for shape in shapes for value in shape.values()]
    if _run([str(scratch / "program"), *words]) != "".join(f"{_line(rule.select(shape))}\n" for shape in shapes):
        raise InputError(f"what {named(compiler)} made of it gives other tilings than the rule.")
    return len(shapes)


def _main(rule: Rule, name: str) -> str:
    shape = cpp_shape(rule)
    return MAIN.format(
        name=name,
        width=len(shape),
        usage=cpp_literal(" ".join(column.replace(" ", "_") for column in shape)),
        shape=", ".join(READERS[seen.type].format(f"word[{place}]") for place, seen in enumerate(shape.values())),
        show=" ".join(
            f"show({cpp_literal(' ' * bool(place) + column + '=')}, tiling.{member});"
            for place, (column, member) in enumerate(identifiers(rule.tilings[0]).items())
        ),
    )


def _edge_shapes(rule: Rule) -> list[dict[str, Value]]:
    """Shapes whose values lie on the rule's borders, just past them, or at the ends of what it has seen."""
    values: dict[str, list[Value]] = {}
    for name, seen in cpp_shape(rule).items():
        numbers = (seen.low, seen.high, *rule.borders(name), *(border + 1 for border in rule.borders(name)))
        if rule.conditions and seen.type == "int":  # sizes that only some tiles divide; `valid` may divide by them
            numbers += tuple(int(seen.high or 0) >> bits << bits or 1 for bits in range(1, 10))
            numbers += tuple(int(seen.low or 0) + 2**bits for bits in range(10))
        values[name] = [*seen.values] or [number for number in numbers if number is not None]
    draw = random.Random(0).choice
    drawn = (tuple(map(draw, values.values())) for _ in range(CHECKED_VALUES // max(len(values), 1)))
    return [dict(zip(values, shape, strict=True)) for shape in dict.fromkeys(drawn)]


def _line(tiling: dict[str, Value]) -> str:
    def shown(value: Value) -> str:
        return f"{value:.15g}" if isinstance(value, float) else value if isinstance(value, str) else str(value).lower()

    return " ".join(f"{name}={shown(value)}" for name, value in tiling.items())


def _run(command: list[str]) -> str:
    name = named(os.path.basename(command[0]))
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=TIMEOUT_S)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise InputError(f"{name} did not run ({getattr(error, 'strerror', 'it timed out')}).") from None
    if done.returncode:
        raise InputError(f"{name} failed ({shorten(done.stderr.decode(errors='replace'), 200)}).")
    return done.stdout.decode(errors="replace")
