"""What lies below a total, and which of it is to blame for a change."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from opsweep.evidence.checked import MEASURE, Floats
from opsweep.evidence.words import added_of, code
from opsweep.samples import BAR

SUM_OF_OPS = ", sum of ops"
# Blame passes from an item to one within it that has this share of what they all added.
MOSTLY = 0.5
# A module, or a second item beside the blamed one, is worth naming if it has this share of the change.
NOTABLE = 0.1


@dataclass(frozen=True)
class Blame:
    """`items` names an op type or the like, what is within it, and its module. `rows` are all that `sentences` name.

    `leaders` are the labels of the first of those, and of the others beside it that went the same way.
    """

    sentences: tuple[str, ...] = ()
    items: tuple[str, ...] = ()
    rows: pd.DataFrame = field(default_factory=pd.DataFrame)
    leaders: tuple[int, ...] = ()


def owners(items: pd.DataFrame) -> NDArray[np.intp]:
    """The position of the total that each item lies below, or -1."""
    found, is_total = np.full(len(items), -1), (items["level"] == "total").to_numpy()
    heads = items["item"].str.replace(r"(?s) \| .*", "", regex=True)
    for rows in map(np.asarray, items.groupby(MEASURE).indices.values()):
        totals, below = rows[is_total[rows]], rows[~is_total[rows]]
        places = dict(zip(items["item"].iloc[totals].str.removesuffix(SUM_OF_OPS), totals, strict=True))
        named = heads.iloc[below].map(places).astype(float)
        found[below] = totals[0] if len(totals) == 1 and named.isna().all() else named.fillna(-1)
    return found


def own_name(part: str, total: str) -> str:
    return part.removeprefix(total.removesuffix(SUM_OF_OPS) + BAR)


def best_tiling(total: float, parts: Floats) -> int | None:
    """The part that is the total, where the parts are alternatives, as a shape's tilings are, and do not add up."""
    if np.isfinite(parts).sum() < 2 or not 0.6 * total < np.nanmin(parts) < 1.1 * total:
        return None
    equal = np.isclose(parts, total, rtol=1e-9, atol=0)
    return int(equal.argmax() if equal.any() else np.nanargmin(parts))


def blame(top: Any, below: pd.DataFrame) -> Blame:
    """For the row `top` of a table of changes, from the rows `below` it."""
    tilings = [best_tiling(getattr(top, side), below[side].to_numpy()) for side in ("baseline", "candidate")]
    if None not in tilings and (below["parent"] == "").all():
        old, new = (code(own_name(item, top.item)) for item in below["item"].iloc[np.array(tilings)])
        return Blame((f"Its best tiling is still {old}." if old == new else f"Its best tiling was {old}, now {new}.",))
    is_bare = below["baseline"].isna().all() or below["candidate"].isna().all()
    if is_bare or below["baseline"].tolist() == [top.baseline]:  # or a shape's only tiling
        return Blame()
    below = below.assign(moved=below["added"] * np.sign(top.added))
    modules, ops = below[below["level"] == "module"], below[below["level"] != "module"]
    if not (chain := _descent(ops)):
        return Blame()
    # Busy time only sums up the op types, so it is they that get the blame.
    first, *within = chain[1:] if len(chain) > 1 and ops["level"][chain[1]] == "type" else chain
    most, others = ops["moved"][first], ops["moved"][ops["parent"] == ops["parent"][first]].drop(first)
    module = [row for row in _descent(modules) if modules["moved"][row] > MOSTLY * most][-1:]
    beside = others[others > NOTABLE * abs(top.added)].nlargest(2)
    against = others[others < -MOSTLY * most].nsmallest(1)  # time may just have moved

    rows = below.loc[[first, *within, *module, *beside.index, *against.index]]
    told = {row.Index: _told(row, top.item) for row in rows.itertuples()}
    is_worse = (top.added > 0) == (top.better == "lower")
    clauses = [f"{'To blame is' if is_worse else 'The gain comes from'} {told[first]}"]
    for words, labels in (("mostly", within), ("in the module", module), ("then", beside.index)):
        clauses += [f"{words} {told[label]}" for label in labels]
    sentences = [", ".join(clauses) + "."]
    if (share := (most + beside.sum()) / abs(top.added)) < MOSTLY:
        sentences.append(f"That explains only {share:.0%} of the change.")
    sentences += [f"But {told[label]} went the other way." for label in against.index]
    items = (own_name(item, top.item) for item in rows["item"][[first, *within, *module]])
    return Blame(tuple(sentences), tuple(items), rows, (first, *beside.index))


def _told(row: Any, total: str) -> str:
    state = "new, " if pd.isna(row.baseline) else "gone, " if pd.isna(row.candidate) else ""
    where = f", at {code(row.note)}" if row.note else ""
    return f"{code(own_name(row.item, total))} ({state}{added_of(row.added, row.unit)}{where})"


def _descent(rows: pd.DataFrame) -> list[int]:
    """The outermost item that moved most, then the op type within it that did, then whatever has most of that."""
    chain: list[int] = []
    inner = rows[(rows["parent"] == "") | ~rows["parent"].isin(rows["item"])]
    while len(inner := inner[inner["moved"] > 0].drop(chain, errors="ignore")):
        top = inner.iloc[inner["moved"].argmax()]
        diffuse = top["level"] != "type" and top["moved"] < MOSTLY * inner["moved"].sum()
        if chain and (diffuse or top["item"] == top["parent"]):
            break
        chain.append(int(inner.index.to_numpy()[inner["moved"].argmax()]))
        inner = rows[rows["parent"] == top["item"]]
    return chain
