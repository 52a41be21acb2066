"""Take one model or setting of a study as a side. A tflite item is named `WORD, WORD, ...` or `WORD, ... | LAYER`."""

from collections.abc import Sequence

import pandas as pd

from opsweep.changes.parts import BAR, SUM_OF_OPS
from opsweep.problems import InputError

COMMA = ", "
MAX_LISTED = 12
LATENCY = "latency"


def narrowed(samples: pd.DataFrame, wanted: Sequence[str]) -> pd.DataFrame:
    """The items that have all the `wanted` words, without those words, so that they match the other side's."""
    names = {item: item.partition(BAR) for item in samples["item"].unique()}
    words = {head: head.split(COMMA) for head, _, _ in names.values()}
    known = list(dict.fromkeys(word for own in words.values() for word in own))
    chosen = {_meant(word, known) for word in wanted}
    heads = {head: _without(own, chosen) for head, own in words.items() if chosen <= set(own)}
    if not heads:
        raise InputError(f"has no setting with all of {_listed(sorted(chosen))}. It has {_listed(list(words))}.")
    renamed = {item: heads[head] + bar + part for item, (head, bar, part) in names.items() if head in heads}
    kept = samples[samples["item"].isin(list(renamed))]
    return kept.assign(item=kept["item"].map(renamed))


def telling_words(baseline: pd.DataFrame, candidate: pd.DataFrame) -> list[tuple[str, ...]]:
    """The words of each side's only setting that the other's lacks. There are none if a side has several."""
    old, new = _only_settings(baseline, candidate)
    return [tuple(word for word in own if word not in other) for own, other in ((old, new), (new, old))]


def paired(baseline: pd.DataFrame, candidate: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Sides that are left with one setting each are compared whatever else is in its name."""
    old, new = _only_settings(baseline, candidate)
    if old == new:
        return baseline, candidate
    shared = _without(old, set(old) - set(new))
    renamed = [
        side.assign(item=shared + side["item"].str.removeprefix(COMMA.join(own)))
        for side, own in ((baseline, old), (candidate, new))
    ]
    return renamed[0], renamed[1]


def _only_settings(*sides: pd.DataFrame) -> list[list[str]]:
    totals = [side.loc[side["level"] == "total", "item"].unique() for side in sides]
    alone = all(len(own) == 1 for own in totals)
    return [own[0].removesuffix(SUM_OF_OPS).split(COMMA) if alone else [] for own in totals]


def _without(words: Sequence[str], dropped: set[str]) -> str:
    rest = [word for word in words if word not in dropped]
    is_bare = not rest or COMMA + rest[0] == SUM_OF_OPS or rest[0].startswith("subgraph ")
    return COMMA.join([LATENCY, *rest] if is_bare else rest)


def _meant(word: str, known: Sequence[str]) -> str:
    """A whole word, or a piece of only one: `int8` for `net.int8.tflite`."""
    asked = word.casefold()
    found = [one for one in known if one.casefold() == asked] or [one for one in known if asked in one.casefold()]
    if not found:
        raise InputError(f'has no setting with "{word}". Its settings are made of {_listed(known)}.')
    if len(found) > 1:
        raise InputError(f'has several settings that "{word}" could mean: {_listed(found)}. Give one in full.')
    return found[0]


def _listed(words: Sequence[str]) -> str:
    return ", ".join(f'"{word[:80]}"' for word in words[:MAX_LISTED]) + (" and more" if len(words) > MAX_LISTED else "")
