"""A value for each item and tag, with the differences between hosts taken out."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from opsweep.evidence.answer import in_microseconds
from opsweep.evidence.blame import owners
from opsweep.evidence.checked import Checked, Floats, median_of, moments_of, united
from opsweep.evidence.words import titled
from opsweep.history.tags import Tag
from opsweep.problems import InputError
from opsweep.stats import CONFIDENCE, median_variance, t_quantile

MAX_CELLS = 10_000_000
# Two hosts are held against each other at tags that are this near, so that a step upsets few of the pairs.
NEAR_TAGS = 5
MAX_DOUBT = 25


@dataclass(frozen=True)
class Series:
    """The arrays are `items` by `tags`, and NaN or 0 for an absent item. `spread` is the variance of a tag's logs.

    `items` has the places `first_at` and `last_at` which each was measured, and at how many `tags`.
    `value` is as the commonest `host` would give it, and NaN on a host that no other tag ran on. `doubt` is by tag: how
    many times that host's variance its own host has. `table` makes history.csv, with the values as they were measured.
    `in_use` has the places of the tags of each of several hosts that still run.
    """

    items: pd.DataFrame
    tags: "pd.Index[str]"
    value: Floats
    spread: Floats
    runs: NDArray[np.int32]
    doubt: Floats
    host: str
    table: Callable[[], pd.DataFrame]
    in_use: dict[str, np.ndarray]


@np.errstate(divide="ignore", invalid="ignore")
def series_of(tags: Sequence[Tag], any_host: bool = False) -> Series:
    """`tags` has the oldest first."""
    names = pd.Index([tag.name for tag in tags], dtype="str")
    measured = [(at, host, own) for at, tag in enumerate(tags) for host, own in tag.hosts.items() if not own.fault]
    frames = {id(own.items): own.items for *_, own in measured}
    items, numbers = united([Checked().items, *frames.values()])
    if len(items) * len(measured) > MAX_CELLS:
        raise InputError(
            f"{len(items):,} items at {len(tags):,} tags pass the limit of {MAX_CELLS:,} values. "
            'Set "parts: false" to follow only the totals, or "start" to follow fewer tags.'
        )
    items, rows = titled(items.assign(total=owners(items))), dict(zip(frames, numbers[1:], strict=True))
    value, spread = np.full((2, len(items), len(measured)), np.nan)
    runs = np.zeros(value.shape, np.int32)
    for column, (*_, own) in enumerate(measured):
        cells = rows[id(own.items)], column
        value[cells], runs[cells] = median_of(own.values), np.isfinite(own.values).sum(axis=1)
        spread[cells] = moments_of(np.log(np.where(own.values > 0, own.values, np.nan)))[2]
    places, hosts = np.array([own[0] for own in measured], int), np.array([own[1] for own in measured], str)
    table = partial(_table, items, names.take(places), hosts, value, spread, runs)

    counts = Counter(hosts.tolist())
    # A CI service may give each job's machine a new name, which then tells nothing.
    if any_host or len(counts) < 2 or 2 * len(counts) > len(hosts) + 2 or max(counts.values()) == 1:
        host, doubt = "", np.ones(len(hosts))
    else:
        host, (value, doubt) = counts.most_common(1)[0][0], _aligned(value, places, hosts, counts)
    weights = np.where(np.isnan(value), 0, runs / doubt)

    def by_tag(cells: Floats) -> Floats:
        sums, (at, starts) = np.zeros((*cells.shape[:-1], len(tags))), np.unique(places, return_index=True)
        sums[..., at] = np.add.reduceat(np.where(np.isnan(cells), 0.0, cells), starts, axis=-1)
        return sums

    pooled = by_tag(value * weights) / by_tag(weights), by_tag(spread) / by_tag(np.isfinite(spread))
    doubt = np.nan_to_num(by_tag(doubt) / by_tag(np.ones(len(doubt))), nan=1)
    in_use = {own: places[hosts == own] for own in counts if host and own in hosts[-NEAR_TAGS - len(counts) :]}
    row, seen = np.nonzero(runs)
    items = items.join(pd.Series(places[seen]).groupby(row).agg(first_at="min", last_at="max", tags="nunique"))
    return Series(items, names, *pooled, by_tag(runs).astype(np.int32), doubt, host, table, in_use)


def _aligned(value: Floats, places: np.ndarray, hosts: np.ndarray, counts: Counter[str]) -> tuple[Floats, Floats]:
    """Bring each host to the level of the commoner ones, item by item, and weigh it by its own steadiness."""
    logs, doubt = np.log(np.where(value > 0, value, np.nan)), np.ones(len(hosts))
    placed, usual = np.zeros(0, int), np.nan
    for host, count in counts.most_common():
        (own,) = np.nonzero(hosts == host)
        jitter = moments_of(np.diff(logs[:, own]).reshape(1, -1) ** 2)[1][0]
        if count == 1:
            logs[:, own] = np.nan
            continue
        if len(placed):
            apart = np.abs(places[own][:, None] - places[placed])
            mine, theirs = np.nonzero(apart < apart.min() + NEAR_TAGS)
            logs[:, own] -= np.nan_to_num(median_of(logs[:, own[mine]] - logs[:, placed[theirs]]))[:, None]
        else:
            usual = jitter
        placed, doubt[own] = np.append(placed, own), np.clip(np.nan_to_num(jitter / usual), 1, MAX_DOUBT)
    return np.where(value == 0, 0, np.exp(logs)), doubt


def _table(
    items: pd.DataFrame, tags: "pd.Index[str]", hosts: np.ndarray, value: Floats, spread: Floats, runs: np.ndarray
) -> pd.DataFrame:
    """The names are categories, as each stands on a row for every tag."""
    item, column = np.nonzero(runs)
    counts = np.arange(runs.max(initial=1) + 1).clip(1)
    widths = t_quantile((1 + CONFIDENCE) / 2, counts - 1) * np.sqrt(median_variance(counts))
    middle, factor = value[item, column], np.exp(widths[runs] * np.sqrt(spread))[item, column]
    table = items[["item", "level", "metric", "unit"]].astype("category").take(item).reset_index(drop=True)
    table = table.assign(tag=pd.Categorical(tags).take(column), host=pd.Categorical(hosts).take(column))
    table = table.assign(value=middle, low=middle / factor, high=middle * factor, runs=runs[item, column])
    return in_microseconds(table, time_us="value", low_us="low", high_us="high")
