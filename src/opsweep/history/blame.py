"""The parts that changed together with a total."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from opsweep.changes.parts import own_name, winner
from opsweep.history.course import LASTING_TAGS
from opsweep.history.follow import History

# Noise can put a step one tag early or late.
NEAR_TAGS = 1
# Parts that explain less than this share of a change leave room for one that is too noisy to have a step of its own.
# It is named if it moved by SUSPECT of the change.
EXPLAINED, SUSPECT = 0.5, 0.25


@dataclass(frozen=True)
class Blamed:
    """A part, by its own name. `state` is "new" or "gone" if it came or went, and "uncertain" if it may be noise."""

    number: int
    name: str
    added_us: float
    state: str = ""


def blamed(history: History, change: Any) -> list[Blamed]:
    """The parts that moved the same way as `change`, a total's row of Tables, at the same time; the most time first."""
    parts = np.flatnonzero(history.owners == change.number)
    found = history.detected.of_kind(*(("step", "shift") if change.kind == "step" else (change.kind,)))
    if change.kind == "creep":
        together = (found["before"] < change.until_at) & (found["until"] > change.before_at)
    else:
        together = found["since"].between(change.before_at + 1 - NEAR_TAGS, change.since_at + NEAR_TAGS)
    added = found[together & found["number"].isin(parts)].groupby("number")["added_us"].sum()
    moves = {int(number): (time_us, "") for number, time_us in zip(added.index, added, strict=True)}
    if change.kind != "creep":
        times = history.series.time_us[parts]
        old = times[:, max(change.before_at + 1 - LASTING_TAGS, 0) : change.before_at + 1]
        new = times[:, change.since_at : change.since_at + LASTING_TAGS]
        for absent, present, sign, state in ((old, new, 1, "new"), (new, old, -1, "gone")):
            for place in np.flatnonzero(np.isnan(absent).all(axis=1) & np.isfinite(present).any(axis=1)):
                moves[int(parts[place])] = (sign * np.nanmedian(present[place]), state)
        if sum(max(time_us / change.added_us, 0) for time_us, _ in moves.values()) < EXPLAINED:
            both = np.isfinite(old).any(axis=1) & np.isfinite(new).any(axis=1)
            moved = np.nanmedian(new[both], axis=1) - np.nanmedian(old[both], axis=1)
            for number, time_us in zip(parts[both].tolist(), moved, strict=True):
                if time_us / change.added_us >= SUSPECT:
                    moves.setdefault(number, (time_us, "uncertain"))
    total = history.names[change.number]
    every = [Blamed(number, own_name(history.names[number], total), *move) for number, move in moves.items()]
    return sorted((part for part in every if part.added_us * change.added_us > 0), key=lambda part: -abs(part.added_us))


def winners(history: History, change: Any) -> tuple[str, str] | None:
    """A shape's best tiling before and after a change. None for a total whose parts add up."""
    parts, times = np.flatnonzero(history.owners == change.number), history.series.time_us
    after = change.until_at if change.kind == "creep" else change.since_at
    old, new = (winner(times[change.number, tag], times[parts, tag]) for tag in (change.before_at, after))
    if old is None or new is None:
        return None
    total = history.names[change.number]
    return own_name(history.names[parts[old]], total), own_name(history.names[parts[new]], total)
