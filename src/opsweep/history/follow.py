"""Follow a study's items over its tags, and judge where each stands now."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from opsweep.config.study import Study
from opsweep.evidence.blame import Blame, blame
from opsweep.evidence.checked import Floats, median_of
from opsweep.evidence.gate import CHANGED, Judgement, gate_of, ordered, totals_of
from opsweep.evidence.sources import timer_step_us
from opsweep.evidence.words import code, some_of
from opsweep.history.config import HistorySettings
from opsweep.history.detect import Detected, detect
from opsweep.history.series import Series, series_of
from opsweep.history.tags import Tag, like_for_like, read_tags
from opsweep.problems import InputError, Problem
from opsweep.runs.model import StudyPlan

BLAME_TAGS = 5
LEVEL = ["baseline", "candidate", "added", "ratio", "low", "high"]


@dataclass(frozen=True)
class History(Judgement):
    """The `table` is from each item's best lasting level, or else its first. `cause` explains the `top` row most."""

    cause: Any
    study: Study
    tags: list[Tag]
    series: Series
    detected: Detected
    problems: tuple[Problem, ...]


def follow(planned: StudyPlan, files: Mapping[str, str]) -> History:
    """`files` has each tag's samples."""
    settings, problems = planned.study.typed(HistorySettings), planned.problems
    tags, in_order = read_tags(files, settings.parts, settings.repo)
    try:
        tags = like_for_like(tags[_place(tags, settings.start, "start") :], settings.parts)
        series = series_of(tags, settings.any_host)
        accepted, gaps = _accepted(series.items, tags, settings.accept), list(_gaps(tags, series, in_order))
    except InputError as error:
        tags, series, accepted = [], series_of([]), np.zeros(0, int)
        gaps = [f"Nothing was followed: {code(error.message, 400)}"]
        problems += (Problem("excluded", error.message),)
    detected = detect(series, settings.threshold, timer_step_us({tag.first.source.kind for tag in tags}), accepted)
    levels, causes = _levels(series, detected, accepted)

    totals = totals_of(levels)
    judged = totals[(totals["verdict"] != "removed") | (totals["last_at"] >= accepted[totals.index])]
    if "unconfirmed" in settings.fail_on:
        since = detected.of_kind("unconfirmed").query("worse").set_index("number")["since"].reindex(judged.index)
        stands = (since > accepted[judged.index]) | (since.notna() & (judged["suspect"] != ""))
        judged = judged.assign(verdict=judged["verdict"].mask(stands, "unconfirmed"))
    gate, top = gate_of(judged, settings.fail_on, settings.threshold, [*planned.stale, *gaps])
    cause = causes.get(top.Index) if top else None
    found = blame(cause, _below(series, cause)) if cause else Blame()
    gate = replace(gate, blame=found.items)
    return History(levels, totals, gate, top, found, cause, planned.study, tags, series, detected, problems)


def _place(tags: list[Tag], name: str | int | None, key: str) -> int:
    names = [tag.name for tag in tags]
    if name is not None and str(name) not in names:
        raise InputError(f'"{key}" should be a tag; found "{name}". The newest are {", ".join(names[-5:])}.')
    return 0 if name is None else names.index(str(name))


def _accepted(items: pd.DataFrame, tags: list[Tag], accept: Mapping[str, str | int] | str | int | None) -> np.ndarray:
    """For each item, the tag from which its levels count."""
    if not isinstance(accept, Mapping):
        return np.full(len(items), _place(tags, accept, "accept"))
    places = np.zeros(len(items), int)
    for name, tag in accept.items():
        totals = items.index[(items["level"] == "total") & ((items["item"] == name) | (items["name"] == name))]
        if totals.empty:
            raise InputError(f'"accept" should name totals as levels.csv does; found "{name}".')
        places[items.index.isin(totals) | items["total"].isin(totals)] = _place(tags, tag, "accept")
    return places


def _levels(series: Series, detected: Detected, accepted: np.ndarray) -> tuple[pd.DataFrame, dict[int, Any]]:
    """Where each item stands, and by item number the change that did most to bring it there."""
    changes: dict[Any, list[Any]] = defaultdict(list)
    for change in detected.changes.astype(object).itertuples():
        changes[change.number].append(change)
    first_at, last_at = (series.items[name].to_numpy() for name in ("first_at", "last_at"))
    is_new, is_gone = first_at > accepted.clip(min(first_at, default=0)), last_at < max(last_at, default=0)
    rows, causes = [], {}
    for number, (new, gone) in enumerate(zip(is_new, is_gone, strict=True)):
        move = _move(own := changes[number])
        verdict, suspect = (move.verdict, move.suspect) if move else ("unknown", "")
        verdict = "removed" if gone else "new" if new and verdict not in CHANGED else verdict
        if verdict in CHANGED or suspect:
            causes[number] = _cause(move, own)
        since = series.tags[causes[number].since] if number in causes else ""
        # What a pass could have missed is told by the newest tags, as a steady item's own level has no interval.
        bound = next((change.bound for change in own if change.kind == "latest"), np.nan)
        rows.append([*(getattr(move, name, np.nan) for name in LEVEL), bound, verdict, suspect, since])
    table = series.items.join(pd.DataFrame(rows, columns=[*LEVEL, "bound", "verdict", "suspect", "since"]))
    return ordered(table.assign(first=series.tags.take(first_at), last=series.tags.take(last_at))), causes


def _move(changes: Sequence[Any]) -> Any:
    """The first that holds of an item: it is worse than its best level, it may be worse, or else its net change."""
    moves = [change for change in changes if change.kind in ("loss", "net", "latest")]
    proven = [move for move in moves if move.worse and move.verdict in CHANGED]
    doubted = [move for move in moves if move.worse and move.suspect]
    return next(iter([*proven, *doubted, *(move for move in moves if move.kind == "net"), *moves]), None)


def _cause(move: Any, changes: Sequence[Any]) -> Any:
    """The largest step or creep within a move that went the same way, or else the move itself."""
    lasting = [own for own in changes if own.kind in ("step", "creep") and own.reached > move.before]
    within = [own for own in lasting if own.worse == move.worse and move.kind != "latest"]
    return max(within, key=lambda change: abs(change.new - change.old), default=move)


def _below(series: Series, cause: Any) -> pd.DataFrame:
    """What lies below a total, by its median over a few tags on either side of a change. Absent if most lack it."""
    width = BLAME_TAGS if cause.kind in ("step", "latest") else 2
    after = cause.since if cause.kind in ("step", "latest") else max(cause.until - width + 1, cause.since)
    below = series.items[series.items["total"] == cause.number]

    def median(first: int, last: int) -> Floats:
        values = series.value[:, max(first, 0) : last + 1]
        values = values[below.index][:, np.isfinite(values[cause.number])]
        return np.where(2 * np.isnan(values).sum(axis=1) > values.shape[1], np.nan, median_of(values))

    old, new = median(cause.before + 1 - width, cause.before), median(after, min(after + width - 1, cause.until))
    moves = below.assign(baseline=old, candidate=new, added=np.nan_to_num(new) - np.nan_to_num(old))
    verdict = np.select([np.isnan(old), np.isnan(new)], ["added", "removed"], "")
    return moves.assign(ratio=new / moves["baseline"], verdict=verdict)


def _gaps(tags: list[Tag], series: Series, in_order: bool) -> Iterator[str]:
    """A gate that did not see the newest tag beside an older one has not passed, whatever it looks for."""
    totals = series.items[series.items["level"] == "total"]
    values, newest = series.value[totals.index], f"The newest tag, {code(tags[-1].name)}," if tags else ""
    if not tags:
        yield "Nothing was followed: there is no tag."
    elif cut := [run for own in tags[-1].hosts.values() for run in own.cut]:
        yield f"{newest} has runs that are cut short: {some_of(cut)}."
    elif tags[-1].first.fault:
        yield f"{newest} cannot be used: {code(f'it {tags[-1].first.fault}', 400)}"
    elif np.isnan(values[:, -1]).all():
        alone = "ran on a host that no other tag ran on. Set any_host if the hosts are alike"
        yield f"{newest} {alone if series.host and len(values) else 'has no total'}."
    elif not (values[:, -1] > 0).any() and (values[totals["better"] == "lower"] > 0).any():
        yield f"{newest} has no total above 0."
    elif np.isnan(values[:, :-1]).all():
        yield f"{newest} has no earlier one to be held against."
    if not in_order:
        yield 'The tags look like commits, but their order is unknown. Set "repo", or give the samples a taken_at.'
