"""comparison.md, to paste into a pull request."""

from collections.abc import Iterator

import pandas as pd

from opsweep.changes.conditions import listed
from opsweep.changes.words import code, markdown_table
from opsweep.compare import wording
from opsweep.compare.comparison import Comparison
from opsweep.compare.headline import cells, leading, legend
from opsweep.problems import plural

# With the limit on a name's length, this keeps the text within a pull request's 65,536 characters.
MAX_ROWS = {"total": 30, "part": 24}


def render(comparison: Comparison) -> str:
    blocks = [f"### Comparison {code(comparison.study.name)}"]
    if comparison.study.label:
        blocks.append(f"Label: {code(comparison.study.label)}")
    blocks.append(wording.answer(comparison, code))
    blocks += [f"> **Check failed:** {failure}" for failure in wording.failures(comparison, code)]
    blocks += [f"> **Warning:** {warning}" for warning in wording.caveats(comparison, code)]
    blocks.append("\n".join(_sides(comparison)))
    if not any(side.fault for side in comparison.sides):
        if len(totals := comparison.rows("total")):
            blocks.append(_table(totals, "total"))
        if len(parts := comparison.rows("part")):
            blocks += ["<details><summary>Parts</summary>", _table(parts, "part"), "</details>"]
        if comparison.has_verdicts:
            blocks.append(f"<sub>{' '.join(legend(comparison.settings.threshold))}</sub>")
    return "\n\n".join(blocks) + "\n"


def _sides(comparison: Comparison) -> Iterator[str]:
    for side in comparison.sides:
        state = code(side.fault) if side.fault else plural(len(side.runs), "run")
        label = f", labelled {code(side.label)}" if side.label else ""
        yield f"- {side.source.role.capitalize()}: {wording.side_name(side, code)}{label}: {state}"
    if work := [difference for difference in comparison.differences if not difference.of_machine]:
        yield f"- Changed between them: {listed(work, code)}"


def _table(rows: pd.DataFrame, level: str) -> str:
    shown = leading(rows, MAX_ROWS[level])
    columns = {level: [code(item) for item in shown["item"]], **cells(shown)}
    if "verdict" in columns:
        columns["verdict"] = [f"**{own}**" if own in ("slower", "faster") else own for own in columns["verdict"]]
    left = [place for place, name in enumerate(columns) if name in (level, "verdict")]
    more = f"\n\n{len(rows) - len(shown):,} more in `comparison.csv`." if len(shown) < len(rows) else ""
    return markdown_table(list(columns), zip(*columns.values(), strict=True), left) + more
