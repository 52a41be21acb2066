"""comparison.md, to paste into a pull request."""

import re
from collections.abc import Iterator

import pandas as pd

from opsweep.compare import wording
from opsweep.compare.comparison import Comparison
from opsweep.compare.headline import change_of, leading, legend
from opsweep.problems import plural
from opsweep.section import duration, shorten

# Together these keep the text within a pull request's 65,536 characters, whatever the names are.
MAX_ROWS = {"total": 30, "part": 24}
MAX_NAME = 200


def render(comparison: Comparison) -> str:
    blocks = [f"### Comparison {_code(comparison.study.name)}"]
    if comparison.study.label:
        blocks.append(f"Label: {_code(comparison.study.label)}")
    blocks.append(wording.answer(comparison, _code))
    blocks += [f"> **Check failed:** {failure}" for failure in wording.failures(comparison, _code)]
    blocks += [f"> **Warning:** {warning}" for warning in wording.warnings(comparison, _code)]
    blocks.append("\n".join(_sides(comparison)))
    if not any(side.fault for side in comparison.sides):
        if len(totals := comparison.rows("total")):
            blocks.append(_table(totals, "total"))
        if len(parts := comparison.rows("part")):
            blocks += ["<details><summary>Parts</summary>", _table(parts, "part"), "</details>"]
        blocks.append(f"<sub>{' '.join(legend(comparison.study.settings['threshold']))}</sub>")
    return "\n\n".join(blocks) + "\n"


def _sides(comparison: Comparison) -> Iterator[str]:
    for side in comparison.sides:
        state = _code(side.fault) if side.fault else plural(len(side.runs), "run")
        label = f", labelled {_code(side.label)}" if side.label else ""
        yield f"- {side.source.role.capitalize()}: {_code(side.source.name)}{label}: {state}"


def _table(rows: pd.DataFrame, level: str) -> str:
    shown = leading(rows, MAX_ROWS[level])
    lines = [f"| {level} | baseline | candidate | change | 95% interval | verdict |", "|---|--:|--:|--:|--:|---|"]
    for row in shown.to_dict("records"):
        cells = [
            # A table is split at pipes before code spans are read, and some readers pair up the backslashes first.
            re.sub(r"(\\*)\|", r"\1\1\\|", _code(row["item"])),
            *("" if pd.isna(row[name]) else duration(row[name]) for name in ("baseline_us", "candidate_us")),
            change_of(row["ratio"]),
            "" if pd.isna(row["low"]) else f"{change_of(row['low'])} to {change_of(row['high'])}",
            f"**{row['verdict']}**" if row["verdict"] in ("slower", "faster") else row["verdict"],
        ]
        lines.append(f"| {' | '.join(cells)} |")
    if len(shown) < len(rows):
        lines += ["", f"{len(rows) - len(shown):,} more in `comparison.csv`."]
    return "\n".join(lines)


def _code(name: str) -> str:
    """A code span: the one place where a name cannot become markup, a link, an emoji or a mention."""
    text = shorten("".join(character if character.isprintable() else " " for character in name), MAX_NAME) or " "
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
