"""A call may be several kernels. Add their launches up, and notice kernels that belong to a call but are left out."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from opsweep.problems import InputError
from opsweep.section import shorten

Mask = NDArray[np.bool_]
Places = NDArray[np.int64]
MAX_ADVISED = 6


def matching(names: "pd.Series[str]", *patterns: str) -> Mask:
    """Which launches have a name that contains a match of any pattern. `names` are categories."""
    matches = [any(re.search(pattern, name) for pattern in patterns) for name in names.cat.categories]
    return np.array(matches)[names.cat.codes.to_numpy()]


def census(names: "pd.Series[str]") -> str:
    counts = names.value_counts().loc[lambda count: count > 0]
    listed = [f"{count:,} {'is' if count == 1 else 'are'} {shorten(str(name), 60)}" for name, count in counts.items()]
    return ", ".join(listed if len(listed) <= 4 else [*listed[:2], "...", *listed[-2:]])


def keep_kernels(launches: pd.DataFrame, key: str, *patterns: str) -> pd.DataFrame:
    """The launches that match a pattern of the setting `key`. Each pattern must match some."""
    names = launches["op_name"]
    for pattern in patterns:
        if not matching(names, pattern).any():
            raise InputError(f'"{key}" ({pattern}) matches none of the launches, of which {census(names)}.')
    return launches[matching(names, *patterns)]


def sum_calls(launches: pd.DataFrame, call: Sequence[str], calls: int) -> pd.DataFrame | None:
    """A row per call: `op_name`, as `main + reduce`, and `duration_us`. None if no kernel comes `calls` times.

    Kernels that `call` does not name are left out. The others need not be in every call: a split of 1 reduces nothing.
    """
    launches = keep_kernels(launches, "call", *call)
    names = launches["op_name"]
    anchors = next((places for places in _anchors(names, call) if len(places) == calls), None)
    if anchors is None:
        return None
    number = _call_numbers(names, anchors, call)
    codes = names.cat.codes.to_numpy()
    # Calls of the same kernels get the same sum of random weights, whichever stream happened to start first.
    weights = np.random.default_rng(0).integers(1 << 40, size=len(names.cat.categories))
    _, examples, kinds = np.unique(np.bincount(number, weights[codes]), return_index=True, return_inverse=True)
    spelled = pd.Categorical([" + ".join(sorted(names[number == example])) for example in examples])
    return pd.DataFrame({"op_name": spelled[kinds], "duration_us": np.bincount(number, launches["duration_us"])})


def companions(names: "pd.Series[str]", counted: Mask, timed: Places) -> dict[str, bool]:
    """The other kernels that come with every cycle of all tilings or of some, and whether they come before it.

    `timed` has the place of each tiling's cycles among the counted launches, of which there is one per call.
    """
    codes, after = names.cat.codes.to_numpy(), np.cumsum(counted)
    calls = int(after[-1])
    found = {}
    for code in pd.unique(codes[~counted]):
        in_gap = np.bincount(after[(codes == code) & ~counted], minlength=calls + 1)
        # With one cycle, what comes once per shape or tiling looks the same, so it must come with most calls.
        often = in_gap.sum() >= (timed.shape[1] if timed.shape[1] > 1 else max(2, calls / 2))
        before, behind = (each.any() and (each == each[:, :1]).all() for each in (in_gap[timed], in_gap[timed + 1]))
        if often and (before or behind):
            found[str(names.cat.categories[int(code)])] = bool(in_gap[0] or not behind)
    return found


def whole_call(names: "pd.Series[str]", timed: Places, calls: int) -> list[str]:
    """The kernels of a call in order, if one comes exactly once per call and others come with it."""
    counts = names.value_counts(sort=False)
    for anchor in counts.index[counts == calls][:1]:
        if others := companions(names, (names == anchor).to_numpy(), timed):
            leading, trailing = ([name for name in others if others[name] == side] for side in (True, False))
            return [*leading, anchor, *trailing]
    return []


def as_setting(patterns: Sequence[str]) -> str:
    """The `call` key, ready to paste into the config."""
    quoted = [p if re.fullmatch(r"[A-Za-z_]\w{5,}", p) else "'" + p.replace("'", "''") + "'" for p in patterns]
    return f"call: [{', '.join(quoted[:MAX_ADVISED])}{', ...' if quoted[MAX_ADVISED:] else ''}]"


def _anchors(names: "pd.Series[str]", call: Sequence[str]) -> Iterator[Places]:
    """Launches that may come once per call: those of each pattern, then of each kernel."""
    for pattern in call:
        yield np.flatnonzero(matching(names, pattern))[:: call.count(pattern)]
    for name in names.unique():
        yield np.flatnonzero(names == name)


def _call_numbers(names: "pd.Series[str]", anchors: Places, call: Sequence[str]) -> Places:
    """Each launch's call. Where calls differ, a kernel leads the anchor if the data shows it or `call` lists it so."""
    size, spare = divmod(len(names), len(anchors))
    if not spare and (np.diff(anchors) == size).all():
        return np.arange(len(names)) // size
    anchor = np.isin(np.arange(len(names)), anchors)
    listed = np.argmax([matching(names, pattern) for pattern in call], axis=0)
    leading = names.isin(names.iloc[: anchors[0]]).to_numpy() | (listed < listed[anchors].min())
    leading = leading & ~anchor & ~names.isin(names.iloc[anchors[-1] + 1 :]).to_numpy()
    return np.maximum(np.cumsum(anchor) - 1 + leading, 0)
