"""What a sweep says in the terminal: its headline, its winners in brief, and its facts."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from opsweep.config.shapes import shape_among
from opsweep.config.study import Study
from opsweep.problems import InputError, plural
from opsweep.section import Section, Table, duration, shorten, text_table
from opsweep.sweep.config import SweepSettings
from opsweep.sweep.table.tilings import describe, described_columns, read_ranked
from opsweep.sweep.workload import saves, workload_on

BRIEF_ROWS, SHORT = 5, 36


@dataclass(frozen=True)
class Winners:
    """The result tables, and the columns of the `shape`, those of them that are `telling`, and the `parameters`."""

    timings: pd.DataFrame
    best: pd.DataFrame
    rejected: pd.DataFrame
    shape: list[str]
    telling: list[str]
    parameters: list[str]
    varied: list[str]

    @classmethod
    def read(cls, study: Study, tables: Mapping[str, str]) -> "Winners":
        timings, best, rejected = (read_ranked(tables[name]) for name in ("timings", "best", "rejected"))
        described = described_columns(timings)
        shape = shape_among(described, study.typed(SweepSettings).shape) if len(best) else []
        telling = [name for name in shape if best[name].nunique() > 1 or name in ("M", "K", "N")] or shape
        parameters = [name for name in described if name not in shape]
        varied = [name for name in parameters if timings[name].nunique() > 1]
        return cls(timings, best, rejected, shape, telling, parameters, varied)


def sweep_answer(winners: Winners, workload: str = "", selector: Section | None = None) -> Section:
    """A section without figures or long tables. `workload` is a path, and `selector` the selector's own section."""
    own, selector = _answer(winners, workload), selector or Section("")
    if len(winners.best):  # otherwise the selector could only add that there is none
        headline = "; ".join(filter(None, [own.headline, selector.headline]))
        own = replace(own, headline=headline, answer=f"{own.answer} {selector.answer}".strip())
    answer = f"{own.headline}. {own.answer}".strip()
    return replace(own, answer=answer, listings=selector.listings, facts=own.facts | selector.facts)


def _answer(winners: Winners, workload: str) -> Section:
    best, tilings = winners.best, len(winners.timings)
    rejected = winners.rejected["status"].value_counts().to_dict()
    statuses = ", ".join(f"{count:,} {status}" for status, count in rejected.items())
    if best.empty:
        headline = f"No candidate may win: {statuses}" if rejected else "No usable runs"
        return Section("", headline=headline, facts={"shapes": 0, "rejected": rejected})
    ranks, speedup = tilings > len(best), float(best["speedup"].median())
    facts: dict[str, Any] = {"shapes": len(best), "tilings": tilings, "rejected": rejected, "speedup": speedup}
    facts["winners"] = best.drop(columns="contender").to_dict("records")
    if ranks:
        subject = f"The best of {tilings:,} is" if len(best) == 1 else f"The winners of {len(best):,} shapes are"
        headline = f"{subject} {speedup:.2f} times as fast as the median tiling"
    else:
        ends = dict.fromkeys(duration(end) for end in (best["time_us"].min(), best["time_us"].max()))
        headline = f"{plural(len(best), 'shape')} with one tiling each, taking {' to '.join(ends)}"
    findings, calls = [], np.ones(len(best))
    try:
        work = workload_on(best[winners.shape], workload) if workload else None
    except InputError as error:
        findings, work = [f"The workload was not used: {error}"], None
    if work:
        saving = work.saving(best["time_us"].to_numpy(), (best["time_us"] * best["speedup"]).to_numpy())
        if saving.share is not None:
            findings, calls = [f"{headline}."], work.calls
            headline = f"The winners {'save' if saving.share >= 0 else 'add'} {saves(saving.share, saving.against)}"
            facts |= {"saved_share": saving.share, "saved_us": np.nansum(saving.saved_us)}
        facts["missed_share"] = work.missed
        if work.missed:
            findings.append(f"{work.missed:.1%} of the workload's calls have a shape without a winner.")
    if ranks and best["low_us"].isna().all() and best["contenders"].sum() == tilings:
        findings.append("The data cannot tell any tiling from its shape's winner.")
    if rejected:
        findings.append(f"Rejected candidates: {statuses}.")
    costliest = (best["time_us"] * (calls + 1e-9)).nlargest(BRIEF_ROWS).index if len(best) > BRIEF_ROWS else best.index
    brief = _brief(winners, best.loc[costliest], ranks)
    return Section(" ".join(findings), headline=headline, brief=brief, facts=facts)


def _brief(winners: Winners, rows: pd.DataFrame, ranks: bool) -> Table:
    columns = _in_brief(rows[winners.telling], "shape")
    columns |= _in_brief(rows[winners.varied or winners.parameters], "winner")
    columns["time"] = rows["time_us"].map(duration)
    if ranks:
        columns |= {"speedup": rows["speedup"].map("{:.2f}x".format), "contenders": rows["contenders"].astype(str)}
    scope = f"The {len(rows)} costliest of {len(winners.best):,} shapes" if len(rows) < len(winners.best) else "Winners"
    return text_table(scope, list(columns), zip(*columns.values(), strict=True))


def _in_brief(cells: pd.DataFrame, title: str) -> dict[str, "pd.Series[str]"]:
    """One column for these. Long names go into its heading, and long values lose what they all start with."""
    if cells.columns.empty:
        return {}
    if (whole := describe(cells)).str.len().max() <= SHORT:
        return {title: whole}
    values = cells.astype(str).agg(" / ".join, axis=1)
    cut = min(values.str.len().max() - SHORT, len(os.path.commonprefix(list(values))))  # noqa: RUF071
    values = "\N{HORIZONTAL ELLIPSIS}" + values.str[cut + 1 :] if cut > 0 and cells.shape[1] == 1 else values
    return {shorten("/".join(cells.columns), 2 * SHORT): values.map(shorten)}
