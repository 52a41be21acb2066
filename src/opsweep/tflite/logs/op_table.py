"""Reads one "Run Order" table, as text or CSV, and checks it against its footer."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from opsweep.problems import InputError
from opsweep.tflite.profile import Op, Table, kernel_name

TOLERANCE = 0.005
NUMBER = r"\d{1,15}(?:[.,]\d+)?(?:[eE][-+]?\d{1,2})?"

_AS_WRITTEN = "save it with its lines unbroken and its columns in their order"
HEADER = re.compile(
    r"node type\W+(start\W+)?first\W+avg[\W_]*ms\W+cdf\W+mem[\W_]*KB\W+times[\W_]*called\W+name(.*\w)?", re.IGNORECASE
)
_NODES = re.compile(r"Number of nodes executed: (\d{1,9})")
_TIMINGS = re.compile(
    rf"Timings \(microseconds\): count=(\d{{1,9}})(?: curr=({NUMBER})|.* avg=({NUMBER}) std=|(?<==0))"
)
_TITLE = re.compile(r"={5,} ?\w")
_OPERATOR = re.compile(r"\[(.*)\](?::(\d{1,9}))?")
_NOTES = re.compile(r'(\](?::\d+)?|:\d+)"? *[,;\t][^\]]*$')
_NAMELESS = ("Builtin", "Delegate")
_BOOKKEEPING = re.compile(r"LiteRT::|AllocateTensors")
_KERNEL = re.compile(r"Delegate/.*:(\d{1,9})")


@dataclass(frozen=True)
class _Row:
    op: Op  # with the time of one call
    share: float
    rounding_us: float


@dataclass(frozen=True)
class _Layout:
    """Node types hold commas, spaces and digits, so a row is found by its run of numbers, not split into cells."""

    numbers: re.Pattern[str]
    in_text: bool
    has_notes: bool  # columns that someone added after the name
    lead: re.Pattern[str]  # and those added before the node type, where row numbers need no heading

    @classmethod
    def of(cls, header: re.Match[str]) -> "_Layout":
        delimiter = next((mark for mark in ";," if mark in header[0]), "")
        gap = rf'"? *{delimiter} *"? *' if delimiter else r'"?\s+"?'
        number = NUMBER.replace("[.,]", r"\.") if delimiter == "," else NUMBER
        percent = rf"({number}|-?nan(?:\(ind\))?) ?%"
        cells = [f"-?{number}"] * (2 if header[1] else 1) + [
            f"({number})",
            percent,
            percent,
            f"-?{number}",
            r"(\d{1,9})",
        ]
        numbers = re.compile(rf'(?<=\S){gap}{gap.join(cells)}(?:{gap}|"?$)')
        added = header.string.count(delimiter, 0, header.start()) if delimiter else 0
        lead = rf'(?:(?:"[^"]*"|[^{delimiter}]*){delimiter} *){{0,{added}}}' if added else r'"?\d+"? *[,;\t]'
        return cls(numbers, "[" in header[0], bool(header[2]), re.compile(f"^{lead}"))


def to_float(text: str) -> float:
    return math.nan if "nan" in text else float(text.replace(",", "."))


def read_table(lines: Sequence[str], subgraph: int) -> tuple[Table, list[str]]:
    """Read the lines between a "Run Order" title and the next, and return the table with any warnings about it."""
    where = f"the op table of subgraph {subgraph}" if subgraph else "the op table"
    footer = next(filter(None, map(_TIMINGS.search, lines)), None)
    if footer is None:
        raise InputError(f'{where} is cut off before its "Timings (microseconds)" line; save the whole output')
    rows = _read_rows(lines, where)
    inferences, footer_us = int(footer[1]), to_float(footer[2] or footer[3] or "0")
    if rows and all(row.op.name in _NAMELESS for row in rows):
        rows, inferences = _of_one_inference(rows)
        footer_us /= inferences
    stated = next((int(found[1]) for found in map(_NODES.search, lines) if found), len(rows))
    if footer_us and not rows:
        raise InputError(f"{where} has no readable row, although its footer gives {footer_us:g} us; {_AS_WRITTEN}")
    table = Table(subgraph, inferences, tuple(_per_inference(rows, footer_us)))
    warnings = []
    if stated != len(rows):
        warnings.append(f"{where} has {len(rows)} rows, but its footer counts {stated}; lines were lost or added")
    if not math.isclose(table.total_us, footer_us, rel_tol=TOLERANCE):
        warnings.append(
            f"{where} adds up to {table.total_us:g} us per inference, but its footer says {footer_us:g} us; "
            "the rows were used as they are"
        )
    if any(op.node_type.startswith("LiteRT::") for op in table.ops):
        table = replace(table, ops=tuple(op for op in table.ops if not _BOOKKEEPING.match(op.node_type)))
    return table, warnings


def _of_one_inference(rows: Sequence[_Row]) -> tuple[list[_Row], int]:
    """LiteRT's own table counts calls over all inferences, and has indices in place of names."""
    inferences = max(min(row.op.calls for row in rows), 1)
    renamed = []
    for row in rows:
        op = replace(row.op, name="", calls=row.op.calls // inferences)
        if row.op.name == "Delegate":
            kind, position = op.node_type.removeprefix("Delegate/"), op.node or 0
            op = replace(op, node_type=kind, name=kernel_name(kind, position), node=None, kernel=position)
        renamed.append(replace(row, op=op))
    return renamed, inferences


def _read_rows(lines: Sequence[str], where: str) -> list[_Row]:
    end = next((index for index, line in enumerate(lines) if _TITLE.search(line) or _NODES.search(line)), len(lines))
    start, header = next(
        ((i, found) for i, line in enumerate(lines[:end]) if (found := HEADER.search(line))), (0, None)
    )
    if header is None:
        raise InputError(f'{where} lacks its header, from "node type" to "name"; {_AS_WRITTEN}')
    layout = _Layout.of(header)
    cells: list[tuple[re.Match[str], str]] = []
    for line in lines[start + 1 : end]:
        if HEADER.search(line):
            break  # the costliest rows come again, and have lost their title
        if found := layout.numbers.search(line):
            cells.append((found, _without_notes(line[found.end() :], layout)))
        elif cells and _is_unfinished(cells[-1][1]):
            cells[-1] = (cells[-1][0], cells[-1][1] + line)  # a console wrapped the name
    return [_row(found, name, layout) for found, name in cells]


def _without_notes(name: str, layout: _Layout) -> str:
    """In a CSV, whatever follows a whole name is a note, even if its column has no heading."""
    bare = _NOTES.sub(r"\1", name, count=1)
    return bare if layout.has_notes or not (layout.in_text or _is_unfinished(bare)) else name


def _is_unfinished(name: str) -> bool:
    name = name.strip('"')
    if name.startswith("["):
        return not _OPERATOR.fullmatch(name)
    return "Delegate/".startswith(name[:9]) and not _KERNEL.fullmatch(name)


def _row(found: re.Match[str], name: str, layout: _Layout) -> _Row:
    average, share, _, calls = found.groups()
    node_type = layout.lead.sub("", found.string[: found.start()]).strip('" \t')
    if layout.in_text:
        node_type = node_type.rpartition("\t")[2].strip()  # drops a prefix of any kind
    node_type = re.sub(r'"? *[,;\t] *"? *', ", ", node_type)
    name = re.sub(r"\t *", ", ", name.strip('" \t'))  # the CSV writer turns a name's commas into tabs
    op = Op(node_type, name, to_float(average) * 1000, calls=int(calls))
    if kernel := _KERNEL.fullmatch(name):
        op = replace(op, name=kernel_name(node_type, int(kernel[1])), kernel=int(kernel[1]))
    elif operator := _OPERATOR.fullmatch(name):
        op = replace(op, name=operator[1], node=int(operator[2]) if operator[2] else None)
    else:
        op = replace(op, name=name.removeprefix("["))
    return _Row(op, to_float(share) / 100, rounding_us=0.5 if layout.in_text else op.time_us * 1e-5)


def _per_inference(rows: Sequence[_Row], footer_us: float) -> list[Op]:
    """Turn times per call into times per inference.

    That is the average times the calls, but both are rounded: text shows whole microseconds, and calls are rounded
    down, even to 0. Where that loses too much, the shares of the footer's total are used, if the rows bear them out.
    """
    times = [row.op.time_us * max(row.op.calls, 1) for row in rows]
    all_shares = sum(row.share for row in rows)
    if all_shares > 0 and not math.isclose(sum(times), footer_us, rel_tol=TOLERANCE):
        shared = [footer_us * row.share / all_shares for row in rows]
        if _bear_out(rows, shared, slack_us=footer_us * 1e-4):
            times = shared
    return [replace(row.op, time_us=round(time, 6)) for row, time in zip(rows, times, strict=True)]


def _bear_out(rows: Sequence[_Row], times: Sequence[float], slack_us: float) -> bool:
    """Whether every time fits its row, and most of them without any fraction of a call."""
    in_whole_calls = 0
    for row, time in zip(rows, times, strict=True):
        low, high, calls = row.op.time_us - row.rounding_us, row.op.time_us + row.rounding_us, row.op.calls
        if not low * calls - slack_us <= time <= high * (calls + 1) + slack_us:
            return False
        in_whole_calls += calls == 0 or time <= high * calls + slack_us
    return 2 * in_whole_calls >= len(rows)
